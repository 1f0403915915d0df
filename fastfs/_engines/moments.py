"""The moments engine: mergeable weights, means and centred cross-products over row blocks."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastfs._core.arrays import read_only
from fastfs._core.chunks import is_lazy, reduce_rows
from fastfs._core.limits import SquaresOverflow, require_memory
from fastfs._core.table import Table, read_table
from fastfs._core.threads import Workers, even_spans, shared_spans, spans
from fastfs._engines.block_moments import (
    CACHED_COLUMNS,
    POOL_COLUMNS,
    block_moments,
    outer_products,
)
from fastfs._engines.sparse_moments import sparse_products, sparse_variances
from fastfs._kernels.moments import Source, column_sums

_TASK_CELLS, _TASK_ROWS = 3 << 19, 1 << 16
_HALVED_COST = 6e5  # nanoseconds
_NO_COLUMN = np.empty(0)


@dataclass
class Moments:
    """Per class: total weight and mean. ``squares`` sums products about the class means.

    Its shape follows ``kind``: (classes, p) for "diagonal", (p, p) for "pooled" and
    (classes, p, p) for "per_class". A class of no weight has a mean of 0.
    """

    kind: str
    weights: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    def absorb(self, other: Moments) -> None:
        """Merge another part of the rows in, exactly (Chan, Golub and LeVeque 1979)."""
        total = self.weights + other.weights
        share = other.weights / np.where(total > 0, total, 1)
        gaps = other.means - self.means
        self.squares += other.squares
        self.squares += outer_products(self.kind, gaps * np.sqrt(self.weights * share)[:, None])
        self.means += share[:, None] * gaps
        self.weights = total

    def widened(self, places: np.ndarray, n_classes: int) -> Moments:
        """Copy into a longer list of classes."""

        def widen(values: np.ndarray) -> np.ndarray:
            wide = np.zeros((n_classes, *values.shape[1:]))
            wide[places] = values
            return wide

        squares = self.squares.copy() if self.kind == "pooled" else widen(self.squares)
        return Moments(self.kind, widen(self.weights), widen(self.means), squares)

    @property
    def total(self) -> float:
        return sum(self.weights.tolist())

    @property
    def priors(self) -> np.ndarray:
        return self.weights / self.total

    @property
    def mean(self) -> np.ndarray:
        base = self.means[self.weights.argmax()]  # keeps a constant column's mean exact
        return base + self.priors.dot(self.means - base)

    @property
    def between_factor(self) -> np.ndarray:
        """B, with a row per class, such that Sb = B.T @ B."""
        return np.sqrt(self.priors)[:, None] * (self.means - self.mean)

    @property
    def within(self) -> np.ndarray:
        """Sw, or its diagonal."""
        pooled = self.squares if self.kind == "pooled" else self.squares.sum(axis=0)
        return pooled / self.total

    @property
    def variances(self) -> np.ndarray:
        """The diagonal of Sw."""
        squares = self.squares if self.kind == "diagonal" else self.squares.diagonal(0, -2, -1)
        return (squares if self.kind == "pooled" else squares.sum(axis=0)) / self.total

    @property
    def mild(self) -> bool:
        """Every mean is within ten spreads of zero, so centring after a product loses little."""
        return bool((self.mean**2 <= 100 * self.variances).all())

    @property
    def covariances(self) -> np.ndarray:
        """Each class's unbiased covariance, or its diagonal. It is 0 for a class of one row."""
        return (self.squares.T / np.where(self.weights > 1, self.weights - 1, np.inf)).T

    @property
    def between(self) -> np.ndarray:
        """Sb, or its diagonal."""
        factor = self.between_factor
        if self.kind == "diagonal":
            return np.einsum("cj,cj->j", factor, factor)
        return outer_products("pooled", factor)


def table_moments(
    table: Table,
    kind: str,
    workers: Workers,
    codes: Any = None,
    weights: Any = None,
    extra: Any = None,
) -> Moments:
    """``moments`` of a user's table. A gap or an infinity ends the pass with its column's name."""
    try:
        return moments(table.values, kind, workers, codes, weights, extra=extra)
    except SquaresOverflow:
        table.require_finite()
        if extra is None:
            raise
        raise ValueError(
            "X or y has values so large that their squares overflow. Rescale it."
        ) from None


