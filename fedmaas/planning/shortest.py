"""Each request's cheapest journey, as if it were alone in the network."""

import numpy as np
from numba import njit

from fedmaas.arrays import Floats, Ints
from fedmaas.planning.bounds import Bounds, guide_to
from fedmaas.planning.plans import Reason
from fedmaas.planning.search import (
    EVERYWHERE,
    Graph,
    append_path,
    link_cost,
    new_paths,
    new_tree,
    search,
    triple,
    unforeseen,
    unguided,
    untied,
)


@njit(cache=True, nogil=True)
def shortest_journeys(
    graph: Graph,
    bounds: Bounds,
    closed: Floats,
    origins: Ints,
    destinations: Ints,
    weights: Floats,
) -> tuple[Ints, Ints, Ints, Floats]:
    """Offsets, links and reasons as a `Plan` has them, and (n,) costs, zero with no journey.

    `closed` is infinite for a link without seats, and otherwise zero.
    """
    n, tree = len(origins), new_tree(graph)
    offsets, links = new_paths(n)
    reasons, costs = np.zeros(n, np.int64), np.zeros(n)
    used, tolls = offsets[0], unforeseen(closed, tree)
    for k in range(n):
        origin, destination, given = origins[k], destinations[k], triple(weights, k)
        if min(origin, destination) < 0 or max(origin, destination) >= len(tree.cost):
            reasons[k] = Reason.UNKNOWN_PLACE.value
        else:
            nudged = untied(graph.sizes, given)
            guide = guide_to(bounds, k, destination, given)
            if search(graph, tree, origin, destination, nudged, tolls, guide, np.inf) < np.inf:
                links, used = append_path(graph.tails, tree.via, origin, destination, links, used)
                for i in range(offsets[k], used):
                    costs[k] += link_cost(graph.utilities, links[i], given)
            else:
                reopened = unforeseen(np.zeros(len(closed)), tree)
                joined = (
                    search(graph, tree, origin, destination, nudged, reopened, guide, np.inf)
                    < np.inf
                )
                reasons[k] = Reason.NO_CAPACITY.value if joined else Reason.NO_CONNECTION.value
        offsets[k + 1] = used
    return offsets, links[:used], reasons, costs


@njit(cache=True, nogil=True)
def overfull_batches(offsets: Ints, links: Ints, batches: Ints, capacity: Ints) -> Ints:
    """The batches that break equation 4."""
    load = np.zeros(len(capacity), np.int64)
    overfull, count = np.empty(len(batches), np.int64), 0
    for batch in range(len(batches) - 1):
        ridden = links[offsets[batches[batch]] : offsets[batches[batch + 1]]]
        fits = True
        for link in ridden:
            load[link] += 1
            fits &= load[link] <= capacity[link]
        for link in ridden:
            load[link] = 0
        if not fits:
            overfull[count] = batch
            count += 1
    return overfull[:count]


@njit(cache=True, nogil=True)
def totals_to_everywhere(
    graph: Graph, closed: Floats, origins: Ints, weights: Floats, values: Floats, totals: Floats
) -> None:
    """Sum (links, k) `values` into (weights, origins, places, k) `totals`, where journeys exist."""
    tree, guide = new_tree(graph), unguided(graph)
    order, tolls = np.empty(len(tree.cost), np.int64), unforeseen(closed, tree)
    for g in range(len(weights)):
        nudged = untied(graph.sizes, triple(weights, g))
        for o, origin in enumerate(origins):
            search(graph, tree, origin, int(EVERYWHERE), nudged, tolls, guide, np.inf)
            for place in tree.seen[1 : tree.seen[0] + 1]:
                order[tree.settled[place]] = place
            for k in range(values.shape[1]):
                totals[g, o, origin, k] = 0
                for place in order[1 : tree.seen[0]]:
                    link = tree.via[place]
                    totals[g, o, place, k] = totals[g, o, graph.tails[link], k] + values[link, k]
