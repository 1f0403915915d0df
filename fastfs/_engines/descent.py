"""The parts of the coordinate-descent engine: the penalty, the loss and its quadratic solver."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from fastfs._core.arrays import find_in
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.centred import Centred
from fastfs._engines.hessian import set_softmax_diagonal
from fastfs._engines.working_set import MOST_GRAM
from fastfs._kernels.column_solver import ColumnSolver
from fastfs._kernels.gram_solver import GramSolver

_PATIENCE = 60  # the most sweeps over sparse columns before a dense matrix takes over
_TRIAL = 10  # sweeps in all, on columns that suit a matrix: about what it costs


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

    @classmethod
    def of(cls, alpha: float, coordinates: np.ndarray, w: np.ndarray, *rest: Any) -> Solution:
        support = w.nonzero()[0]
        return cls(alpha, coordinates[support], w[support], *rest)

    def on(self, coordinates: np.ndarray) -> np.ndarray:
        """The weights at these rising coordinates. Any others are left out."""
        found, places = find_in(coordinates, self.coordinates)
        w = np.zeros(len(coordinates))
        w[places] = self.values[found]
        return w


class Quadratic:
    """A quadratic on a working set, solved on its Gram matrix or on its sparse columns.

    ``source`` is that matrix, or the columns. With those, the arguments from ``h`` to ``shares``
    define the matrix as ``ColumnSolver`` does. A ``rough`` one starts by sweeps, as a few may do.
    """

    def __init__(
        self,
        source: Any,
        c: np.ndarray,
        positive: np.ndarray,
        penalties: np.ndarray,
        yy: float,
        h: Any = None,
        curvature: Any = None,
        means: Any = None,
        classes: Any = None,
        shares: Any = None,
        rough: bool = False,
        origin: Any = None,
    ) -> None:
        self.source, self.shared = source, (c, positive.view(np.uint8), penalties, yy, origin)
        self.terms = np.zeros(len(c), np.intp) if classes is None else classes, h, shares
        self.means, self.curvature = np.zeros(len(c)) if means is None else means, curvature
        self.by_columns = h is not None and (rough or not source.suit_gram)
        self.trial = _TRIAL
        if self.by_columns:
            self.solver = ColumnSolver(
                *source.arrays, *self.terms, self.means, curvature, *self.shared
            )
        else:
            self.solver = GramSolver(source if h is None else self._gram(), *self.shared)

    def _gram(self) -> np.ndarray:
        H = self.source.products(*self.terms)
        if self.terms[2] is not None:
            set_softmax_diagonal(H, self.curvature)
        return plus_outer(H, self.means, -1) if np.count_nonzero(self.means) else H

    def _patience(self) -> int:
        """The sweeps that one solve may take before the matrix takes over."""
        if self.source.suit_gram:
            return max(self.trial, 1)
        m, n_cells = len(self.curvature), len(self.source.arrays[2])
        return int(min(max(m * m * (0.3 + m / 6000) / (n_cells + 1), _TRIAL), _PATIENCE))

    def solve(self, alpha: float, tol: float, max_iter: int) -> int:
        """Returns the count of sweeps. The answer is the ``solver``'s."""
        n_iter = 0
        if self.by_columns and len(self.curvature) <= MOST_GRAM and max_iter > self._patience():
            if self.solver.solve(alpha, tol, n_iter := self._patience()):
                self.trial -= self.solver.n_sweeps + 1
                return self.solver.n_sweeps
            w, self.by_columns, self.trial = self.solver.point, False, 0
            self.solver = GramSolver(self._gram(), *self.shared)
            self.solver.start_from(w)
        self.solver.solve(alpha, tol, max_iter - n_iter)
        return n_iter + self.solver.n_sweeps


class Loss(ABC):
    """A loss on a table. Subclasses set ``scale``, and ``describe`` the columns.

    ``scale`` turns ``tol`` into a gap, and the row weights add up to 1.
    """

    n_outputs = 1
    means: np.ndarray
    variances: np.ndarray
    scale: float
    whole = False  # every column stays in the working set, so there is nothing to check
    at_hand: np.ndarray | None = None  # if set, only other coordinates cost a pass over X
    rounds_left = 1.0  # working sets that the path expects yet, with the next one
    outlook = 0.0  # the share of coordinates that seem set to be in use at the path's end
    widest_step = 0.15  # larger drops in alpha get stepping stones
    crowd = np.inf  # a larger support nears the count of rows, and is solved in short steps
    least_growth = 64  # coordinates that may join the working set at once
    most_share = 1.0  # with more of the coordinates in play, the working set takes them all

    def __init__(
        self, X: Any, weights: np.ndarray | None, fit_intercept: bool, workers: Workers
    ) -> None:
        self.X, self.fit_intercept, self.workers = X, fit_intercept, workers
        self.weights = (
            np.full(X.shape[0], 1 / X.shape[0]) if weights is None else weights / weights.sum()
        )

    def mean_squares(self, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Of the columns as the model takes them: centred only if it has an intercept."""
        return variances if self.fit_intercept else variances + means**2

    def describe(self, means: np.ndarray, variances: np.ndarray) -> None:
        self.means = means if self.fit_intercept else np.zeros(len(means))
        self.variances = self.mean_squares(means, variances)
        self.flat = (self.variances == 0).nonzero()[0]
        # Products are float64 here, so they can spare more digits than Moments.mild allows.
        mild = (self.means**2 <= 1e6 * self.variances)[self.variances > 0].all()
        X = self.X.astype(np.float64, copy=False) if sparse.issparse(self.X) else self.X
        self.Z = Centred(X, self.means[None], self.workers, mild=mild)

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """(X - means).T @ each row of ``residuals``."""
        products = self.Z.transposed_times(residuals.T).T
        if len(self.flat):
            products[:, self.flat] = 0  # a large constant leaves rounding behind
        return products

    def wants_outlook(self) -> bool:
        """Whether ``outlook`` is worth one more solve on this working set."""
        return False

    def start_is_hopeless(self) -> bool:
        """Whether the start just given to ``focus`` would cost more than one from zero."""
        return False

    @abstractmethod
    def focus(
        self, coordinates: np.ndarray, start: Solution, penalties: np.ndarray, positive: bool
    ) -> None:
        """Take up a working set, from a start inside it. ``penalties`` are l1 and l2 over alpha."""

    @abstractmethod
    def solve(self, alpha: float, tol: float, max_iter: int) -> Solution:
        """Solve on the working set, from the last solution."""

    @abstractmethod
    def gradients(self, solutions: list[Solution]) -> np.ndarray:
        """Minus the loss's gradient for all coordinates, at solutions on the working set."""


def stacked(solutions: list[Solution], coordinates: np.ndarray) -> np.ndarray:
    """A row of weights for each solution. The rising coordinates hold all that are in use."""
    W = np.zeros((len(solutions), len(coordinates)))
    for w, solution in zip(W, solutions, strict=True):
        w[coordinates.searchsorted(solution.coordinates)] = solution.values
    return W


def plus_outer(H: np.ndarray, v: np.ndarray, factor: float) -> np.ndarray:
    """H + factor v v' for a symmetric H, which it uses up."""
    with serial_blas() if len(H) > 64 else nullcontext():  # its threads would spin on for long
        return blas.dger(factor, v, v, a=H.T, overwrite_a=True).T
