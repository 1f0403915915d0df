"""Columns rounded to 16-bit integers, and the two products that a sweep takes with them.

A cell is (x - its column's centre) * its row's root * its column's scale. Columns lie one after
another, and their length is a multiple of STEP.
"""

from typing import Any

import numpy as np
from numba import carray

from fastfs._core.jit import callback, inline, kernel
from fastfs._kernels.simd import (
    SQUARE,
    add,
    convert,
    load,
    mul,
    prefetch,
    prefetch_grid,
    splat,
    store,
    total,
    transpose,
)

STEP = 32  # cells in a cache line
STRIP = STEP * SQUARE  # columns that are turned together


@inline
def _rounded(cell: float, centre: float, root: float, scale: float) -> Any:
    return np.int32(np.rint((cell - centre) * root * scale))


@kernel
def round_columns(columns: Any, centres: Any, roots: Any, scales: Any, out: Any) -> None:
    """From a table's transpose."""
    for j in range(len(columns)):
        for i in range(len(roots)):
            out[j, i] = _rounded(columns[j, i], centres[j], roots[i], scales[j])
        for i in range(len(roots), out.shape[1]):
            out[j, np.uint64(i)] = 0


@kernel
def round_rows(
    X: Any, first: int, centres: Any, roots: Any, scales: Any, tile: Any, out: Any
) -> None:
    """A strip of columns from ``first`` on. ``tile`` is STEP x STRIP, for scratch.

    ``out`` has room for a multiple of SQUARE columns.
    """
    length, lines = out.shape[1], len(centres) * X.itemsize // 64 + 1
    for top in range(0, length, STEP):
        for i in range(STEP):
            row = min(top + i, len(X) - 1)
            root, cells = roots[row] * (top + i == row), X[row, first:]
            # The hardware does not foresee short runs: fetch a later row, and the tile's places.
            prefetch_grid(X, (row + 3) * X.strides[0] + first * X.strides[1], (1, lines), 0)
            prefetch_grid(out, 2 * (i * SQUARE * length + top), (SQUARE, 1), 2 * length)
            for j in range(len(centres)):
                tile[i, j] = _rounded(cells[j], centres[j], root, scales[j])
        for j in range(0, len(centres), SQUARE):
            for i in range(0, STEP, SQUARE):
                transpose(tile, i * STRIP + j, STRIP, out, j * length + top + i, length)


@callback("f4(CPointer(i2), CPointer(i2), CPointer(f4), intp)")
def dot(column: Any, following: Any, vector: Any, n: int) -> float:
    """It also starts to fetch the column that follows."""
    coming = carray(following, n)
    cells, factors, sums = carray(column, n), carray(vector, n), splat(np.float32(0), STEP)
    for i in range(0, n, STEP):
        prefetch(coming, 2 * i)
        sums = add(sums, mul(convert(load(cells, i, STEP), np.float32), load(factors, i, STEP)))
    return total(sums)


@callback("void(CPointer(i2), CPointer(f4), intp, f4)")
def add_multiple(column: Any, vector: Any, n: int, factor: float) -> None:
    cells, sums, factors = carray(column, n), carray(vector, n), splat(factor, STEP)
    for i in range(0, n, STEP):
        more = mul(convert(load(cells, i, STEP), np.float32), factors)
        store(sums, i, add(load(sums, i, STEP), more))
