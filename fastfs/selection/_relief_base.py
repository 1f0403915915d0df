"""The steps that every member of the Relief family takes."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from fastfs._core.arrays import stable_order
from fastfs._core.chunks import CHUNK_CELLS
from fastfs._core.notices import warn
from fastfs._core.params import COUNT_OR_FRACTION, NONE, is_integer, resolve_count
from fastfs._core.table import Table
from fastfs._core.target import Target, read_target
from fastfs._engines.columns import Profile, profile_columns
from fastfs._engines.neighbour_diffs import ColumnDiffs
from fastfs._engines.pair_space import Space, dense_if_quicker, range_space
from fastfs.selection._base import ScoringSelector
lazy from fastfs.criteria._per_column import information_gain

SHARED_DOC = """threshold : float, optional
        Keep only columns that score at least this.
    n_targets : int or float, optional
        Score this many rows, or this fraction, drawn at random, against all rows.
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
        Which columns are nominal. "auto" takes non-numeric columns and numeric ones with at most
        three evenly spaced values. Text is always nominal.
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional
        Threads; by default all allowed cores. The scores do not depend on it.
    random_state : int or RandomState, optional
        Seeds the draw of ``n_targets``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
    ranking_ : ndarray of shape (n_features,)
        1 is best.
    support_, discrete_features_ : ndarray of bool
    task_ : str"""


@dataclass(frozen=True)
class Problem:
    """A table made ready for scoring."""

    space: Space
    diffs: ColumnDiffs
    y: Target
    targets: np.ndarray | None  # the rows to score, if not all
    n_scored: np.ndarray  # per column: the targets that have a value in it, at least 1


class ReliefBase(ScoringSelector):
    """Reads the table, draws the targets and keeps the best columns."""

    _nests = True
    _rules = {"n_targets": NONE | COUNT_OR_FRACTION}
    _takes_sparse = _takes_missing = True
    _shared_doc = SHARED_DOC
    _squared = False

    n_targets: Any
    task: str
    random_state: Any

    def fit(self, X: Any, y: Any) -> Self:
        """Score the columns of X.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            Numbers, text, categories and dates, with or without missing values.
        y : array of shape (n_samples,)
        """
        table, target, targets = self._read_problem(X, y)
        scores, profile = self._score_table(table, target, targets)
        blank = blank_columns(profile)
        scores[blank] = 0.0
        self.task_, self.discrete_features_ = target.task, profile.nominal
        undecided = not np.count_nonzero(scores) and np.count_nonzero(~blank) > 1
        merits = self._score_alone(table, target, profile) if undecided else scores
        self._keep_best(
            table,
            scores,
            stable_order(np.where(blank, np.inf, -merits)),
            self._count_wanted(len(scores)),
        )
        return self

    def _score_alone(self, table: Table, y: Target, profile: Profile) -> np.ndarray:
        message = (
            "Every column scores 0, as when each row's neighbours are all copies of it. "
            "The columns are ranked by information gain instead."
        )
        warn(message, UserWarning, stacklevel=3)
        X, labels = table.values, y.labels
        if table.is_lazy:  # a sample is all that may be collected
            n, p = table.shape
            rows = np.sort(np.random.default_rng(0).choice(n, min(n, CHUNK_CELLS // p), False))
            X, labels = np.asarray(X[rows]), labels[rows]
        return information_gain(
            X,
            labels,
            discretize="split",
            discrete_features=profile.nominal,
            task=y.task,
            n_jobs=self._workers.n_jobs,
        )

    def _read_problem(self, X: Any, y: Any) -> tuple[Table, Target, np.ndarray | None]:
        table = self._start_fit(X)
        self._count_wanted(table.shape[1])
        return table, self._read_target(y, table.shape[0]), self._draw_targets(table.shape[0])

    def _prepare(
        self, table: Table, y: Target, targets: np.ndarray | None
    ) -> tuple[Problem, Profile]:
        profile = profile_columns(dense_if_quicker(table), self._workers)
        space = range_space(profile, self._workers, self._squared)
        diffs = ColumnDiffs(space, table.shape[1], self._workers)
        return Problem(space, diffs, y, targets, _n_scored(profile, targets)), profile

    def _read_target(self, y: Any, n_rows: int) -> Target:
        return read_target(y, n_rows, self.task)

    def _draw_targets(self, n_rows: int) -> np.ndarray | None:
        if self.n_targets is None or (is_integer(self.n_targets) and self.n_targets >= n_rows):
            return None
        count = resolve_count("n_targets", self.n_targets, n_rows)
        return np.sort(check_random_state(self.random_state).choice(n_rows, count, replace=False))

    @abstractmethod
    def _score_table(self, table: Table, y: Target, targets: Any) -> tuple[np.ndarray, Profile]: ...


def _n_scored(profile: Profile, targets: np.ndarray | None) -> np.ndarray:
    if targets is None:
        return np.maximum(profile.values.shape[0] - profile.n_missing, 1)
    rows = profile.values[targets]
    if profile.is_sparse:
        n_missing = np.bincount(rows.indices[np.isnan(rows.data)], minlength=rows.shape[1])
    else:
        n_missing = np.isnan(rows).sum(axis=0)
    return np.maximum(len(targets) - n_missing, 1)


def blank_columns(profile: Profile) -> np.ndarray:
    """Constants, and identifiers, which differ from hits and misses alike. They rank last."""
    found = ~profile.varies
    for codes in profile.codes:
        n_present = len(codes.values) - profile.n_missing[codes.columns]
        found[codes.columns] = (codes.n_levels == n_present) & (n_present > 3)
    return found
