from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fedmaas.learning.ddpg import DDPG
from fedmaas.learning.interface import Transitions
from fedmaas.learning.settings import PAPER, LearningSettings
from tests.learning import toy
from tests.learning.centralised import Centralised

SMALL = {"actor_layers": (16, 16), "critic_layers": (16, 16)}
LITERAL = PAPER | {"warm_up": 0, "saturation_penalty": 0}
UNSCALED = {"unit_gradients": False}


def make(values, rounds=100):
    """A learner whose four networks all differ, as they do in the middle of a run."""
    learner, rng = DDPG(LearningSettings(**values), 9, rounds), np.random.default_rng(0)
    state = learner.initial_state(rng)
    for parameters in learner.model(state).values():
        parameters += rng.normal(0, 0.03, len(parameters))
    return learner, state


def random_batch(consumers, samples, seed=0):
    rng = np.random.default_rng(seed)
    tails = (9,), (3,), (), (9,)
    return Transitions(*(rng.random((consumers, samples, *tail), np.float32) for tail in tails))


def part_of(batch, index):
    return Transitions(*(array[index] for array in astuple(batch)))


@pytest.mark.parametrize(
    ("values", "consumers", "samples"),
    [(PAPER, 1, 128), (LITERAL, 1, 37), (PAPER, 4, 32), (UNSCALED, 5, 8), (UNSCALED | SMALL, 5, 8)],
)
def test_each_consumers_gradient_and_loss_equal_autograds(values, consumers, samples):
    learner, state = make(values)
    reference = Centralised(learner.settings, 9, 100, state)
    lagging = {name: state[f"{name}_target"] for name in learner.blocks}
    targets = Centralised(learner.settings, 9, 100, lagging)
    reference.critic_target, reference.actor_target = targets.critic, targets.actor
    reference.version = 50
    batch = random_batch(consumers, samples)
    rows, losses = learner.gradients(learner.model(state), batch, 50)
    split = [learner.blocks["critic"]]
    for consumer in range(consumers):
        expected, loss = reference.gradient(part_of(batch, [consumer]))
        for ours, its in zip(
            np.split(rows[consumer], split), np.split(expected, split), strict=True
        ):
            assert np.linalg.norm(ours - its) < 1e-4 * np.linalg.norm(its)
        assert losses[consumer] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(
    ("values", "shares", "steps"),
    [
        (PAPER, [64, 64], 20),
        (PAPER | SMALL | {"tau": 0.05}, [1, 90, 37], 300),
        (LITERAL | SMALL, [100, 28], 100),
        (UNSCALED | {"tau": 0.5}, [128], 64),
    ],
)
def test_agents_together_follow_the_centralised_path(values, shares, steps):
    learner = DDPG(LearningSettings(**values), 9, steps)
    state = learner.initial_state(np.random.default_rng(1))
    reference = Centralised(learner.settings, 9, steps, state)
    start = reference.parameters()
    for version in range(steps):
        batch, total = random_batch(1, 128, seed=version), 0
        for share, end in zip(shares, np.cumsum(shares), strict=True):
            own = part_of(batch, np.s_[:, end - share : end])
            total += share * learner.gradients(learner.model(state), own, version)[0][0]
        learner.step(state, total, 128, version)
        reference.update(batch)
    for name, expected in reference.parameters().items():
        # The baseline leaves the critic's bias nothing but rounding errors to follow.
        kept = np.s_[: -1 if learner.settings.own_baseline else None]
        travelled = np.linalg.norm((expected - start[name])[kept])
        assert np.linalg.norm((state[name] - expected)[kept]) < 0.02 * travelled, name


@pytest.mark.parametrize("values", [{}, SMALL, PAPER | {"critic_layers": (64, 64)}])
@given(consumers=st.integers(2, 6), samples=st.integers(1, 20), poison=st.floats(width=32))
def test_a_row_depends_on_its_own_consumer_only(values, consumers, samples, poison):
    learner, state = make(values | {"actor_layers": ()})
    batch, other = random_batch(consumers, samples), random_batch(consumers, samples, seed=1)
    for ours, theirs in zip(vars(batch).values(), vars(other).values(), strict=True):
        theirs[0] = poison
        theirs[-1] = ours[-1]
    with np.errstate(all="ignore"):
        results = [learner.gradients(state, each, 50) for each in (batch, other)]
    for before, after in zip(*results, strict=True):
        assert_array_equal(before[-1], after[-1])


def test_unit_gradients_keep_their_direction_and_fill_the_clipping_bound():
    (scaled, state), (unscaled, _), batch = make({}), make(UNSCALED), random_batch(7, 8)
    split = [scaled.blocks["critic"]]
    blocks = (np.hsplit(each.gradients(state, batch, 50)[0], split) for each in (scaled, unscaled))
    for unit, raw in zip(*blocks, strict=True):
        assert_allclose(unit, raw / np.linalg.norm(raw, axis=1, keepdims=True), atol=1e-6)


