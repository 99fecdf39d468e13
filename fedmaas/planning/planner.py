"""Problem 1, solved exactly: by shortest paths where they fit, and by HiGHS where they do not."""

import functools
import importlib
import time

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas.errors import InputError
from fedmaas.planning.bounds import Bounds, bounds_for, build_bounds, own_bounds
from fedmaas.planning.contest import Contest, Paths, links_within, price, take_turns
from fedmaas.planning.limits import Limits
from fedmaas.planning.network import Network
from fedmaas.planning.plans import Plan, Reason
from fedmaas.planning.requests import checked_batches, checked_requests, checked_weights
from fedmaas.planning.search import build_graph
from fedmaas.planning.shortest import overfull_batches, shortest_journeys, totals_to_everywhere


class Planner:
    """Plans on one network. It keeps nothing between calls, and threads may share it."""

    def __init__(self, network: Network) -> None:
        self.network = network
        places, utilities = len(network.places), network.utilities
        self._graph = build_graph(places, network.tails, network.heads, utilities)
        self._backward = build_graph(places, network.heads, network.tails, utilities)
        self._bounds = build_bounds(self._backward)
        self._capacity = network.capacity.astype(np.int64)
        self._closed = _closed(self._capacity)

    def plan(
        self,
        origins: Ints,
        destinations: Ints,
        weights: Floats,
        batches: Ints | None = None,
        *,
        taken: Ints | None = None,
        limits: Limits | None = None,
    ) -> Plan:
        """Serve as many requests as fit, and those at the least cost under their (n, 3) weights.

        The (m + 1,) offsets in `batches` split the requests into independent batches, each with
        the whole capacity, less the (links,) seats `taken`. Without them, all requests compete.
        """
        requests = origins, destinations, weights = checked_requests(origins, destinations, weights)
        batches = checked_batches(batches, len(origins))
        capacity, closed = self._capacity, self._closed
        if taken is not None:
            if taken.shape != capacity.shape:
                raise InputError(f"give the seats taken on each of the {len(capacity)} links")
            capacity = np.maximum(capacity - taken, 0, dtype=np.int64)
            closed = _closed(capacity)
        bounds = self._bounds_for(*requests)
        offsets, links, reasons, costs = shortest_journeys(self._graph, bounds, closed, *requests)
        overfull = overfull_batches(offsets, links, batches, capacity)
        if not len(overfull):
            return Plan(offsets, links, reasons, float(costs.sum()))

        warm_up()
        from fedmaas.planning.contended import settle

        started, gap = time.monotonic(), 0.0
        lengths, pieces, copied = offsets[1:] - offsets[:-1], [], 0
        for start, end in zip(batches[overfull], batches[overfull + 1], strict=True):
            riders = start + lengths[start:end].nonzero()[0]
            unit = self._unit(weights[riders])
            contest = Contest(
                self._graph,
                self._backward,
                capacity,
                closed,
                origins[riders],
                destinations[riders],
                weights[riders] / unit,
                bounds_for(bounds, riders),
            )
            ridden = links[offsets[start] : offsets[end]]
            shortest = Paths(np.append(0, lengths[riders].cumsum()), ridden)
            standing = settle(contest, shortest, limits or Limits(), started)
            best, proven = standing.best, standing.served == standing.most
            lengths[riders], costs[riders] = np.diff(best.offsets), best.costs(contest) * unit
            reasons[riders[~best.present]] = Reason.NO_CAPACITY if proven else Reason.TIME_LIMIT
            pieces += [links[copied : offsets[start]], best.links]
            copied, gap = offsets[end], max(gap, standing.gap)
        offsets, links = np.append(0, lengths.cumsum()), np.concatenate([*pieces, links[copied:]])
        return Plan(offsets, links, reasons, float(costs.sum()), gap, len(overfull))

    def least_costs(self, origins: Ints, destinations: Ints, weights: Floats) -> Floats:
        """(n,) the cost of each request's best journey alone in the network, or infinity."""
        requests = checked_requests(origins, destinations, weights)
        bounds = self._bounds_for(*requests)
        _, _, reasons, costs = shortest_journeys(self._graph, bounds, self._closed, *requests)
        costs[reasons != 0] = np.inf
        return costs

    def all_journeys(
        self, weights: Floats, per_link: Floats, origins: Ints | None = None
    ) -> Floats:
        """(g, origins, places, k) sums of (links, k) values along every best journey.

        There is a journey for each of the (g, 3) weights, from each origin (by default every
        place) to each place, alone in the network. Where there is none, the sums are NaN.
        """
        places = np.arange(len(self.network.places))
        origins = places if origins is None else places[origins]
        weights, values = checked_weights(weights), np.ascontiguousarray(per_link, np.float64)
        if values.ndim != 2 or len(values) != len(self._capacity):
            raise InputError(f"give a row of values for each of the {len(self._capacity)} links")
        totals = np.full((len(weights), len(origins), len(places), values.shape[1]), np.nan)
        totals_to_everywhere(self._graph, self._closed, origins, weights, values, totals)
        return totals

    def _bounds_for(self, origins: Ints, destinations: Ints, weights: Floats) -> Bounds:
        return self._bounds or own_bounds(self._backward, origins, destinations, weights)

    def _unit(self, weights: Floats) -> float:
        """The cost of a typical link to a typical request. HiGHS's tolerances are absolute."""
        costs = weights @ self._graph.sizes[0]
        costs = np.sort(costs[costs > 0])
        return float(costs[len(costs) // 2]) if len(costs) else 1.0


@functools.cache
def warm_up() -> None:
    """Load HiGHS and compile every search, so that no time limit is spent on that."""
    importlib.import_module("fedmaas.planning.contended")  # Most processes never need it.
    one, zero, weights = np.ones(1, np.int64), np.zeros(1, np.int64), np.ones((1, 3))
    graph, free = build_graph(2, zero, one, weights), np.zeros(1)
    bounds = own_bounds(graph, zero, zero, weights)
    offsets, links, _, _ = shortest_journeys(graph, bounds, free, zero, zero, weights)
    overfull_batches(offsets, links, offsets, one)
    contest = Contest(graph, graph, one, free, zero, zero, weights, bounds)
    take_turns(contest, price(contest, free, free)[1], free, free, 0.0)
    links_within(contest, free, free, 0)


def _closed(capacity: Ints) -> Floats:
    return np.where(capacity > 0, 0.0, np.inf)
