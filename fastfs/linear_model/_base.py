"""What the linear models share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
lazy from sklearn.metrics import r2_score

from fastfs._core.estimator import Estimator
from fastfs._core.folds import RULES as FOLD_RULES
from fastfs._core.folds import make_folds
from fastfs._core.params import LIST, number
from fastfs._core.table import Table, is_plain, plain_table
from fastfs._core.target import Target, read_target, read_weights
from fastfs._engines.descent import Penalty, Solution
from fastfs._engines.path import Path
from fastfs._engines.projection import project
from fastfs._engines.scores import ClassScores
from fastfs.linear_model._problem import (
    RULES,
    Problem,
    read_penalty_weights,
    warn_unless_converged,
)
from fastfs.linear_model._validation import choose_alpha, cross_validate


class LinearModel(Estimator):
    _takes_sparse = _needs_y = True

    coef_: np.ndarray
    intercept_: Any

    def _scores(self, X: Any) -> np.ndarray:
        X = self._new_rows(X)
        # A product takes a sparse row's cells in any order, and checking it would cost as much.
        table = plain_table(X) if is_plain(X) else self._read(X)
        weights = np.asarray(self.coef_).reshape(-1, self.n_features_in_).T
        return project(table, None, weights, self._workers, True, self.intercept_)


class Regressor(RegressorMixin, LinearModel):
    def _read_target(self, y: Any, n_rows: int) -> Target:
        return read_target(y, n_rows, "regression", must_vary=False)

    def predict(self, X: Any) -> np.ndarray:
        """X @ coef_ + intercept_."""
        return self._scores(X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R^2 of ``predict``. y is read as ``fit`` reads it."""
        predicted = np.asarray(self.predict(X), np.float64)
        y = self._read_target(y, len(predicted)).values
        return float(r2_score(y, predicted, sample_weight=read_weights(sample_weight, len(y))))

    def _set_weights(self, coefs: np.ndarray, intercepts: np.ndarray) -> None:
        self.coef_, self.intercept_ = coefs[0], float(intercepts[0])


class Classifier(ClassScores, ClassifierMixin, LinearModel):
    def _read_target(self, y: Any, n_rows: int) -> Target:
        return read_target(y, n_rows, "classes")

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's log probability up to a constant; for two classes, the log odds."""
        scores = self._scores(X).astype(np.float64, copy=False)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _set_weights(self, coefs: np.ndarray, intercepts: np.ndarray) -> None:
        self.coef_ = coefs
        self.intercept_ = intercepts - (intercepts.mean() if len(intercepts) > 1 else 0)


class Penalised(LinearModel):
    """Fits at one alpha, or at the one that cross-validation picks."""

    _rules = RULES
    _shared_doc = """l1_ratio : float, default=1.0
        Below 1, the elastic net: the penalty is alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2).
    fit_intercept : bool, default=True
    positive : bool, default=False
    penalty_weights : array of shape (n_features,), optional
        A factor on each column's penalty: 0 leaves it free, and infinity excludes it.
    tol : float, default=1e-6
        Stop when the duality gap is at most ``tol`` times the variance of y, which for
        classes is half the Gini index.
    max_iter : int, default=1000
    n_jobs : int, optional"""

    _read_target: Callable[[Any, int], Target]
    _set_weights: Callable[[np.ndarray, np.ndarray], None]

    def _problem(self: Any, table: Table, y: Any, sample_weight: Any, l1_ratio: float) -> Problem:
        n, p = table.shape
        target, weights = self._read_target(y, n), read_weights(sample_weight, n)
        if (
            target.n_classes
            and weights is not None
            and np.count_nonzero(np.bincount(target.values, weights)) < 2
        ):
            raise ValueError("Only one class has any sample_weight; two are needed.")
        penalty = Penalty(
            read_penalty_weights(self.penalty_weights, p),
            l1_ratio,
            self.positive,
            self.tol,
            self.max_iter,
        )
        return Problem(table, target, weights, self.fit_intercept, penalty, self._workers)

    def _fit_alpha(self: Any, X: Any, y: Any, sample_weight: Any) -> None:
        problem = self._problem(self._start_fit(X, 1), y, sample_weight, self.l1_ratio)
        path = problem.path(lambda _: self.alpha, one_alpha=True)
        if self.warm_start and hasattr(self, "coef_"):
            coefs = np.ravel(self.coef_.T).astype(np.float64)
            intercepts = np.array(getattr(self, "intercept_", 0), np.float64, ndmin=1)
            if (len(coefs), len(intercepts)) == (len(path.weights), path.loss.n_outputs):
                path.warm_start(coefs, intercepts, self.alpha)
        self._store(problem, path, path.solve_at(self.alpha))

    def _fit_by_cv(self: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> np.ndarray:
        """Returns the errors, as (alphas, folds), or with a list of l1 ratios one such for each."""
        table, several = self._start_fit(X), np.ndim(self.l1_ratio) > 0
        ratios = list(self.l1_ratio) if several else [self.l1_ratio]
        for ratio in ratios:
            RULES["l1_ratio"].check("l1_ratio", ratio)
        problem = self._problem(table, y, sample_weight, 1.0)
        folds = make_folds(self.cv, problem.target, groups)
        trials, problem = [], problem.with_folds(folds)
        for ratio in ratios:
            problem = replace(problem, penalty=replace(problem.penalty, l1_ratio=ratio))
            path = problem.path()
            eps = self.eps or (1e-3 if several else None)  # several grids must be equally long
            trials.append((problem, path, *cross_validate(problem, path, self.alphas, eps, folds)))
        problem, path, alphas, errors = min(trials, key=lambda trial: trial[3].mean(axis=1).min())
        self.alpha_ = float(alphas[choose_alpha(errors, self.rule)])
        self.l1_ratio_ = problem.penalty.l1_ratio
        self.alphas_ = np.array([trial[2] for trial in trials]) if several else alphas
        self._store(problem, path, path.solve_at(self.alpha_))
        return np.array([trial[3] for trial in trials]) if several else errors

    def _store(self, problem: Problem, path: Path, solution: Solution) -> None:
        warn_unless_converged([solution], path.gap_wanted)
        coefs = np.zeros(len(path.weights), problem.table.float_dtype)
        coefs[solution.coordinates] = solution.values
        self._set_weights(
            np.ascontiguousarray(coefs.reshape(self.n_features_in_, -1).T), solution.intercepts
        )
        self.dual_gap_, self.n_iter_ = solution.gap, max(solution.n_iter, 1)
        if problem.target.n_classes:
            self.classes_ = problem.target.classes


CV_RULES = {**RULES, "cv": FOLD_RULES["cv"], "l1_ratio": number(0, 1) | LIST}