def test_a_consumer_with_one_trip_adds_no_rounding_error_to_the_critic():
    learner, state = make({})
    rows, _ = learner.gradients(state, part_of(random_batch(50, 1), np.s_[:, [0] * 31]), 50)
    assert np.linalg.norm(rows[:, : learner.blocks["critic"]], axis=1).max() < 0.05


def test_the_actor_is_still_and_costs_no_budget_during_the_warm_up():
    learner, state = make({"warm_up": 0.2})
    before, noise = state["actor"].copy(), np.ones(sum(learner.blocks.values()))
    learner.step(state, noise, 10, 19)
    assert learner.budget_shares(19) == {"critic": 1, "actor": 0}
    assert_array_equal(state["actor"], before)
    learner.step(state, noise, 10, 20)
    assert learner.budget_shares(20) == {"critic": 0.75, "actor": 0.25}
    assert (state["actor"] != before).all()


def test_a_round_without_gradients_changes_nothing():
    (learner, state), (_, before) = make({}), make({})
    learner.step(state, np.ones(sum(learner.blocks.values())), 0, 50)
    np.testing.assert_equal(state, before)


def test_a_dead_units_moments_never_turn_denormal():
    learner, state = make({"warm_up": 0}, rounds=2_000)
    length = sum(learner.blocks.values())
    learner.step(state, np.full(length, 1e-18), 1, 0)
    for version in range(1, 100):
        learner.step(state, np.zeros(length), 1, version)
        moments = np.abs(state["critic_moments"])
        assert moments[moments > 0].min() >= np.finfo(np.float32).tiny


def test_a_trained_actor_does_not_change_with_the_state():
    learner, state = make({})
    actor, states = learner.actor(state), random_batch(1, 4).states[0]
    before = actor(states)
    learner.step(state, np.arange(sum(learner.blocks.values())) % 3 - 1.0, 1, 50)
    assert_array_equal(actor(states), before)
    assert not np.allclose(learner.actor(state)(states), before)


@pytest.mark.parametrize("episode", [0, 100, 600])
def test_the_paper_preset_explores_at_table_twos_rate(episode):
    learner, state = make(PAPER | SMALL, rounds=200_000)
    states = random_batch(1, 20_000).states[0]
    weights = learner.act(state, states, episode * 100, np.random.default_rng(1))
    explored = (weights != learner.actor(state)(states)).any(axis=1)
    assert explored.mean() == pytest.approx(0.995**episode, abs=0.01)


def test_private_exploration_narrows_around_the_policy():
    (learner, state), states = make({}), random_batch(1, 20_000).states[0]
    early, late = (learner.act(state, states, at, np.random.default_rng(1)) for at in (0, 100))
    own = learner.actor(state)(states)
    assert 0 <= early.min() <= early.max() <= 1
    assert (early - own).std() == pytest.approx(2 * (late - own).std(), rel=0.05)
    assert_allclose((late - own).mean(axis=0), 0, atol=0.005)


def train(values, rounds, **how):
    learner = DDPG(LearningSettings(**values), toy.STATE_SIZE, rounds)
    return toy.train(learner, rounds, **how)


@pytest.mark.parametrize("reward_shift", [0, -20])
def test_the_defaults_learn_a_toy_task_under_noise_whatever_the_rewards_level(reward_shift):
    actor = train({}, 64, consumers=200, noise=5, reward_shift=reward_shift)
    assert toy.miss(actor(toy.STATES)) < 0.06


def test_the_papers_algorithm_learns_a_toy_task():
    quicker = {"discount": 0.5, "tau": 0.05, "actor_rate": 1e-3, "critic_rate": 3e-3}
    quicker |= {"random_decay": 1, "final_rate": 0, "warm_up": 0.3, "critic_layers": (64, 64)}
    actor = train(PAPER | SMALL | quicker, 1_500, consumers=1, samples=128)
    assert toy.miss(actor(toy.STATES)) < 0.1


def test_without_a_discount_the_toy_task_is_not_learned():
    assert toy.miss(train({"discount": 0}, 64, consumers=200)(toy.STATES)) > 0.2


@pytest.mark.parametrize("values", [{}, PAPER])
def test_a_seed_repeats(values):
    first, again, other = (train(values, 10, consumers=4, seed=seed) for seed in (3, 3, 4))
    assert_array_equal(first.parameters, again.parameters)
    assert not np.array_equal(first.parameters, other.parameters)


def test_gradients_read_a_model_and_a_batch_that_cannot_be_written():
    (learner, state), batch = make(PAPER), random_batch(1, 64)
    expected, _ = learner.gradients(state, batch, 50)
    for array in (*state.values(), *vars(batch).values()):
        array.flags.writeable = False
    assert_array_equal(learner.gradients(state, batch, 50)[0], expected)
