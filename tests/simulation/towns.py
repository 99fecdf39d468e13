"""Small city folders, with whatever names and unit of money a test needs."""

import itertools

import numpy as np

from fedmaas.city import City
from fedmaas.city.folder import save_city
from fedmaas.city.model import Demand, Profiles
from fedmaas.planning.network import Network

QUICK = {
    "consumers": 40,
    "rounds": 4,
    "privacy.rounds_per_consumer": 2,
    "privacy.protocol": "sum_only",  # Without noise, a seed always gives the same result.
    "scoring_episodes": 12,
}


def town(
    folder,
    *,
    name="town",
    places=("north", "east", "south", "west"),
    providers=("bus", "tram"),
    columns=("income", "age", "impaired"),
    money=1.0,
    positions=True,
    credits=(),
):
    """Every provider links every two places. Returns the folder as the setting takes it."""
    rng = np.random.default_rng(0)
    pairs = np.array(list(itertools.permutations(range(len(places)), 2)))
    tails, heads = pairs.repeat(len(providers), axis=0).T.copy()
    attributes = rng.random((len(tails), 3)) * [1, 1, money]
    network = Network(
        places,
        providers,
        tails,
        heads,
        np.arange(len(tails)) % len(providers),
        attributes,
        cost=attributes[:, 2] * rng.random(len(tails)),
        capacity=np.full(len(tails), 10),
        scales=np.array([1, 1, money], float),
    )
    values = rng.integers(0, 5, (30, len(columns))) / 4
    values[:, -1] = values[:, -1] > 0.5
    city = City(
        name,
        network,
        labels=places,
        positions=rng.random((len(places), 2)) if positions else None,
        demand=Demand(*pairs.T, np.ones(len(pairs))),
        profiles=Profiles(columns, values, np.ones(len(values))),
        credits=credits,
    )
    save_city(city, folder)
    return str(folder)
