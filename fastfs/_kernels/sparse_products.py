"""A sparse matrix, as CSR's (indptr, indices, data), times a vector or a block of them."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import add, item, load, mul, splat, store

BLOCK = 16


@kernel
def csr_times_vector(X: Any, start: int, stop: int, v: np.ndarray, out: np.ndarray) -> None:
    """``out[start:stop] = X[start:stop] @ v``"""
    indptr, indices, data = X
    for row in range(start, stop):
        total = 0.0
        for e in range(indptr[row], indptr[row + 1]):
            total += item(data, e) * item(v, item(indices, e))
        out[row] = total


@inline
def _times(X: Any, start: int, stop: int, V: np.ndarray, out: np.ndarray, zero: Any) -> None:
    indptr, indices, data = X
    width = V.shape[1]
    for row in range(start, stop):
        for first in range(0, width, BLOCK):
            total = zero
            for e in range(indptr[row], indptr[row + 1]):
                value = splat(np.float64(item(data, e)), zero)
                total = add(total, mul(value, load(V, item(indices, e) * width + first, zero)))
            store(out, row * width + first, total)


@kernel
def csr_times(X: Any, start: int, stop: int, V: np.ndarray, out: np.ndarray) -> None:
    """The same for a V whose width is 4, 8 or a multiple of BLOCK."""
    if V.shape[1] == 4:
        _times(X, start, stop, V, out, splat(0.0, 4))
    elif V.shape[1] == 8:
        _times(X, start, stop, V, out, splat(0.0, 8))
    else:
        _times(X, start, stop, V, out, splat(0.0, BLOCK))
