"""The squared loss, as the coordinate-descent engine needs it."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fastfs._core.table import Table
from fastfs._core.threads import Workers
from fastfs._engines.covariances import is_very_tall
from fastfs._engines.descent import Loss, Solution, stacked
from fastfs._engines.hessian import Hessian
from fastfs._engines.moments import Moments, table_moments
from fastfs._engines.quadratic import DenseQuadratic, Quadratic, SparseQuadratic, Terms, plus_outer
from fastfs._engines.working_set import (
    MOST_FILLED,
    MOST_GRAM,
    Columns,
    DenseColumns,
    gather,
    sweep_cost,
)

TALL = 10  # rows to a column
_WHOLE_COLUMNS = 500
_HANDFUL, _PER_ENTERING = 8, 16  # columns that enter; and those of the table to each of them
_SHORT_ROW = 40  # stored cells, whose products cost about as much as turning rows into columns
_GUESSED = 128  # coordinates; with fewer, a solve costs no more than a guess
_LEAST_SWEPT = 200  # dense columns; the matrix of fewer is always cheap
_MOST_FLOAT32 = 1e35  # of y; weights and predictions take X's type
_FAR_OFF = 1e3  # spreads of y
_MOST_SWEPT = 1500  # sparse columns; the matrix of more is dear, should sweeps crawl
_TIGHT = 2e-4  # a gap at which the support is all but final
_DUAL_STEP = 0.2  # Newton's steps on the rows reach further than sweeps
_MOST_ENTER = 0.7  # with such an outlook, working sets would only put off the whole matrix
_ROUNDS_COST = 1e6  # of growing a working set, in steps of making the whole sparse matrix
_MADE, _SWEPT = 12, 4  # such steps for each entry: if it is made at once, and if only when needed


def _is_small(X: Any, per_entry: float) -> bool:
    """Whether a sparse X's whole matrix, at this cost an entry, beats growing working sets."""
    n, p = X.shape
    return X.nnz * (X.nnz / n + 10) + per_entry * p * p < _ROUNDS_COST


def gram_is_cheap(table: Table, one_alpha: bool = False, count: float = np.inf) -> bool:
    """Whether the whole Gram matrix pays from the start, on a path to this count of columns."""
    (n, p), X = table.shape, table.values
    if table.is_sparse:
        short_rows = X.format == "csr" and (p * p < X.nnz < _SHORT_ROW * n or _is_small(X, _MADE))
        return p <= 64 or (short_rows and p <= min(n, _WHOLE_COLUMNS))
    narrow, rows_each = (250, TALL) if one_alpha or count <= _HANDFUL else (400, 1)
    cheap = p <= max(narrow, min(n / rows_each, _WHOLE_COLUMNS))
    cheap |= p <= min(_PER_ENTERING * count, 2 * n, MOST_GRAM) and count < np.inf
    return cheap or table.is_lazy or is_very_tall(X)


