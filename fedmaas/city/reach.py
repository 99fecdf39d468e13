"""Which places a network joins. In numpy, as importing scipy takes longer than loading a city."""

import numpy as np

from fedmaas.arrays import Bools, Ints
from fedmaas.planning.network import Network


def connected(network: Network, origins: Ints, destinations: Ints) -> Bools:
    """(pairs,) whether links with seats lead from each origin to its destination."""
    tails, heads = network.tails[network.capacity > 0], network.heads[network.capacity > 0]
    joined, undecided = np.zeros(len(origins), bool), np.ones(len(origins), bool)
    while undecided.any():
        # One search each way settles every origin that the hub both reaches and is reached from.
        hub = origins[undecided.argmax()]
        onward = _reached(hub, tails, heads, len(network.places))
        settled = (onward & _reached(hub, heads, tails, len(network.places)))[origins]
        joined[settled] = onward[destinations[settled]]
        undecided &= ~settled
    return joined


def _reached(start: int, tails: Ints, heads: Ints, places: int) -> Bools:
    reached: Bools = np.arange(places) == start
    while (leaving := reached[tails] & ~reached[heads]).any():
        reached[heads[leaving]] = True
    return reached
