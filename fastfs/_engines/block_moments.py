"""The moments of one block of dense rows, by the route that suits its shape."""

import math
from typing import Any

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.limits import SquaresOverflow
from fastfs._core.threads import Workers, spans
from fastfs._engines.products import Products, write_packed
from fastfs._engines.thin_products import Factor
from fastfs._kernels.moments import (
    Running,
    Source,
    add_rows,
    settle,
    shift_by_heaviest,
    write_products,
)
from fastfs._kernels.products import DEPTH
from fastfs._kernels.simd import WIDTH

POOL_COLUMNS = 1024  # beyond, threads share one p x p sum, as one each would cost too much
CACHED_COLUMNS, _FEW_ROWS = 200, 80
_STRIP_CELLS = 1 << 19
_TASK_COST = 2e6  # nanoseconds
_NO_CHUNKS = np.empty((1, 0, 0, 0))


def outer_products(kind: str, rows: np.ndarray) -> np.ndarray:
    """The outer products of one row per class, in the shape that ``kind`` keeps."""
    if kind == "diagonal":
        return rows * rows
    if kind == "per_class":
        return rows[:, :, None] * rows[:, None, :]
    return _gram_of_few([rows], Workers(1))[0] if _are_few(*rows.shape) else rows.T.dot(rows)


def _are_few(n: int, p: int) -> bool:
    """Whether writing the p x p products of n rows is most of the work."""
    return p > CACHED_COLUMNS and n <= min(_FEW_ROWS, p / 8)


def _gram_of_few(parts: list[np.ndarray], workers: Workers) -> np.ndarray:
    """B.T @ B for each part. Both triangles are made in one pass, and alike to the bit."""
    p, factors = parts[0].shape[1], [Factor(B, 0, float) for B in parts]
    out = np.empty((len(parts), p, p))

    def multiply(task: tuple[int, slice]) -> None:
        code, strip = task
        factors[code].write(parts[code].T, None, strip, out[code])

    tasks = [(code, strip) for code in range(len(parts)) for strip in spans(p, _STRIP_CELLS // p)]
    workers.run(multiply, tasks, out.size / 2 + 0.03 * sum(map(len, parts)) * p * p)
    return out


def block_moments(
    source: Source, n_classes: int, kind: str, workers: Workers, rough_about: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, means and squares of ``Moments``. They are refused unless finite.

    With ``rough_about``, a point near the means, the products are float32.
    """
    n, p = len(source.codes), source.X.shape[1] + bool(len(source.extra))
    n_matrices = n_classes if kind == "per_class" else 1
    few_rows = kind != "diagonal" and _are_few(n // n_matrices, p)
    if few_rows and n_matrices > 1:
        few_rows = _are_few(int(np.bincount(source.codes).max()), p)
    variances = kind == "diagonal" or few_rows
    sums = aligned((3, n_classes, p + -p % WIDTH), np.float64)
    if rough := rough_about is not None:
        sums[0, :, :p] = rough_about
    else:
        shift_by_heaviest(source, np.zeros(n_classes), sums[0])
    running = Running(np.zeros(n_classes), sums[0], sums[1], sums[2, : n_classes * variances])
    means, offsets = np.empty((n_classes, p)), np.empty((n_classes, p))
    if variances:
        add_rows(source, np.arange(n), running, _NO_CHUNKS)
        squares = np.empty((n_classes, p))
    else:
        dtype = np.float32 if rough else np.float64
        squares = _products(source, running, np.empty((n_matrices, p, p)), workers, dtype)
    if not math.isfinite(settle(running, means, offsets, squares.reshape(len(squares), -1))):
        raise SquaresOverflow
    if few_rows:
        squares = _products_of_few(source, means, n_matrices, workers)
    elif not variances and n_matrices < n_classes:
        squares -= outer_products(kind, offsets)
    return running.weights, means, squares[0] if kind == "pooled" else squares


def _products(
    source: Source, running: Running, out: np.ndarray, workers: Workers, dtype: Any
) -> np.ndarray:
    """Fill ``out``, which has a matrix for each class or one for all, as ``write_products``."""
    codes, p, own = source.codes, out.shape[1], len(out) == len(running.weights)
    cost = (0.01 * len(codes) + len(out)) * p * p

    def write(some: slice) -> None:
        total = Products(p, dtype)
        panels = total.blank_chunks(DEPTH)[0]
        places, lines = np.empty(len(codes), np.intp), np.empty(panels.size // 7, np.intp)
        first = some.start if own else -1
        write_products(
            source, running, panels, places, lines, total.lower, np.empty(p), first, out[some]
        )

    # Threads share the classes if there are many, and else each matrix.
    if p <= CACHED_COLUMNS or (
        p <= POOL_COLUMNS and (len(out) > 3 or not workers.would_share(0.01 * len(codes) * p * p))
    ):
        workers.run(write, spans(len(out), len(out) * _TASK_COST / cost), cost)
        return out
    for code, matrix in enumerate(out):
        rows = np.flatnonzero((codes == code) | (not own))
        write_packed(
            len(rows),
            lambda some, chunks: add_rows(source, rows[some], running, chunks),
            lambda: own * running.sums[code] / np.sqrt(running.weights[code] or 1),
            workers,
            matrix,
            dtype,
        )
    return out


def _products_of_few(
    source: Source, means: np.ndarray, n_matrices: int, workers: Workers
) -> np.ndarray:
    codes = source.codes
    cells = source.X[source.first : source.first + len(codes)]
    cells = np.column_stack([cells, source.extra]) if len(source.extra) else cells
    centred = (cells - means[codes]) * source.roots[:, None]
    parts = [centred[codes == code] for code in range(n_matrices)] if n_matrices > 1 else [centred]
    return _gram_of_few(parts, workers)
