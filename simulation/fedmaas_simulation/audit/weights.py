"""How many consumers a scheduler cannot tell apart by the weights in their requests."""

from dataclasses import dataclass

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.errors import InputError
from fedmaas.learning.policy import Policy, coarsen
from fedmaas.population.state import INITIAL, states
from fedmaas.population.world import World


@dataclass(frozen=True)
class Sharing:
    grid: float
    consumers: int
    median_others: float  # with whom a consumer shares their weights
    alone: float  # the share who have theirs to themselves
    set_sizes: list[int]  # the consumers who send each set of weights, the most first


def personal_weights(world: World, consumers: int, seed: int, policy: Policy | None) -> Floats:
    """(consumers, 3) from a policy, or else their true tastes, as if personalised perfectly."""
    people = world.draw_people(consumers, np.random.default_rng(seed))
    if policy is None:
        return people.tastes
    if policy.columns != world.columns:
        raise InputError("the policy has other columns than the city: name its city with --city")
    # Each profile once, since a matrix product may round equal rows differently.
    profiles, owners = np.unique(people.profiles, axis=0, return_inverse=True)
    return policy.actor(states(profiles, np.full(len(profiles), INITIAL)))[owners]


def sharing(weights: Floats, grid: float) -> Sharing:
    _, sizes = np.unique(coarsen(weights, grid), axis=0, return_counts=True)
    others = np.repeat(sizes, sizes) - 1
    median, alone = float(np.median(others)), float(np.mean(others == 0))
    return Sharing(grid, len(weights), median, alone, sorted(sizes.tolist(), reverse=True))
