"""Requests that compete for seats, and the searches that the solver makes on their behalf."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fedmaas.arrays import Bools, Floats, Ints
from fedmaas.planning.bounds import Bounds, costs_from, guide_to
from fedmaas.planning.search import (
    EVERYWHERE,
    Graph,
    Guide,
    append_path,
    link_cost,
    new_tree,
    search,
    triple,
    untied,
)

MOST_GUIDE_ENTRIES = 50_000_000


class Contest(NamedTuple):
    """Requests that each have a journey of one link or more when alone in the network."""

    graph: Graph
    backward: Graph
    capacity: Ints  # (links,)
    closed: Floats  # (links,) infinite without seats, and otherwise zero
    origins: Ints  # (n,)
    destinations: Ints  # (n,)
    weights: Floats  # (n, 3) scaled together so that a typical link costs 1
    bounds: Bounds
    own_guides: Floats  # (n or fewer, places) for the first requests, where `bounds` has no table


class Paths(NamedTuple):
    """At most one path for each request of a contest. An empty path is none."""

    offsets: Ints  # (n + 1,)
    links: Ints

    @property
    def present(self) -> Bools:
        return self.offsets[1:] > self.offsets[:-1]

    @property
    def owners(self) -> Ints:
        """The request of each entry of `links`."""
        return np.arange(len(self.offsets) - 1).repeat(self.offsets[1:] - self.offsets[:-1])

    def costs(self, contest: Contest) -> Floats:
        """(n,)"""
        owners = self.owners
        terms = np.einsum("ij,ij->i", contest.graph.utilities[self.links], contest.weights[owners])
        return np.bincount(owners, terms, len(contest.origins))


def gather_paths(requests: int, owners: Ints, links: Ints) -> Paths:
    """Group links by their owners, keeping each owner's order."""
    order = np.argsort(owners, kind="stable")
    return Paths(np.searchsorted(owners[order], np.arange(requests + 1)), links[order])


def with_own_guides(contest: Contest) -> Contest:
    """On a network too large for a table, one search back from each destination guides the rest."""
    if contest.bounds.steps:
        return contest
    first = slice(MOST_GUIDE_ENTRIES // contest.bounds.table.shape[1])
    ends = contest.destinations[first], contest.origins[first]
    guides = costs_from(contest.backward, *ends, contest.weights[first], contest.closed)
    return contest._replace(own_guides=guides)


@njit(cache=True, inline="always")
def _guide(contest: Contest, k: int) -> Guide:
    if k < len(contest.own_guides):
        return contest.own_guides, (k, k, k), (1.0, 0.0, 0.0)
    return guide_to(contest.bounds, contest.destinations[k], triple(contest.weights, k))


@njit(cache=True, nogil=True)
def price(contest: Contest, tolls: Floats, limits: Floats) -> tuple[Floats, Paths]:
    """Each request's least cost with tolls, capped at its limit, and the paths below the limit."""
    graph, n = contest.graph, len(limits)
    tree, least = new_tree(graph), np.empty(n)
    offsets, links = np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    for k in range(n):
        origin, destination, used = contest.origins[k], contest.destinations[k], offsets[k]
        weights, guide = triple(contest.weights, k), _guide(contest, k)
        least[k] = search(graph, tree, origin, destination, weights, tolls, guide, limits[k])
        if least[k] < limits[k] * (1 - 1e-13) - 1e-9:
            links, used = append_path(graph.tails, tree.via, origin, destination, links, used)
        offsets[k + 1] = used
    return least, Paths(offsets, links[: offsets[n]])


@njit(cache=True, nogil=True)
def reseat(contest: Contest, held: Paths) -> Paths:
    """Let each request in turn trade the seats that it holds for its best journey on those left.

    No one ends up worse off. `held` must fit the capacities, and may hold cycles or be unordered.
    """
    graph, n = contest.graph, len(contest.origins)
    tree, left, full = new_tree(graph), contest.capacity.copy(), contest.closed.copy()
    offsets, links = np.zeros(n + 1, np.int64), np.empty(4 * n, np.int64)
    _take(left, full, held.links, 1)
    for k in range(n):
        origin, destination, used = contest.origins[k], contest.destinations[k], offsets[k]
        _take(left, full, held.links[held.offsets[k] : held.offsets[k + 1]], -1)
        weights, guide = untied(graph.sizes, triple(contest.weights, k)), _guide(contest, k)
        if search(graph, tree, origin, destination, weights, full, guide, np.inf) < np.inf:
            links, used = append_path(graph.tails, tree.via, origin, destination, links, used)
            _take(left, full, links[offsets[k] : used], 1)
        offsets[k + 1] = used
    return Paths(offsets, links[: offsets[n]])


@njit(cache=True, inline="always")
def _take(left: Ints, full: Floats, links: Ints, seats: int) -> None:
    for link in links:
        left[link] -= seats
        full[link] = 0.0 if left[link] > 0 else np.inf


@njit(cache=True, nogil=True)
def links_within(contest: Contest, tolls: Floats, limits: Floats, most: int) -> Paths:
    """For each request, every link of a walk that costs less than its limit, tolls included.

    It stops at `most` links in all.
    """
    graph, back, n = contest.graph, contest.backward, len(limits)
    there, home, everywhere = new_tree(graph), new_tree(back), np.int64(EVERYWHERE)
    offsets, links, used = np.zeros(n + 1, np.int64), np.empty(most, np.int64), 0
    from_origin = there.cost.reshape(1, -1), (0, 0, 0), (0.5, 0.25, 0.25)
    for k in range(n):
        weights, limit = triple(contest.weights, k), limits[k]
        search(
            graph, there, contest.origins[k], everywhere, weights, tolls, _guide(contest, k), limit
        )
        search(back, home, contest.destinations[k], everywhere, weights, tolls, from_origin, limit)
        for tail in home.seen[1 : home.seen[0] + 1]:
            for pair in range(graph.first_pair[tail], graph.first_pair[tail + 1]):
                head = graph.pair_head[pair]
                if head == tail or head == contest.origins[k] or tail == contest.destinations[k]:
                    continue
                for link in graph.link[graph.first_link[pair] : graph.first_link[pair + 1]]:
                    step = link_cost(graph.utilities, link, weights) + tolls[link]
                    if there.cost[tail] + step + home.cost[head] < limit and used < most:
                        links[used] = link
                        used += 1
        offsets[k + 1] = used
    return Paths(offsets, links[:used])
