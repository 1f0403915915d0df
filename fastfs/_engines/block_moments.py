"""The moments of one block of dense rows, by the route that suits its shape."""

import math

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.threads import Workers, spans
from fastfs._engines.products import Products
from fastfs._kernels.moments import Running, Source, add_rows, settle, write_products
from fastfs._kernels.products import DEPTH
from fastfs._kernels.simd import WIDTH

POOL_COLUMNS = 1024  # beyond, threads share one p x p sum, as one each would cost too much
_CACHED_COLUMNS = 200
_STRIP_CELLS = 1 << 19
_TASK_COST = 2e6  # nanoseconds
_NO_CHUNKS = np.empty((1, 0, 0, 0))


def outer_products(kind: str, rows: np.ndarray) -> np.ndarray:
    """The outer products of one row per class, in the shape that ``kind`` keeps."""
    if kind == "diagonal":
        return rows * rows
    # With a copy, NumPy does not take its symmetric route, which is slow for few rows.
    return rows.T.dot(rows.copy()) if kind == "pooled" else rows[:, :, None] * rows[:, None, :]


def block_moments(
    source: Source, n_classes: int, kind: str, workers: Workers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, means and squares of ``Moments``. OverflowError if they are not finite."""
    n, p = len(source.codes), source.X.shape[1] + bool(len(source.extra))
    n_matrices = n_classes if kind == "per_class" else 1
    few_rows = p > _CACHED_COLUMNS and n <= n_matrices * min(DEPTH, p / 8)
    variances = kind == "diagonal" or few_rows
    sums = aligned((3, n_classes, p + -p % WIDTH), np.float64)
    running = Running(np.zeros(n_classes), sums[0], sums[1], sums[2, : n_classes * variances])
    means, offsets = np.empty((n_classes, p)), np.empty((n_classes, p))
    if variances:
        add_rows(source, np.arange(n), running, _NO_CHUNKS)
        squares = np.empty((n_classes, p))
    else:
        squares = _products(source, running, np.empty((n_matrices, p, p)), workers)
    if not math.isfinite(settle(running, means, offsets, squares.reshape(len(squares), -1))):
        raise OverflowError
    if kind != "diagonal" and few_rows:
        squares = _products_of_few(source, means, n_matrices, workers)
    elif not variances and n_matrices < n_classes:
        squares -= outer_products(kind, offsets)
    return running.weights, means, squares[0] if kind == "pooled" else squares


def _products(source: Source, running: Running, out: np.ndarray, workers: Workers) -> np.ndarray:
    """Fill ``out``, which has a matrix for each class or one for all, as ``write_products``."""
    codes, p, own = source.codes, out.shape[1], len(out) == len(running.weights)
    cost = (0.01 * len(codes) + len(out)) * p * p

    def write(some: slice) -> None:
        total = Products(p)
        panels = total.blank_chunks(DEPTH)[0]
        places = np.empty(len(codes) + panels.nbytes // 60, np.intp)
        first = some.start if own else -1
        write_products(source, running, panels, places, total.lower, np.empty(p), first, out[some])

    # Threads share the classes if there are many, and else each matrix.
    if p <= _CACHED_COLUMNS or (
        p <= POOL_COLUMNS and (len(out) > 3 or not workers.would_share(0.01 * len(codes) * p * p))
    ):
        workers.run(write, spans(len(out), len(out) * _TASK_COST / cost), cost)
        return out
    for code, matrix in enumerate(out):
        rows, total = np.flatnonzero((codes == code) | (not own)), Products(p)
        total.add_packed(
            len(rows), lambda some, chunks: add_rows(source, rows[some], running, chunks), workers
        )
        total.matrix(
            matrix, running.sums[code] / np.sqrt(running.weights[code] or 1) if own else None
        )
    return out


def _products_of_few(
    source: Source, means: np.ndarray, n_matrices: int, workers: Workers
) -> np.ndarray:
    """Writing the answer is most of the work, so both triangles are made, in one pass."""
    codes, p = source.codes, means.shape[1]
    cells = source.X[source.first : source.first + len(codes)]
    cells = np.column_stack([cells, source.extra]) if len(source.extra) else cells
    centred = (cells - means[codes]) * source.roots[:, None]
    parts = [centred[codes == code] for code in range(n_matrices)] if n_matrices > 1 else [centred]
    out = np.empty((n_matrices, p, p))

    def multiply(task: tuple[int, slice]) -> None:
        code, strip = task
        parts[code].T[strip].copy().dot(parts[code], out[code, strip])

    tasks = [(code, strip) for code in range(n_matrices) for strip in spans(p, _STRIP_CELLS // p)]
    workers.run(multiply, tasks, out.size / 2 + 0.02 * len(codes) * p * p, blas=True)
    return out
