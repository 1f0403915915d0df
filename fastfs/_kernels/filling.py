"""Rows of a result, each written once."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import (
    WIDTH,
    add,
    convert,
    item,
    load,
    load_row,
    mul,
    splat,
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
