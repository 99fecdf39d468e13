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
    unforeseen,
    unguided,
)

FINEST_GRID = 5
MOST_WORK = 10**8
"""Links relaxed to fill the table: a fraction of a second. Past it a network gets no grid."""
MOST_ENTRIES = 30_000_000

UNREACHABLE = 1e150
"""Stands for infinity, which a factor of zero would turn into NaN."""


class Bounds(NamedTuple):
    table: Floats  # (rows, places)
    steps: int
    """Along each side of the grid, which has a row for each destination and corner. With none,
    the table has a row of zeros and then one for each of the first requests of a call."""


def build_bounds(backward: Graph) -> Bounds | None:
    """The finest grid that is quick to fill, from the graph with its links reversed."""
    places = len(backward.first_pair) - 1
    for steps in range(FINEST_GRID, 0, -1):
        corners = [(i, j - i, steps - j) for j in range(steps + 1) for i in range(j + 1)]
        if places * len(corners) * (len(backward.link) + 10 * places) <= MOST_WORK:
            targets = np.repeat(np.arange(places), len(corners))
            weights = np.tile(np.array(corners) / steps, (places, 1))
            everywhere = np.full_like(targets, EVERYWHERE)
            return Bounds(_costs_to(backward, targets, everywhere, weights), steps)
    return None


def own_bounds(backward: Graph, origins: Ints, destinations: Ints, weights: Floats) -> Bounds:
    """Without a grid, one search back from a request's destination guides all its later ones."""
    places = len(backward.first_pair) - 1
    first = slice(MOST_ENTRIES // places)
    totals = weights[first].sum(axis=1, keepdims=True)
    shares = np.vstack([np.zeros(3), weights[first] / np.where(totals > 0, totals, 1)])
    # An unknown place is refused later. The first search, of no length, gives the row of zeros.
    to, until = (np.append(0, end[first].clip(0, places - 1)) for end in (destinations, origins))
    return Bounds(_costs_to(backward, to, until, shares), 0)


def bounds_for(bounds: Bounds, requests: Ints) -> Bounds:
    """The bounds for some of a call's requests, in rising order."""
    if bounds.steps:
        return bounds
    rows = np.append(0, requests + 1)
    return Bounds(bounds.table[rows[rows < len(bounds.table)]], 0)


@njit(cache=True, nogil=True)
def _costs_to(backward: Graph, targets: Ints, until: Ints, weights: Floats) -> Floats:
    """(n, places) least costs to each target, capped at the cost from its place in `until`."""
    tree, guide = new_tree(backward), unguided(backward)
    free = unforeseen(np.zeros(len(backward.link)), tree)
    costs = np.empty((len(targets), len(tree.cost)))
    for k in range(len(targets)):
        cap = search(backward, tree, targets[k], until[k], triple(weights, k), free, guide, np.inf)
        for place in range(len(tree.cost)):
            costs[k, place] = min(tree.cost[place], cap, UNREACHABLE)
    return costs


@njit(cache=True)
def guide_to(bounds: Bounds, request: int, destination: int, weights: Triple) -> Guide:
    table, steps = bounds
    total = weights[0] + weights[1] + weights[2]
    if steps == 0 or total == 0:
        row = request + 1 if request + 1 < len(table) else 0
        return table, (row, row, row), (total, 0.0, 0.0)
    # Corner (i, j) has the weights (i, j - i, steps - j). Each square is cut along its diagonal.
    x, y = steps * (weights[0] / total), steps * ((weights[0] + weights[1]) / total)
    i, j = min(int(x), steps - 1), min(int(y), steps - 1)
    x, y = x - i, y - j
    first = destination * ((steps + 1) * (steps + 2) // 2) + j * (j + 1) // 2 + i
    rows = first, first + (j + 1 if y >= x else 1), first + j + 2
    return table, rows, (total * (1 - max(x, y)), total * abs(x - y), total * min(x, y))