class Squared(Loss):
    """Half the weighted mean of the squared residuals.

    ``known`` may hold the pooled moments of the weighted rows, with y as a last column.
    """

    sweeps_suffice = True  # on sparse columns, until one working set needs its matrix after all

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        weights: Any,
        fit_intercept: bool,
        workers: Workers,
        whole: bool | None = None,
        known: Moments | None = None,
    ) -> None:
        super().__init__(table.values, weights, fit_intercept, workers)
        self.table, self.given_weights, self.known = table, weights, known
        self.whole = (known is not None or gram_is_cheap(table)) if whole is None else whole
        anchor = y[self.weights.argmax()]  # keeps a constant y's mean exact
        # A dot product would wake BLAS's threads, which then spin on the pool's cores.
        self.y_mean = anchor + (self.weights * (y - anchor)).sum() if fit_intercept else 0.0
        self.y = y - self.y_mean
        self.scale = float((self.weights * self.y**2).sum())
        if table.float_dtype is np.float32 and abs(self.y_mean) + self.scale**0.5 > _MOST_FLOAT32:
            raise ValueError("y is too large for float32, as X is. Rescale y, or pass float64.")
        if table.shape[0] < table.shape[1] and not table.is_sparse:
            self.crowd = max(table.shape[0] / 8, 48)
        self._survey()

    def _survey(self) -> None:
        """The first pass over X."""
        if self.whole:
            self.describe(*self._take_whole_matrix())
            return
        found = table_moments(self.table, "diagonal", self.workers, None, self.given_weights)
        self.describe(found.means[0], found.within)
        if self.table.is_sparse and _is_small(self.X, _SWEPT):
            self.least_growth = self.X.shape[1]

    def _take_whole_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        """Also returns the columns' means and variances."""
        found = self.known or table_moments(
            self.table, "pooled", self.workers, None, self.given_weights, extra=self.y
        )
        means, products, p = found.means[0], found.within, self.table.shape[1]
        variances = products.diagonal()[:p].copy()
        if not self.fit_intercept:
            products = plus_outer(products, means, 1)
        self.gram, self.c, self.whole = products[:p, :p], products[p, :p], True
        return means[:p], variances

    def random_sums(self) -> np.ndarray:
        if not self.whole:
            return super().random_sums()
        probes = np.random.default_rng(0).standard_normal((2, len(self.gram)))
        spreads = np.sqrt(self.gram.diagonal())
        return np.divide(probes, spreads, out=0 * probes, where=spreads > 0) @ self.gram

    def stays_sparse(self, m: int) -> bool:
        """Whether any working set of m columns is thin enough to be kept sparse."""
        return self.table.is_sparse and self.X.nnz <= MOST_FILLED * len(self.y) * m

    def sweeps_all(self, m: int, n_alphas: int) -> bool:
        few = n_alphas > 1 and m <= _MOST_SWEPT and self.stays_sparse(m)
        return few and n_alphas * sweep_cost(self.X, m) < _ROUNDS_COST / 2

    def wants_outlook(self) -> bool:
        cheap = 0 < len(self.coordinates) <= _GUESSED and self.rows is None
        return cheap and not self.outlook and self._whole_fits() and not self.table.is_sparse

    def is_hopeless(self, start: Solution) -> bool:
        """Rounding on the way back from so far off would stay in the gradient. Needs no focus."""
        reach = abs(start.values) * np.sqrt(self.variances_at(start.coordinates))
        return not reach.max(initial=0) <= _FAR_OFF * np.sqrt(self.scale)

    def variances_at(self, coordinates: np.ndarray) -> np.ndarray:
        return self.variances[coordinates]

    def _whole_fits(self) -> bool:
        p = self.X.shape[1]
        return p * p < self.X.size and p <= MOST_GRAM

    def _whole_would_pay(self, m: int) -> bool:
        """Whether it costs less than the working sets to come, of which the first has m columns."""
        (n, p), n_cells = self.X.shape, self.X.size
        in_row, share = n_cells / n, min(m / p * (1 + self.rounds_left / 8), 1)  # they will grow
        if self.table.is_sparse:  # in nanoseconds for each cell
            whole = 10 + 0.6 * in_row + 20 * p * p / (n_cells + 1)
            each = 3 + share * (20 + share * in_row)
        else:
            whole, each = 1.5 + in_row / 80, 0.7 + share * (3 + share * in_row / 80)
        return self._whole_fits() and (
            self.rounds_left * each > whole or self.outlook > _MOST_ENTER
        )

    @cached_property
    def c(self) -> np.ndarray:
        """Each column's weighted product with y."""
        return self.correlate((self.weights * self.y)[None])[0]

    @cached_property
    def hessian(self) -> Hessian:
        return Hessian(self.weights[None])

    def _switch_to_whole(self) -> None:
        self._take_whole_matrix()
        # Another working set would copy much of the matrix again.
        self.most_share = 0 if self.outlook > _MOST_ENTER else 0.4

    def _gram_rows(self, coordinates: np.ndarray) -> np.ndarray | None:
        """These rows of the Gram matrix, or None if the columns themselves serve better."""
        if not self.whole and self._whole_would_pay(len(coordinates)):
            self._switch_to_whole()
        if not self.whole:
            return None
        return self.gram if len(coordinates) == len(self.gram) else self.gram[coordinates]

    def focus(
        self, coordinates: np.ndarray, start: Solution, penalties: np.ndarray, positive: bool
    ) -> None:
        self.coordinates, self.last = coordinates, start
        if not (m := len(coordinates)):
            return
        self.rows = rows = self._gram_rows(coordinates)
        terms = Terms(self.c[coordinates], np.full(m, positive, np.uint8), penalties, self.scale)
        if rows is not None:
            H = rows.copy() if m == len(self.c) else rows.take(coordinates, axis=1)
            self.quadratic = Quadratic(H, terms)
        else:
            self.columns, taken = gather(self.Z, coordinates)
            self.left = self.means[coordinates] - taken  # what comes off implicitly
            self.quadratic = self._on_columns(self.columns, terms)
        self.quadratic.solver.start_from(start.on(coordinates))
        self.note_loudness(self.variances[coordinates] if rows is None else H.diagonal(), penalties)

    def _on_columns(self, columns: Columns, terms: Terms) -> Quadratic:
        curvature, m, n = self.variances[self.coordinates], len(terms.c), len(self.y)
        if not isinstance(columns, DenseColumns):
            rough = self.sweeps_suffice and (self.sweeping or columns.matrix_is_dear)
            return SparseQuadratic(
                columns, terms, self.weights[None], curvature, self.left, rough=rough
            )
        slots = np.arange(m)
        in_use = len(self.last.values) if terms.penalties[0].any() else m
        crowded = in_use > (n if self.one_alpha else max(1.5 * n, _LEAST_SWEPT))
        matrix = partial(self.hessian.last_rows, columns, slots, 0 * slots, 0)
        dual = crowded and m > _LEAST_SWEPT and n <= MOST_GRAM and terms.penalties[1].all()
        if dual or m > MOST_GRAM:
            return DenseQuadratic(matrix, terms, columns, self.weights, curvature, dual)
        return Quadratic(matrix(), terms)

    def solve(self, alpha: float, tol: float, max_iter: int) -> Solution:
        if not len(self.coordinates):
            return Solution(alpha, self.coordinates, np.empty(0), np.array([self.y_mean]), 0.0, 0)
        quadratic = self.quadratic
        if quadratic.by_columns or len(self.coordinates) > _GUESSED:
            tight = max(tol, self.last.gap) <= _TIGHT * self.scale
            quadratic.solver.predict(alpha, tight and self.last.alpha > alpha)
        n_iter, w = quadratic.solve(alpha, tol, max_iter), quadratic.solver.point
        if quadratic.trial <= 0:
            self.sweeps_suffice = False
            if self.table.is_sparse and len(self.c) <= MOST_GRAM:
                self.most_share = 0.4  # each miss would now cost a factor
        by_sweeps = quadratic.by_columns and isinstance(quadratic, DenseQuadratic)
        self.sweeping = self.one_alpha and by_sweeps
        if quadratic.dual_alpha and len(self.coordinates) == len(self.c):
            self.swept_step = _DUAL_STEP
        self.last = self.solution(alpha, self.coordinates, w, quadratic.solver.gap, n_iter)
        return self.last

    def solution(
        self, alpha: float, coordinates: np.ndarray, w: np.ndarray, gap: float, n_iter: int
    ) -> Solution:
        intercepts = np.array([self.y_mean - self.means[coordinates].dot(w)])
        return Solution.of(alpha, coordinates, w, intercepts, gap, n_iter)

    def gradients(self, solutions: list[Solution]) -> np.ndarray:
        if not len(self.coordinates):
            return self.c[None].repeat(len(solutions), axis=0)
        W = stacked(solutions, self.coordinates)
        if self.rows is not None:
            return self.c - W @ self.rows
        fitted = self.columns.combine(W) - (W @ self.left)[:, None]
        return self.correlate((self.y - fitted) * self.weights)
