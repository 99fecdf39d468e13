"""What other roles need of the scheduler, whether it is in their process or over gRPC."""

from collections.abc import Sequence
from typing import Protocol

from fedmaas.arrays import Floats, Ints
from fedmaas.planning.journeys import Journey
from fedmaas.planning.network import Network
from fedmaas.planning.plans import Plan


class Scheduler(Protocol):
    """For simulated consumers."""

    @property
    def network(self) -> Network: ...

    def plan(
        self, origins: Ints, destinations: Ints, weights: Floats, batches: Ints | None = None
    ) -> Plan:
        """Plan independent batches, each with the whole capacity. No seat is taken."""


class Bookings(Protocol):
    """For real consumers."""

    def book(
        self,
        request_id: str,
        origin: str,
        destination: str,
        weights: Sequence[float],
        departure: float | None = None,
    ) -> Journey:
        """Take seats for a departure in Unix seconds, by default now.

        The id must be random and used for one request only. Repeating a call that took seats gives
        the same journey and takes no more.
        """

    def cancel(self, request_id: str) -> bool:
        """Give a journey's seats back. False if the id holds none."""
