"""Small networks and an independent check of plans, for the planner's and scheduler's tests."""

import numpy as np

from fedmaas.planning.network import Network


def network_of(*links):
    """Links are (from, to, time or all three attributes, capacity). Provider i runs link i."""
    places = tuple(dict.fromkeys(place for link in links for place in link[:2]))
    attributes = [link[2] if isinstance(link[2], tuple) else (link[2], 0, 0) for link in links]
    return Network(
        places=places,
        providers=tuple(f"p{i}" for i in range(len(links))),
        tails=np.array([places.index(link[0]) for link in links]),
        heads=np.array([places.index(link[1]) for link in links]),
        provider=np.arange(len(links)),
        attributes=np.array(attributes, float),
        cost=np.full(len(links), 0.25),
        capacity=np.array([link[3] for link in links]),
    )


def requests_of(network, *pairs):
    origins, destinations = zip(*pairs, strict=True)
    return network.index_of(origins), network.index_of(destinations), np.ones((len(pairs), 3))


def assert_sound(network, origins, destinations, weights, plan):
    """Journeys run from origin to destination without a loop, fit, and cost what is claimed."""
    cost = 0.0
    for k in range(len(origins)):
        links = plan.links_of(k)
        stops = [origins[k], *network.heads[links]]
        assert network.tails[links].tolist() == stops[:-1]
        assert len(set(stops)) == len(stops)
        assert stops[-1] == destinations[k] if plan.served[k] else not len(links)
        cost += (network.utilities[links] @ weights[k]).sum()
    assert (np.bincount(plan.links, minlength=len(network.tails)) <= network.capacity).all()
    assert np.isclose(plan.objective, cost, rtol=1e-9, atol=0)


def rings(count, bypass=None):
    """One-way triangles of single seats, and a request for each two sides of each.

    Any two of a triangle's requests clash, so one fits, while the linear relaxation serves half of
    each. With a bypass cost, each request also has a link of its own.
    """
    links, pairs = [], []
    for ring in range(count):
        for side in range(3):
            here, after, end = (f"{ring}.{(side + step) % 3}" for step in range(3))
            links.append((here, after, 1, 1))
            pairs.append((here, end))
            if bypass is not None:
                links += [(f"{here} home", here, 0, 1), (end, f"{here} work", 0, 1)]
                links.append((f"{here} home", f"{here} work", bypass, 1))
                pairs[-1] = f"{here} home", f"{here} work"
    network = network_of(*links)
    return network, *requests_of(network, *pairs)


def tangled_rings(seed):
    """Overlapping trips around one-way rings, some with dearer ways round: often fractional."""
    rng = np.random.default_rng(seed)
    links, pairs = [], []
    for ring in range(rng.integers(1, 4)):
        size = rng.choice([3, 5, 5, 7])
        for side in range(size):
            here, after, end = (f"{ring}.{(side + step) % size}" for step in range(3))
            home, work = f"{here} home", f"{here} work"
            links += [(here, after, rng.integers(2), 1), (home, here, 0, 2), (end, work, 0, 2)]
            pairs += [(home, work)] * rng.choice([1, 1, 1, 2])
            if rng.random() < 0.3:
                links.append((home, work, rng.integers(3, 12), 1))
            if rng.random() < 0.15:
                links.append((here, after, rng.integers(2, 9), 1))
    network = network_of(*links)
    origins, destinations, weights = requests_of(network, *pairs)
    return network, origins, destinations, weights * rng.choice([0, 1, 1, 1.2], (len(pairs), 1))


def crowded_grid(side, requests, capacity, seed=0):
    """Streets both ways with random links, and requests between random corners."""
    rng = np.random.default_rng(seed)
    links = [
        (f"{a}", f"{b}", tuple(rng.random(3)), capacity)
        for x in range(side)
        for y in range(side - 1)
        for pair in ([(x, y), (x, y + 1)], [(y, x), (y + 1, x)])
        for a, b in (pair, pair[::-1])
    ]
    origins, destinations = rng.integers(side * side, size=(2, requests))
    return network_of(*links), origins, destinations, rng.random((requests, 3))
