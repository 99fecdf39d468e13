"""A journey as a consumer reads it: legs in order, with names and totals."""

from collections.abc import Iterable
from dataclasses import dataclass

from fedmaas.planning.network import Network
from fedmaas.planning.plans import Reason


@dataclass(frozen=True)
class Leg:
    """One link of a journey, in the city's own units."""

    origin: str
    destination: str
    provider: str
    time: float
    discomfort: float
    price: float


@dataclass(frozen=True)
class Journey:
    """The answer to one request: its legs, or the reason why it has none."""

    legs: tuple[Leg, ...] = ()
    profit: float = 0.0  # equation 7
    reason: Reason = Reason.NONE

    @property
    def served(self) -> bool:
        return self.reason == Reason.NONE

    @property
    def time(self) -> float:
        return sum(leg.time for leg in self.legs)

    @property
    def discomfort(self) -> float:
        return sum(leg.discomfort for leg in self.legs)

    @property
    def price(self) -> float:
        return sum(leg.price for leg in self.legs)


def journey_along(network: Network, links: Iterable[int], reason: int = Reason.NONE) -> Journey:
    legs, profit = [], 0.0
    for link in links:
        leg = Leg(*network.name_of(link), *network.attributes[link].tolist())
        legs.append(leg)
        profit += leg.price - float(network.cost[link])
    return Journey(tuple(legs), profit, Reason(reason))
