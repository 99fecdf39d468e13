"""From gradients to integers whose norm is bounded exactly, rounding included."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numba
import numpy as np
from numpy.typing import NDArray

from fedmaas.arrays import Floats, Ints
from fedmaas.errors import InputError
from fedmaas.v1.rounds_pb2 import Block


def clip_and_sum(rows: Floats, blocks: Sequence[Block]) -> NDArray[np.uint32]:
    """The (length,) sum modulo 2^32 of (contributors, length) `rows`, in which 1.0 is a norm bound.

    Each block of each row is clipped on its own. A row whose norm is not finite counts as zeros.
    """
    edges = np.array([0, *accumulate(block.length for block in blocks)], np.int64)
    length = int(edges[-1])
    if rows.ndim != 2 or rows.shape[1] != length:
        raise InputError(f"the terms are for rows of {length} values, not of shape {rows.shape}")
    bounds = np.array([block.norm_bound for block in blocks], np.int64)
    total = np.zeros(length, np.int32)
    _add_rows(np.ascontiguousarray(rows), edges, bounds, total)
    return total.view(np.uint32)


@numba.njit(cache=True, nogil=True)
def _add_rows(rows: Floats, edges: Ints, bounds: Ints, total: Ints) -> None:
    squares = np.empty(len(bounds))
    integers = np.empty_like(total)
    for index in range(len(rows)):
        row = rows[index]
        for b in range(len(bounds)):
            squares[b] = _squared_norm(row[edges[b] : edges[b + 1]])
        if not math.isfinite(squares.sum()):
            continue
        for b in range(len(bounds)):
            start, stop = edges[b], edges[b + 1]
            factor = bounds[b] / max(1.0, math.sqrt(squares[b]))
            # The guarantee rests on this comparison of integers alone, not on any float above.
            while _truncate(row[start:stop], factor, integers[start:stop]) > bounds[b] ** 2:
                factor *= 1 - 1e-7
        total += integers


@numba.njit(cache=True, fastmath={"reassoc"})
def _squared_norm(values: Floats) -> float:
    squares = 0.0
    for i in range(len(values)):
        squares += np.float64(values[i]) ** 2
    return squares


@numba.njit(cache=True)
def _truncate(values: Floats, factor: float, out: Ints) -> int:
    """Round towards zero, which never lengthens a vector. Returns the exact squared norm."""
    squares = 0
    for i in range(len(values)):
        out[i] = np.int32(values[i] * factor)
        squares += int(out[i]) * int(out[i])
    return squares
