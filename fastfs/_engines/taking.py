"""A selector's columns of an array, taken in one pass with the check for gaps."""

import itertools
import math
from typing import Any

import numpy as np

from fastfs._core.arrays import read_only
from fastfs._core.table import is_ready, read_table, take_columns
from fastfs._core.threads import Workers
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._kernels.taking import add_up, take_from_csr, take_from_rows

_SMALL_CELLS = 1 << 15


def take_selected(X: Any, columns: np.ndarray, allow_gaps: bool, workers: Workers) -> Any:
    """As ``take_columns``, for rising columns. NaN or infinity in any column may be refused."""
    checked = not allow_gaps and X.dtype.kind == "f"
    take: Any = None
    if is_ready(X) and X.size > _SMALL_CELLS:
        if not isinstance(X, np.ndarray):
            take = _from_csr if X.format == "csr" else None
        elif checked and X.flags.forc:
            take = _from_rows if X.flags.c_contiguous else _from_columns
    kept, total = take(X, columns, workers) if take else (take_columns(X, columns), math.nan)
    if checked and not math.isfinite(total):
        read_table(X).require_finite()
    return kept


def _from_rows(X: np.ndarray, columns: np.ndarray, workers: Workers) -> tuple[np.ndarray, float]:
    (n, p), X, out = X.shape, read_only(X), np.empty((len(X), len(columns)), X.dtype)
    cost = X.nbytes / 20 + out.size
    sums = workers.split(
        lambda rows: take_from_rows(X[rows].ravel(), p, columns, out[rows]), n, cost
    )
    return out, sum(sums)


def _from_columns(X: np.ndarray, columns: np.ndarray, workers: Workers) -> tuple[np.ndarray, float]:
    cells = read_only(X).ravel("F")
    sums = workers.split(lambda some: add_up(cells[some]), X.size, X.nbytes / 20)
    return take_columns(X, columns), sum(sums)


def _from_csr(X: Any, columns: np.ndarray, workers: Workers) -> tuple[Any, float]:
    arrays, indptr = CompressedRows(X).arrays, np.zeros_like(X.indptr)
    places = np.full(X.shape[1], -1, X.indices.dtype)
    places[columns] = np.arange(len(columns))

    def take(rows: slice) -> tuple[Any, ...]:
        room, ends = X.indptr[rows.stop] - X.indptr[rows.start] + 1, indptr[1:][rows]
        out = ends, np.empty(room, places.dtype), np.empty(room, X.dtype)
        total = take_from_csr(arrays, rows.start, rows.stop, places, out)
        return ends, out[1][: ends[-1]], out[2][: ends[-1]], total

    ends, indices, data, sums = zip(
        *workers.split(take, X.shape[0], 1.5 * X.nnz + 5 * X.shape[0]), strict=True
    )
    for before, part in itertools.pairwise(ends):
        part += before[-1]
    parts = np.concatenate(data), np.concatenate(indices), indptr
    return type(X)(parts, (X.shape[0], len(columns))), sum(sums)
