"""The coordinate-descent engine: a whole path of penalties, on a working set of coordinates.

Several alphas are solved on the working set, then checked against all the columns by one matrix
product. Where a column outside the set should have entered, it joins and the path resumes there.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastfs._core.limits import require_memory
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.centred import Centred
from fastfs._kernels.descent import ColumnSolver, GramSolver

_BATCH, _BATCH_SPAN = 16, 0.55  # alphas checked at once, and the least ratio of last to first
_WIDEST_STEP = 0.3  # larger drops in alpha get stepping stones
_LEAST_GROWTH = 64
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


class Path:
    """Solutions for falling alphas. Building it fits the unpenalised columns alone."""

    def __init__(self, loss: Loss, penalty: Penalty) -> None:
        self.loss, self.penalty = loss, penalty
        weights = np.repeat(np.where(loss.variances > 0, penalty.weights, np.inf), loss.n_outputs)
        self.weights, self.free, self.usable = (
            weights,
            np.flatnonzero(weights == 0),
            np.flatnonzero(weights < np.inf),
        )
        self.inverse = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
        self.gap_wanted = penalty.tol * loss.scale
        blank = Solution(np.inf, self.free[:0], np.empty(0), np.empty(0), 0.0, 0)
        self._focus(self.free, blank)
        self.last = self.first = self._solve(0.0, self.gap_wanted)
        self.pulls = self._pulls([self.last])[0]
        self.alpha_max = float(self.pulls.max()) / max(penalty.l1_ratio, 1e-3)
        self.last = self.last._replace(alpha=self.alpha_max)

    def warm_start(self, coefs: np.ndarray, alpha: float) -> None:
        coordinates = np.flatnonzero(
            (coefs != 0) & (self.weights < np.inf) & ((coefs > 0) | (not self.penalty.positive))
        )
        self.last = self.last._replace(
            alpha=alpha, coordinates=coordinates, values=coefs[coordinates]
        )
        self._focus(np.union1d(coordinates, self.free), self.last)

    def _focus(self, coordinates: np.ndarray, start: Solution) -> None:
        self.working = coordinates
        self.loss.focus(coordinates, start, self.penalty)

    def _solve(self, alpha: float, tol: float) -> Solution:
        weights, ratio = alpha * self.weights[self.working], self.penalty.l1_ratio
        return self.loss.solve(
            alpha, ratio * weights, (1 - ratio) * weights, tol, self.penalty.max_iter
        )

    def _pulls(self, solutions: list[Solution]) -> np.ndarray:
        """The l1 penalty at which each coordinate would leave zero."""
        gradients = self.loss.gradients(solutions)
        pulls = np.maximum(gradients, 0) if self.penalty.positive else abs(gradients)
        pulls *= self.inverse
        return pulls

    def _choose(self, kept: np.ndarray, pulls: np.ndarray, bar: float) -> np.ndarray:
        """``kept``, and the coordinates that pull hardest, of those above the bar."""
        if self.loss.whole or len(self.usable) <= _LEAST_GROWTH or self.penalty.l1_ratio == 0:
            return self.usable
        pulls = pulls.copy()
        pulls[kept] = 0
        candidates, room = (
            np.flatnonzero(pulls > max(bar, 0)),
            max(len(self.last.values), len(kept) // 2, _LEAST_GROWTH),
        )
        if len(candidates) > room:
            candidates = candidates[np.argpartition(-pulls[candidates], room)[:room]]
        return np.sort(np.concatenate([kept, candidates]))

    def _with_stones(self, alphas: Any) -> list[tuple[float, bool]]:
        """Each alpha, and whether it was asked for."""
        steps, previous = [], self.last.alpha
        for alpha in alphas:
            while (
                self.penalty.l1_ratio
                and max(alpha, 1e-7 * self.alpha_max) < _WIDEST_STEP * previous
                and alpha
            ):
                previous *= _WIDEST_STEP
                steps.append((previous, False))
            steps.append((float(alpha), True))
            previous = min(alpha, previous)
        return steps

    def follow(self, alphas: Any) -> Iterator[Solution]:
        # Idle BLAS threads spin, and would take a core from the pool between the small products.
        with serial_blas() if self.loss.X.size > 50_000 else nullcontext():
            yield from self._follow(alphas)

    def solve_at(self, alpha: float) -> Solution:
        return list(self.follow([alpha]))[0]  # noqa: RUF015 (the generator must run to its end)

    def _follow(self, alphas: Any) -> Iterator[Solution]:
        ratio, steps, missed = self.penalty.l1_ratio, self._with_stones(alphas), False
        while steps:
            if (
                ratio
                and steps[0][0] * ratio >= self.pulls.max(initial=0) * (1 - 1e-12)
                and self.last.values is self.first.values
            ):
                alpha, wanted = steps.pop(0)  # nothing has entered yet
                yield from [self.first._replace(alpha=alpha)] * wanted
                continue
            batch = [step for step in steps[:_BATCH] if step[0] >= _BATCH_SPAN * steps[0][0]]
            if len(self.working) < len(self.usable):
                # The strong rule says which columns may enter. After a miss, the set only grows.
                bar = (
                    0.9 * batch[-1][0]
                    if missed
                    else min(2 * batch[-1][0] - self.last.alpha, 0.9 * batch[-1][0])
                )
                kept = self.working if missed else np.union1d(self.last.coordinates, self.free)
                self._focus(self._choose(kept, self.pulls, bar * ratio), self.last)
            solutions = [
                self._solve(alpha, self.gap_wanted * (1 if wanted else 1000))
                for alpha, wanted in batch
            ]
            n_good = len(batch)
            if len(self.working) < len(self.usable):
                pulls = self._pulls(solutions)
                latest = pulls[-1].copy()
                pulls[:, self.working] = 0
                bars = ratio * np.array([alpha for alpha, _ in batch])
                wrong = (pulls.max(axis=1) > bars * (1 + 1e-9)) & np.array(
                    [wanted for _, wanted in batch]
                )
                n_good = int(wrong.argmax()) if wrong.any() else len(batch)
                missed = n_good < len(batch)
                self.pulls = (
                    (
                        pulls[n_good:]
                        * (bars[-1] / np.maximum(bars[n_good:, None], 1e-300) if bars[-1] else 1)
                    ).max(axis=0)
                    if missed
                    else latest
                )
            for solution, (_, wanted) in zip(solutions[:n_good], batch, strict=False):
                self.last = solution
                if wanted:
                    yield solution
            del steps[:n_good]
