"""Selection by the LASSO, in one step."""

from typing import Any, Self

import numpy as np

from fastfs._core import folds
from fastfs._core.arrays import stable_order
from fastfs._core.notices import warn
from fastfs._core.params import is_integer
from fastfs._core.progress import progress_bar
from fastfs._core.table import read_table
from fastfs._core.target import Target, read_target
from fastfs._engines.descent import Penalty, Solution
from fastfs._engines.design import with_indicators
from fastfs._engines.path import Path
from fastfs.linear_model._problem import RULES, Problem, warn_unless_converged
from fastfs.linear_model._validation import choose_alpha, cross_validate
from fastfs.selection._base import ScoringSelector

_ROUNDING = 1e-9  # of the largest weight
_HEAVY_KURTOSIS = 5
_CLEAR = 2  # standard errors
_EIGHTHS = np.arange(7, -1, -1) / 8
_LOWEST = {"regression": 1e-6, "classification": 1e-4}  # of alpha_max, when looking for a count


class LassoSelector(ScoringSelector):
    """Keep the columns to which the LASSO gives a weight.

    Columns are standardised, so units do not matter, and nominal ones enter as indicators. The
    loss is squared for a quantity and logistic for classes. It costs one :class:`LassoCV` fit, or
    part of a path when a count is given.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        Follow the path until this many columns have a weight. If fewer ever do, it keeps those
        and warns. By default, cross-validation picks alpha.
    threshold : float, optional
        Keep only columns whose importance is at least this.
    cv : int, splitter or list of splits, default=5
    rule : {"1se", "min"}, default="1se"
        The largest alpha within one standard error of the best, or the best.
    tol : float, default=1e-6
    max_iter : int, default=1000
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        The length of a column's standardised weights, over its levels and the classes.
    alpha_ : float
    alphas_, loss_path_ : ndarray
        After cross-validation: the grid, and the errors as (n_alphas, n_folds).
    ranking_ : ndarray of shape (n_features,)
    support_, discrete_features_ : ndarray of bool
    task_ : str
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> LassoSelector(3).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    _rules = {"cv": folds.RULES["cv"], "rule": RULES["rule"]}
    _takes_sparse = True

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        threshold: float | None = None,
        cv: Any = 5,
        rule: str = "1se",
        tol: float = 1e-6,
        max_iter: int = 1000,
        discrete_features: Any = "auto",
        task: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.threshold = threshold
        self.cv = cv
        self.rule = rule
        self.tol = tol
        self.max_iter = max_iter
        self.discrete_features = discrete_features
        self.task = task
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Select from X, an array, data frame or sparse matrix. A group's rows share a fold."""
        table = self._start_fit(X)
        p, target = table.shape[1], read_target(y, table.shape[0], self.task)
        count = None if self.n_features_to_select is None else self._count_wanted(p)
        table.require_finite()
        has_folds = count is None or (table.nominal.any() and not is_integer(self.cv or 5))
        splits = folds.make_folds(self.cv, target, groups) if has_folds else []
        together = folds.unsplit_rows(self.cv, groups, splits, table.shape[0])
        values, columns = with_indicators(
            table, target, every_level=True, lone_flags=True, together=together
        )
        owners = columns.owners
        penalty = Penalty(np.empty(0), tol=self.tol, max_iter=self.max_iter)
        problem = Problem(
            read_table(values), target, None, True, penalty, self._workers, standardise=True
        )
        lowest = _LOWEST[target.task]
        if count is None:
            problem = problem.with_folds(splits)
            path = problem.path()
        else:
            path = problem.path(lambda path: lowest * path.alpha_max, count=count)
        path.drop_copies()
        loss, spreads = path.loss, path.penalty.weights

        def importances(solution: Solution) -> np.ndarray:
            places = solution.coordinates // loss.n_outputs
            sizes = abs(solution.values * spreads[places])
            sizes[sizes < _ROUNDING * sizes.max(initial=0)] = 0  # as a copy of a column gets
            return np.sqrt(np.bincount(owners[places], sizes * sizes, p))

        def n_columns(solution: Solution) -> int:
            if columns.all_single and loss.n_outputs == 1 and len(solution.values) < (count or 0):
                return len(solution.values)  # short of the count anyway
            return int(np.count_nonzero(importances(solution)))

        if count is None:
            self.alphas_, self.loss_path_ = cross_validate(problem, path, 50, None, splits)
            solution = path.solve_at(self.alphas_[_choose(self.loss_path_, self.rule, target)])
        else:
            with progress_bar(self.verbose, None, "alphas") as advance:
                solution = _reach(path, count, lowest, n_columns, advance)
        warn_unless_converged([solution], path.gap_wanted)
        scores = importances(solution)
        n_used = int(np.count_nonzero(scores))
        if n_used < (count or 1):
            wanted = (
                f"{count} were asked for" if count else "cross-validation found none that helps"
            )
            warn(
                f"Only {n_used} column(s) get a weight from the LASSO; {wanted}.",
                UserWarning,
                stacklevel=2,
            )
        self.alpha_, self.n_iter_ = solution.alpha, max(solution.n_iter, 1)
        self.task_, self.discrete_features_ = target.task, table.nominal
        self._keep_best(table, scores, stable_order(-scores), min(n_used, count or p))
        return self


def _kurtosis(y: np.ndarray) -> float:
    squares = ((y - y.mean()) / np.ptp(y)) ** 2
    return float(np.mean((squares / squares.mean()) ** 2))


def _choose(errors: np.ndarray, rule: str, target: Target) -> int:
    """The rule's alpha, or a smaller one if that gives up over half of a clear gain.

    A few huge values of y make the folds' errors differ whatever alpha is. One standard error then
    spans the whole path, though each fold alone shows the gain.
    """
    chosen, means = choose_alpha(errors, rule), errors.mean(axis=1)
    if target.n_classes or _kurtosis(target.values) < _HEAVY_KURTOSIS:
        return chosen
    best, n_folds = errors[means.argmin()], errors.shape[1]
    gains = (errors[0] - best) / (errors[0] + best + 1e-300)
    if gains.mean() * np.sqrt(n_folds - 1) <= _CLEAR * gains.std():
        return chosen
    return max(chosen, int(np.argmax(means <= (means[0] + means.min()) / 2)))


def _reach(path: Path, count: int, lowest: float, n_used: Any, advance: Any) -> Solution:
    """The first solution with ``count`` columns, or more if they enter at once, or the fullest."""
    fullest, above = (n_used(path.last), path.last), path.alpha_max
    n_steps = int(-15 * np.log10(lowest)) - 1
    alphas = path.alpha_max * lowest ** (np.arange(n_steps + 1) / n_steps)
    for _ in range(4):
        for solution in path.follow(alphas, to_the_end=False):
            advance()
            if (used := n_used(solution)) >= count:
                break
            fullest, above = (used, solution) if used > fullest[0] else fullest, solution.alpha
        else:
            return fullest[1]
        if used == count:
            break
        fullest, alphas = (used, solution), solution.alpha + (above - solution.alpha) * _EIGHTHS
    return solution
