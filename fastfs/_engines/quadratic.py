"""A quadratic on a working set, solved on its Gram matrix or by sweeps over its columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from fastfs._core.threads import serial_blas
from fastfs._engines.dual_newton import DualNewton
from fastfs._engines.hessian import set_softmax_diagonal
from fastfs._engines.working_set import MOST_GRAM, DenseColumns, SparseColumns
from fastfs._kernels.column_solver import DenseSolver, SparseSolver
from fastfs._kernels.gram_solver import GramSolver

_PATIENCE = 60  # the most sweeps over sparse columns before a dense matrix takes over
_TRIAL = 10  # sweeps in all, on sparse columns that suit a matrix: about what it costs


class Terms(NamedTuple):
    """All but the matrix, as ``Solver`` defines them."""

    c: np.ndarray
    positive: np.ndarray
    penalties: np.ndarray
    yy: float
    origin: Any = None


def matrix_price(m: int, n: int) -> float:
    """Nanoseconds to make and solve the matrix of m dense columns with n rows."""
    return 2e6 + m * m * (n / 60 + 10 + m / 50)


class Quadratic:
    """On the matrix H."""

    by_columns = False
    dual_alpha = 0.0  # the last one solved, exactly, by Newton's steps on the rows
    trial = _TRIAL  # at 0, sweeps have cost as much as the matrix

    def __init__(self, H: np.ndarray, terms: Terms) -> None:
        self.solver = GramSolver(H, *terms)

    def solve(self, alpha: float, tol: float, max_iter: int) -> int:
        """Returns the count of sweeps. The answer is the ``solver``'s."""
        self.solver.solve(alpha, tol, max_iter)
        return self.solver.n_sweeps


class _OnColumns(Quadratic, ABC):
    """With a solver by ``sweeps``, the matrix is made only once that has taken too long."""

    def __init__(self, matrix: Callable[[], np.ndarray], terms: Terms, sweeps: Any) -> None:
        self.matrix, self.terms, self.by_columns = matrix, terms, sweeps is not None
        self.solver = sweeps or GramSolver(matrix(), *terms)

    @abstractmethod
    def _sweep(self, alpha: float, tol: float, max_iter: int) -> bool:
        """Sweep for as long as that is worth while, and say whether it was enough."""

    def solve(self, alpha: float, tol: float, max_iter: int) -> int:
        n_iter = 0
        if self.by_columns:
            done, n_iter = self._sweep(alpha, tol, max_iter), self.solver.n_sweeps
            if done or n_iter >= max_iter:
                return n_iter
            w, self.by_columns, self.trial = self.solver.point, False, 0
            self.solver = GramSolver(self.matrix(), *self.terms)
            self.solver.start_from(w)
        return n_iter + super().solve(alpha, tol, max_iter - n_iter)


class DenseQuadratic(_OnColumns):
    """Sweeps go on for the price of what follows: Newton's steps if ``dual``, then the matrix."""

    def __init__(
        self,
        matrix: Callable[[], np.ndarray],
        terms: Terms,
        columns: DenseColumns,
        weights: np.ndarray,
        curvature: np.ndarray,
        dual: bool,
    ) -> None:
        cells, (m, n), alike = columns.cells, columns.cells.shape, (weights == weights[0]).all()
        scaled = (cells, weights[0]) if alike else (cells * np.sqrt(weights), 1)
        super().__init__(matrix, terms, DenseSolver(*scaled, curvature, *terms))
        visit = 30 + n * (0.25 if cells.size < 2e6 else 0.5)  # in nanoseconds, as the prices
        price = matrix_price(m, n) if m <= MOST_GRAM else np.inf
        self.solver.allowance, self.before_dual = price / visit, (6e5 + n**3 / 20) / visit + 6 * m
        self.before_dual *= terms.penalties[0].any()  # a ridge takes just one step
        self.dual = DualNewton(columns, weights, *terms[:3]) if dual else None

    def _sweep(self, alpha: float, tol: float, max_iter: int) -> bool:
        solver, left = self.solver, self.solver.allowance
        if left < np.inf:  # leave most of the count to the matrix
            max_iter = max(max_iter // 4, 1)
        if self.dual and alpha and alpha != self.dual_alpha:
            solver.allowance = self.before_dual
            solved = self.before_dual and solver.solve(alpha, tol, max_iter)
            solver.allowance = left
            if solved:
                return True
            w = self.dual.solve(alpha, solver.point)
            self.before_dual, self.dual_alpha = 0, alpha * (w is not solver.point)
            solver.start_from(w)
        return solver.solve(alpha, tol, max_iter)


class SparseQuadratic(_OnColumns):
    """The arguments from ``h`` to ``shares`` define the matrix as ``SparseSolver`` does.

    A ``rough`` one starts by sweeps even if the columns suit a matrix, as a few may do.
    """

    def __init__(
        self,
        columns: SparseColumns,
        terms: Terms,
        h: np.ndarray,
        curvature: np.ndarray,
        means: Any = None,
        classes: Any = None,
        shares: Any = None,
        rough: bool = False,
    ) -> None:
        self.columns, m = columns, len(curvature)
        rows = np.zeros(m, np.intp) if classes is None else classes, h, shares
        means = np.zeros(m) if means is None else means

        def matrix() -> np.ndarray:
            H = columns.products(*rows)
            if shares is not None:
                set_softmax_diagonal(H, curvature)
            return plus_outer(H, means, -1) if np.count_nonzero(means) else H

        swept = rough or not columns.suit_gram
        sweeps = SparseSolver(*columns.arrays, *rows, means, curvature, *terms) if swept else None
        super().__init__(matrix, terms, sweeps)

    def _sweep(self, alpha: float, tol: float, max_iter: int) -> bool:
        m, n_cells = len(self.terms.c), len(self.columns.arrays[2])
        if self.columns.suit_gram:
            max_iter = min(max(self.trial, 1), max_iter)
        elif m <= MOST_GRAM:
            price = max(m * m * (0.3 + m / 6000) / (n_cells + 1), _TRIAL)
            max_iter = int(min(price, _PATIENCE, max_iter))
        solved = self.solver.solve(alpha, tol, max_iter)
        self.trial -= (self.solver.n_sweeps + 1) * (m <= MOST_GRAM)
        return solved


def plus_outer(H: np.ndarray, v: np.ndarray, factor: float) -> np.ndarray:
    """H + factor v v' for a symmetric H, which it uses up."""
    with serial_blas() if len(H) > 64 else nullcontext():  # its threads would spin on for long
        return blas.dger(factor, v, v, a=H.T, overwrite_a=True).T
