"""A small task that needs foresight, and a loop that trains any `Learner` on it.

A consumer is of one kind in [0, 1], and is content or not. Weights near their kind's ideal make
them content, which pays in the next step only.
"""

import numpy as np

from fedmaas.learning.interface import Transitions

STATE_SIZE = 2
STATES = np.array([[kind, content] for kind in (0, 0.5, 1) for content in (0, 1)], np.float32)


def ideal(states):
    kind = states[:, 0]
    return np.column_stack([0.6 - 0.4 * kind, 0.2 + 0.4 * kind, np.full_like(kind, 0.2)])


def miss(weights):
    """The mean distance from the ideal over `STATES`. Equal weights miss by 0.27."""
    return np.linalg.norm(weights - ideal(STATES), axis=1).mean()


def train(learner, rounds, *, consumers=50, samples=16, noise=0.0, reward_shift=0.0, seed=0):
    """With `noise`, rows are clipped and their sum noised, as in a private round."""
    rng = np.random.default_rng(seed)
    state = learner.initial_state(rng)
    for version in range(rounds):
        kinds = np.repeat(rng.random(consumers), samples)
        states = np.column_stack([kinds, rng.random(len(kinds)) < 0.5]).astype(np.float32)
        weights = learner.act(learner.model(state), states, version, rng)
        chance = np.exp(-4 * np.square(weights - ideal(states)).sum(axis=1))
        next_states = np.column_stack([kinds, rng.random(len(kinds)) < chance])
        parts = states, weights, states[:, 1] + reward_shift, next_states
        batch = Transitions(
            *(part.reshape(consumers, samples, *part.shape[1:]).astype("f4") for part in parts)
        )
        rows, _ = learner.gradients(learner.model(state), batch, version)
        shares, total = learner.budget_shares(version), []
        ends = np.cumsum(list(learner.blocks.values()))
        for name, block in zip(learner.blocks, np.hsplit(rows, ends[:-1]), strict=True):
            if noise:
                block = block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1)
            noised = block.sum(axis=0) + rng.normal(0, noise, block.shape[1])
            total.append(noised * (shares.get(name, 0) > 0))
        learner.step(state, np.concatenate(total), consumers, version)
    return learner.actor(state)
