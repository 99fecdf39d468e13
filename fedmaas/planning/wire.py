"""Networks, plans and journeys as the scheduler's messages, and back."""

import numpy as np

from fedmaas.planning.journeys import Journey, Leg
from fedmaas.planning.network import Network
from fedmaas.planning.plans import Plan, Reason
from fedmaas.v1.scheduler_pb2 import (
    BookedLeg,
    BookResponse,
    GetNetworkResponse,
    PlanResponse,
    UnservedReason,
)


def network_message(network: Network, revision: str) -> GetNetworkResponse:
    return GetNetworkResponse(
        revision=revision,
        places=network.places,
        providers=network.providers,
        tails=network.tails.tolist(),
        heads=network.heads.tolist(),
        provider=network.provider.tolist(),
        attributes=network.attributes.ravel().tolist(),
        cost=network.cost.tolist(),
        capacity=network.capacity.tolist(),
        scales=network.scales.tolist(),
    )


def read_network(message: GetNetworkResponse) -> Network:
    return Network(
        places=tuple(message.places),
        providers=tuple(message.providers),
        tails=np.array(message.tails, np.int64),
        heads=np.array(message.heads, np.int64),
        provider=np.array(message.provider, np.int64),
        attributes=np.array(message.attributes).reshape(-1, 3),
        cost=np.array(message.cost),
        capacity=np.array(message.capacity, np.int64),
        scales=np.array(message.scales),
    )


def plan_message(plan: Plan, revision: str) -> PlanResponse:
    return PlanResponse(
        offsets=plan.offsets.tolist(),
        links=plan.links.tolist(),
        reasons=plan.reasons.tolist(),
        objective=plan.objective,
        gap=plan.gap,
        contended=plan.contended,
        revision=revision,
    )


def read_plan(message: PlanResponse) -> Plan:
    return Plan(
        offsets=np.array(message.offsets, np.int64),
        links=np.array(message.links, np.int64),
        reasons=np.array(message.reasons, np.int64),
        objective=message.objective,
        gap=message.gap,
        contended=message.contended,
    )


def journey_message(journey: Journey) -> BookResponse:
    return BookResponse(
        legs=[BookedLeg(**vars(leg)) for leg in journey.legs],
        time=journey.time,
        discomfort=journey.discomfort,
        price=journey.price,
        profit=journey.profit,
        reason=UnservedReason.ValueType(journey.reason),
    )


def read_journey(message: BookResponse) -> Journey:
    legs = (
        Leg(leg.origin, leg.destination, leg.provider, leg.time, leg.discomfort, leg.price)
        for leg in message.legs
    )
    return Journey(tuple(legs), message.profit, Reason(message.reason))
