"""Deep deterministic policy gradient, split between a coordinator and agents."""

from collections.abc import Mapping

import numpy as np

from fedmaas.arrays import Floats, Tensors
from fedmaas.learning.adam import descend
from fedmaas.learning.interface import Transitions
from fedmaas.learning.network import Network
from fedmaas.learning.policy import Actor, activate, centre, logit_slope
from fedmaas.learning.settings import LearningSettings


class DDPG:
    """The paper's `Learner`, for a run of `rounds` rounds."""

    def __init__(self, settings: LearningSettings, state_size: int, rounds: int) -> None:
        self.settings, self.rounds = settings, rounds
        self.networks = {
            "critic": Network((state_size + 3, *settings.critic_layers, 1)),
            "actor": Network((state_size, *settings.actor_layers, 3)),
        }
        self.still_rounds = int(settings.warm_up * rounds)

    @property
    def blocks(self) -> Mapping[str, int]:
        return {name: network.length for name, network in self.networks.items()}

    def initial_state(self, rng: np.random.Generator) -> Tensors:
        state: Tensors = {}
        for name, network in self.networks.items():
            state[name] = network.initial(rng)
            state[f"{name}_target"] = state[name].copy()
            state[f"{name}_moments"] = np.zeros((2, network.length), np.float32)
        return state

    def model(self, state: Tensors) -> Tensors:
        return {name: state[name] for name in ("critic", "critic_target", "actor", "actor_target")}

    def budget_shares(self, version: int) -> Mapping[str, float]:
        share = self.settings.actor_budget if version >= self.still_rounds else 0.0
        return {"critic": 1 - share, "actor": share}

    def actor(self, state: Tensors) -> Actor:
        return self._actor(state["actor"].copy())

    def act(self, model: Tensors, states: Floats, version: int, rng: np.random.Generator) -> Floats:
        settings, done = self.settings, min(version / self.rounds, 1)
        weights = self._actor(model["actor"])(states)
        chance = settings.random_start ** (1 - done) * settings.random_end**done
        random = rng.random((len(states), 1)) < chance
        return np.where(random, rng.random(weights.shape, np.float32), weights)

    def gradients(self, model: Tensors, batch: Transitions, version: int) -> tuple[Floats, Floats]:
        settings, critic, actor = self.settings, self.networks["critic"], self.networks["actor"]
        consumers, samples, size = batch.states.shape
        states, next_states = batch.states.reshape(-1, size), batch.next_states.reshape(-1, size)
        rows = np.zeros((consumers, critic.length + actor.length), np.float32)
        blocks = rows[:, : critic.length], rows[:, critic.length :]

        def value(name: str, states: Floats, weights: Floats) -> list[Floats]:
            return critic.forward(model[name], centre(np.hstack([states, weights])))

        # Equation 8
        future = value(
            "critic_target", next_states, self._actor(model["actor_target"])(next_states)
        )
        trace = value("critic", states, batch.weights.reshape(-1, 3))
        errors = trace[-1] - batch.rewards.reshape(-1, 1) - settings.discount * future[-1]
        critic.gradients(model["critic"], trace, errors * (2 / samples), out=blocks[0])

        # Equation 9
        if version >= self.still_rounds:
            trace = actor.forward(model["actor"], centre(states))
            weights = activate(trace[-1], settings.activation)
            judged = value("critic", states, weights)
            slope = critic.input_slope(model["critic"], judged, np.full_like(errors, -2))[:, size:]
            slope = logit_slope(weights, slope, settings.activation)
            slope += 2 * settings.saturation_penalty * trace[-1]
            actor.gradients(model["actor"], trace, slope / samples, out=blocks[1])

        if settings.unit_gradients:
            for block in blocks:
                block /= np.linalg.norm(block, axis=1, keepdims=True) + 1e-12
        return rows, np.square(errors).reshape(consumers, samples).mean(axis=1)

    def step(self, state: Tensors, total: Floats, count: int, version: int) -> None:
        settings, split = self.settings, self.networks["critic"].length
        left = 1 - (1 - settings.final_rate) * min(version / self.rounds, 1)
        for name, part, rate, steps in (
            ("critic", total[:split], settings.critic_rate, version + 1),
            ("actor", total[split:], settings.actor_rate, version + 1 - self.still_rounds),
        ):
            if steps > 0 and count > 0:
                arrays = state[name], state[f"{name}_target"], state[f"{name}_moments"]
                descend(*arrays, part, count, steps, rate * left, settings.tau)

    def _actor(self, parameters: Floats) -> Actor:
        return Actor(self.networks["actor"], parameters, self.settings.activation)
