"""The Karhunen-Loeve transform, with a choice of generating matrix."""

from typing import Any, Self

import numpy as np

from fastfs._core.params import one_of
from fastfs._core.target import read_target
from fastfs._engines.axes import principal_axes, rounding_along
from fastfs._engines.axes_route import choose_route
from fastfs._engines.centred import Centred, project_out
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.lanczos import complete_basis
from fastfs._engines.moments import Moments, table_moments
from fastfs._engines.projection import LEAST_STABLE
from fastfs.extraction._base import LinearExtractor
from fastfs.extraction._pca import COMPONENTS, count_components, count_for_share
from fastfs.extraction._within import discriminants


class KarhunenLoeve(LinearExtractor):
    """Expand rows in the eigenvectors u of a generating matrix, and keep the leading ones.

    Time is O(np min(n, p)), and memory O(min(n, p)^2) beside the components.

    Parameters
    ----------
    n_components : int or float, optional
        A count, or the share of the ordering values to keep. The default is all.
    matrix : {"second_moment", "covariance", "within", "class_means"}, default="second_moment"
        E[x x'], which does not centre; the covariance, as in PCA; or Sw. "class_means" whitens
        Sw and keeps the directions of the class means, at most n_classes - 1. The last two need y.
    order : {"eigenvalue", "separability"}, default="eigenvalue"
        Order by the eigenvalue lambda, or by u' Sb u / lambda, which needs y.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
    eigenvalues_ : ndarray of shape (n_components_,)
        Of the matrix divided by n. For "class_means", of the whitened Sb.
    separability_ : ndarray of shape (n_components_,)
        u' Sb u / lambda, if y was used.
    truncation_error_ : float
        The mean squared distance from the training rows to their reconstruction.
    mean_ : ndarray of shape (n_features,)
        Zero for "second_moment".

    Examples
    --------
    >>> kl = KarhunenLoeve(1).fit([[3, 1], [3, -1]])
    >>> kl.components_.round(6).tolist(), round(kl.truncation_error_, 6)
    ([[1.0, 0.0]], 1.0)
    """

    _nests = True
    _rules = {
        "n_components": COMPONENTS,
        "matrix": one_of("second_moment", "covariance", "within", "class_means"),
        "order": one_of("eigenvalue", "separability"),
    }

    def __init__(
        self,
        n_components: float | None = None,
        *,
        matrix: str = "second_moment",
        order: str = "eigenvalue",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.matrix = matrix
        self.order = order
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _needs_y(self) -> bool:  # type: ignore[override]
        return self.matrix in ("within", "class_means") or self.order == "separability"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of X, an array, data frame or sparse matrix."""
        table = self._start_fit(X)
        n, p = table.shape
        codes = read_target(y, n, "classes").values if self._needs_y else None
        whitening = self.matrix == "class_means"
        most = min(codes.max(), p) if whitening and codes is not None else min(n, p)
        k = count_components(
            self.n_components,
            most,
            "min(n_classes - 1, n_features)" if whitening else "min(n_samples, n_features)",
        )
        count = k if k and self.order == "eigenvalue" else most
        tall = p <= n and (whitening or choose_route(table.values, count) == "columns")
        found = table_moments(table, "pooled" if tall else "diagonal", self._workers, codes)
        self.mean_ = np.zeros(p) if self.matrix == "second_moment" else found.mean
        self._mild = found.mild
        offsets = np.sqrt(found.priors)[:, None] * (found.means - self.mean_)
        energy = found.variances.sum() + np.vdot(offsets, offsets)
        around_classes = Centred(table.values, found.means, self._workers, codes)
        around_mean = Centred(table.values, self.mean_[None], self._workers)

        if whitening:
            _, _, values, axes, _ = discriminants(found, found.priors, "auto", around_classes)
            separability = values
        else:
            Z = around_classes if self.matrix == "within" else around_mean
            values, axes = principal_axes(Z, count, n * energy, found)
            values = values / n
            if self.matrix == "within":
                _turn_flat_axes(found, values, axes)
            separability = _separability(found, values, axes)
        merit = separability if self.order == "separability" else values
        order = np.argsort(-merit, kind="stable")
        kept = order[: k or count_for_share(merit[order], self.n_components, merit.sum())]
        axes = axes[:, kept]
        self.n_components_ = len(kept)
        self.components_ = axes.T.copy()
        self.eigenvalues_ = values[kept]
        self._stable = not whitening and bool((values[kept] > LEAST_STABLE * energy).all())
        if codes is not None:
            self.separability_ = separability[kept]

        self._back = None
        if whitening:  # the axes are oblique, so the way back is by least squares
            scores = around_mean.times(axes)
            cross = around_mean.transposed_times(scores).T / n
            self._back = np.linalg.pinv(scores.T @ scores / n, hermitian=True) @ cross
            kept_energy = np.vdot(self._back, cross)
        else:
            kept_energy = values[kept].sum() + (self.matrix == "within") * np.sum(
                (offsets @ axes) ** 2
            )
        self.truncation_error_ = max(float(energy - kept_energy), 0.0)
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Reconstruct rows from their coefficients."""
        Z = self._read_components(X)
        return self._map_back(Z, self.components_ if self._back is None else self._back)


def _rounding(found: Moments, axes: np.ndarray, largest: float) -> np.ndarray:
    return 1e-26 * largest + rounding_along(axes, found, float) + 1e-300


def _turn_flat_axes(found: Moments, values: np.ndarray, axes: np.ndarray) -> None:
    """Sw leaves open the axes in which no class varies. Put first those that part the classes."""
    gaps = found.between_factor.T.copy()
    largest = max(values[0], np.vdot(gaps, gaps))
    flat = values <= _rounding(found, axes, largest)
    if not flat.any():
        return
    firm = axes[:, ~flat]
    turned, sizes, _ = np.linalg.svd(project_out(firm, project_out(firm, gaps)), False)
    turned = turned[:, sizes**2 > _rounding(found, turned, largest)][:, : flat.sum()]
    others = axes[:, flat][:, turned.shape[1] :]
    if others.size:
        others = complete_basis(others.T, np.hstack([firm, turned]).T).T
    axes[:, flat] = fix_signs(np.hstack([turned, others]))


def _separability(found: Moments, values: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """u' Sb u / lambda: huge where only the classes differ, and 0 where nothing varies."""
    between = ((found.between_factor @ axes) ** 2).sum(axis=0)
    ratios = between / np.maximum(values, 1e-13 * between + 1e-300)
    real = between > _rounding(found, axes, max(values[0], between.max()))
    return np.where(real, np.minimum(ratios, 1e12), 0)
