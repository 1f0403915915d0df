"""The parts of the coordinate-descent engine: the penalty, the solution and the loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastfs._core.arrays import find_in
from fastfs._core.threads import Workers
from fastfs._engines.centred import Centred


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
    one_alpha = False  # the path is asked for no more
    sweeping = False  # over dense columns: more digits are then dear, and idle columns cheap
    swept_step = 0.6  # the ratio of alphas in a crowd, while sweeping
    dear_digits = False  # a loose solve costs much less than an exact one
    least_growth = 64  # coordinates that may join the working set at once
    loudness = 0.0  # the most that a column of the working set can pull, over its penalty weight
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

    def random_sums(self) -> np.ndarray:
        """Two of each column, in which only equal columns agree."""
        probes = np.random.default_rng(0).standard_normal((2, len(self.weights)))
        if self.fit_intercept:  # so that the means' rounding adds nothing
            probes -= (probes * self.weights).sum(axis=1, keepdims=True)
        return self.correlate(probes * self.weights)

    def note_loudness(self, variances: np.ndarray, penalties: np.ndarray) -> None:
        reach = np.sqrt(variances) / (penalties[0] + penalties[1] + 1e-100)
        self.loudness = float(reach.max(initial=0)) * self.scale**0.5

    def sweeps_all(self, m: int, n_alphas: int) -> bool:
        """Whether so many solves on all m coordinates cost less than growing working sets."""
        return False

    def wants_outlook(self) -> bool:
        """Whether ``outlook`` is worth one more solve on this working set."""
        return False

    @abstractmethod
    def is_hopeless(self, start: Solution) -> bool:
        """Whether a start, just given to ``focus``, is worse than one from zero."""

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
