"""Minimum redundancy, maximum relevance, and its conditional relatives."""

from typing import Any, Self

import numpy as np

from fastfs._core.arrays import compact
from fastfs._core.params import one_of
from fastfs._core.progress import progress_bar
from fastfs._core.target import read_target
from fastfs._engines.columns import profile_columns
from fastfs._engines.levels import to_levels
from fastfs._engines.nominal import as_classes, n_quantile_bins
from fastfs.criteria._per_column import DISCRETIZE, binning_rule
from fastfs.search._walk import first_best
from fastfs.selection._base import ScoringSelector


class MRMR(ScoringSelector):
    """Choose columns one by one that tell about y and are unlike those already chosen.

    With I for mutual information in bits and S for the chosen columns, the next column x has the
    largest merit:

    - "mid": I(x; y) - mean over S of I(x; s)  (Peng et al. 2005)
    - "miq": I(x; y) / mean over S of I(x; s)
    - "jmi": mean over S of I(x, s; y)
    - "cmim": the least of I(x; y) and, over S, I(x; y | s)

    Missing values are a level of their own, and a quantity y is cut into quantile bins. Time is
    O(npk) on packed bits, or O(k) passes over the non-zeros.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        A count or a fraction. With no ``threshold`` either, 10 are chosen.
    method : {"mid", "miq", "jmi", "cmim"}, default="mid"
    discretize : "auto", "mdl", "split" or int, default="auto"
        As in :func:`information_gain`. "auto" takes about n^(1/3) quantile bins, from 2 to 10.
    threshold : float, optional
        Stop when the best merit falls below this.
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    ranking_ : ndarray of shape (n_features,)
        The order of choice, then the other columns by their merit at the last step.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's merit when it was chosen, or at the last step.
    relevance_ : ndarray of shape (n_features,)
        I(x; y).
    support_, discrete_features_ : ndarray of bool
    task_ : str

    Examples
    --------
    >>> X = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]] * 5
    >>> MRMR(2, method="cmim").fit(X, [0, 1, 2, 3] * 5).get_support(indices=True).tolist()
    [0, 2]
    """

    _nests = True
    _rules = {
        "method": one_of("mid", "miq", "jmi", "cmim"),
        "discretize": one_of("auto") | DISCRETIZE,
    }
    _takes_sparse = _takes_missing = True

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        method: str = "mid",
        discretize: str | int = "auto",
        threshold: float | None = None,
        discrete_features: Any = "auto",
        task: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.method = method
        self.discretize = discretize
        self.threshold = threshold
        self.discrete_features = discrete_features
        self.task = task
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Choose columns of X, an array, data frame or sparse matrix."""
        table, workers = self._start_fit(X), self._workers
        (n, p), target = table.shape, read_target(y, table.shape[0], self.task)
        count = self._count_wanted(p) or p
        classes = as_classes(target)
        profile = profile_columns(table, workers)
        rule = n_quantile_bins(n) if self.discretize == "auto" else binning_rule(self.discretize)
        levels = to_levels(table.values, profile, classes, rule, workers)
        relevance = levels.information(classes)
        # A constant is redundant with nothing, which must not let it pass for a good choice.
        blank, taken = levels.n_levels < 2, np.zeros(p, dtype=bool)
        merit, total, chosen = relevance.copy(), np.zeros(p), []
        with progress_bar(self.verbose, count, "columns") as advance:
            while True:
                open_ = ~taken & ~blank if (~taken & ~blank).any() else ~taken
                best = first_best(np.where(open_, merit, -np.inf))
                if self.threshold is not None and merit[best] < self.threshold:
                    break
                chosen.append(best)
                taken[best] = True
                advance()
                if len(chosen) == count:
                    break
                codes = levels.codes(best)
                if self.method in ("mid", "miq"):
                    total += levels.information(codes)
                    redundancy = total / len(chosen)
                    new = (
                        relevance - redundancy
                        if self.method == "mid"
                        else relevance / np.maximum(redundancy, 1e-12)
                    )
                else:
                    both = compact(codes * (classes.max() + 1) + classes)
                    conditional = levels.information(both) - levels.information(codes)
                    total += conditional + relevance[best]
                    new = (
                        total / len(chosen)
                        if self.method == "jmi"
                        else np.minimum(merit, conditional.clip(0))
                    )
                merit = np.where(taken, merit, new)
        rest = np.lexsort((-merit, blank))
        self.relevance_ = relevance
        self.task_ = target.task
        self.discrete_features_ = profile.nominal
        self._keep_best(
            table,
            merit,
            np.concatenate([np.array(chosen, np.intp), rest[~taken[rest]]]),
            len(chosen),
        )
        return self
