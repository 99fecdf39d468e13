"""Algorithm 1 through the real roles, against a plain DDPG that holds all the data."""

import numpy as np
import pytest
import torch

from fedmaas.learning.ddpg import DDPG
from fedmaas.learning.interface import Transitions
from tests.learning.centralised import Centralised
from tests.simulation.rig import SMALL_PAPER, Rig


def test_the_agents_gradients_add_up_to_the_centralised_one_at_every_step(tmp_path, monkeypatch):
    gradients, step = DDPG.gradients, DDPG.step
    shares, split_over, twin = [], [], []

    def keep_the_batch(self, model, batch, version):
        shares.append(vars(batch).values())
        return gradients(self, model, batch, version)

    def compare(self, state, total, count, version):
        if not twin:
            twin.append(centralised := Centralised(self.settings, 9, self.rounds, state))
            for _ in range(version):  # Rounds before the first mini-batch are steps of zero.
                for parameter in centralised.critic.parameters():
                    parameter.grad = torch.zeros_like(parameter)
                centralised.optimisers[0].step()
            centralised.version = version
        batch = Transitions(*(np.concatenate(parts, axis=1) for parts in zip(*shares, strict=True)))
        split_over.append(len(shares))
        shares.clear()
        assert count == batch.rewards.size == 128
        assert total / count == pytest.approx(twin[0].gradient(batch)[0], abs=1e-4)

        twin[0].update(batch)
        step(self, state, total, count, version)
        for name, expected in twin[0].parameters().items():
            assert np.abs(state[name] - expected).max() < 1e-4

    monkeypatch.setattr(DDPG, "gradients", keep_the_batch)
    monkeypatch.setattr(DDPG, "step", compare)
    with Rig(tmp_path, SMALL_PAPER | {"agents": 3, "rounds": 300}) as rig:
        rig.train()
    assert len(split_over) > 280
    assert max(split_over) == 3
