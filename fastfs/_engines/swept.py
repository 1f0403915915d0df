"""One alpha of the squared loss, by sweeps over all the columns.

Where columns have little in common, a few sweeps cost less than growing a working set.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastfs._core.limits import fits_in_memory
from fastfs._core.table import Table
from fastfs._engines.descent import Solution
from fastfs._engines.path import CROWDED_SHARE, Path
from fastfs._engines.quadratic import matrix_price
from fastfs._engines.rounded import LENGTH, rounded_columns
from fastfs._engines.squared import TALL, Squared, gram_is_cheap
from fastfs._engines.working_set import likeness, some_of, sweep_cost
from fastfs._kernels.rounded_solver import RoundedSolver

_SAMPLED_ROWS, _UNALIKE = 256, 0.01
_FEW_CELLS = 200_000  # dense ones, whose copy costs less than a round of working sets
_FEW_STORED, _MOST_STORED = 60_000, 2_000_000  # as ``sweep_cost`` counts
_PULLED, _ENTERED = 0.2, 0.1  # shares of a larger sparse table's columns
_FEW_COLUMNS = 160  # whose matrix is always quicker
_MANY = 128  # columns that may enter
_LEAST_SHARE = 5e-4  # of the largest alpha; below it sweeps crawl, and in a crowd sooner
_SETTLED = 3e-3  # with a smaller gap, few columns are yet to enter
_MOST_ANCHORS, _MOST_SWEEPS = 8, 12


def swept_path_for(table: Table, fit_intercept: bool) -> type[SweptPath] | None:
    """By the table's size, and by a sample of its columns."""
    X, (n, p) = table.values, table.shape
    if gram_is_cheap(table, one_alpha=True) and (
        p <= _FEW_COLUMNS or n > TALL * p or not isinstance(X, np.ndarray)
    ):
        return None
    if table.is_sparse:
        return SparsePath if sweep_cost(X, p) < _MOST_STORED else None
    with np.errstate(all="ignore"):  # a later pass names any bad cell
        some = some_of(X[:: n // _SAMPLED_ROWS + 1].T).astype(np.float64)
        if fit_intercept:
            some = some - some[:, :1]  # which leaves a constant column exactly zero
            some -= some.mean(axis=1, keepdims=True)
        unalike = likeness(some) < _UNALIKE
    return RoundedPath if unalike and fits_in_memory(X.nbytes + 4 * X.size) else None


class SweptPath(Path, ABC):
    """Working sets take over where sweeps would not pay, or once they have cost as much."""

    loss: Squared
    start: Solution | None = None

    def _start_at(self, start: Solution) -> None:
        self.start = None if self.loss.is_hopeless(start) else start

    def solve_at(self, alpha: float) -> Solution:
        n, p = self.loss.X.shape
        least = CROWDED_SHARE if p * self.penalty.l1_ratio > 1.5 * n else _LEAST_SHARE
        if least * self.alpha_max < alpha < self.alpha_max and self._pays(alpha):
            with self._serial_blas():
                self._sweep(alpha)
            if self.last.gap <= self.gap_wanted:
                return self.last
        elif self.start is not None:
            super()._start_at(self.start)
        return super().solve_at(alpha)

    @abstractmethod
    def _pays(self, alpha: float) -> bool:
        """Whether to sweep at all, now that the columns have been surveyed."""

    @abstractmethod
    def _sweep(self, alpha: float) -> None:
        """Set ``last``, and unless that is close enough, the ``pulls`` at it."""

    def _n_pulled(self, alpha: float) -> int:
        return int(np.count_nonzero(self.pulls > alpha * self.penalty.l1_ratio))

    def _come_down(self, solver: Any, alpha: float) -> None:
        """One sweep at each of a few larger alphas: from zero, more would enter than can stay."""
        stone = self.alpha_max
        while (stone := stone / 2) > 1.3 * alpha:
            solver.sweep_only(stone, 1)


class SparsePath(SweptPath):
    """On a small sparse table, or a larger one of which many columns enter."""

    @property
    def _is_small(self) -> bool:
        return sweep_cost(self.loss.X, len(self.usable)) < _FEW_STORED

    def _pays(self, alpha: float) -> bool:
        m = len(self.usable)
        return self.loss.stays_sparse(m) and (self._is_small or self._n_pulled(alpha) > _PULLED * m)

    def _sweep(self, alpha: float) -> None:
        small, count = self._is_small, _MOST_SWEEPS
        self.loss.sweeping = not small  # a small table's matrix may be quicker yet
        self._focus(self.usable, self.start or self.first)
        self.working, solver, self.loss.sweeping = self.free, self.loss.quadratic.solver, False
        if self.start is None:
            self._come_down(solver, alpha)
        if not small:  # columns that are alike pull together, though few of them enter
            solver.sweep_only(alpha, 1)
            count = count if np.count_nonzero(solver.point) > _ENTERED * len(self.usable) else 1
        solver.solve(alpha, self.gap_wanted, min(self.penalty.max_iter, count))
        self.last = self.loss.solution(
            alpha, self.usable, solver.point, solver.gap, solver.n_sweeps
        )
        if solver.gap > self.gap_wanted:
            self.pulls, self.loss.sweeps_suffice = self._pulls([self.last])[0], not small


class RoundedPath(SweptPath):
    """On a rounded copy of a dense table."""

    def _pays(self, alpha: float) -> bool:
        X = self.loss.X
        many = min(self._n_pulled(alpha), len(X) / self.penalty.l1_ratio) > _MANY
        return many or X.size < _FEW_CELLS or gram_is_cheap(self.loss.table)

    def _solver(self) -> RoundedSolver:
        loss, ratio, usable = self.loss, self.penalty.l1_ratio, self.weights < np.inf
        spreads = np.sqrt(loss.variances)
        return RoundedSolver(
            rounded_columns(loss.X, loss.means, spreads, loss.weights, loss.workers),
            spreads / LENGTH,
            loss.variances * usable,
            loss.c,
            np.full(len(usable), self.penalty.positive, np.uint8),
            np.multiply.outer([ratio, 1 - ratio], np.where(usable, self.weights, 0)),
            loss.scale,
        )

    def _sweep(self, alpha: float) -> None:
        loss, solver, (n, p) = self.loss, self._solver(), self.loss.X.shape
        w, gap, may_go_on = solver.point, loss.scale, True
        if self.start is None:
            self._come_down(solver, alpha)
        else:
            w[self.start.coordinates] = self.start.values
        for count in range(_MOST_ANCHORS):
            if count or self.start is None:
                price = 3 * n * p + 6 * matrix_price(int(np.count_nonzero(w)), n)
                solver.allowance = min(price, matrix_price(p, n)) / (15 + n / 9)
                share, whole = 0.6 * self.gap_wanted / gap, gap > _SETTLED * loss.scale
                may_go_on = solver.approach(alpha, share, self.penalty.max_iter, whole)
            gradient = loss.Z.normal_times(-w, loss.weights, loss.y)
            if (gap := solver.anchor(alpha, gradient)) <= self.gap_wanted or not may_go_on:
                break
        self.last = loss.solution(alpha, np.arange(p), w, gap, solver.n_sweeps)
        self.pulls = self._as_pulls(gradient)
