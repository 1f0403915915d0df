"""A user's rows on fitted directions, for ``transform`` and ``predict``."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.table import Table
from fastfs._core.threads import Workers
from fastfs._engines.centred import THIN, Centred, has_long_rows
from fastfs._engines.compressed_rows import CompressedRows

_LARGE_CELLS = 1 << 21


def _plain_product(X: Any, V: np.ndarray, workers: Workers) -> np.ndarray:
    if sparse.issparse(X) and X.format == "csr":
        return CompressedRows(X).times(V, workers)
    return X @ V


def project(
    table: Table, mean: Any, directions: np.ndarray, workers: Workers, mild: bool
) -> np.ndarray:
    """(X - mean) @ directions, for a user's table. ``mild`` is as in :class:`Centred`."""
    X, dtype = table.values, table.float_dtype
    # BLAS is slow on a large float64 table and a few directions, and hard to beat otherwise.
    k = directions.shape[1]
    thin = dtype == np.float64 and k > 1 and not table.is_sparse
    thin = thin and (has_long_rows(X, k) or (k <= THIN and X.size > _LARGE_CELLS))
    if mild and (table.is_sparse or (X.dtype == dtype and not thin)):
        with np.errstate(invalid="ignore", over="ignore"):
            out = _plain_product(X, directions.astype(dtype, copy=False), workers).astype(
                dtype, order="C", copy=False
            )
        if mean is not None:
            out -= (mean @ directions).astype(dtype)
    else:
        centres = np.zeros((1, X.shape[1])) if mean is None else mean[None]
        out = Centred(X, centres, workers).times(directions, dtype)
    if not np.isfinite(out[:, 0]).all():  # any gap in a row spoils all its outputs
        table.require_finite()
    return out
