"""Criteria that wrap the user's own estimator or function."""

import reprlib
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
lazy from sklearn.metrics import check_scoring

from fastfs._core.calls import Caller
from fastfs._core.folds import choose_scoring, make_folds
from fastfs._core.frames import is_frame
from fastfs._core.table import column_names, take_columns, take_rows
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._protocol import Criterion, Evaluator
lazy from fastfs.criteria._compiled import compile_wrapper


@dataclass(frozen=True)
class Function(Criterion):
    """``function(X_subset, y)``, with X in the user's own container."""

    function: Callable[[Any, Any], float]
    takes_missing = True

    def bind(self, data: Dataset) -> Evaluator:
        return Calls(data, self.function, data.workers.n_jobs or 1)  # it may not be fit to pickle


@dataclass(frozen=True)
class CrossValidation(Criterion):
    """An estimator's mean score over folds."""

    estimator: Any
    cv: Any = 5
    scoring: Any = "auto"
    takes_missing = True

    @property
    def task(self) -> str:  # type: ignore[override]
        return (
            "classes"
            if is_classifier(self.estimator)
            else "regression"
            if is_regressor(self.estimator)
            else "auto"
        )

    def bind(self, data: Dataset) -> Evaluator:
        data.folds = data.folds or make_folds(self.cv, data.target, data.row_groups)
        scoring = choose_scoring(self.scoring, self.estimator, data.target, data.folds)
        call = partial(
            _cross_validate, self.estimator, data.folds, check_scoring(self.estimator, scoring)
        )
        general = Calls(data, call, data.workers.n_jobs)
        return compile_wrapper(self.estimator, scoring, data, general) or general


def _cross_validate(estimator: Any, folds: Any, scorer: Any, X: Any, y: np.ndarray) -> float:
    fits = ((clone(estimator).fit(take_rows(X, train), y[train]), test) for train, test in folds)
    return float(np.mean([scorer(model, take_rows(X, test), y[test]) for model, test in fits]))


def _shuffle_columns(X: Any, places: np.ndarray, rows: np.ndarray) -> Any:
    """A copy of X in which some columns have their rows in another order."""
    if is_pandas_like_dataframe(X):
        X = X.copy()
        for j in places:
            X.isetitem(int(j), X.iloc[rows, j].array)
        return X
    if is_frame(X):
        frame = nw.from_native(X)
        return frame.with_columns(*(frame[rows, int(j)] for j in places)).to_native()
    moved = np.isin(np.arange(X.shape[1]), places)
    if sparse.issparse(X):
        return (X.multiply(~moved) + X[rows].multiply(moved)).tocsr()
    return np.where(moved, X[rows], X)


def _call(function: Any, X: Any, y: Any, columns: np.ndarray, shuffle: Any = None) -> float:
    subset = take_columns(X, columns)
    try:
        score = function(subset if shuffle is None else _shuffle_columns(subset, *shuffle), y)
    except Exception as error:
        shown = reprlib.repr(column_names(subset) or columns.tolist())  # they may be thousands
        error.add_note(f"Raised while scoring the columns {shown}.")
        if any(
            "_column_transformer" in frame.filename
            for frame in traceback.extract_tb(error.__traceback__)
        ):
            error.add_note(
                "The estimator sees only the subset, so a ColumnTransformer must pick columns with "
                "a callable such as make_column_selector."
            )
        raise
    if np.ndim(score):
        raise TypeError(
            f"A criterion must return one number, not an array of shape {np.shape(score)}."
        )
    return float(score)


class Calls(Evaluator):
    """One call of a Python function for each subset, spread by joblib."""

    cost = 2e7

    def __init__(self, data: Dataset, function: Any, n_jobs: int | None) -> None:
        data.require_collected("A wrapped estimator or function")
        self.items, self.n_rows, self.caller = data.items, data.table.shape[0], Caller(n_jobs)
        self.arguments = (
            function,
            data.table.values if data.given is None else data.given,
            data.target.labels,
        )

    def _run(self, jobs: list[tuple[Any, ...]]) -> np.ndarray:
        return np.array(self.caller.map(_call, [(*self.arguments, *job) for job in jobs]))

    def score_many(self, subsets: Groups) -> np.ndarray:
        columns = self.items.of(subsets)
        return self._run([(np.sort(columns[s]),) for s in range(len(columns))])

    def score_noise(self, subset: Sequence[int], others: np.ndarray, random: Any) -> np.ndarray:
        """The score with each of the others added, its rows shuffled and its name kept."""
        jobs = []
        for item in others:
            columns = np.sort(self.items.take([*subset, item]).members)
            jobs.append(
                (
                    columns,
                    (np.searchsorted(columns, self.items[item]), random.permutation(self.n_rows)),
                )
            )
        return self._run(jobs)
