"""Linear discriminant analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from fastfs._core.arrays import add_to_rows
from fastfs._core.notices import warn
from fastfs._core.params import LIST, NONE, integer, number, one_of
from fastfs._core.table import Table
from fastfs._core.target import read_target
from fastfs._engines.axes import principal_axes
from fastfs._engines.centred import Centred
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.moments import Moments, moments, table_moments
from fastfs._engines.scores import ClassScores
from fastfs.extraction._base import LinearExtractor
from fastfs.extraction._pca import count_components
from fastfs.extraction._within import discriminants
from fastfs.stats._class_stats import merge_classes

_FAR_APART = 1e3  # a squared distance; float32 scores so large would blur the nearer classes


class LDA(ClassScores, ClassifierMixin, LinearExtractor):
    """Fisher's discriminants, the top solutions of Sb w = lambda Sw w, and their classifier.

    The output has unit within-class scatter. Time is O(np min(n, p)), and memory O(min(n, p)^2):
    with more columns than rows, it works in the span of the rows.

    Parameters
    ----------
    n_components : int, optional
        At most, and by default, min(n_classes - 1, n_features).
    priors : array of shape (n_classes,), optional
        In sorted class order. They weigh Sb and the classifier; Sw is always pooled over rows.
    shrinkage : "auto", float or None, default="auto"
        The share by which Sw is pulled toward its diagonal. "auto" gives the textbook answer if
        there are three rows per column. With fewer it estimates the share (Chen et al. 2010),
        within bounds that rise to between 0.35 and 0.5 as Sw turns singular.
    n_pca : int or "auto", optional
        Reduce to this many principal components first (Fisherfaces). "auto" is
        n_samples - n_classes.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
    scalings_ : ndarray of shape (n_features, n_components_)
    eigenvalues_, explained_variance_ratio_ : ndarray of shape (n_components_,)
    coef_, intercept_ : ndarray
        The classifier, with one row for two classes.
    classes_, priors_, means_, mean_ : ndarray
    shrinkage_ : float

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> lda = LDA().fit(X, y)
    >>> lda.explained_variance_ratio_.round(4).tolist(), lda.score(X, y)
    ([0.9912, 0.0088], 0.98)
    """

    _nests = True
    _rules = {
        "n_components": NONE | integer(1),
        "priors": NONE | LIST,
        "shrinkage": NONE | one_of("auto") | number(0, 1),
        "n_pca": NONE | one_of("auto") | integer(1),
    }
    _needs_y = True
    _weights: np.ndarray

    def __init__(
        self,
        n_components: int | None = None,
        *,
        priors: Any = None,
        shrinkage: float | str | None = "auto",
        n_pca: int | str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.priors = priors
        self.shrinkage = shrinkage
        self.n_pca = n_pca
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Find the discriminants of X, an array, data frame or sparse matrix."""
        table = self._start_fit(X)
        (n, p), target = table.shape, read_target(y, table.shape[0], "classes")
        self._count(target.n_classes, p)
        self._priors(np.bincount(target.values))
        tall = p <= n and self.n_pca is None
        found = table_moments(table, "pooled" if tall else "diagonal", self._workers, target.values)
        self._moments = found if tall else None
        if self.n_pca is None:
            return self._solve(
                target.classes,
                found,
                Centred(table.values, found.means, self._workers, target.values),
            )
        return self._solve_after_pca(table, target, found)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows, with the result of one fit on all of them. It keeps a p x p matrix.

        Unlike ``fit``, it may take columns that agree in five or six digits for copies.
        ``classes`` may list the labels in advance. Until two have been seen, nothing is solved.
        """
        first = not hasattr(self, "classes_")
        if self.n_pca is not None or (not first and self._moments is None):
            raise ValueError("partial_fit cannot go on from a fit on wide data, nor use n_pca.")
        table = self._start_fit(X, 1, reset=first)
        target = read_target(y, table.shape[0], "classes", must_vary=False)
        found = table_moments(table, "pooled", self._workers, target.values)
        parts: list[Any] = [(target.classes, found)] + (
            [] if first else [(self.classes_, self._moments)]
        )
        if classes is not None:
            listed, p = np.unique(classes), table.shape[1]
            parts.append(
                (
                    listed,
                    Moments(
                        "pooled",
                        np.zeros(len(listed)),
                        np.zeros((len(listed), p)),
                        np.zeros((p, p)),
                    ),
                )
            )
        self.classes_, self._moments = merge_classes(*parts)
        seen = np.count_nonzero(self._moments.weights)
        complete = len(self.classes_) > (self.n_components or 1) and (
            self.priors is None or len(self.priors) <= seen
        )
        return self._solve(self.classes_, self._moments, None) if seen > 1 and complete else self

    def _count(self, n_classes: int, p: int) -> int:
        bound = "min(n_classes - 1, n_features)"
        return count_components(self.n_components, min(n_classes - 1, p), bound) or 0

    def _priors(self, counts: np.ndarray) -> np.ndarray:
        priors = np.asarray(counts if self.priors is None else self.priors, dtype=np.float64)
        if priors.shape != counts.shape or not (priors >= 0).all() or not 0 < priors.sum() < np.inf:
            raise ValueError(f"priors must be {len(counts)} numbers, one per class, none negative.")
        return priors / priors.sum()

    def _solve_after_pca(self, table: Table, target: Any, found: Moments) -> Self:
        n, p = table.shape
        k: Any = max(min(n - target.n_classes, p), 1) if self.n_pca == "auto" else self.n_pca
        if k > min(n, p):
            raise ValueError(f"n_pca={k}, but X has only {min(n, p)} principal components.")
        Z = Centred(table.values, found.mean[None], self._workers)
        values, axes = principal_axes(Z, k, n * (found.within + found.between).sum())
        axes = axes[:, : max(np.count_nonzero(values > 1e-20 * values[0]), 1)]
        self._solve(
            target.classes, moments(Z.times(axes), "pooled", self._workers, target.values), None
        )
        self.mean_, self.means_ = found.mean + axes @ self.mean_, found.means
        self.components_ = np.ascontiguousarray(fix_signs(axes @ self.components_.T).T)
        self._weights = axes @ self._weights
        return self

    def _solve(self, classes: np.ndarray, found: Moments, Z: Centred | None) -> Self:
        k, priors = self._count(len(classes), found.means.shape[1]), self._priors(found.weights)
        mean, solved, values, directions, self.shrinkage_ = discriminants(
            found, priors, self.shrinkage, Z
        )
        if not values[k - 1] > 0 and found.weights.all():
            rank = np.count_nonzero(values)
            message = (
                f"The class means span only {rank} direction(s); the other components are zero."
            )
            warn(message, UserWarning, stacklevel=3)
        self.classes_ = classes
        self.priors_ = priors
        self.means_ = found.means.copy()
        self.mean_ = mean
        self.n_components_, self.components_ = k, np.ascontiguousarray(directions[:, :k].T)
        self.eigenvalues_ = values[:k]
        self.explained_variance_ratio_ = values[:k] / (values.sum() or 1)
        distances = np.einsum("cj,jc->c", found.means - mean, solved)
        with np.errstate(divide="ignore"):
            offsets = np.log(priors) - 0.5 * distances
        self._dtype = np.float64 if distances.max() > _FAR_APART else None
        binary, self._mild = len(classes) == 2, found.mild and self.n_pca is None
        self._weights = np.diff(solved) if binary else np.ascontiguousarray(solved)
        self._offsets = np.diff(offsets) if binary else offsets
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def scalings_(self) -> np.ndarray:
        return self.components_.T

    @property
    def coef_(self) -> np.ndarray:
        return self._weights.T

    @property
    def intercept_(self) -> np.ndarray:
        return self._offsets - self.mean_ @ self._weights

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's log posterior up to a constant; for two classes, the log odds."""
        scores = self._project(self._read(self._new_rows(X)), self._weights, self._dtype)
        scores = add_to_rows(scores.astype(np.float64, copy=False), self._offsets)
        return scores[:, 0] if scores.shape[1] == 1 else scores
