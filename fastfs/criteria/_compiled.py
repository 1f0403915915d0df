"""Compiled cross-validation, taken when it reproduces the user's estimator exactly."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn import discriminant_analysis, linear_model, naive_bayes, neighbors, preprocessing
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from fastfs._core.params import NUMBER, integer, number
from fastfs._core.threads import spans
from fastfs._engines.points import as_floats
from fastfs._engines.subset_factor import Groups
from fastfs.criteria import _metrics
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._fold_models import BayesModel, FoldModel, LinearModel, NeighbourModel
from fastfs.criteria._protocol import Evaluator

# These scale each column alone, so one fit on a fold serves every subset.
_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
_MOST_NEIGHBOUR_ROWS = 60_000  # beyond, scikit-learn's trees beat any scan
_MOST_FOLD_CELLS = 1 << 28
_OUTPUT_CELLS = 1 << 21


@cache
def _svd_lda_is_unbiased() -> bool:
    """scikit-learn's "svd" solver divides Sw by n - classes in some versions and by n in others."""
    lda = discriminant_analysis.LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], [0, 0, 1, 1])
    return bool(lda.coef_[0, 0] < 3)


def _recipe(model: Any, data: Dataset) -> tuple[Any, ...] | None:
    """The fold model's class and options, if one matches this estimator's settings."""
    kind, n_classes = type(model), data.target.n_classes
    if kind in (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor):
        power = {
            "minkowski": model.p,
            "euclidean": 2,
            "l2": 2,
            "manhattan": 1,
            "l1": 1,
            "cityblock": 1,
        }.get(model.metric)
        plain = (
            power in (1, 2) and not model.metric_params and model.weights in ("uniform", "distance")
        )
        fits = integer(1).allows(model.n_neighbors) and all(
            model.n_neighbors <= len(train) <= _MOST_NEIGHBOUR_ROWS for train, _ in data.folds
        )
        return (
            (NeighbourModel, int(model.n_neighbors), power == 2, model.weights == "distance")
            if plain and fits
            else None
        )
    if kind is linear_model.LinearRegression or kind is linear_model.Ridge:
        alpha = getattr(model, "alpha", 0.0)
        direct = getattr(model, "solver", "auto") in ("auto", "cholesky", "svd") and number(
            0
        ).allows(alpha)
        cutoff = 0.0 if alpha else getattr(model, "tol", 0.0)
        return (
            (
                LinearModel,
                alpha,
                0,
                cutoff,
                kind is linear_model.LinearRegression and cutoff > 1e-11,
            )
            if direct and model.fit_intercept and not model.positive
            else None
        )
    y = data.target.values
    if not n_classes or not all(
        np.bincount(y[train], minlength=n_classes).min() > 1 for train, _ in data.folds
    ):
        return None
    if (
        kind is naive_bayes.GaussianNB
        and model.priors is None
        and NUMBER.allows(model.var_smoothing)
    ):
        return BayesModel, model.var_smoothing
    if kind is discriminant_analysis.LinearDiscriminantAnalysis:
        plain = all(
            option is None
            for option in (
                model.shrinkage,
                model.priors,
                model.covariance_estimator,
                model.n_components,
            )
        )
        if plain and model.tol <= 1e-4:
            return (
                LinearModel,
                0.0,
                n_classes * (model.solver == "svd" and _svd_lda_is_unbiased()),
                0.0,
                model.solver == "svd",
            )
    return None


def compile_wrapper(
    estimator: Any, scoring: Any, data: Dataset, general: Evaluator
) -> Evaluator | None:
    steps = [step for _, step in estimator.steps] if type(estimator) is Pipeline else [estimator]
    table, n_classes = data.table, data.target.n_classes
    if math.prod(table.shape) * len(data.folds) <= _MOST_FOLD_CELLS:
        table = table.dense_if_frame()
    if (
        table.text.any()
        or table.time.any()
        or table.values.size * len(data.folds) > _MOST_FOLD_CELLS
    ):
        return None
    if (
        not all(type(step) in _SCALERS for step in steps[:-1])
        or (recipe := _recipe(steps[-1], data)) is None
    ):
        return None
    if table.is_sparse and (len(steps) > 1 or recipe[0] is not NeighbourModel or not recipe[2]):
        return None
    metrics = _metrics.FOR_CLASSES if n_classes else _metrics.FOR_QUANTITIES
    if (
        scoring not in metrics
        or is_classifier(steps[-1]) != (n_classes > 0)
        or (scoring == "roc_auc" and n_classes != 2)
        or (scoring == "neg_log_loss" and table.float_dtype == np.float32)  # clipped elsewhere
    ):
        return None
    table.require_finite()
    X, y, models = as_floats(table.values), data.target.values, []
    for train, test in data.folds:
        X_train, X_test = X[train], X[test]
        for step in steps[:-1]:
            scaler = clone(step).set_output(transform="default").fit(X_train)
            X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
        models.append(
            (recipe[0](X_train, y[train], X_test, n_classes, data.workers, *recipe[1:]), y[test])
        )
    return Compiled(models, metrics[scoring], data, general)


class Compiled(Evaluator):
    """The mean of a metric over fold models. What they cannot reproduce goes to ``general``."""

    def __init__(
        self,
        models: list[tuple[FoldModel, np.ndarray]],
        metric: Any,
        data: Dataset,
        general: Evaluator,
    ) -> None:
        self.models, self.metric, self.items, self.general = models, metric, data.items, general
        self.cost = sum(model.cost for model, _ in models)
        self.batch = _OUTPUT_CELLS // (
            max(len(y) for _, y in models) * max(data.target.n_classes, 1)
        )

    def _mean(
        self, outputs_of: Callable[[FoldModel, Groups], np.ndarray], groups: Groups, redo: Any
    ) -> np.ndarray:
        scores = np.zeros(len(groups))
        for some in spans(len(groups), self.batch):
            batch = groups.take(np.arange(some.start, some.stop))
            for model, y in self.models:
                outputs = outputs_of(model, batch)
                scores[some] += np.where(
                    np.isnan(outputs[:, 0, 0]), np.nan, self.metric(model, outputs, y)
                )
        scores /= len(self.models)
        if len(unknown := np.flatnonzero(np.isnan(scores))):
            scores[unknown] = redo(unknown)
        return scores

    def score_many(self, subsets: Groups) -> np.ndarray:
        return self._mean(
            lambda model, batch: model.added(np.empty(0, np.intp), batch),
            self.items.of(subsets),
            lambda unknown: self.general.score_many(subsets.take(unknown)),
        )

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        base = self.items.take(subset).members
        return self._mean(
            lambda model, batch: model.added(base, batch),
            self.items.take(candidates),
            lambda unknown: self.general.score_additions(subset, candidates[unknown]),
        )

    def score_removals(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        columns = self.items.take(subset).members
        return self._mean(
            lambda model, batch: model.removed(columns, batch),
            self.items.take(candidates),
            lambda unknown: self.general.score_removals(subset, candidates[unknown]),
        )
