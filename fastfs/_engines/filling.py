"""Large results, written a cache-sized block at a time on the pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastfs._core.arrays import read_only
from fastfs._core.table import Table, take_columns
from fastfs._core.threads import Workers, spans
from fastfs._engines.compressed_rows import in_format
from fastfs._kernels.columns import rescale

_BLOCK_BYTES, _TASK_BLOCKS = 1 << 19, 8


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

    cost = out.nbytes * (0.08 + 0.003 * depth)
    tasks = spans(len(blocks), min(_TASK_BLOCKS, (len(blocks) + 1) // 2))
    workers.run(run, tasks, cost, blas=depth > 0 and len(tasks) > 1)
    return out


def affine_rows(Z: np.ndarray, rows: np.ndarray, mean: np.ndarray, workers: Workers) -> np.ndarray:
    """``Z @ rows + mean`` in Z's dtype, with the mean as one more term of the product."""
    if mean.any():
        Z, rows = np.column_stack([Z, np.ones(len(Z), Z.dtype)]), np.vstack([rows, mean])
    rows = np.ascontiguousarray(rows, Z.dtype)
    return fill_rows(
        (len(Z), len(mean)),
        Z.dtype,
        lambda some, out: np.matmul(Z[some], rows, out=out),
        workers,
        len(rows),
    )


def rescaled_columns(
    table: Table, columns: np.ndarray, less: Any, times: Any, plus: Any, workers: Workers
) -> np.ndarray:
    """``(X[:, columns] - less) * times + plus``, worked out in float64."""
    table.require_finite()
    X = in_format(table.values, "csr", workers) if table.is_sparse else table.values
    every = np.array_equal(columns, np.arange(table.shape[1]))

    def fill(rows: slice, out: np.ndarray) -> None:
        cells = X[rows] if every else take_columns(X[rows], columns)
        rescale(read_only(cells.toarray() if table.is_sparse else cells), less, times, plus, out)

    return fill_rows((table.shape[0], len(columns)), table.float_dtype, fill, workers)
