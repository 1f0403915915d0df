"""The clustering transform: the linear map that makes classes tight."""

from typing import Any, Self

import numpy as np
from scipy import special

from fastfs._core.arrays import stable_order
from fastfs._core.params import FLAG, NONE, integer, one_of
from fastfs._core.table import read_table
from fastfs._engines.axes import axes_of_products, principal_axes, rounding_along
from fastfs._engines.centred import Centred
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.filling import rescaled_columns
from fastfs._engines.moments import table_moments
from fastfs.extraction._base import LinearExtractor
from fastfs.extraction._pca import count_components
from fastfs.stats._class_stats import read_classes


class ClusteringTransform(LinearExtractor):
    """Weigh the columns so as to minimise the within-class distance.

    With within-class variances v, the weights are proportional to 1 / v under ``sum w = 1``, and
    to 1 / sqrt(v) under ``product w = 1``. Directions in which all the data are constant are left
    out. Time is O(np), or O(np min(n, p)) when rotating.

    Parameters
    ----------
    n_components : int, optional
        Keep this many directions, those of least within-class variance. The default is all.
    constraint : {"sum", "product"}, default="sum"
    rotate : bool, default=False
        Turn to the eigenvectors of Sw first. They come in order of rising variance, whereas
        plain columns keep their own order.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    weights_, variances_ : ndarray of shape (n_components_,)
    components_ : ndarray of shape (n_components_, n_features)
        The directions, each times its weight.
    mean_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> ClusteringTransform().fit([[0, 0], [1, 2]]).weights_.round(6).tolist()
    [0.8, 0.2]
    """

    _rules = {
        "n_components": NONE | integer(1),
        "constraint": one_of("sum", "product"),
        "rotate": FLAG,
    }

    _columns: Any
    _axes: Any

    def __init__(
        self,
        n_components: int | None = None,
        *,
        constraint: str = "sum",
        rotate: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.constraint = constraint
        self.rotate = rotate
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the weights. Without y, all rows of X are one class."""
        table = self._start_fit(X)
        (n, p), workers = table.shape, self._workers
        codes = read_classes(y, n)[1]
        found = table_moments(
            table, "pooled" if self.rotate and p <= n else "diagonal", workers, codes
        )
        if self.rotate:
            Z = Centred(table.values, found.mean[None], workers)
            totals, span = principal_axes(Z, min(n, p), 0.0, found)
            rounding = n * rounding_along(span, found, table.float_dtype)
            span = span[:, totals > np.maximum(1e-24 * totals[0], rounding)]
            within = Centred(table.values, found.means, workers, codes).projected_products(span) / n
            variances, turn = (
                axes_of_products(within, len(within), None, self._workers)
                if len(within)
                else (np.empty(0), within)
            )
            axes = fix_signs(span @ turn)
            between = ((found.between_factor @ axes) ** 2).sum(axis=0)
            floor = 1e-15 * (np.sqrt(within.diagonal()) @ abs(turn)) ** 2
        else:
            variances, between, floor = found.within, found.between, 0.0
        varying = np.flatnonzero(variances + between > 0)
        if not len(varying):
            raise ValueError("All the rows of X are the same, so no direction is left.")
        k = count_components(
            self.n_components, len(varying), "the directions that vary (n_features)"
        )
        # Where classes have no spread at all, the widest gaps between them come first.
        spread = np.maximum(variances, np.maximum(1e-12 * between, floor))
        tight = np.where(spread > variances, 0, variances)
        kept = varying
        if self.rotate or k:
            kept = varying[stable_order(np.where(tight > 0, tight, -between)[varying])][:k]
            kept = kept if self.rotate else np.sort(kept)
        logs = -np.log(spread[kept])
        if self.constraint == "sum":
            self.weights_ = special.softmax(logs)
        else:
            self.weights_ = np.exp((logs - logs.mean()) / 2)
        self.mean_, self.variances_, self.n_components_ = found.mean, tight[kept], len(kept)
        self._columns, self._axes = (None, axes[:, kept]) if self.rotate else (kept, None)
        return self

    @property
    def components_(self) -> np.ndarray:  # type: ignore[override]
        if self._axes is not None:
            return (self._axes * self.weights_).T
        components = np.zeros((self.n_components_, self.n_features_in_))
        components[np.arange(self.n_components_), self._columns] = self.weights_
        return components

    def transform(self, X: Any) -> np.ndarray:
        """Centre the rows of X, rotate them if asked, and weigh them."""
        table = self._read(self._new_rows(X))
        if self._axes is not None:
            return self._project(table, self.components_.T)
        table.require_finite()
        steps = (
            self._columns,
            self.mean_[self._columns],
            self.weights_,
            np.zeros(self.n_components_),
        )
        return rescaled_columns(table, *steps, self._workers)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Undo the weights and the rotation. Directions left out get their mean."""
        Z = self._read_components(X)
        if self._axes is not None:
            return self._map_back(Z, (self._axes / self.weights_).T)
        factors, sources = np.zeros(len(self.mean_)), np.zeros(len(self.mean_), np.intp)
        factors[self._columns], sources[self._columns] = 1 / self.weights_, np.arange(Z.shape[1])
        steps = sources, np.zeros(len(factors)), factors, self.mean_
        return rescaled_columns(read_table(Z), *steps, self._workers)
