"""Problem 1, solved exactly: by shortest paths where they fit, and by HiGHS where they do not."""

import time

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas.errors import InputError
from fedmaas.planning.bounds import build_bounds
from fedmaas.planning.contest import Contest, Paths
from fedmaas.planning.network import Network
from fedmaas.planning.plans import Plan, Reason
from fedmaas.planning.requests import checked_batches, checked_requests, checked_weights
from fedmaas.planning.search import build_graph
from fedmaas.planning.shortest import overfull_batches, shortest_journeys, totals_to_everywhere


class Planner:
    """Plans on one network. It keeps nothing between calls, and threads may share it."""

    def __init__(self, network: Network, time_limit: float = 60.0, gap: float = 0.0) -> None:
        self.network, self._time_limit, self._gap = network, time_limit, gap
        places, utilities = len(network.places), network.utilities
        self._graph = build_graph(places, network.tails, network.heads, utilities)
        self._backward = build_graph(places, network.heads, network.tails, utilities)
        self._bounds = build_bounds(self._backward)
        self._capacity = network.capacity.astype(np.int64)
        self._closed = np.where(self._capacity > 0, 0.0, np.inf)

    def plan(
        self, origins: Ints, destinations: Ints, weights: Floats, batches: Ints | None = None
    ) -> Plan:
        """Serve as many requests as fit, and those at the least cost under their (n, 3) weights.

        The (m + 1,) offsets in `batches` split the requests into independent batches, each with
        the whole capacity. Without them, all requests compete.
        """
        origins, destinations, weights = checked_requests(origins, destinations, weights)
        capacity, closed, deadline = (
            self._capacity,
            self._closed,
            time.monotonic() + self._time_limit,
        )
        batches = checked_batches(batches, len(origins))
        offsets, links, reasons, costs = shortest_journeys(
            self._graph, self._bounds, self._closed, origins, destinations, weights
        )
        overfull = overfull_batches(offsets, links, batches, self._capacity)
        if not len(overfull):
            return Plan(offsets, links, reasons, float(costs.sum()))
        from fedmaas.planning.contended import settle  # HiGHS is slow to load.

        gap, stopped = 0.0, False
        lengths, pieces, copied = offsets[1:] - offsets[:-1], [], 0
        for start, end in zip(batches[overfull], batches[overfull + 1], strict=True):
            riders = start + lengths[start:end].nonzero()[0]
            unit = float(np.median(weights[riders] @ self._graph.sizes[0])) or 1.0
            contest = Contest(
                self._graph,
                self._backward,
                capacity,
                closed,
                origins[riders],
                destinations[riders],
                weights[riders] / unit,
                self._bounds,
                self._bounds.table[:0],
            )
            ridden = links[offsets[start] : offsets[end]]
            shortest = Paths(np.append(0, lengths[riders].cumsum()), ridden)
            outcome = settle(contest, shortest, self._gap, deadline)
            paths, refusal = (
                outcome.paths,
                Reason.NO_CAPACITY if outcome.serves_most else Reason.TIME_LIMIT,
            )
            lengths[riders], costs[riders] = np.diff(paths.offsets), paths.costs(contest) * unit
            reasons[riders[~paths.present]] = refusal
            gap, stopped = max(gap, outcome.gap), stopped or outcome.stopped
            pieces += [links[copied : offsets[start]], paths.links]
            copied = offsets[end]
        offsets, links = np.append(0, lengths.cumsum()), np.concatenate([*pieces, links[copied:]])
        return Plan(offsets, links, reasons, float(costs.sum()), gap, stopped, len(overfull))

    def least_costs(self, origins: Ints, destinations: Ints, weights: Floats) -> Floats:
        """(n,) the cost of each request's best journey alone in the network, or infinity."""
        _, _, reasons, costs = shortest_journeys(
            self._graph,
            self._bounds,
            self._closed,
            *checked_requests(origins, destinations, weights),
        )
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
        if values.ndim != 2 or len(values) != len(self._closed):
            raise InputError(f"give a row of values for each of the {len(self._closed)} links")
        totals = np.full((len(weights), len(origins), len(places), values.shape[1]), np.nan)
        totals_to_everywhere(self._graph, self._closed, origins, weights, values, totals)
        return totals
