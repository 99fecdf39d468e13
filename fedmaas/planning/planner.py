"""Problem 1, solved exactly: by shortest paths where they fit, and by HiGHS where they do not."""

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas.errors import InputError
from fedmaas.planning.bounds import build_bounds
from fedmaas.planning.network import Network
from fedmaas.planning.plans import Plan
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
        self._closed = np.where(self._capacity > 0, 0.0, np.inf)

    def plan(
        self, origins: Ints, destinations: Ints, weights: Floats, batches: Ints | None = None
    ) -> Plan:
        """Serve as many requests as fit, and those at the least cost under their (n, 3) weights.

        The (m + 1,) offsets in `batches` split the requests into independent batches, each with
        the whole capacity. Without them, all requests compete.
        """
        origins, destinations, weights = checked_requests(origins, destinations, weights)
        batches = checked_batches(batches, len(origins))
        offsets, links, reasons, costs = shortest_journeys(
            self._graph, self._bounds, self._closed, origins, destinations, weights
        )
        overfull = overfull_batches(offsets, links, batches, self._capacity)
        if not len(overfull):
            return Plan(offsets, links, reasons, float(costs.sum()))
        from fedmaas.planning.reference import reference_plan

        lengths, pieces, done = np.diff(offsets), [], 0
        for batch in overfull:
            a, b = batches[batch], batches[batch + 1]
            part = reference_plan(self.network, origins[a:b], destinations[a:b], weights[a:b])
            pieces += [links[done : offsets[a]], part.links]
            done = offsets[b]
            lengths[a:b], reasons[a:b], costs[a:b] = np.diff(part.offsets), part.reasons, 0
            costs[a] = part.objective
        links = np.concatenate([*pieces, links[done:]])
        offsets = np.append(0, lengths.cumsum())
        return Plan(offsets, links, reasons, float(costs.sum()), contended=len(overfull))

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
