"""Large results, written a cache-sized block at a time on the pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastfs._core.arrays import add_to_rows, pad_columns, read_only
from fastfs._core.table import Table, take_columns
from fastfs._core.threads import Workers, even_spans, spans
from fastfs._engines.compressed_rows import CompressedRows, in_format
from fastfs._kernels.filling import combine_rows, rescale, rescale_sparse, spread
from fastfs._kernels.simd import WIDTH

_BLOCK_BYTES, _TASK_BLOCKS = 1 << 21, 2
_PAGE_BYTES = 4096
_CACHED_CELLS, _SMALL_PRODUCT = 1 << 15, 1 << 19
_FEW_ROWS = 12  # with more terms to a cell, BLAS is quicker


def fill_rows(
    shape: tuple[int, int],
    dtype: Any,
    fill: Callable[[slice, np.ndarray], Any],
    workers: Workers,
    depth: int = 0,
) -> np.ndarray:
    """Call ``fill(rows, out[rows])``. Each cell is a BLAS product of ``depth`` terms, if any."""
    out = np.empty(shape, dtype)
    # A product packs its other factor again for each block, so its blocks cannot be too low.
    blocks = spans(len(out), max(_BLOCK_BYTES // (shape[1] * out.itemsize), min(8 * depth, 256)))

    def run(some: slice) -> None:
        for rows in blocks[some]:
            fill(rows, out[rows])

    cost = out.nbytes * (0.04 + 0.003 * depth) + out.size / 5
    tasks = spans(len(blocks), min(_TASK_BLOCKS, (len(blocks) + 1) // 2))
    workers.run(run, tasks, cost, blas=depth > 0 and len(tasks) > 1)
    return out


def short_products(X: Any, V: np.ndarray, plus: Any, dtype: Any, workers: Workers) -> np.ndarray:
    """``X @ V + plus``, where both X and the result have short rows."""
    (n, p), k = X.shape, V.shape[1]
    out, V = np.empty((n, k), dtype), np.array(V, dtype, order="C")
    # BLAS multiplies so small a block where it lies, in half the time that packing it would take.
    height = max(min(_CACHED_CELLS // p, _SMALL_PRODUCT // (p * k)), 1)

    def multiply(task: slice) -> None:
        given, result = X[task], out[task]
        with np.errstate(invalid="ignore", over="ignore"):
            for rows in spans(len(given), height):
                np.matmul(given[rows].astype(dtype, copy=False), V, out=result[rows])
            add_to_rows(result, plus)

    cost = (X.nbytes + 2 * out.nbytes) / 40 + X.size * (0.1 + 0.02 * k)
    tasks = even_spans(n, min(n / 2 + 1, 4 * _CACHED_CELLS / k) if cost > 1e5 else n)
    workers.run(multiply, tasks, cost, blas=True)
    return out


def affine_rows(Z: np.ndarray, rows: np.ndarray, mean: np.ndarray, workers: Workers) -> np.ndarray:
    """``Z @ rows + mean``, in Z's dtype."""
    shape, few = (len(Z), len(mean)), len(rows) <= _FEW_ROWS
    if len(mean) < 16:
        return short_products(Z, rows, mean, Z.dtype, workers)
    rows, mean = np.array(rows, Z.dtype, order="C"), mean.astype(Z.dtype)
    if few:
        Z = read_only(np.ascontiguousarray(Z))
        return fill_rows(
            shape, Z.dtype, lambda some, out: combine_rows(Z[some], rows, mean, out), workers
        )

    def fill(some: slice, out: np.ndarray) -> None:
        np.matmul(Z[some], rows, out=out)
        out += mean

    return fill_rows(shape, Z.dtype, fill, workers, len(rows))


def spread_columns(X: np.ndarray, columns: np.ndarray, width: int, workers: Workers) -> np.ndarray:
    """A table of zeros with X in these columns."""
    shape = len(X), width
    if X.dtype.kind not in "biuf" or X.itemsize > 8 or X.size < 2000:
        out = np.zeros(shape, X.dtype)
        out[:, columns] = X
        return out
    source = read_only(X).view(f"u{X.itemsize}")
    if width * X.itemsize <= _PAGE_BYTES:  # every page gets written, so threads share the zeroing

        def fill(rows: slice, out: np.ndarray) -> None:
            out.view(np.uint8).fill(0)
            spread(source[rows], columns, out)

        return fill_rows(shape, source.dtype, fill, workers).view(X.dtype)
    bits, cost = np.zeros(shape, source.dtype), X.size + 5 * len(X)
    workers.run(
        lambda rows: spread(source[rows], columns, bits[rows]),
        even_spans(len(X), len(X) / (2 + cost / 1e7) + 1),
        cost,
    )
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
