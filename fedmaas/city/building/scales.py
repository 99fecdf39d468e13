"""The amounts of time, discomfort and money that count as equal in a city."""

from dataclasses import replace

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.city.building.draft import significant
from fedmaas.city.model import Demand
from fedmaas.planning.network import Network
from fedmaas.planning.planner import Planner

_TRIPS = 1_000


def find_scales(network: Network, demand: Demand) -> Floats:
    """(3,) scales under which a typical journey costs 1, whatever the city's size and units.

    Their proportions are those of the mean time, discomfort and price over the quickest, the most
    comfortable and the cheapest journeys. Their size makes the mean cost under weights of a third
    each come to 1.
    """
    shares = np.cumsum(demand.trips) / demand.trips.sum()
    pairs = shares[:-1].searchsorted((np.arange(_TRIPS) + 0.5) / _TRIPS)

    def mean_journey(scales: Floats, weights: Floats) -> Floats:
        plan = Planner(replace(network, scales=scales)).plan(
            demand.origins[pairs],
            demand.destinations[pairs],
            np.tile(weights, (_TRIPS, 1)),
            batches=np.arange(_TRIPS + 1),
        )
        totals: Floats = plan.totals(network.attributes).mean(axis=0)
        return totals

    # Ties between single-minded journeys must not be broken by the unit of money.
    unit_free = _positive(network.attributes.mean(axis=0), np.ones(3))
    extremes = np.mean([mean_journey(unit_free, weights) for weights in np.eye(3)], axis=0)
    proportions = _positive(extremes, unit_free)
    cost = np.mean(mean_journey(proportions, np.ones(3)) / proportions)
    return significant(proportions * (cost or 1))


def _positive(amounts: Floats, otherwise: Floats) -> Floats:
    return np.where(amounts > 0, amounts, otherwise)
