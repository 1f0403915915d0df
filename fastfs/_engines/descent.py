"""The parts of the coordinate-descent engine: the penalty, the loss and its quadratic solver."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastfs._core.limits import require_memory
from fastfs._core.threads import Workers
from fastfs._engines.centred import Centred
from fastfs._kernels.descent import ColumnSolver, GramSolver

_MOST_GRAM = 4000
_PATIENCE = 60  # sweeps over sparse columns before exact steps are worth a dense matrix


@dataclass(frozen=True)
class Penalty:
    """``alpha * weights * (l1_ratio |w| + (1 - l1_ratio) w^2 / 2)``, and when to stop."""

    weights: np.ndarray  # per column; 0 is free and infinity is excluded
    l1_ratio: float = 1.0
    positive: bool = False
    tol: float = 1e-6
    max_iter: int = 1000


class Solution(NamedTuple):
    """Coordinate v is column v // outputs and output v % outputs."""

    alpha: float
    coordinates: np.ndarray
    values: np.ndarray
    intercepts: np.ndarray
    gap: float
    n_iter: int


class Quadratic:
    """A quadratic on a working set, solved on its Gram matrix or on its sparse columns."""

    def __init__(
        self, gram: Any, columns: Any, c: np.ndarray, positive: np.ndarray, yy: float
    ) -> None:
        """``gram`` makes the matrix on demand. ``columns`` is None to start with that."""
        self.gram, self.shared = gram, (np.array(c), positive.view(np.uint8), yy)
        self.solver = self._on_gram(yy) if columns is None else ColumnSolver(*columns, *self.shared)

    @staticmethod
    def suits_columns(X: Any) -> bool:
        m = X.shape[1]
        return m > _MOST_GRAM or (sparse.issparse(X) and m > 100 and X.nnz < m * m / 2)

    @staticmethod
    def arrays(X: Any) -> tuple[np.ndarray, ...]:
        return X.indptr.astype(np.intp), X.indices.astype(np.int32, copy=False), X.data

    def _on_gram(self, yy: float) -> Any:
        return GramSolver(self.gram(), *self.shared[:2], yy)

    def solve(
        self, l1: np.ndarray, l2: np.ndarray, tol: float, max_iter: int
    ) -> tuple[np.ndarray, float, int]:
        n_iter = 0
        if isinstance(self.solver, ColumnSolver) and len(l1) <= _MOST_GRAM and max_iter > _PATIENCE:
            if self.solver.solve(l1, l2, tol, _PATIENCE):
                return np.array(self.solver.w), self.solver.gap, self.solver.n_sweeps
            w, self.solver, n_iter = self.solver.w, self._on_gram(self.solver.yy), _PATIENCE
            self.solver.start_from(w)
        self.solver.solve(l1, l2, tol, max_iter - n_iter)
        return np.array(self.solver.w), self.solver.gap, n_iter + self.solver.n_sweeps


class Loss(ABC):
    """A loss on a table. Subclasses set ``means``, ``variances`` and ``scale``.

    ``scale`` turns ``tol`` into a gap, and the row weights add up to 1.
    """

    n_outputs = 1
    means: np.ndarray
    variances: np.ndarray
    scale: float
    whole = False  # every column stays in the working set, so there is nothing to check

    def __init__(
        self, X: Any, weights: np.ndarray | None, fit_intercept: bool, workers: Workers
    ) -> None:
        self.X, self.fit_intercept, self.workers = X, fit_intercept, workers
        self.weights = (
            np.full(X.shape[0], 1 / X.shape[0]) if weights is None else weights / weights.sum()
        )

    def describe(self, means: np.ndarray, variances: np.ndarray) -> None:
        self.means = means if self.fit_intercept else np.zeros(len(means))
        self.variances = variances if self.fit_intercept else variances + means**2
        mild = (self.means**2 <= 1e6 * self.variances)[self.variances > 0].all()
        self.Z = Centred(self.X, self.means[None], self.workers, mild=mild)

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """(X - means).T @ each row of ``residuals``."""
        return self.Z.transposed_times(residuals.T).T

    def gather(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        """Some columns, and the means taken off them. Of sparse ones, only full ones lose it."""
        n, means = self.X.shape[0], self.means[columns]
        if not sparse.issparse(self.X):
            require_memory(24 * n * len(columns), "The working set", "Use a larger alpha.")
            return self.Z.columns(columns), means
        gathered = sparse.csc_array(self.Z.raw_columns(columns), dtype=np.float64)
        taken = means * (np.diff(gathered.indptr) > n / 2)
        if taken.any():
            gathered = sparse.csc_array(
                gathered - sparse.csc_array(np.ones((n, 1))) @ sparse.csc_array(taken[None])
            )
        return gathered, taken

    @abstractmethod
    def focus(self, coordinates: np.ndarray, start: Solution, penalty: Penalty) -> None:
        """Take up a working set, from a starting point inside it."""

    @abstractmethod
    def solve(
        self, alpha: float, l1: np.ndarray, l2: np.ndarray, tol: float, max_iter: int
    ) -> Solution:
        """Solve on the working set, from the last solution."""

    @abstractmethod
    def gradients(self, solutions: list[Solution]) -> np.ndarray:
        """Minus the loss's gradient for all coordinates, at solutions on the working set."""


def spread_over(solution: Solution, coordinates: np.ndarray) -> np.ndarray:
    values = np.zeros(len(coordinates))
    values[np.searchsorted(coordinates, solution.coordinates)] = solution.values
    return values
