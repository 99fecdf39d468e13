"""What a simulation needs to know of a city."""

from dataclasses import dataclass, replace

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas.planning.network import Network


@dataclass(frozen=True, eq=False)
class Demand:
    """Trips between pairs of different places, each of which the network connects."""

    origins: Ints  # (pairs,) indices of the network's places
    destinations: Ints  # (pairs,)
    trips: Floats  # (pairs,) positive


@dataclass(frozen=True, eq=False)
class Profiles:
    """The distinct profiles of a population."""

    columns: tuple[str, ...]
    values: Floats  # (rows, columns) in [0, 1]
    counts: Floats  # (rows,) positive: how many people have the profile


@dataclass(frozen=True, eq=False)
class City:
    name: str
    links: Network
    """The network as stored. Simulations call `network`."""
    labels: tuple[str, ...]
    """What a map calls each place."""
    positions: Floats | None  # (places, 2) longitude and latitude
    demand: Demand
    profiles: Profiles
    random_links: bool = False
    """Whether the links' figures are drawn from the seed, as in the paper."""
    credits: tuple[str, ...] = ()
    """Who published the data."""

    def network(self, seed: int = 0) -> Network:
        if not self.random_links:
            return self.links
        draws = np.random.default_rng(seed).random((len(self.links.cost), 4))
        return replace(self.links, attributes=draws[:, :3].copy(), cost=draws[:, 2] * draws[:, 3])
