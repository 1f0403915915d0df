"""Rows of a result, each written once."""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels.products import REGISTER_BYTES
from fastfs._kernels.simd import (
    WIDTH,
    add,
    convert,
    item,
    load,
    load_row,
    mul,
    register_of,
    splat,
    store,
    sub,
)


@kernel
def spread(X: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """``out[:, columns] = X``."""
    for i in range(len(out)):
        row = out[i]
        for j in range(len(columns)):
            row[np.uint64(columns[j])] = X[i, j]


@kernel
def combine_rows(Z: Any, rows: Any, mean: Any, out: Any) -> None:
    """``out = Z @ rows + mean``, for a few rows. ``out`` is at least a register wide."""
    like, lanes = register_of(out), REGISTER_BYTES // out.itemsize
    (n, p), depth = out.shape, len(rows)
    for top in range(0, n, 4):
        at = top, min(top + 1, n - 1), min(top + 2, n - 1), min(top + 3, n - 1)
        for start in range(0, p, lanes):
            j = min(start, p - lanes)  # the last register overlaps the one before
            a = b = c = d = load(mean, j, like)
            for k in range(depth):
                cells = load(rows, k * p + j, like)
                a = add(a, mul(cells, splat(item(Z, at[0] * depth + k), like)))
                b = add(b, mul(cells, splat(item(Z, at[1] * depth + k), like)))
                c = add(c, mul(cells, splat(item(Z, at[2] * depth + k), like)))
                d = add(d, mul(cells, splat(item(Z, at[3] * depth + k), like)))
            store(out, at[0] * p + j, a)
            store(out, at[1] * p + j, b)
            store(out, at[2] * p + j, c)
            store(out, at[3] * p + j, d)


@kernel
def rescale(
    X: np.ndarray, less: np.ndarray, times: np.ndarray, plus: np.ndarray, out: np.ndarray
) -> None:
    for i in range(X.shape[0]):
        for j in range(0, X.shape[1] - WIDTH + 1, WIDTH):
            cells = mul(
                sub(load_row(X, i, j, WIDTH, None), load(less, j, WIDTH)), load(times, j, WIDTH)
            )
            store(out, i * X.shape[1] + j, convert(add(cells, load(plus, j, WIDTH)), out.dtype))
        for j in range(X.shape[1] // WIDTH * WIDTH, X.shape[1]):
            out[i, j] = (X[i, j] - less[j]) * times[j] + plus[j]
