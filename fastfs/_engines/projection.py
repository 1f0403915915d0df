"""A user's rows on fitted directions, for ``transform`` and ``predict``."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from fastfs._core.arrays import add_to_rows
from fastfs._core.table import Table, surely_finite
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.centred import Centred, has_long_rows, suits_thin_product
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.thin_products import thin_product
from fastfs._engines.wide_products import wide_product

_FEW = 8  # directions, with which reading X takes longer than float64 sums
LEAST_STABLE = 1e-5  # of the total variance; a direction with less cancels 3 digits of float32's 7
_SMALL_CELLS = 1 << 15


def project(
    table: Table,
    mean: Any,
    directions: np.ndarray,
    workers: Workers,
    mild: bool,
    plus: Any = 0.0,
    stable: bool = False,
    dtype: Any = None,
) -> np.ndarray:
    """(X - mean) @ directions + plus, for a user's table. ``mild`` is as in :class:`Centred`.

    ``stable`` says that the sums of centred cells need no more digits than X has.
    The result has the table's precision, unless ``dtype`` is given.
    """
    X, dtype, out, k = table.values, dtype or table.float_dtype, None, directions.shape[1]
    shift = plus - _image(mean, directions) if mild and mean is not None else plus
    by_blas = k == 1 and mild and X.dtype == dtype
    if isinstance(X, np.ndarray):
        if stable and not mild and X.dtype == np.float32 and min(k, len(X) // 8) > _FEW:
            if (out := _in_float32(X, mean, directions, plus, workers)) is not None:
                return out
        elif not by_blas and suits_thin_product(X, k):
            centre = None if mild else mean
            return _checked(table, *thin_product(X, centre, directions, shift, dtype, workers))
        elif mild and X.dtype == dtype and min(k, len(X) // 8) > _FEW and X.size > _SMALL_CELLS:
            return _checked(table, *wide_product(X, directions, shift, workers))
    if mild:
        out = _uncentred(X, directions, shift, dtype, workers)
    elif not mean.any():  # nothing to take off, but the sums may cancel, and so need float64
        out = _uncentred(X, directions, plus, np.float64, workers)
    if out is None:
        centres = np.zeros((1, X.shape[1])) if mean is None else mean[None]
        out = add_to_rows(Centred(X, centres, workers).times(directions, dtype), plus)
    return _checked(table, out, surely_finite(out)).astype(dtype, copy=False)


def _checked(table: Table, out: np.ndarray, finite: bool) -> np.ndarray:
    """Any gap in a row spoils all its outputs, so the table is searched only then."""
    if not finite:
        table.require_finite()
    return out


@np.errstate(over="ignore", invalid="ignore")
def _in_float32(X: np.ndarray, mean: Any, V: np.ndarray, plus: Any, workers: Workers) -> Any:
    """None for gaps or overflow. What rounding leaves of the mean comes off afterwards."""
    centre = mean.astype(np.float32)
    shift = plus - _image(mean - centre, V)
    out, finite = thin_product(X, centre, V, shift, np.float32, workers, single=True)
    return out if finite else None


def _image(mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
    # BLAS's threads would wake for a large one, and then spin on the pool's cores.
    with serial_blas() if directions.size > 200_000 else nullcontext():
        return mean @ directions


def _uncentred(X: Any, V: np.ndarray, shift: Any, dtype: Any, workers: Workers) -> Any:
    """``X @ V + shift``, or None where the kernels that centre X are quicker anyway."""
    k = V.shape[1]
    if isinstance(X, np.ndarray):
        # BLAS is slow on long float64 rows and a few directions, and hard to beat otherwise.
        thin = k > 1 and dtype == np.float64 and has_long_rows(X, k)
        if thin or not (X.dtype == dtype or X.size <= _SMALL_CELLS):
            return None
    elif X.format == "csr":
        return CompressedRows(X).times(V, workers, -shift).astype(dtype, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        out = np.ascontiguousarray(X @ V.astype(dtype, copy=False), dtype)
    return add_to_rows(out, shift)
