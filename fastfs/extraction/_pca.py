"""Principal component analysis."""

from functools import partial
from typing import Any, Self

import numpy as np

from fastfs._core.params import FLAG, FRACTION, NONE, integer, is_integer
from fastfs._core.table import Table
from fastfs._engines.axes import (
    axes_from_rows,
    axes_of_products,
    principal_axes,
    rounding_along,
)
from fastfs._engines.axes_route import choose_route
from fastfs._engines.centred import Centred
from fastfs._engines.dense_eigen import dense_eigenpairs
from fastfs._engines.moments import Moments, table_moments
from fastfs._engines.projection import LEAST_STABLE
from fastfs._engines.rough_moments import axes_hold, rough_moments
from fastfs._engines.row_products import row_products
from fastfs.extraction._base import LinearExtractor

COMPONENTS = NONE | integer(1) | FRACTION


def count_components(wanted: Any, most: int, bound: str) -> int | None:
    """Resolve ``n_components``; None for a share, which needs the eigenvalues."""
    if is_integer(wanted) and wanted > most:
        raise ValueError(f"n_components={wanted}, but at most {bound} = {most} exist.")
    return most if wanted is None else int(wanted) if is_integer(wanted) else None


def count_for_share(values: np.ndarray, share: Any, total: float) -> int:
    """The fewest leading values that add up to this share of the total."""
    reached = np.cumsum(values) >= share * total * (1 - 1e-12)
    return int(reached.argmax()) + 1 if reached.any() else len(values)


class PCA(LinearExtractor):
    """Project onto the directions of greatest variance: the top eigenvectors of the covariance.

    The route follows the shape: the p x p covariance for tall data, in O(n p^2) time; the n x n
    products of rows for wide data; and block Lanczos when both sides are long or X is sparse.
    All centre before they multiply, and none is randomised. Products in float32 are used only
    if their result passes a check in float64. Each component's entry of largest size is positive.

    Parameters
    ----------
    n_components : int or float, optional
        A count, or the share of variance to keep. The default is min(n_samples, n_features).
    whiten : bool, default=False
        Scale the output to unit variance. Components that hold only rounding error give 0.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> PCA(0.95).fit(load_iris().data).explained_variance_ratio_.round(3).tolist()
    [0.925, 0.053]
    """

    _nests = True
    _rules = {"n_components": COMPONENTS, "whiten": FLAG}
    _moments: Moments | None
    _rough: bool  # the moments are from float32 products
    _checked_for: float | None  # and if so, the n_components that they suit

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X, an array, data frame or sparse matrix. y is ignored."""
        table = self._start_fit(X)
        most = min(table.shape)
        k = count_components(self.n_components, most, "min(n_samples, n_features)")
        tall = choose_route(table.values, k) == "columns"
        single = table.float_dtype == np.float32
        if tall and single and (rough := rough_moments(table.values, self._workers, k or 1)):
            values, axes = self._axes_of(rough, k, None, rough=True)
            if axes_hold(table.values, rough, values, axes, self._workers):
                self._moments, self._rough, self._checked_for = rough, True, self.n_components
                return self._store(rough, values, axes, table, 0.0)
        found = table_moments(table, "pooled" if tall else "diagonal", self._workers)
        self._moments, self._rough = found if tall else None, False
        Z = Centred(table.values, found.means, self._workers)
        if tall:
            values, axes = self._axes_of(found, k, Z)
        elif k is not None:
            values, axes = principal_axes(Z, k, found.squares.sum())
        else:
            values, axes = axes_from_rows(Z, *self._top_share(row_products(Z)))
        return self._store(found, values, axes, table, 0.0)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, with the result of one fit on all of them. It keeps a p x p matrix.

        ``fit`` is sure to have kept one only for a tall array of at most 1,000 columns.
        """
        if not self.__sklearn_is_fitted__():
            table = self._start_fit(X, 1)
            found, self._rough = table_moments(table, "pooled", self._workers), False
        elif self._rough and self._checked_for != self.n_components:
            raise ValueError(
                "n_components has changed since fit, whose float32 sums were checked only for "
                "the old value. Fit again, or use partial_fit from the start."
            )
        elif self._moments is None:
            raise ValueError(
                "fit kept no covariance, as X has so many columns. Use partial_fit from the start."
            )
        else:
            table = self._read(self._new_rows(X))
            found = table_moments(table, "pooled", self._workers)
            found.absorb(self._moments)
        k = count_components(self.n_components, table.shape[1], "n_features")
        self._moments = found
        return self._store(found, *self._axes_of(found, k, None), table, 1e-14)

    def _axes_of(
        self, found: Moments, k: int | None, Z: Centred | None, rough: bool = False
    ) -> tuple[Any, Any]:
        if k is not None:
            return axes_of_products(found.squares, k, Z, self._workers, rough)
        return self._top_share(found.squares)

    def _top_share(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = partial(count_for_share, share=self.n_components, total=products.trace())
        return dense_eigenpairs(products, count)

    def _store(
        self, found: Moments, values: Any, axes: Any, table: Table, resolution: float
    ) -> Self:
        """``resolution`` is the relative rounding of the products, if the values rest on them."""
        n, k = int(found.weights[0]), len(values)
        total = (found.squares.trace() if found.kind == "pooled" else found.squares.sum()) / max(
            n - 1, 1
        )
        self.n_samples_, self.n_components_ = n, k
        self._mild = found.mild and not self.whiten
        self.mean_, self.components_ = found.means[0].copy(), np.ascontiguousarray(axes.T)
        self.singular_values_ = np.sqrt(values)
        self.explained_variance_ = variances = values / max(n - 1, 1)
        self.explained_variance_ratio_ = variances / (total or 1)
        self._stable = bool((variances > LEAST_STABLE * total).all())
        n_left = min(n, table.shape[1]) - k
        self.noise_variance_ = max(total - variances.sum(), 0) / n_left if n_left > 0 else 0.0
        self._scales = None
        if self.whiten:
            rounding = rounding_along(axes, found, table.float_dtype, resolution)
            real = variances > np.maximum(1e-24 * variances[0], rounding)
            self._scales = np.where(real, np.sqrt(variances), np.inf)
        return self

    def _directions(self) -> np.ndarray:
        return self.components_.T if self._scales is None else self.components_.T / self._scales

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Map components back to the original columns."""
        Z = self._read_components(X)
        return self._map_back(
            Z if self._scales is None else Z * np.sqrt(self.explained_variance_).astype(Z.dtype),
            self.components_,
        )
