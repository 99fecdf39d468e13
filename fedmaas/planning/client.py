"""The scheduler over gRPC."""

from collections.abc import Sequence

import grpc

from fedmaas.arrays import Floats, Ints
from fedmaas.planning import wire
from fedmaas.planning.journeys import Journey
from fedmaas.planning.network import Network
from fedmaas.planning.plans import Plan
from fedmaas.planning.requests import checked_batches, checked_requests
from fedmaas.v1 import scheduler_pb2 as messages
from fedmaas.v1.scheduler_pb2_grpc import SchedulerServiceStub


class SchedulerClient:
    """Both ports of `fedmaas.planning.port`, on a channel from `fedmaas.rpc.channels.connect`.

    Any call may raise `Unavailable`, and may then be made again.
    """

    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = SchedulerServiceStub(channel)
        self._fetched: tuple[str, Network] | None = None

    @property
    def network(self) -> Network:
        """Fetched once, and again after a plan or an update shows that it has changed."""
        if (fetched := self._fetched) is None:
            answer = self._stub.GetNetwork(messages.GetNetworkRequest())
            self._fetched = fetched = answer.revision, wire.read_network(answer)
        return fetched[1]

    def plan(
        self, origins: Ints, destinations: Ints, weights: Floats, batches: Ints | None = None
    ) -> Plan:
        origins, destinations, weights = checked_requests(origins, destinations, weights)
        request = messages.PlanRequest(
            origins=origins.tolist(),
            destinations=destinations.tolist(),
            weights=weights.ravel().tolist(),
            batches=checked_batches(batches, len(origins)).tolist(),
        )
        answer = self._stub.Plan(request)
        if (fetched := self._fetched) and fetched[0] != answer.revision:
            self._fetched = None
        return wire.read_plan(answer)

    def book(
        self,
        request_id: str,
        origin: str,
        destination: str,
        weights: Sequence[float],
        departure: float | None = None,
    ) -> Journey:
        request = messages.BookRequest(
            request_id=request_id,
            origin=origin,
            destination=destination,
            weights=weights,
            departure=departure,
        )
        return wire.read_journey(self._stub.Book(request))

    def cancel(self, request_id: str) -> bool:
        return self._stub.Cancel(messages.CancelRequest(request_id=request_id)).cancelled

    def update_link(
        self,
        origin: str,
        destination: str,
        provider: str,
        *,
        price: float | None = None,
        capacity: int | None = None,
        closed: bool | None = None,
    ) -> None:
        """For operators. What is left out stays as it is."""
        request = messages.UpdateLinkRequest(
            origin=origin,
            destination=destination,
            provider=provider,
            price=price,
            capacity=capacity,
            closed=closed,
        )
        self._stub.UpdateLink(request)
        self._fetched = None
