"""How the score depends on the number of columns or components."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from fastfs._core import folds
from fastfs._core.calls import Caller
from fastfs._core.params import ESTIMATOR, FLAG, LIST, NONE, check_params, integer
from fastfs._core.table import (
    Table,
    as_container,
    find_columns,
    read_table,
    take_columns,
    take_rows,
)
from fastfs._core.target import Target
from fastfs._core.threads import Workers
from fastfs._engines.design import standardised
from fastfs.criteria._separability import read_target_for
from fastfs.evaluation._neighbours import NearestMean, NearestVote
from fastfs.selection._subset import SubsetSelector

_INNER_FOLDS = 3
_RULES = {
    **folds.RULES,
    "reducer": ESTIMATOR,
    "estimator": NONE | ESTIMATOR,
    "sizes": NONE | LIST,
    "nested": FLAG,
}


class DimensionCurve(NamedTuple):
    sizes: np.ndarray
    scores: np.ndarray
    mean_scores: np.ndarray
    std_errors: np.ndarray
    best_size: int
    one_se_size: int
    nested_score: float | None


def _size_parameter(reducer: Any) -> str:
    if isinstance(reducer, Pipeline):
        return f"{reducer.steps[-1][0]}__{_size_parameter(reducer[-1])}"
    for name in ("n_features_to_select", "n_components", "k"):
        if name in reducer.get_params(deep=False):
            return name
    raise TypeError(
        f"{type(reducer).__name__} has no n_features_to_select, n_components or k to vary."
    )


def _n_listed(reducer: Any, name: str, table: Table) -> int:
    listed = getattr(reducer, name, None)
    return 0 if listed is None else len(find_columns(listed, table.names, table.shape[1], name))


@dataclass(frozen=True)
class _Trial:
    reducer: Any
    sizes: list[int]
    X: Any
    y: np.ndarray
    estimator: Any
    scorer: Any
    shuffles: bool  # the training rows, or in a file sorted by class, ties would favour the first
    design: Any  # for the default estimator after a selector: scaled numbers, and their columns

    def _fit(self, size: int, train: np.ndarray) -> Any:
        reducer = clone(self.reducer).set_params(**{_size_parameter(self.reducer): size})
        return reducer.fit(take_rows(self.X, train), self.y[train])

    def _supports(self, train: np.ndarray) -> list[np.ndarray]:
        """One fit serves all sizes where each subset holds the smaller ones."""
        search = getattr(self.reducer, "search", None)
        if isinstance(self.reducer, SubsetSelector) and search in ("forward", "backward"):
            history: dict[int, Any] = {}
            for size in self.sizes[:: -1 if search == "forward" else 1]:
                if size not in history:  # a fit that must keep every column passes no other size
                    history |= self._fit(size, train).history_
            return [history[size]["subset"] for size in self.sizes]
        if isinstance(self.reducer, SelectKBest):
            scores = np.nan_to_num(self._fit(self.sizes[-1], train).scores_, nan=-np.inf)
            return [np.sort(np.argsort(scores, kind="stable")[-size:]) for size in self.sizes]
        if getattr(self.reducer, "_nests", False) and self.reducer.threshold is None:
            ranking = self._fit(self.sizes[-1], train).ranking_
            return [np.flatnonzero(ranking <= size) for size in self.sizes]
        return [self._fit(size, train).get_support(indices=True) for size in self.sizes]

    def _reduced(self, train: np.ndarray, test: np.ndarray) -> Any:
        if hasattr(self.reducer, "get_support"):
            for columns in self._supports(train):
                values, columns = (
                    (self.X, columns)
                    if self.design is None
                    else (self.design[0], self.design[1].take(columns).members)
                )
                kept = take_columns(values, columns)
                yield take_rows(kept, train), take_rows(kept, test)
            return
        nests = getattr(self.reducer, "_nests", isinstance(self.reducer, PCA))
        for size in self.sizes[-1:] if nests else self.sizes:
            reducer = self._fit(size, train)
            parts = [reducer.transform(take_rows(self.X, rows)) for rows in (train, test)]
            for width in self.sizes if nests else [size]:
                yield tuple(
                    take_columns(part, np.arange(min(width, part.shape[1]))) for part in parts
                )

    def scores(self, train: np.ndarray, test: np.ndarray) -> list[float]:
        order = np.random.default_rng(0).permutation(len(train))

        def fitted(seen: Any) -> Any:
            rows, y = (
                (take_rows(seen, order), self.y[train[order]])
                if self.shuffles
                else (seen, self.y[train])
            )
            return clone(self.estimator).fit(rows, y)

        return [
            self.scorer(fitted(seen), unseen, self.y[test])
            for seen, unseen in self._reduced(train, test)
        ]


def dimension_curve(
    reducer: Any,
    X: Any,
    y: Any,
    sizes: Any = None,
    estimator: Any = None,
    cv: Any = 5,
    *,
    scoring: Any = "auto",
    groups: Any = None,
    nested: bool = True,
    task: str = "auto",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> DimensionCurve:
    """The cross-validated score against the number of columns or components.

    The reducer is refitted inside each fold, so shuffled labels score at chance. Where subsets or
    components nest it is fitted once a fold, and three times more for the nested estimate.

    Parameters
    ----------
    reducer : selector or extractor, or a pipeline that ends in one
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    sizes : list of int, optional
        The default is up to twelve, from 1 to at most 100.
    estimator : estimator, optional
        The default is 5 nearest neighbours; selected columns are standardised for it.
    cv : int, splitter or list of splits, default=5
    scoring : str or scorer, default="auto"
    groups : array of shape (n_samples,), optional
    nested : bool, default=True
        Also estimate the score of choosing the size by this curve.
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional
    verbose : bool, default=False

    Returns
    -------
    DimensionCurve
        ``sizes``; ``scores`` as (sizes, folds), with their ``mean_scores`` and ``std_errors``;
        ``best_size``; ``one_se_size``, the smallest within one standard error of the best; and
        ``nested_score``, which unlike the curve's peak is free of the luck of choosing it.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastfs import LDA
    >>> dimension_curve(LDA(), *load_wine(return_X_y=True)).best_size
    2
    """
    check_params(locals(), _RULES)
    X = as_container(X)
    table = read_table(X, getattr(reducer, "discrete_features", "auto"), 2)
    (n, p), parameter = table.shape, _size_parameter(reducer)
    target = read_target_for("auto" if estimator is None else estimator, y, n, task)
    outer = folds.make_folds(cv, target, groups)
    inner, owners = [], []
    for place, (train, _) in enumerate(outer if nested else []):
        part = Target(target.values[train], target.classes)
        part_groups = None if groups is None else np.asarray(groups)[train]
        for seen, unseen in folds.make_folds(_INNER_FOLDS, part, part_groups):
            inner.append((train[seen], train[unseen]))
            owners.append(place)
    fewest = min(len(train) for train, _ in outer + inner)
    if fewest < 2:
        raise ValueError(f"{n} rows are too few for these folds. Try nested=False.")
    if any(target.n_classes and np.ptp(target.values[train]) == 0 for train, _ in outer + inner):
        raise ValueError("A fold would train on one class, as the rest are rare. Try nested=False.")
    if sizes is None:
        most = min(p, 100, fewest - 1 if parameter.endswith("n_components") else p)
        most = min(most, target.n_classes - 1) if is_classifier(reducer) else most
        least = max(_n_listed(reducer, "include", table), 1)
        most = min(most, p - _n_listed(reducer, "exclude", table))
        sizes = np.geomspace(least, max(most, least), 12).round().astype(int)
    for size in sizes:
        integer(1).check("Each of sizes", size)
    sizes, design = np.unique(sizes), None
    if not len(sizes) or (not parameter.endswith("n_components") and sizes[-1] > p):
        raise ValueError(f"sizes must list counts from 1 to {p}.")
    by_default = estimator is None
    if by_default:
        estimator = (NearestVote if target.n_classes else NearestMean)(min(5, fewest), n_jobs)
        if hasattr(reducer, "get_support"):  # no row's label enters its own numbers
            together = folds.unsplit_rows(cv, groups, outer, n)
            design = standardised(table, target, Workers(n_jobs), together)
    scorer = check_scoring(
        estimator, folds.choose_scoring(scoring, estimator, target, outer + inner)
    )
    trial = _Trial(
        reducer,
        sizes.tolist(),
        X.tocsr() if sparse.issparse(X) else X,
        target.labels,
        estimator,
        scorer,
        by_default,
        design,
    )
    results = np.array(Caller(n_jobs, verbose).map(trial.scores, outer + inner))

    scores = results[: len(outer)].T
    means, errors = scores.mean(axis=1), scores.std(axis=1) / np.sqrt(max(len(outer) - 1, 1))
    if np.isnan(means).all():
        raise ValueError("Every size scored NaN. Does scoring suit the folds?")
    best, nested_score = int(np.nanargmax(means)), None
    if nested:
        chosen = [
            np.nan_to_num(
                results[len(outer) :][np.equal(owners, f)].mean(axis=0), nan=-np.inf
            ).argmax()
            for f in range(len(outer))
        ]
        nested_score = float(scores[chosen, np.arange(len(outer))].mean())
    smallest = int(sizes[np.argmax(means >= means[best] - errors[best])])
    return DimensionCurve(sizes, scores, means, errors, int(sizes[best]), smallest, nested_score)
