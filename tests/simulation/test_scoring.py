import numpy as np
import pytest

from fedmaas_simulation.oracle import oracle_policy
from fedmaas_simulation.scoring import Estimate, Trial, fixed_policy
from tests.simulation.rig import manhattan


@pytest.fixture(scope="module")
def trial():
    return Trial(manhattan(), episodes=12, seed=0)


def gain(score, regret_weight):
    return score.profit.sum() - regret_weight * score.regret.sum()


def test_every_policy_meets_the_same_luck(trial):
    doubled = trial.score(lambda states: 2 * fixed_policy(states))
    assert doubled.profit == pytest.approx(trial.score(fixed_policy).profit)


def test_each_oracle_beats_every_other_policy_at_its_own_reward(trial):
    tastes = trial.people.tastes
    greedy, fair = (trial.score(oracle_policy(trial.world, tastes, weight)) for weight in (0, 2))
    others = [trial.score(p) for p in (fixed_policy, trial.random_policy(), lambda _: tastes)]
    assert gain(greedy, 0) > max(gain(score, 0) for score in [fair, *others])
    assert gain(fair, 2) > max(gain(score, 2) for score in [greedy, *others])
    assert greedy.regret.sum() > 5 * fair.regret.sum()


def test_an_interval_for_a_ratio_covers_the_truth_19_times_in_20():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 30, (2_000, 300))
    estimates = [Estimate.of(rng.gamma(own, 0.5), own) for own in counts]
    assert np.mean([abs(e.mean - 0.5) <= e.margin for e in estimates]) == pytest.approx(
        0.95, abs=0.015
    )
