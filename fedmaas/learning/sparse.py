"""A matrix product that skips the zeros of its left factor.

After a ReLU about half of all values are zero, and such products are three quarters of an update at
Table II's sizes. The sum for a strip of 64 outputs stays in registers while the rows that it needs
come from a tile that fits the first-level cache. numba has no vector type, so the end of this file
gives it one, which LLVM maps onto whatever registers the processor has.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from fedmaas.arrays import Floats

STRIP = 64
_FEWEST_ROWS = 16
"""With fewer, copying the tiles costs more than it saves."""


def multiply(left: Floats, right: Floats, out: Floats | None = None) -> Floats:
    """`left @ right` for float32 matrices, either of which may be a transposed view."""
    (rows, inner), columns = left.shape, right.shape[1]
    if inner % STRIP or columns % STRIP or rows < _FEWEST_ROWS:
        product: Floats = np.dot(left, right, out)
        return product
    if out is None:
        out = _aligned(rows, columns)
    if len(right) != inner or out.shape != (rows, columns) or not out.flags.carray:
        raise ValueError(f"{left.shape} @ {right.shape} cannot be written to this {out.shape}")
    _multiply(left, right, out)
    return out


@numba.njit(cache=True, nogil=True)
def _multiply(left: Floats, right: Floats, out: Floats) -> None:
    factors, tile = _aligned(len(left), STRIP), _aligned(STRIP, STRIP)
    nonzero = np.empty(len(left), np.uint64)
    out[:] = 0
    for inner in range(0, len(right), STRIP):
        _copy(left, 0, inner, factors)
        for row in range(len(left)):
            nonzero[row] = _nonzero_bits(_load(factors, row, 0))
        for column in range(0, right.shape[1], STRIP):
            _copy(right, inner, column, tile)
            for row in range(len(left)):
                total, bits = _load(out, row, column), nonzero[row]
                while bits:
                    k = _lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    total = _add_scaled(total, factors[row, k], _load(tile, k, 0))
                _store(out, row, column, total)


@numba.njit(cache=True)
def _aligned(rows: int, columns: int) -> Floats:
    """An empty matrix that starts on a cache line."""
    spare = np.empty(rows * columns + 16, np.float32)
    start = -np.int64(spare.ctypes.data) // 4 % 16
    return spare[start : start + rows * columns].reshape(rows, columns)


@numba.njit(cache=True)
def _copy(source: Floats, top: int, left: int, strips: Floats) -> None:
    if source.strides[1] == source.itemsize:
        for row in range(len(strips)):
            _store(strips, row, 0, _load(source, top + row, left))
        return
    for column in range(0, STRIP, 8):  # Eight at a time, so that both sides stay in the cache.
        for row in range(len(strips)):
            for k in range(column, column + 8):
                strips[row, np.uint64(k)] = source[np.uint64(top + row), np.uint64(left + k)]


_VECTOR = ir.VectorType(ir.FloatType(), STRIP)
_MATRIX = numba.types.Array(numba.float32, 2, "A", readonly=True)


class _Strip(numba.types.Type):
    pass


@register_model(_Strip)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Strip) -> None:
        super().__init__(manager, kind, _VECTOR)  # type: ignore[no-untyped-call]


_STRIP = _Strip("strip")
_instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
"""Callers leave out the first argument, which is numba's own."""


def _address(context: Any, builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    array = context.make_array(_MATRIX)(context, builder, matrix)
    first = cgutils.get_item_pointer(context, builder, _MATRIX, array, [row, column])
    return builder.bitcast(first, _VECTOR.as_pointer())


@_instruction
def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, *values), align=4)

    return _STRIP(_MATRIX, numba.intp, numba.intp), emit


@_instruction
def _store(_: Any, matrix: Any, row: Any, column: Any, strip: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, *values[:3]), align=4)

    return numba.void(_MATRIX, numba.intp, numba.intp, _STRIP), emit


@_instruction
def _nonzero_bits(_: Any, strip: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        flags = builder.fcmp_unordered("!=", values[0], _VECTOR(None))
        return builder.bitcast(flags, ir.IntType(STRIP))

    return numba.uint64(_STRIP), emit


@_instruction
def _lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return numba.uint64(numba.uint64), emit


@_instruction
def _add_scaled(_: Any, total: Any, factor: Any, strip: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        total, factor, strip = values
        lane = ir.IntType(32)
        first = builder.insert_element(_VECTOR(None), factor, lane(0))
        every = builder.shuffle_vector(first, first, ir.VectorType(lane, STRIP)(None))
        fused = ["contract"]
        return builder.fadd(total, builder.fmul(every, strip, flags=fused), flags=fused)

    return _STRIP(_STRIP, numba.float32, _STRIP), emit
