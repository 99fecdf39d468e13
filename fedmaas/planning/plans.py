"""The answer to a set of requests, as flat arrays."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fedmaas.arrays import Bools, Floats, Ints


class Reason(IntEnum):
    """Why a request has no journey."""

    NONE = 0
    UNKNOWN_PLACE = 1
    NO_CONNECTION = 2
    NO_CAPACITY = 3
    TIME_LIMIT = 4


@dataclass(frozen=True, eq=False)
class Plan:
    """A journey for each request that is served. From a place to itself, it has no links."""

    offsets: Ints  # (n + 1,) request k rides links[offsets[k]:offsets[k + 1]], in that order
    links: Ints
    reasons: Ints  # (n,) values of `Reason`
    objective: float
    """Equation 2, over all batches."""
    gap: float = 0.0
    """The most, as a share, by which any plan serves more of a batch or as many for less."""
    contended: int = 0
    """The number of batches whose shortest paths did not fit."""

    @property
    def timed_out(self) -> bool:
        """The solver stopped at a limit. The plan fits, and `gap` says how good it is."""
        return self.gap > 0

    @property
    def served(self) -> Bools:
        """(n,)"""
        return np.logical_not(self.reasons)

    def links_of(self, request: int) -> Ints:
        return self.links[self.offsets[request] : self.offsets[request + 1]]

    def totals(self, per_link: Floats) -> Floats:
        """Sum (links,) or (links, k) values along each journey. No journey gives zero."""
        starts = self.offsets[:-1]
        rides = starts < self.offsets[1:]
        sums = np.zeros((len(starts), *per_link.shape[1:]))
        sums[rides] = np.add.reduceat(per_link.take(self.links, axis=0), starts[rides])
        return sums
