"""Cross-validation folds, and what ``scoring="auto"`` means."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
lazy from sklearn import model_selection
lazy from sklearn.metrics import get_scorer_names

from fastfs._core.arrays import compact
from fastfs._core.params import LIST, NONE, Rule, integer, is_integer
from fastfs._core.target import Target

Folds = list[tuple[np.ndarray, np.ndarray]]
_LOPSIDED = 0.8
_MOST_COPIES = 6
_STRAY = 0.02  # steps against the order for each step with it, in rows that still count as sorted


def _is_scorer(value: Any) -> bool:
    return callable(value) or value == "auto" or value in get_scorer_names()


RULES = {
    "cv": NONE
    | integer(2)
    | Rule(lambda value: hasattr(value, "get_n_splits"), "a splitter")
    | LIST,
    "scoring": NONE | Rule(_is_scorer, "a scorer or its name"),
}


def make_folds(cv: Any, target: Target, groups: Any = None) -> Folds:
    """scikit-learn's folds. A count is stratified for classes, and keeps ``groups`` together.

    A count is lowered where a fold would lack a rare class, or have a single row. Rows that
    are sorted by a quantity y are dealt to the folds in turn.
    """
    y, classes = target.values, target.n_classes > 0
    _check_groups(groups, len(y))
    if cv is None or is_integer(cv):
        # Fewer folds beat folds in which the score means nothing.
        sizes = np.bincount(y) if classes else np.array([len(y) // 2])
        lopsided = sizes.max() > _LOPSIDED * len(y) and sizes.min() > 1
        cv = int(min(cv or 5, max(sizes.min() if lopsided else sizes.max(), 2)))
        if classes and sizes.max() < 2:
            raise ValueError(
                f"Each class has one row among these {len(y)}, too few to cross-validate."
            )
        if not classes and groups is None and (_rises(y) or _rises(-y)):
            cv = model_selection.PredefinedSplit(
                _short_runs(y, min(len(y) / (4 * cv), _MOST_COPIES)) % cv
            )
    if groups is not None and is_integer(cv):
        cv = (model_selection.StratifiedGroupKFold if classes else model_selection.GroupKFold)(cv)
    splitter, rows = model_selection.check_cv(cv, y, classifier=classes), np.arange(len(y))
    folds = [(rows[train], rows[test]) for train, test in splitter.split(rows, y, groups)]
    if not folds:
        raise ValueError("cv gave no folds. A generator can be used only once; pass a list.")
    return folds


def _check_groups(groups: Any, n_rows: int) -> None:
    if groups is not None and len(groups) != n_rows:
        raise ValueError(f"groups has {len(groups)} entries, but X has {n_rows} rows.")


def _rises(y: np.ndarray) -> bool:
    """Whether rows are in order of y, but for strays, or in bands of y, as when zeros come first.

    Runs of such rows would each be tested on a range of y that their training rows lack.
    """
    lags = (1, len(y) // 4 + 1)  # the long one rules out a sort within each of many groups
    if all(np.sum(y[lag:] < y[:-lag]) < _STRAY * np.sum(y[lag:] > y[:-lag]) for lag in lags):
        return True
    parted = np.maximum.accumulate(y)[:-1] < np.minimum.accumulate(y[::-1])[-2::-1]
    margin = max(len(y) // 50, 8)
    if not parted[margin:-margin].any():
        return False
    # A drifting series can part so too, but within a band it moves farther in more steps.
    bands = np.append(0, parted.cumsum())
    near, far = (abs(y[lag:] - y[:-lag])[bands[lag:] == bands[:-lag]] for lag in (1, 8))
    return bool(len(far) and far.mean() < 1.25 * near.mean())


def _short_runs(y: np.ndarray, longest: float) -> np.ndarray:
    """Number the rows, but a short run of equal y as one. Copies of a row so stay together."""
    starts = np.append(True, y[1:] != y[:-1])
    runs = starts.cumsum() - 1
    return np.cumsum(starts | (np.bincount(runs)[runs] > longest)) - 1


def unsplit_rows(cv: Any, groups: Any, folds: Folds, n_rows: int) -> np.ndarray | None:
    """A code for each set of rows that are tested together, if the user has a say in the folds.

    Rows that are never tested go by their group, or alone.
    """
    if groups is None and (cv is None or is_integer(cv)):
        return None
    marks, random = np.zeros(n_rows, np.int64), np.random.default_rng(0)
    for _, test in folds:
        marks[test] ^= random.integers(1 << 62)
    _check_groups(groups, n_rows)
    units = np.arange(n_rows)
    if groups is not None and not marks.all():  # as text, which sorts whatever it holds
        units = np.unique([*map(str, np.asarray(groups).flat)], return_inverse=True)[1]
    return compact(np.where(marks, marks, random.integers(1 << 62, size=n_rows)[units]))


def choose_scoring(scoring: Any, estimator: Any, target: Target, folds: Folds) -> Any:
    """The estimator's own score (None), but ROC AUC where accuracy would tie every subset."""
    if not isinstance(scoring, str) or scoring != "auto":
        return scoring
    y = target.values
    if (
        not is_classifier(estimator)
        or not target.n_classes
        or np.bincount(y).max() <= _LOPSIDED * len(y)
    ):
        return None
    if all(
        np.bincount(y[part], minlength=target.n_classes).all() for fold in folds for part in fold
    ):
        if hasattr(estimator, "predict_proba") and target.n_classes > 2:
            return "roc_auc_ovr"
        if target.n_classes == 2 and (
            hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
        ):
            return "roc_auc"
    return "balanced_accuracy"  # some fold or the estimator cannot give a ranking
