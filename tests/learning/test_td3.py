from examples.td3 import TD3
from fedmaas_simulation.experiment import simulate
from tests.learning import toy


def test_td3_learns_a_toy_task_under_noise():
    actor = toy.train(TD3(toy.STATE_SIZE, 300), 300, consumers=200, noise=5)
    assert toy.miss(actor(toy.STATES)) < 0.1


def test_td3_trains_through_private_rounds_and_beats_fixed_weights(tmp_path):
    settings = {"seed": 100, "consumers": 500, "scoring_episodes": 10, "privacy.epsilon": 8}
    summary = simulate(settings, out=tmp_path / "run", learner=TD3).summary
    assert 7.9 < summary["privacy"]["epsilon"] <= 8
    assert summary["policies"]["learned"]["profit"] > 1.2 * summary["policies"]["fixed"]["profit"]
