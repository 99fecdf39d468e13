"""Which places a network joins."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from fedmaas.arrays import Bools, Ints
from fedmaas.planning.network import Network


def connected(network: Network, origins: Ints, destinations: Ints) -> Bools:
    """(pairs,) whether links with seats lead from each origin to its destination."""
    has_seats, size = network.capacity > 0, len(network.places)
    ends = (network.tails[has_seats], network.heads[has_seats])
    graph = csr_array((np.ones(has_seats.sum()), ends), shape=(size, size))
    _, component = connected_components(graph, connection="strong")
    joined: Bools = component[origins] == component[destinations]
    for origin in np.unique(origins[~joined]):
        pairs = origins == origin
        reached = breadth_first_order(graph, origin, return_predecessors=False)
        joined[pairs] = np.isin(destinations[pairs], reached)
    return joined
