"""A user's rows on fitted directions, for ``transform`` and ``predict``."""

from typing import Any

import numpy as np

from fastfs._core.arrays import add_to_rows
from fastfs._core.table import Table, surely_finite
from fastfs._core.threads import Workers
from fastfs._engines.centred import LONG, THIN, Centred, has_long_rows
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.filling import short_products

_SMALL_CELLS, _LARGE_CELLS = 1 << 15, 1 << 21


def project(
    table: Table, mean: Any, directions: np.ndarray, workers: Workers, mild: bool, plus: Any = 0.0
) -> np.ndarray:
    """(X - mean) @ directions + plus, for a user's table. ``mild`` is as in :class:`Centred`."""
    X, dtype, out = table.values, table.float_dtype, None
    if mild:
        shift = plus if mean is None else plus - mean @ directions
        out = _uncentred(X, directions, shift, dtype, workers)
    elif not mean.any():  # nothing to take off, but the sums may cancel, and so need float64
        out = _uncentred(X, directions, plus, np.float64, workers)
    if out is None:
        centres = np.zeros((1, X.shape[1])) if mean is None else mean[None]
        out = add_to_rows(Centred(X, centres, workers).times(directions, dtype), plus)
    if not surely_finite(out):  # any gap in a row spoils all its outputs
        table.require_finite()
    return out.astype(dtype, copy=False)


def _uncentred(X: Any, V: np.ndarray, shift: Any, dtype: Any, workers: Workers) -> Any:
    """``X @ V + shift``, or None where the kernels that centre X are quicker anyway."""
    k = V.shape[1]
    if isinstance(X, np.ndarray):
        ready = X.dtype == dtype
        if X.size > _SMALL_CELLS and X.shape[1] < LONG and k <= THIN and (k > 1 or not ready):
            return short_products(X, V, shift, dtype, workers)
        # BLAS is slow on a large float64 table and a few directions, and hard to beat otherwise.
        thin = k > 1 and (has_long_rows(X, k) or (k <= THIN and X.size > _LARGE_CELLS))
        if (thin and dtype == np.float64) or not (ready or X.size <= _SMALL_CELLS):
            return None
    elif X.format == "csr":
        return CompressedRows(X).times(V, workers, -shift).astype(dtype, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        out = np.ascontiguousarray(X @ V.astype(dtype, copy=False), dtype)
    return add_to_rows(out, shift)
