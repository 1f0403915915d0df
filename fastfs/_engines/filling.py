"""Large results, written a cache-sized block at a time on the pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastfs._core.arrays import pad_columns, read_only
from fastfs._core.table import Table, take_columns
from fastfs._core.threads import Workers, spans
from fastfs._engines.compressed_rows import CompressedRows, in_format
from fastfs._engines.thin_products import is_thin, thin_product
from fastfs._engines.wide_products import wide_product
from fastfs._kernels.filling import rescale, rescale_sparse, spread
from fastfs._kernels.simd import WIDTH

_BLOCK_BYTES, _TASK_BLOCKS = 1 << 21, 2
_PAGE_BYTES, _FRESH_BYTES = 4096, 1 << 25  # so large an array always gets new pages
_SMALL_CELLS = 1 << 12


def fill_rows(
    shape: tuple[int, int],
    dtype: Any,
    fill: Callable[[slice, np.ndarray], Any],
    workers: Workers,
) -> np.ndarray:
    """Call ``fill(rows, out[rows])``."""
    out = np.empty(shape, dtype)
    blocks = spans(len(out), _BLOCK_BYTES // (shape[1] * out.itemsize))

    def run(some: slice) -> None:
        for rows in blocks[some]:
            fill(rows, out[rows])

    cost = out.nbytes * 0.04 + out.size / 5
    tasks = spans(len(blocks), min(_TASK_BLOCKS, (len(blocks) + 1) // 2))
    workers.run(run, tasks, cost)
    return out


def affine_rows(Z: np.ndarray, rows: np.ndarray, mean: np.ndarray, workers: Workers) -> np.ndarray:
    """``Z @ rows + mean``, in Z's dtype."""
    if is_thin(len(Z), min(rows.shape)) and len(Z) * len(mean) > _SMALL_CELLS:
        return thin_product(Z, None, rows, mean, Z.dtype, workers)[0]
    return wide_product(Z, rows, mean, workers, check=False)[0]


def spread_columns(X: np.ndarray, columns: np.ndarray, width: int, workers: Workers) -> np.ndarray:
    """A table of zeros with X in these columns."""
    shape = len(X), width
    if X.dtype.kind not in "biuf" or X.itemsize > 8 or X.size < 2000:
        out = np.zeros(shape, X.dtype)
        out[:, columns] = X
        return out
    source = read_only(X).view(f"u{X.itemsize}")
    # Threads share the zeroing, unless the system has done it.
    if len(X) * width * X.itemsize < _FRESH_BYTES:

        def fill(rows: slice, out: np.ndarray) -> None:
            out.view(np.uint8).fill(0)
            spread(source[rows], columns, out)

        return fill_rows(shape, source.dtype, fill, workers).view(X.dtype)
    bits = np.zeros(shape, source.dtype)
    cost = X.size + len(X) * min(width * X.itemsize, _PAGE_BYTES) / 20
    workers.split(lambda rows: spread(source[rows], columns, bits[rows]), len(X), cost)
    return bits.view(X.dtype)


def rescaled_columns(
    table: Table, columns: np.ndarray, less: Any, times: Any, plus: Any, workers: Workers
) -> np.ndarray:
    """``(X[:, columns] - less) * times + plus``, worked out in float64."""
    X = in_format(table.values, "csr", workers) if table.is_sparse else table.values
    every = np.array_equal(columns, np.arange(table.shape[1]))
    terms = pad_columns(np.array([less, times, plus], float), WIDTH)

    def fill(rows: slice, out: np.ndarray) -> None:
        cells, top = (X, rows.start) if every else (take_columns(X[rows], columns), 0)
        if table.is_sparse:
            rescale_sparse(CompressedRows(cells).arrays, top, terms, out)
        else:
            rescale(read_only(cells), top, terms, out)

    return fill_rows((table.shape[0], len(columns)), table.float_dtype, fill, workers)
