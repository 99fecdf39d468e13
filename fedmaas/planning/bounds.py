"""Lower bounds on the cost to a destination under any weights, to guide the search.

The least cost is concave and homogeneous in the weights. So if weights are a non-negative mix of
three corners of a grid, the same mix of those corners' least costs never overestimates. It stays
so under tolls and closed links, and is close enough that a search visits little but the journey.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fedmaas.arrays import Floats, Ints
from fedmaas.planning.search import (
    EVERYWHERE,
    Graph,
    Guide,
    Triple,
    new_tree,
    search,
    triple,
    unguided,
)

FINEST_GRID = 5
MOST_WORK = 10**8
"""Links relaxed to fill the table: a fraction of a second. Past it a network gets no table."""

UNREACHABLE = 1e150
"""Stands for infinity, which a factor of zero would turn into NaN."""


class Bounds(NamedTuple):
    table: Floats  # (places * corners, places), or one row of zeros
    steps: int  # along each side of the grid of weights; 0 without a table


def build_bounds(backward: Graph) -> Bounds:
    """The finest table that is quick to fill, from the graph with its links reversed."""
    places = len(backward.first_pair) - 1
    for steps in range(FINEST_GRID, 0, -1):
        corners = [(i, j - i, steps - j) for j in range(steps + 1) for i in range(j + 1)]
        if places * len(corners) * (len(backward.link) + 10 * places) <= MOST_WORK:
            targets = np.repeat(np.arange(places), len(corners))
            weights = np.tile(np.array(corners) / steps, (places, 1))
            tolls = np.zeros(len(backward.link))
            table = costs_from(backward, targets, np.full_like(targets, EVERYWHERE), weights, tolls)
            return Bounds(table, steps)
    return Bounds(np.zeros((1, places)), 0)


@njit(cache=True, nogil=True)
def costs_from(graph: Graph, sources: Ints, until: Ints, weights: Floats, tolls: Floats) -> Floats:
    """(n, places) least costs from each source, capped at the cost of its place in `until`."""
    tree, guide = new_tree(graph), unguided(graph)
    costs = np.empty((len(sources), len(tree.cost)))
    for k in range(len(sources)):
        cap = search(graph, tree, sources[k], until[k], triple(weights, k), tolls, guide, np.inf)
        for place in range(len(tree.cost)):
            costs[k, place] = min(tree.cost[place], cap, UNREACHABLE)
    return costs


@njit(cache=True)
def guide_to(bounds: Bounds, destination: int, weights: Triple) -> Guide:
    table, steps = bounds
    total = weights[0] + weights[1] + weights[2]
    if steps == 0 or total == 0:
        return table, (0, 0, 0), (0.0, 0.0, 0.0)
    # Corner (i, j) has the weights (i, j - i, steps - j). Each square is cut along its diagonal.
    x, y = steps * (weights[0] / total), steps * ((weights[0] + weights[1]) / total)
    i, j = min(int(x), steps - 1), min(int(y), steps - 1)
    x, y = x - i, y - j
    first = destination * ((steps + 1) * (steps + 2) // 2) + j * (j + 1) // 2 + i
    rows = first, first + (j + 1 if y >= x else 1), first + j + 2
    return table, rows, (total * (1 - max(x, y)), total * abs(x - y), total * min(x, y))
