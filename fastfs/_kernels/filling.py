"""Rows of a result, each written once."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.products import REGISTER_BYTES
from fastfs._kernels.simd import (
    WIDTH,
    add,
    convert,
    item,
    load,
    load_row,
    mul,
    prefetch,
    register_of,
    splat,
    store,
    store_before,
    sub,
)


@kernel
def spread(X: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """``out[:, columns] = X``."""
    for i in range(len(out)):
        row = out[i]
        for j in range(len(columns)):
            row[np.uint64(columns[j])] = X[i, j]


@inline
def _add_times(sums: Any, factor: float, cells: Any) -> Any:
    times = splat(factor, cells[0])
    return add(sums[0], mul(cells[0], times)), add(sums[1], mul(cells[1], times))


@kernel
def combine_rows(Z: Any, rows: Any, mean: Any, out: Any) -> None:
    """``out = Z @ rows + mean``, for a few rows. ``out`` is at least a register wide."""
    like, lanes = register_of(out), REGISTER_BYTES // out.itemsize
    (n, p), depth = out.shape, len(rows)
    for top in range(0, n, 4):
        at = top, min(top + 1, n - 1), min(top + 2, n - 1), min(top + 3, n - 1)
        for start in range(0, p, 2 * lanes):
            # The last registers overlap those before.
            left, right = min(start, p - lanes), min(start + lanes, p - lanes)
            a = b = c = d = load(mean, left, like), load(mean, right, like)
            ahead = ((top + 4) * p + 4 * start) * out.itemsize  # a store must first own its line
            for line in range(0, 8 * REGISTER_BYTES, 64):
                prefetch(out, ahead + line)
            for k in range(depth):
                cells = load(rows, k * p + left, like), load(rows, k * p + right, like)
                a = _add_times(a, item(Z, at[0] * depth + k), cells)
                b = _add_times(b, item(Z, at[1] * depth + k), cells)
                c = _add_times(c, item(Z, at[2] * depth + k), cells)
                d = _add_times(d, item(Z, at[3] * depth + k), cells)
            for i, sums in ((at[0], a), (at[1], b), (at[2], c), (at[3], d)):
                store(out, i * p + left, sums[0])
                store(out, i * p + right, sums[1])


@inline
def _store_rescaled(cells: Any, terms: Any, j: int, out: Any, at: int) -> None:
    step = terms.shape[1]
    cells = mul(sub(cells, load(terms, j, cells)), load(terms, step + j, cells))
    store_before(
        out, at, convert(add(cells, load(terms, 2 * step + j, cells)), out.dtype), out.size
    )


@kernel
def rescale(X: np.ndarray, top: int, terms: np.ndarray, out: np.ndarray) -> None:
    """``out = (X[top:] - less) * times + plus``. ``terms`` has those rows, in whole registers."""
    n, p = out.shape
    for i in range(n):
        for j in range(0, p - WIDTH + 1, WIDTH):
            _store_rescaled(load_row(X, top + i, j, WIDTH, None), terms, j, out, i * p + j)
        if p % WIDTH:
            j = p - p % WIDTH
            _store_rescaled(load_row(X, top + i, j, WIDTH, 0.0), terms, j, out, i * p + j)


@kernel
def rescale_sparse(X: Any, top: int, terms: np.ndarray, out: np.ndarray) -> None:
    """The same for CSR's arrays."""
    (indptr, indices, data), (n, p) = X, out.shape
    for i in range(n):
        for j in range(0, p, WIDTH):
            _store_rescaled(splat(0.0, WIDTH), terms, j, out, i * p + j)
        for e in range(item(indptr, top + i), item(indptr, top + i + 1)):
            c = np.uint64(item(indices, e))
            out[i, c] = (item(data, e) - terms[0, c]) * terms[1, c] + terms[2, c]
