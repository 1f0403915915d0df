"""The weights, means and squares of ``Moments``, from a sparse table's stored cells alone."""

import math
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.arrays import Totals
from fastfs._core.limits import SquaresOverflow, require_memory
from fastfs._core.threads import Workers, even_spans, spans
from fastfs._engines.block_moments import outer_products
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._kernels.moments import sparse_sums
from fastfs._kernels.sparse_products import add_row_products, join_halves

_MOST_CANCELLED = 100  # times what is left, when a mean comes off afterwards
_STRIP_CELLS, _CHUNK_CELLS = 1 << 16, 1 << 19
_LEAST_RUN = 8  # cells of a row in a strip; each strip looks at them all
_FEW_CLASSES = 32  # the centres of more come off quicker as a matrix product
Sums = tuple[np.ndarray, np.ndarray, np.ndarray]


def sparse_variances(X: Any, codes: np.ndarray, n_classes: int, weights: Any) -> Sums:
    class_weights = np.bincount(codes, weights, n_classes).astype(np.float64)
    divisor = np.where(class_weights > 0, class_weights, 1)[:, None]
    require_memory(48 * n_classes * X.shape[1], "Class means of X", "Use fewer classes or columns.")
    means = np.zeros((n_classes, X.shape[1]))
    arrays, weights = CompressedRows(X).arrays, np.ones(len(codes)) if weights is None else weights
    for _ in range(2):
        out = np.zeros((*means.shape, 3))
        sparse_sums(
            arrays,
            X.format == "csr",
            codes,
            weights,
            means,
            out.reshape(-1, 3),
        )
        with np.errstate(invalid="ignore", over="ignore"):
            zeros = np.maximum(class_weights[:, None] - out[..., 0], 0)
            offsets = (out[..., 1] - zeros * means) / divisor
            cancelled = divisor * offsets**2
            squares = np.maximum(out[..., 2] + zeros * means**2 - cancelled, 0)
            means += offsets
            if (cancelled <= _MOST_CANCELLED * squares).all():  # else sum again, about these means
                break
    if not np.isfinite(squares.sum()):
        raise SquaresOverflow
    return class_weights, means, squares


def sparse_products(
    X: Any,
    kind: str,
    codes: np.ndarray,
    n_classes: int,
    weights: Any,
    extra: Any,
    workers: Workers,
    moved: bool = False,
) -> Sums | None:
    """For CSR. None where dense blocks are quicker, or are needed to keep the digits."""
    n, p = X.shape[0], X.shape[1] + bool(len(extra))
    shape = n_classes if kind == "per_class" else 1, p, p
    cost = 0.6 * np.square(np.diff(X.indptr), dtype=float).sum() + 5 * X.nnz + 10 * n
    if cost + 5 * shape[0] * p * p > n * p * (2 + p / 45):
        return None
    weights = np.ones(n) if weights is None else np.array(weights)
    squares, sums = _add_up(X, (codes, weights, extra), shape, n_classes, cost, workers)
    with np.errstate(invalid="ignore", over="ignore"):
        class_weights = np.bincount(codes, weights, n_classes)
        means = sums / np.where(class_weights > 0, class_weights, 1)[:, None]
        raw = 2 * squares.diagonal(0, 1, 2)
        _join(squares, means * np.sqrt(class_weights)[:, None], workers)
        lost = ~(raw <= (1 + _MOST_CANCELLED) * squares.diagonal(0, 1, 2)).all(axis=0)
    if not np.isfinite(raw).all() or (lost.any() and (moved or lost[X.shape[1] :].any())):
        return None
    if lost.any():  # such columns are all but full within a class, so moving them fills few cells
        origins = means * lost
        X = X - sparse.csr_array(origins[:, : X.shape[1]])[codes]
        found = sparse_products(X, kind, codes, n_classes, weights, extra, workers, moved=True)
        return found and (found[0], found[1] + origins, found[2])
    return class_weights, means, squares[0] if kind == "pooled" else squares


def _join(halves: np.ndarray, centres: np.ndarray, workers: Workers) -> None:
    """Turn halves into products about the weighted centres, in place."""
    p = halves.shape[1]
    factors = np.ascontiguousarray(centres.reshape(len(halves), -1, p).mT)
    if factors.shape[2] > _FEW_CLASSES:
        halves -= outer_products("pooled", centres * 0.5**0.5)
        factors = np.empty((1, p, 0))
    workers.run(
        lambda task: join_halves(halves[task[0]], factors[task[0]], task[1].start, task[1].stop),
        list(product(range(len(halves)), spans(p, 128))),
        halves.size + factors.size * p / 8,
    )


def _add_up(
    X: Any, by_row: Any, shape: tuple[int, int, int], n_classes: int, cost: float, workers: Workers
) -> list[np.ndarray]:
    """What ``add_row_products`` makes of all the rows."""
    n, p, size = X.shape[0], shape[1], math.prod(shape)
    arrays, totals = CompressedRows(X).arrays, Totals()

    def of_rows(rows: slice) -> list[np.ndarray]:
        part = [np.zeros(shape), np.zeros((n_classes, p))]
        add_row_products(arrays, (rows.start, rows.stop, 0, p), *by_row, *part)
        return part

    n_strips = min(size // _STRIP_CELLS, X.nnz // (_LEAST_RUN * n))
    if n_strips < 2:
        tasks = even_spans(n, n / min(cost / (3e5 + 20 * size), 2 + cost / 1e7) + 1)
        workers.run(of_rows, tasks, cost, fold=totals.add, label="rows")
        return totals

    # Strips of one large matrix stay in the cache, and threads need no copies of it.
    halves, sums = np.zeros(shape), np.zeros((n_classes, p))
    edges = p * np.sqrt(np.arange(n_strips + 1) / n_strips)  # equal shares of a triangle
    strips = list(pairwise(edges.astype(int).tolist()))
    blocks = even_spans(n, n * _CHUNK_CELLS / X.nnz)

    def of_strip(rows: slice, strip: tuple[int, int]) -> np.ndarray:
        part, bounds = np.zeros_like(sums), (rows.start, rows.stop, *strip)
        add_row_products(arrays, bounds, *by_row, halves, part)
        return part

    def by_strips(rows: slice) -> None:
        workers.run(partial(of_strip, rows), strips, cost / len(blocks), fold=sums.__iadd__)

    Workers(1, workers.verbose).run(by_strips, blocks, cost, label="rows")
    return [halves, sums]
