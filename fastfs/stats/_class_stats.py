"""Class statistics that can be built in pieces, and the scatter matrices."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastfs._core.estimator import Estimator
from fastfs._core.params import check_params, one_of
from fastfs._core.table import Table, read_table
from fastfs._core.target import read_target, read_weights
from fastfs._core.threads import Workers
from fastfs._engines.moments import Moments, table_moments


class ClassStats(Estimator):
    """Counts, means and scatter of each class, in one pass that can be split and merged.

    Sw is the sum of P_c C_c, with each class covariance C_c divided by n_c. Sb is the sum of
    P_c (m_c - m)(m_c - m)'. Their sum St is the covariance, divided by n. Time is O(n p^2) and
    memory O(p^2) a matrix, or O(np) and O(p) a class for variances alone.

    Parameters
    ----------
    covariance : {"per_class", "pooled", "diagonal"}, default="per_class"
        What to keep: a matrix for each class, Sw alone, or each class's variances.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    classes_, counts_, priors_ : ndarray of shape (n_classes,)
        Counts are sums of weights.
    means_ : ndarray of shape (n_classes, n_features)
    mean_ : ndarray of shape (n_features,)
    within_, between_, total_ : ndarray
        Sw, Sb and St, or their diagonals.
    covariances_ : ndarray
        Each class's covariance, or variances, divided by its count - 1. Not kept if "pooled".

    Examples
    --------
    >>> first = ClassStats().fit([[0], [2]], ["a", "a"])
    >>> both = first.merge(ClassStats().fit([[4], [10]], ["a", "b"]))
    >>> both.counts_.tolist(), both.means_.tolist()
    ([3.0, 1.0], [[2.0], [10.0]])
    """

    _rules = {"covariance": one_of("per_class", "pooled", "diagonal")}
    _takes_sparse = _takes_chunks = True

    def __init__(
        self, covariance: str = "per_class", *, n_jobs: int | None = None, verbose: bool = False
    ) -> None:
        self.covariance = covariance
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measure X. Without y, all rows are one class."""
        table = self._start_fit(X, 1)
        self.classes_, self._moments = _measure(
            table, y, sample_weight, self.covariance, self._workers
        )
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. They may lack a class, or bring a new one."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        table = self._read(self._new_rows(X))
        more = _measure(table, y, sample_weight, self.covariance, self._workers)
        self.classes_, self._moments = merge_classes((self.classes_, self._moments), more)
        return self

    def merge(self, other: ClassStats) -> ClassStats:
        """Return the statistics of both objects' rows together. Neither object changes."""
        check_is_fitted(self)
        check_is_fitted(other)
        for name in ("covariance", "n_features_in_", "feature_names_in_"):
            if not np.array_equal(getattr(self, name, ()), getattr(other, name, ())):
                raise ValueError(f"These statistics cannot be merged: their {name} differs.")
        merged = copy.copy(self)
        parts = (self.classes_, self._moments), (other.classes_, other._moments)
        merged.classes_, merged._moments = merge_classes(*parts)
        return merged

    @property
    def counts_(self) -> np.ndarray:
        return self._moments.weights

    @property
    def priors_(self) -> np.ndarray:
        return self._moments.priors

    @property
    def means_(self) -> np.ndarray:
        return self._moments.means

    @property
    def mean_(self) -> np.ndarray:
        return self._moments.mean

    @property
    def within_(self) -> np.ndarray:
        return self._moments.within

    @property
    def between_(self) -> np.ndarray:
        return self._moments.between

    @property
    def total_(self) -> np.ndarray:
        return self.within_ + self.between_

    @property
    def covariances_(self) -> np.ndarray:
        if self._moments.kind == "pooled":
            raise AttributeError("covariances_ is not kept with covariance='pooled'.")
        return self._moments.covariances


def _measure(
    table: Table, y: Any, sample_weight: Any, kind: str, workers: Workers
) -> tuple[np.ndarray, Moments]:
    weights = read_weights(sample_weight, table.shape[0])
    classes, codes = read_classes(y, table.shape[0])
    return classes, table_moments(table, kind, workers, codes, weights)


def read_classes(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Labels and codes of any number of classes. No y is one class, labelled 0."""
    if y is None:
        return np.zeros(1, np.intp), None
    target = read_target(y, n_rows, "classes", must_vary=False)
    return target.classes, target.values


def merge_classes(*parts: tuple[np.ndarray, Moments]) -> tuple[np.ndarray, Moments]:
    """Merge moments whose class labels may differ. The parts do not change."""
    if len({labels.dtype.kind in "OUS" for labels, _ in parts}) > 1:
        raise ValueError("Some labels in y are text and others are numbers.")
    classes = np.unique(np.concatenate([labels for labels, _ in parts]))
    whole, *rest = (
        part.widened(np.searchsorted(classes, labels), len(classes)) for labels, part in parts
    )
    for part in rest:
        whole.absorb(part)
    return classes, whole


class Scatter(NamedTuple):
    within: np.ndarray
    between: np.ndarray
    total: np.ndarray


def scatter_matrices(
    X: Any, y: Any, *, sample_weight: Any = None, n_jobs: int | None = None
) -> Scatter:
    """The within-class, between-class and total scatter, as :class:`ClassStats` defines them.

    Textbooks' two-class forms differ by constants: their Sw, a plain sum of squares, is n times
    this one, and their Sb = (m_1 - m_2)(m_1 - m_2)' is this one divided by P_1 P_2. Time is
    O(n p^2), and memory O(p^2).

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    sample_weight : array of shape (n_samples,), optional
    n_jobs : int, optional

    Returns
    -------
    Scatter
        ``within``, ``between`` and ``total``, each of shape (n_features, n_features).

    Examples
    --------
    >>> scatter = scatter_matrices([[0], [2], [10], [12]], [0, 0, 1, 1])
    >>> scatter.within.round(6).item(), scatter.between.round(6).item()
    (1.0, 25.0)
    """
    check_params({"n_jobs": n_jobs})
    table = read_table(X, chunked=True)
    table.require_numbers()
    _, found = _measure(table, y, sample_weight, "pooled", Workers(n_jobs))
    within, between = found.squares, found.between
    within /= found.total
    return Scatter(within, between, within + between)
