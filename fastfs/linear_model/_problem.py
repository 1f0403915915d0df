"""A penalised problem as users state it: its options, its grid of alphas and its validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.notices import warn
from fastfs._core.params import FLAG, FRACTION, LIST, NONE, integer, is_integer, number, one_of
from fastfs._core.table import Table, take_columns
from fastfs._core.target import Target
from fastfs._core.threads import Workers
from fastfs._engines.descent import Loss, Penalty, Solution, stacked
from fastfs._engines.fold_moments import FoldMoments
from fastfs._engines.forecast import forecast
from fastfs._engines.gram_rows import SquaredByRows
from fastfs._engines.logistic import Logistic
from fastfs._engines.path import Path
from fastfs._engines.squared import Squared

RULES = {
    "alpha": number(0),
    "alphas": NONE | integer(1) | LIST,
    "eps": NONE | FRACTION,
    "l1_ratio": number(0, 1),
    "penalty_weights": NONE | LIST,
    "rule": one_of("min", "1se"),
    "selection": one_of("cyclic", "random"),
    "precompute": FLAG | one_of("auto"),
    **dict.fromkeys(["fit_intercept", "positive", "warm_start", "copy_X"], FLAG),
}


def read_penalty_weights(weights: Any, n_columns: int) -> np.ndarray:
    if weights is None:
        return np.ones(n_columns)
    weights = np.asarray(weights, dtype=np.float64)
    if weights.shape != (n_columns,) or not (weights >= 0).all():
        raise ValueError(
            f"penalty_weights must be {n_columns} numbers, one per column, none negative."
        )
    return weights


def read_alphas(alphas: Any) -> np.ndarray:
    """Given alphas, largest first."""
    values = np.asarray(alphas, dtype=np.float64)
    if values.ndim != 1 or not len(values) or not ((values >= 0) & (values < np.inf)).all():
        raise ValueError("alphas must be a list of finite numbers, none negative.")
    return -np.sort(-values)


@dataclass(frozen=True)
class Problem:
    table: Table
    target: Target
    weights: np.ndarray | None
    fit_intercept: bool
    penalty: Penalty
    workers: Workers
    standardise: bool = False  # weigh each penalty by its column's spread, which spares a copy of X
    fold_moments: FoldMoments | None = None

    def with_folds(self, folds: Any) -> Problem:
        """The same problem, ready to be validated on these folds."""
        if self.target.n_classes:
            return self
        found = FoldMoments.of(self.table, self.target.values, self.weights, folds, self.workers)
        return replace(self, fold_moments=found)

    def loss(self, train: np.ndarray | None = None) -> Loss:
        weights = self.weights
        if train is not None:  # test rows get no weight, which spares a copy of X
            counts = np.bincount(train, minlength=self.table.shape[0])
            weights = counts * (1.0 if weights is None else weights)
        if self.target.n_classes:
            return Logistic(*self._data(weights))
        known = self.fold_moments.over(train) if self.fold_moments else None
        return Squared(*self._data(weights), known=known)

    def _data(self, weights: Any) -> tuple[Table, np.ndarray, Any, bool, Workers]:
        quiet = Workers(self.workers.n_jobs)
        return self.table, self.target.values, weights, self.fit_intercept, quiet

    def _penalty_of(self, loss: Loss) -> Penalty:
        if not self.standardise:
            return self.penalty
        spreads = np.sqrt(loss.variances)
        return replace(self.penalty, weights=np.where(spreads > 0, spreads, np.inf))

    def path(
        self,
        lowest_of: Callable[[Path], float] | None = None,
        count: float = np.inf,
        one_alpha: bool = False,
    ) -> Path:
        """Knowing where it will end (at an alpha, or a count of columns) can spare much work."""
        data, likely = self._data(self.weights), None
        if lowest_of and not self.target.n_classes:
            likely = forecast(*data, self._penalty_of, lowest_of, count, one_alpha)
        loss = SquaredByRows(*data, likely) if likely else self.loss()
        return Path(loss, self._penalty_of(loss))

    def grid(self, path: Path, alphas: Any, eps: float | None) -> np.ndarray:
        """The given alphas, or so many from the least that keeps every weight at zero."""
        if alphas is not None and not is_integer(alphas):
            return read_alphas(alphas)
        eps = eps or (1e-2 if self.table.shape[0] < self.table.shape[1] else 1e-3)
        return (path.alpha_max or 1e-15) * eps ** np.linspace(0, 1, alphas or 100)

    def cross_validate(
        self, path: Path, alphas: Any, eps: float | None, folds: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The grid and its errors. Left open on tall data, it goes on while the error falls."""
        grid = self.grid(path, alphas, eps)
        errors = self.fold_errors(path.penalty, grid, folds)
        step = grid[-1] / (grid[max(len(grid) - 2, 0)] or 1)
        open_ended = (
            eps is None and np.ndim(alphas) == 0 and self.table.shape[0] >= self.table.shape[1]
        )
        while open_ended and step < 1 and grid[-1] > 1e-9 * grid[0]:
            means = errors.mean(axis=1)
            if (
                means.argmin() < len(grid) - 1
                or means[-1] > means[-2] * step**0.03
                or means[-1] < 1e-3 * means[0]
            ):
                break
            more = grid[-1] * step ** np.arange(1, max(int(np.log(0.05) / np.log(step)), 1) + 1)
            grid = np.append(grid, more)
            errors = np.vstack([errors, self.fold_errors(path.penalty, more, folds)])
        return grid, errors

    def fold_errors(self, penalty: Penalty, alphas: np.ndarray, folds: Any) -> np.ndarray:
        """The mean squared error or log loss on each fold's test rows, as (alphas, folds)."""
        n, y = self.table.shape[0], self.target.values
        weights = np.ones(n) if self.weights is None else self.weights

        def validate(fold: Any) -> tuple[np.ndarray, list[Solution], float]:
            train, test = fold
            path = Path(self.loss(train), penalty)
            solutions = []
            for solution in path.follow(alphas):
                solutions.append(solution)
                if self.workers.stopping():
                    break
            worst = max(solutions, key=lambda solution: solution.gap)
            return self._errors(solutions, test, weights[test]), [worst], path.gap_wanted

        if self.target.n_classes:  # no alpha can predict a class that the fold never saw
            seen = [
                np.bincount(y[train], weights[train], self.target.n_classes) > 0
                for train, _ in folds
            ]
            folds = [
                (train, test[known[y[test]]])
                for (train, test), known in zip(folds, seen, strict=True)
                if known.sum() > 1
            ]
        folds = [
            (train, test) for train, test in folds if weights[train].any() and weights[test].any()
        ]
        if not folds:
            raise ValueError("No fold has enough to train and test on. Check cv and sample_weight.")
        # On a small table most of a fold's time is Python's, which threads would only contend for.
        cost = 8.0 * self.table.values.size
        results = self.workers.map(validate, folds, cost, blas=True, label="folds")
        for _, solutions, gap_wanted in results:
            warn_unless_converged(solutions, gap_wanted)
        return np.column_stack([errors for errors, *_ in results])

    def _errors(
        self, solutions: list[Solution], test: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        X, y = self.table.values, self.target.values[test]
        intercepts = np.array([solution.intercepts for solution in solutions])
        K = intercepts.shape[1]
        used = np.unique(np.concatenate([solution.coordinates for solution in solutions]) // K)
        W = stacked(solutions, (K * used[:, None] + np.arange(K)).ravel())
        W = W.reshape(len(solutions), len(used), K).transpose(1, 0, 2)
        if self.fold_moments:
            errors = self.fold_moments.errors(test, used, W[..., 0], intercepts[:, 0])
            if errors is not None:
                return errors
        X = X[test[:, None], used] if isinstance(X, np.ndarray) else take_columns(X, used)[test]
        scores = (X @ W.reshape(len(used), len(solutions) * K)).reshape(len(test), -1, K)
        scores += intercepts
        if not self.target.n_classes:
            errors = (scores[..., 0] - y[:, None]) ** 2
        elif K == 1:
            errors = -special.log_expit(scores[..., 0] * (2 * y[:, None] - 1))
        else:
            errors = -special.log_softmax(scores, axis=2)[np.arange(len(test)), :, y]
        return weights @ errors / weights.sum()


def choose_alpha(errors: np.ndarray, rule: str) -> int:
    """The place of the best alpha, or of the largest within one standard error of it."""
    means = errors.mean(axis=1)
    best = int(means.argmin())
    if rule == "min" or errors.shape[1] < 2:
        return best
    return int(
        np.argmax(means <= means[best] + errors[best].std(ddof=1) / np.sqrt(errors.shape[1]))
    )


def warn_unless_converged(solutions: list[Solution], gap_wanted: float) -> None:
    worst = max(solutions, key=lambda solution: solution.gap)
    if worst.gap > gap_wanted:
        warn(
            f"The solver stopped after {worst.n_iter} iterations at alpha={worst.alpha:.3g}, with "
            f"a duality gap of {worst.gap:.3g} where {gap_wanted:.3g} was asked for. Raise "
            "max_iter if it was reached. Otherwise rounding allows no less, so raise tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
