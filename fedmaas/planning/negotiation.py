"""A quick approach to the best plan and tolls: the method of multipliers, a request at a time.

On a large batch this comes within a fraction of a per cent in the time that the simplex method
takes to get going, and tells it where to start.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.planning.contest import Paths, take_turns
from fedmaas.planning.limits import GOOD_GAP
from fedmaas.planning.standing import Standing

FEW_SEATS_SHORT = 300
"""Below this the linear programme is quicker alone."""
STIFFNESS = 0.1
"""In typical links, for a link of one seat."""
STIFFENING = 1.2
PASSES = 8
"""Between two looks at the gap."""
MOST_LOOKS = 40


def negotiate(standing: Standing, shortest: Paths) -> tuple[Floats, Sequence[Paths]]:
    """Improve the standing while that goes well. Gives tolls, and paths that suit them."""
    contest, capacity = standing.contest, standing.contest.capacity
    tolls, last_excess, mean = np.zeros((3, len(capacity)))
    short = np.bincount(shortest.links, minlength=len(capacity)) - capacity
    if short.clip(0).sum() < FEW_SEATS_SHORT:
        return tolls, []
    stiffness = softest = STIFFNESS / np.sqrt(capacity.clip(1))
    recent, gaps = deque([shortest], PASSES), [np.inf] * 3
    for _ in range(MOST_LOOKS):
        for _ in range(PASSES):
            if standing.overdue:
                return mean, []
            held, free = take_turns(contest, recent[-1], tolls, stiffness, standing.penalty)
            recent.append(held)
            excess = np.maximum(-free, -tolls / stiffness)
            tolls = np.maximum(tolls - stiffness * free, 0)
            mean = 0.7 * mean + 0.3 * tolls
            # A toll that keeps moving one way has far to go, and one that turns has overshot.
            trend, last_excess = excess * last_excess, excess
            change = np.select([trend > 0, trend < 0], [STIFFENING, STIFFENING**-2], 1)
            stiffness = (stiffness * change).clip(softest, standing.penalty)
        standing.offer(held)
        mean = np.where(mean > 1e-4, mean, 0)
        relaxation = standing.bound_cost(mean, np.full(standing.n, standing.penalty))
        standing.bound_count(mean)
        gaps.append(standing.gap)
        if gaps[-1] <= GOOD_GAP or gaps[-1] > 0.97 * gaps[-4]:
            break
    return mean, [relaxation.paths, *recent]
