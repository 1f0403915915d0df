"""A penalised problem as users state it: its options and its grid of alphas."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.notices import warn
from fastfs._core.params import FLAG, FRACTION, LIST, NONE, integer, is_integer, number, one_of
from fastfs._core.table import Table
from fastfs._core.target import Target
from fastfs._core.threads import Workers
from fastfs._engines.descent import Loss, Penalty, Solution
from fastfs._engines.fold_moments import FoldMoments
from fastfs._engines.forecast import Aim, Data, forecast
from fastfs._engines.gram_rows import SquaredByRows
from fastfs._engines.logistic import Logistic
from fastfs._engines.path import Path
from fastfs._engines.squared import Squared, gram_is_cheap
from fastfs._engines.swept import swept_path_for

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

    def _data(self, weights: Any) -> Data:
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
        if not lowest_of or self.target.n_classes:
            return Path(loss := self.loss(), self._penalty_of(loss))
        data, one_alpha = self._data(self.weights), one_alpha and self.penalty.l1_ratio > 0
        swept = swept_path_for(self.table, self.fit_intercept) if one_alpha else None
        whole = not swept and gram_is_cheap(self.table, one_alpha, count)
        if likely := forecast(data, Aim(self._penalty_of, lowest_of, count, one_alpha), whole):
            return Path(loss := SquaredByRows(*data, likely), self._penalty_of(loss))
        loss = Squared(*data, whole)
        return (swept or Path)(loss, self._penalty_of(loss))

    def grid(self, path: Path, alphas: Any, eps: float | None) -> np.ndarray:
        """The given alphas, or so many from the least that keeps every weight at zero."""
        if alphas is not None and not is_integer(alphas):
            return read_alphas(alphas)
        eps = eps or (1e-2 if self.table.shape[0] < self.table.shape[1] else 1e-3)
        return (path.alpha_max or 1e-15) * eps ** np.linspace(0, 1, alphas or 100)


def warn_unless_converged(solutions: list[Solution], gap_wanted: float) -> None:
    worst = max(solutions, key=lambda solution: solution.gap)
    if worst.gap == np.inf:
        warn(
            f"At alpha={worst.alpha:.3g} the weights may be far from the best: some columns agree "
            "in so many leading digits that rounding hides the rest. Remove any row of sentinels, "
            "or replace one of two such columns by their difference.",
            ConvergenceWarning,
            stacklevel=3,
        )
    elif not worst.gap <= gap_wanted:
        warn(
            f"The solver stopped after {worst.n_iter} iterations at alpha={worst.alpha:.3g}, with "
            f"a duality gap of {worst.gap:.3g} where {gap_wanted:.3g} was asked for. Raise "
            "max_iter if it was reached. Otherwise rounding allows no less, so raise tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
