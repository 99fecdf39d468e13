"""Scores of policies on fresh simulated consumers, who have the same luck under each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fedmaas.arrays import Floats, Ints
from fedmaas.errors import InputError
from fedmaas.population.episode import EPISODE_CONSUMERS, EPISODE_STEPS
from fedmaas.population.state import INITIAL, states
from fedmaas.population.world import People, World

AnyPolicy = Callable[[Floats], ArrayLike]
"""From (n, state size) states to (n, 3) weights."""

_PEOPLE, _LUCK, _RANDOM = 11, 12, 13  # Streams of random numbers that training does not use


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float  # half the width of the 95% confidence interval

    @classmethod
    def of(cls, values: Floats, counts: Floats | None = None) -> "Estimate":
        """The ratio of two sums over independent draws; without `counts`, the mean."""
        counts = np.ones(len(values)) if counts is None else counts
        if not (total := counts.sum()):
            return cls(0.0, 0.0)
        mean = values.sum() / total
        spread = np.std(values - mean * counts, ddof=1) * np.sqrt(len(values)) / total
        return cls(float(mean), float(1.96 * spread))


@dataclass(frozen=True, eq=False)
class Score:
    """What each scored consumer's episode came to. Each ten in a row shared an episode."""

    profit: Floats  # (n,) in all
    satisfaction: Floats  # (n,) the mean over steps
    regret: Floats  # (n,) in all
    journeys: Floats  # (n,)
    link_use: Ints  # (links,) journeys over each link

    def figures(self) -> dict[str, Estimate]:
        """Profit an episode, mean satisfaction, and regret a journey."""

        def by_episode(values: Floats) -> Floats:
            sums: Floats = values.reshape(-1, EPISODE_CONSUMERS).sum(axis=1)
            return sums

        return {
            "profit": Estimate.of(by_episode(self.profit)),
            "satisfaction": Estimate.of(by_episode(self.satisfaction) / EPISODE_CONSUMERS),
            "regret": Estimate.of(by_episode(self.regret), by_episode(self.journeys)),
        }

    def summary(self) -> dict[str, float | list[float]]:
        figures = self.figures().items()
        intervals = {
            f"{name}_interval": [e.mean - e.margin, e.mean + e.margin] for name, e in figures
        }
        return {name: estimate.mean for name, estimate in figures} | intervals


class Trial:
    """A set of episodes that every policy is put through."""

    def __init__(self, world: World, episodes: int, seed: int) -> None:
        self.world, self._seed = world, seed
        rng = np.random.default_rng([seed, 0, _PEOPLE])
        self.people: People = world.draw_people(episodes * EPISODE_CONSUMERS, rng)

    def score(self, policy: AnyPolicy) -> Score:
        """Each call gives `policy` the same consumers in the same order."""
        people, count = self.people, len(self.people.tastes)
        rng = np.random.default_rng([self._seed, 0, _LUCK])
        level = np.full(count, INITIAL)
        profit, levels, regret, journeys = np.zeros((4, count))
        link_use = np.zeros(len(self.world.network.tails), np.int64)
        for _ in range(EPISODE_STEPS):
            weights = np.asarray(policy(states(people.profiles, level)), np.float64)
            if weights.shape != (count, 3):
                raise InputError(f"a policy must give ({count}, 3) weights, not {weights.shape}")
            outcome = self.world.step(people.tastes, level, weights, rng)
            level = outcome.satisfaction
            profit += outcome.profit
            levels += level
            regret += outcome.regret
            journeys += outcome.served
            link_use += np.bincount(outcome.links, minlength=len(link_use))
        return Score(profit, levels / EPISODE_STEPS, regret, journeys, link_use)

    def random_policy(self) -> AnyPolicy:
        rng = np.random.default_rng([self._seed, 0, _RANDOM])
        return lambda states: rng.random((len(states), 3))


def fixed_policy(states: Floats) -> Floats:
    return np.ones((len(states), 3))
