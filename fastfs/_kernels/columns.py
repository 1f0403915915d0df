"""Passes over the columns of a row-major array: ranges, levels and codes."""

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels.simd import (
    WIDTH,
    add,
    equal,
    load,
    load_row,
    maximum,
    minimum,
    splat,
    store,
    where,
)

MISSING_CODE = 255
_ROWS = 8  # streams that the hardware follows at once


@kernel
def update_ranges(X: np.ndarray, ranges: np.ndarray) -> None:
    """``ranges`` holds the least, the most and the count of NaN, with WIDTH places to spare."""
    (n, p), step, one = X.shape, ranges.shape[1], splat(1.0, WIDTH)
    for top in range(0, n, _ROWS):
        for j in range(0, p, WIDTH):
            low, high = load(ranges, j, WIDTH), load(ranges, step + j, WIDTH)
            n_missing = load(ranges, 2 * step + j, WIDTH)
            for i in range(top, min(top + _ROWS, n)):
                # Lanes past the row's end land in the spare places.
                cells = load_row(X, i, j, low, 0.0)
                low, high = minimum(cells, low), maximum(cells, high)
                n_missing = where(equal(cells, cells), n_missing, add(n_missing, one))
            store(ranges, j, low)
            store(ranges, step + j, high)
            store(ranges, 2 * step + j, n_missing)


@kernel
def code_three_levels(
    X: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    slack: np.ndarray,
    codes: np.ndarray,
    off: np.ndarray,
) -> None:
    """Code each column's lowest value 0, its highest 1 and the one midway 2.

    ``off[j]`` is set if column j has any other value, further than ``slack[j]`` from midway.
    """
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            value = np.float64(X[i, j])
            inner = (value > low[j]) & (value < high[j])
            off[j] |= inner & (abs(value - 0.5 * (low[j] + high[j])) > slack[j])
            code = 2 if inner else (1 if value > low[j] else 0)
            codes[i, j] = code if value == value else MISSING_CODE
