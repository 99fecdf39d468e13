"""The transport network of the paper's section II-B."""

from dataclasses import dataclass, field

import numpy as np

from fedmaas.arrays import Floats, Ints

ATTRIBUTES = ("time", "discomfort", "price")
"""What a consumer weighs, in the order of every array of weights, tastes or attributes."""


@dataclass(frozen=True, eq=False)
class Network:
    """Directed links between places. Two places may have many links, one for each provider."""

    places: tuple[str, ...]
    providers: tuple[str, ...]
    tails: Ints  # (links,) the place that each link leaves
    heads: Ints  # (links,) the place that it reaches
    provider: Ints  # (links,)
    attributes: Floats  # (links, 3) in the city's own units
    cost: Floats  # (links,) the operating cost of a seat
    capacity: Ints  # (links,)
    scales: Floats = field(default_factory=lambda: np.ones(3))
    """(3,) the amounts of time, discomfort and money that count as equal under equal weights."""

    @property
    def utilities(self) -> Floats:
        """(links, 3) the terms that equation 2 weighs."""
        return self.attributes / self.scales

    @property
    def profit(self) -> Floats:
        """(links,) the terms that equation 7 adds up."""
        return self.attributes[:, 2] - self.cost
