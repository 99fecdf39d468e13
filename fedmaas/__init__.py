"""Personalised journey planning that learns from consumers without collecting their data."""

from typing import TYPE_CHECKING

from fedmaas.lazy import lazy_names

if TYPE_CHECKING:
    from fedmaas.client import Client
    from fedmaas.consumer_client import ConsumerClient
    from fedmaas.learning.policy import load_policy
    from fedmaas.planning.tables import plan_journeys
    from fedmaas.population.behaviour import Behaviour
else:
    __getattr__ = lazy_names(
        __name__,
        Behaviour="population.behaviour",
        Client="client",
        ConsumerClient="consumer_client",
        load_policy="learning.policy",
        plan_journeys="planning.tables",
    )

__all__ = ["Behaviour", "Client", "ConsumerClient", "load_policy", "plan_journeys"]
