"""One alpha of the squared loss, by sweeps over a copy of the table in 16-bit integers.

Sweeps are bound by memory, and beat a Gram matrix where the columns have little in common.
"""

from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, read_only
from fastfs._core.limits import fits_in_memory
from fastfs._core.table import Table
from fastfs._core.threads import Workers, even_spans
from fastfs._engines.descent import Solution
from fastfs._engines.path import Path
from fastfs._engines.quadratic import matrix_price
from fastfs._engines.squared import Squared, gram_is_cheap
from fastfs._engines.working_set import likeness, some_of
from fastfs._kernels.rounded import STEP, STRIP, round_columns, round_rows
from fastfs._kernels.rounded_solver import RoundedSolver
from fastfs._kernels.simd import SQUARE

_LENGTH = 32_000  # of a rounded column, so that no cell of it can overflow
_SAMPLED_ROWS, _UNALIKE = 256, 0.01
_FEW_COLUMNS, _TALL = 160, 10  # with no more, or as many rows to a column, a cheap matrix wins
_SMALL = 200_000  # cells, whose copy costs less than a round of working sets
_MANY = 128  # columns that may enter
_LEAST_SHARE = 5e-3  # of the largest alpha; below it, sweeps crawl
_SETTLED = 3e-3  # with a smaller gap, few columns are yet to enter
_MOST_ANCHORS = 8


def suits_rounding(table: Table, fit_intercept: bool) -> bool:
    """By its shape, and by a sample of its columns."""
    X, (n, p) = table.values, table.shape
    if not isinstance(X, np.ndarray):
        return False
    if gram_is_cheap(table) and (p <= _FEW_COLUMNS or n > _TALL * p):
        return False
    with np.errstate(all="ignore"):  # a later pass names any bad cell
        some = some_of(X[:: n // _SAMPLED_ROWS + 1].T).astype(np.float64)
        if fit_intercept:
            some = some - some[:, :1]  # which leaves a constant column exactly zero
            some -= some.mean(axis=1, keepdims=True)
        unalike = likeness(some) < _UNALIKE
    return unalike and fits_in_memory(X.nbytes + 4 * X.size)


def rounded_columns(X: Any, means: Any, spreads: Any, weights: Any, workers: Workers) -> np.ndarray:
    """The centred and weighted columns, each of one length, as rows padded with zeros."""
    (n, p), X, roots = X.shape, read_only(X), np.sqrt(weights)
    scales = np.divide(_LENGTH, spreads, out=np.zeros(p), where=spreads > 0)
    out = aligned((p + -p % SQUARE, n + -n % STEP), np.int16, zeroed=False)

    def of(squares: slice) -> None:
        some = slice(SQUARE * squares.start, SQUARE * squares.stop)
        shared = means[some], roots, scales[some]
        if X.strides[0] < X.strides[1]:
            round_columns(X.T[some], *shared, out[some])
        else:
            tile = np.zeros((STEP, STRIP), np.int16)
            round_rows(X, some.start, *shared, tile, out[some.start :])

    workers.run(of, even_spans(len(out) // SQUARE, STRIP // SQUARE), 0.7 * X.size)
    return out[:p]


class RoundedPath(Path):
    """Working sets take over if few columns would enter, or once sweeps have cost as much."""

    loss: Squared
    start: np.ndarray | None = None

    def warm_start(self, coefs: np.ndarray, intercepts: np.ndarray, alpha: float) -> None:
        self.start = self.allowed(coefs)

    def solve_at(self, alpha: float) -> Solution:
        if self._repays_copy(alpha):
            with self._serial_blas():
                self._sweep(alpha)
            if self.last.gap <= self.gap_wanted:
                return self.last
            self.loss.sweeps_suffice = False
        elif self.start is not None:
            super().warm_start(self.start, self.first.intercepts, alpha)
        return super().solve_at(alpha)

    def _repays_copy(self, alpha: float) -> bool:
        X, n_pulled = self.loss.X, np.count_nonzero(self.pulls > alpha * self.penalty.l1_ratio)
        cheap = X.size < _SMALL or gram_is_cheap(self.loss.table)
        many = min(int(n_pulled), len(X)) > (0 if cheap else _MANY)
        return many and alpha > _LEAST_SHARE * self.alpha_max

    def _solver(self) -> RoundedSolver:
        loss, ratio, usable = self.loss, self.penalty.l1_ratio, self.weights < np.inf
        spreads = np.sqrt(loss.variances)
        return RoundedSolver(
            rounded_columns(loss.X, loss.means, spreads, loss.weights, loss.workers),
            spreads / _LENGTH,
            loss.variances * usable,
            loss.c,
            np.full(len(usable), self.penalty.positive, np.uint8),
            np.multiply.outer([ratio, 1 - ratio], np.where(usable, self.weights, 0)),
            loss.scale,
        )

    def _sweep(self, alpha: float) -> None:
        """Leaves ``last`` and ``pulls`` as working sets would go on from them."""
        loss, solver, (n, p) = self.loss, self._solver(), self.loss.X.shape
        w, gradient, stone = solver.point, loss.c, self.alpha_max

        def anchor() -> tuple[np.ndarray, float]:
            gradient = loss.Z.normal_times(-w, loss.weights, loss.y)
            return gradient, solver.anchor(alpha, gradient)

        if self.start is None:
            gap = max(loss.scale, 2 * self.gap_wanted)
            while (stone := stone / 2) > 1.3 * alpha:  # from zero, more would enter than can stay
                solver.sweep_only(stone, 1)
        else:
            w[:] = self.start
            gradient, gap = anchor()
        for _ in range(_MOST_ANCHORS):
            if gap <= self.gap_wanted:
                break
            price = 3 * n * p + 6 * matrix_price(int(np.count_nonzero(w)), n)
            solver.allowance = min(price, matrix_price(p, n)) / (15 + n / 9)
            share, whole = 0.6 * self.gap_wanted / gap, gap > _SETTLED * loss.scale
            may_go_on = solver.approach(alpha, share, self.penalty.max_iter, whole)
            gradient, gap = anchor()
            if not may_go_on:
                break
        intercepts = np.array([loss.y_mean - (loss.means * w).sum()])
        self.last = Solution.of(alpha, np.arange(p), w, intercepts, gap, solver.n_sweeps)
        self.pulls = self._as_pulls(gradient)