def moments(
    X: Any,
    kind: str,
    workers: Workers,
    codes: Any = None,
    weights: Any = None,
    n_classes: int = 0,
    extra: Any = None,
    rough_about: Any = None,
) -> Moments:
    """One pass over a dense or sparse X. Without ``codes``, all rows are one class.

    With products, an ``extra`` column counts as the last of X. ``rough_about`` is as in
    ``block_moments``.
    """
    n, p = X.shape
    n_classes = n_classes or (1 if codes is None else int(codes[codes.argmax()]) + 1)
    n_matrices = {"diagonal": 0, "pooled": 1, "per_class": n_classes}[kind]
    way_out = "Select or extract fewer columns first, or use variances alone."
    require_memory(24 * n_matrices * p * p, f"Scatter over {p:,} columns", way_out)
    is_sparse = not isinstance(X, np.ndarray)
    if is_lazy(X):
        return reduce_rows(
            X, partial(_chunk_moments, kind, n_classes), _merged, codes, weights, extra
        )
    if is_sparse:
        classes = np.zeros(n, np.intp) if codes is None else codes.astype(np.intp)
        if kind == "diagonal":
            return Moments(kind, *sparse_variances(X, classes, n_classes, weights))
        X, last = X.tocsr(), _NO_COLUMN if extra is None else np.array(extra, float)
        if sums := sparse_products(X, kind, classes, n_classes, weights, last, workers):
            return Moments(kind, *sums)
    elif (
        kind == "diagonal"
        and n_classes == 1
        and X.flags.f_contiguous
        and 1 < n <= _TASK_ROWS
        and (weights is None or weights.any())
    ):
        return _column_variances(X, np.ones(n) if weights is None else weights, workers)

    def one_part(rows: slice) -> Moments:
        cells, first = X, rows.start
        if is_sparse:  # slicing takes longer than a small table's sums
            cells, first = (X if len(tasks) == 1 else X[rows]).toarray(), 0
        own_weights = (
            np.ones(rows.stop - rows.start) if weights is None else np.array(weights[rows])
        )
        source = Source(
            read_only(cells),
            first,
            np.zeros(len(own_weights), np.intp) if codes is None else codes[rows].astype(np.intp),
            own_weights,
            own_weights if weights is None else np.sqrt(own_weights),
            _NO_COLUMN if extra is None else np.array(extra[rows]),
        )
        return Moments(kind, *block_moments(source, n_classes, kind, workers, rough_about))

    whole: list[Moments] = []
    # A task must be long beside its sums, which take several passes to merge.
    pooled = not n_matrices or p <= POOL_COLUMNS
    least = max(2 * p, min(20 * p, n / 8 if pooled else n)) * n_matrices or 8 * n_classes
    if is_sparse:  # a task's rows are made dense
        least = min(least, (1 << 24) // p + 256)
    cost = n * p * (0.5 + 0.01 * p * (n_matrices > 0))
    height = max(min(_TASK_CELLS // p, _TASK_ROWS), least)
    # Threads cannot share a narrow matrix, so they need rows of their own.
    narrow = kind == "pooled" and p <= CACHED_COLUMNS and n > 8 * n_classes
    tasks = (shared_spans if narrow and cost > _HALVED_COST else even_spans)(n, height)
    if len(tasks) == 1 and not workers.verbose:
        return one_part(tasks[0])
    (workers if pooled else Workers(1, workers.verbose)).run(
        one_part,
        tasks,
        cost,
        fold=lambda part: whole[0].absorb(part) if whole else whole.append(part),
        blas=len(tasks) > 1,
        label="rows",
    )
    return whole[0]


def _chunk_moments(
    kind: str, n_classes: int, chunk: Any, codes: Any, weights: Any, extra: Any
) -> Moments:
    return moments(read_table(chunk).values, kind, Workers(1), codes, weights, n_classes, extra)


def _merged(first: Moments, second: Moments) -> Moments:
    whole = copy.deepcopy(first)
    whole.absorb(second)
    return whole


def _column_variances(X: np.ndarray, weights: np.ndarray, workers: Workers) -> Moments:
    (n, p), total, heaviest = X.shape, weights.sum(), weights.argmax()
    sums, squares = np.empty((p, 2)), np.empty(p)
    workers.run(
        lambda some: column_sums(X.T[some], weights, heaviest, sums[some], squares[some]),
        spans(p, _TASK_CELLS // 4 // n),
        X.size / 4,
    )
    if not np.isfinite(squares.sum()):
        raise SquaresOverflow
    offsets = sums[:, 1] / total
    return Moments(
        "diagonal",
        np.array([total]),
        (sums[:, 0] + offsets)[None],
        (squares - total * offsets**2)[None],
    )
