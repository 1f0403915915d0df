"""A sparse matrix times a block of vectors."""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels.simd import add, item, load, mul, splat, store

BLOCK = 16


@kernel
def csr_times(X: Any, start: int, stop: int, V: np.ndarray, out: np.ndarray) -> None:
    """``out[start:stop] = X[start:stop] @ V``, where V's width is a multiple of BLOCK."""
    indptr, indices, data = X
    width = V.shape[1]
    for row in range(start, stop):
        for first in range(0, width, BLOCK):
            total = splat(0.0, BLOCK)
            for e in range(indptr[row], indptr[row + 1]):
                value = splat(np.float64(item(data, e)), BLOCK)
                total = add(total, mul(value, load(V, item(indices, e) * width + first, BLOCK)))
            store(out, row * width + first, total)
