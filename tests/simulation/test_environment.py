import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from fedmaas.errors import InputError
from fedmaas_simulation.environment import JourneyEnv
from fedmaas_simulation.evaluation import evaluate
from tests.simulation.towns import town

EQUAL = np.ones(3, np.float32)


def episode(env, seed, action=EQUAL):
    env.reset(seed=seed)
    return [env.step(action) for _ in range(100)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("city", ["manhattan", "manhattan-modes"])
def test_gymnasiums_checker_passes(city):
    env = gymnasium.make(
        "fedmaas_simulation.environment:fedmaas/Journeys-v0", settings={"city": city}
    )
    check_env(env.unwrapped)


def test_an_episode_is_cut_off_after_100_steps_and_never_terminates():
    env = JourneyEnv()
    states, _, terminated, truncated, infos = zip(*episode(env, 0), strict=True)
    assert (any(terminated), truncated.index(True)) == (False, 99)
    assert [1 + 4 * state[-1] for state in states] == [info["satisfaction"] for info in infos]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(EQUAL)


def test_the_reward_is_profit_in_the_citys_scale_less_weighted_regret(tmp_path):
    env = JourneyEnv({"city": town(tmp_path, money=100), "regret_weight": 3})
    steps = episode(env, 0, np.array([0, 1, 0]))
    assert any(info["regret"] for *_, info in steps)
    for _, reward, _, _, info in steps:
        assert reward == pytest.approx(info["profit"] / 100 - 3 * info["regret"])


def test_the_environment_is_the_process_that_policies_are_scored_on(tmp_path):
    settings = {"city": town(tmp_path), "scoring_episodes": 60}
    env, scored = JourneyEnv(settings), evaluate({}, settings).row("fixed")
    profits = [sum(info["profit"] for *_, info in episode(env, seed)) for seed in range(50)]
    margin = 3 * np.std(profits) / np.sqrt(len(profits))
    assert np.mean(profits) == pytest.approx(scored["profit"] / 10, abs=margin)


@pytest.mark.parametrize("action", [[1, 1], [-0.1, 1, 1], [np.nan, 1, 1], [2, 1, 1]])
def test_an_action_outside_the_space_is_refused(action):
    env = JourneyEnv()
    env.reset(seed=0)
    with pytest.raises(InputError, match="three weights from 0 to 1"):
        env.step(action)


@pytest.mark.long
def test_stable_baselines3_learns_to_beat_fixed_weights():
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    # PPO explores around zero, so it wants actions from -1 to 1.
    env = gymnasium.wrappers.RescaleAction(JourneyEnv(), np.float32(-1), np.float32(1))
    network = {"log_std_init": -1.5, "net_arch": [32]}
    model = PPO("MlpPolicy", env, 3e-3, 1_000, 250, gamma=0.8, policy_kwargs=network, seed=0)
    model.learn(15_000)
    policies = {"ppo": lambda states: (model.predict(states, deterministic=True)[0] + 1) / 2}
    scored = evaluate(policies, {"scoring_episodes": 30}).row("ppo")
    assert scored["oracle_share"] > 0.2
