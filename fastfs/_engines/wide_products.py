"""A dense table times a matrix that is large both ways, which is BLAS's work."""

from typing import Any

import numpy as np

from fastfs._core.arrays import add_to_rows
from fastfs._core.table import surely_finite
from fastfs._core.threads import Workers, shared_spans

_BAND_CELLS, _CACHED_BYTES = 1 << 18, 1 << 23
_LEAST_BAND = 512  # BLAS packs the other factor anew for each band


def wide_product(
    X: np.ndarray, V: np.ndarray, plus: Any, workers: Workers, check: bool = True
) -> tuple[np.ndarray, bool]:
    """``X @ V + plus`` in X's dtype, and whether a ``check`` found it surely finite.

    Each band of the result is shifted and checked while it is in the cache.
    """
    (n, p), k = X.shape, V.shape[1]
    V, out = np.asarray(V, X.dtype), np.empty((n, k), X.dtype)
    plus = np.broadcast_to(plus, k)

    @np.errstate(invalid="ignore", over="ignore")
    def multiply(band: slice) -> bool:
        rows, columns = (band, slice(None)) if n >= k else (slice(None), band)
        part = np.matmul(X[rows], V[:, columns], out=out[rows, columns])
        add_to_rows(part, plus[columns])
        return check and surely_finite(part)

    long, cost = max(n, k), out.nbytes * (0.04 + 0.003 * p)
    side = max(_BAND_CELLS // min(n, k), _LEAST_BAND)
    bands = [slice(None)] if out.nbytes < _CACHED_BYTES else shared_spans(long, side)
    return out, all(workers.map(multiply, bands, cost, blas=len(bands) > 1))
