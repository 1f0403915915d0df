"""Columns that matter only in pairs."""

from typing import Any, Self

import numpy as np

from fastfs._core.params import integer
from fastfs._core.target import read_target
from fastfs._engines.columns import profile_columns
from fastfs._engines.interactions import best_pairs
from fastfs._engines.levels import DenseLevels, to_levels
from fastfs._engines.nominal import as_classes
from fastfs.selection._base import ScoringSelector

_MOST_LEVELS = 12
_MOST_WORK = 1e17  # pairs times rows: about a month on two cores


class PairSelector(ScoringSelector):
    """Test every pair of columns for an interaction with y, and keep the best pairs' columns.

    The test is the likelihood ratio of the log-linear model with all two-way terms against the
    full table, on (a - 1)(b - 1)(classes - 1) degrees of freedom. A closed-form bound screens the
    pairs, as in BOOST (Wan et al. 2010). It finds pure interactions among thousands of noise
    columns, and ignores what a column tells alone. Time is O(n p^2) on packed bits, and memory
    O(np) bits. Missing values are a level of their own.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        A count or a fraction. With no ``threshold`` either, the best 10 are kept.
    threshold : float, optional
        Keep only columns that score at least this.
    n_bins : int, default=3
        Quantile bins for numeric columns, and for a quantity y.
    max_pairs : int, default=1000
        How many pairs to report.
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    pairs_ : ndarray of shape (n_pairs, 2)
        Column indices, best pair first.
    statistics_, dof_, pvalues_ : ndarray of shape (n_pairs,)
        The p-values allow for small counts (Williams), and for the pairs tested (Bonferroni).
    feature_importances_ : ndarray of shape (n_features,)
        -log10 of the p-value of the column's best reported pair, taken alone, or 0.
    ranking_ : ndarray of shape (n_features,)
    support_, discrete_features_ : ndarray of bool
    task_ : str

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).integers(0, 2, (200, 300))
    >>> PairSelector(2).fit(X, X[:, 20] ^ X[:, 250]).pairs_[0].tolist()
    [20, 250]
    """

    _nests = True
    _rules = {"n_bins": integer(2), "max_pairs": integer(1)}
    _takes_missing = True

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        threshold: float | None = None,
        n_bins: int = 3,
        max_pairs: int = 1000,
        discrete_features: Any = "auto",
        task: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.threshold = threshold
        self.n_bins = n_bins
        self.max_pairs = max_pairs
        self.discrete_features = discrete_features
        self.task = task
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Scan the pairs of columns of X, an array or data frame."""
        table, workers = self._start_fit(X), self._workers
        (n, p), target = table.shape, read_target(y, table.shape[0], self.task)
        count, classes = self._count_wanted(p), as_classes(target, self.n_bins)
        if n * p * p / 2 > _MOST_WORK:
            raise ValueError(
                f"{p:,} columns make {p * p / 2:.1e} pairs, too many to scan. Filter them first."
            )
        profile = profile_columns(table, workers)
        levels = to_levels(table.values, profile, classes, self.n_bins, workers, _MOST_LEVELS)
        assert isinstance(levels, DenseLevels)
        found, n_tested = best_pairs(levels, classes, max(self.max_pairs, count or 0), workers)
        self.pairs_ = found.columns
        self.statistics_ = found.statistics
        self.dof_ = found.dof.astype(np.intp)
        self.pvalues_ = np.minimum(np.exp(found.log_p) * n_tested, 1)
        scores = np.zeros(p)
        np.maximum.at(scores, found.columns, -found.log_p[:, None] / np.log(10))
        self.task_, self.discrete_features_ = target.task, profile.nominal
        self._keep_best(table, scores, np.lexsort((-scores, levels.n_levels < 2)), count)
        return self
