"""The products of a centred table's rows with each other."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.limits import require_memory
from fastfs._core.threads import Workers, even_spans, spans
from fastfs._engines.centred import Centred, project_out
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.products import LEAST_PACKED, Products
from fastfs._kernels.sparse_products import add_csr_times_csr

_THIN_SHARE = 0.1  # of a sparse column's cells; a fuller one is quicker as a dense one


def row_products(Z: Centred, dtype: Any = np.float64, without: Any = None) -> np.ndarray:
    """Z @ Z.T, a strip of columns at a time.

    Orthonormal vectors that a dense Z's columns must be ``without`` are projected out first.
    """
    n, p = Z.shape
    require_memory(24 * n * n, f"The products of {n:,} rows", "Fit on a sample of the rows.")
    if sparse.issparse(Z.X) and Z.X.format != "csc":
        return row_products(replace(Z, X=Z.csc), dtype)
    if sparse.issparse(Z.X) and Z.codes is None and Z.scale is None:
        thin = np.diff(Z.X.indptr) < _THIN_SHARE * n
        if thin.any():
            return _sparse_row_products(Z, thin).astype(dtype, copy=False)

    def strip_of(columns: slice) -> np.ndarray:
        cells = Z.block(slice(None), columns, dtype)
        return cells if without is None else project_out(without, cells)

    if n * n * p < LEAST_PACKED:
        cells = strip_of(slice(None))
        return cells @ cells.T

    def multiply(columns: slice) -> np.ndarray:
        total = Products(n, dtype)
        if isinstance(Z.X, np.ndarray) and Z.codes is None and Z.scale is None and without is None:
            return total.add(Z.X[:, columns].T, Z.workers, Z.centres[0, columns]).lower
        for part in spans(columns.stop - columns.start, width):
            strip = slice(columns.start + part.start, columns.start + part.stop)
            total.add(strip_of(strip).T, Z.workers)
        return total.lower

    pooled, whole = n <= 1024, Products(n, dtype)
    width = 128 if pooled else 1024
    (Z.workers if pooled else Workers(1)).run(
        multiply,
        even_spans(p, min(max(10 * n, p / 16, 2e5 / n), max(p / 2 + 1, 2 * n)) if pooled else p),
        n * p * (0.5 + 0.02 * n),
        fold=whole.lower.__iadd__,
        blas=without is not None,
    )
    return whole.matrix(Z.workers)


def _sparse_row_products(Z: Centred, thin: np.ndarray) -> np.ndarray:
    """Thin columns are multiplied as they are: their means are too small to cost digits."""
    out = row_products(replace(Z, X=Z.X[:, ~thin], centres=Z.centres[:, ~thin]))
    X, centre = Z.X[:, thin].astype(float), Z.centres[0, thin]
    rows, columns = CompressedRows(X.tocsr()).arrays, CompressedRows(X).arrays
    along = X @ centre - centre @ centre / 2

    def multiply(some: slice) -> None:
        add_csr_times_csr((rows[0][some.start :], *rows[1:]), columns, out[some])
        out[some] -= along
        out[some] -= along[some, None]

    cost = out.size + np.sum(np.diff(X.indptr) ** 2.0)
    Z.workers.run(multiply, spans(len(out), 1 + (1 << 16) / len(out)), cost)
    return out
