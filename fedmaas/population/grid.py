"""The weights that can be offered when they are multiples of one step."""

import numpy as np

from fedmaas.arrays import Floats


def weight_grid(steps: int) -> Floats:
    """(n, 3) all the multiples of 1 / `steps` that sum to 1."""
    whole = [(a, b, steps - a - b) for a in range(steps + 1) for b in range(steps + 1 - a)]
    return np.asarray(np.array(whole) / steps)
