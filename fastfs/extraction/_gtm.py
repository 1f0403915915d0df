"""The generative topographic mapping."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastfs._core.limits import SquaresOverflow, require_memory
from fastfs._core.notices import warn
from fastfs._core.params import NONE, POSITIVE, integer, one_of
from fastfs._core.progress import progress_bar
from fastfs._core.table import Table
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.centred import Centred
from fastfs._engines.filling import affine_rows
from fastfs._engines.points import squared_distances, squared_norms
from fastfs.extraction._base import Extractor
from fastfs.extraction._maps import SHAPE, principal_frame, spread_on_plane
from fastfs.extraction._sheet import Posteriors, Sheet

_LEAST_VARIANCE = 1e-6  # of a column's mean variance


def _square_grid(shape: Any) -> np.ndarray:
    sides = [np.linspace(-1, 1, count) if count > 1 else np.zeros(1) for count in shape]
    return np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 2)


class GTM(Extractor):
    """A mixture of Gaussians whose centres lie on a smooth sheet (Bishop et al. 1998).

    A grid of nodes z in [-1, 1]^2 maps to centres W' phi(z), where phi holds Gaussian bumps, z and
    1. EM raises the log likelihood less alpha |W|^2 / 2. A step takes O(n bumps (p + nodes))
    time, and memory does not grow with n. With hundreds of columns each row falls wholly on one
    node; PCA first, in a pipeline, gives a smoother map, and its ``inverse_transform`` leads back.

    Parameters
    ----------
    shape : (int, int), default=(24, 24)
    basis_shape : (int, int), optional
        The grid of bumps. By default each side is sqrt(n) / 4, from 3 to 8, as few rows would
        overfit more.
    basis_width : float, default=1.0
        The bumps' standard deviation, in units of their spacing.
    alpha : float, default=0.1
        The prior's precision, with X scaled to a mean column variance of 1.
    projection : {"mean", "mode"}, default="mean"
        What ``transform`` gives of each row's posterior.
    max_iter : int, default=200
    tol : float, default=1e-4
        Stop when a step raises the objective by less than this for each row.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    grid_ : ndarray of shape (n_nodes, 2)
    means_ : ndarray of shape (n_nodes, n_features)
    noise_variance_ : float
    magnification_ : ndarray of shape ``shape``
        How much the sheet stretches area at each node.
    objective_ : ndarray of shape (n_iter_,)
        For each row, before each step. It never falls.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> Z = GTM((10, 10), basis_shape=(3, 3)).fit_transform(load_iris().data)
    >>> Z.shape, bool(abs(Z).max() <= 1)
    ((150, 2), True)
    """

    _rules = {
        "shape": SHAPE,
        "basis_shape": NONE | SHAPE,
        "basis_width": POSITIVE,
        "alpha": POSITIVE,
        "projection": one_of("mean", "mode"),
    }
    _takes_sparse = True

    def __init__(
        self,
        shape: tuple[int, int] = (24, 24),
        *,
        basis_shape: tuple[int, int] | None = None,
        basis_width: float = 1.0,
        alpha: float = 0.1,
        projection: str = "mean",
        max_iter: int = 200,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.shape = shape
        self.basis_shape = basis_shape
        self.basis_width = basis_width
        self.alpha = alpha
        self.projection = projection
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _basis(self, points: np.ndarray) -> np.ndarray:
        bumps = np.exp(squared_distances(points, self._centres) / (-2 * self._width**2))
        return np.column_stack([bumps, points, np.ones(len(points))])

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix. y is ignored."""
        table = self._start_fit(X)
        (n, p), n_nodes = table.shape, self.shape[0] * self.shape[1]
        require_memory(
            48 * n_nodes * (p + 256),
            f"A map of {n_nodes:,} nodes",
            "Use a smaller shape, or PCA first.",
        )
        self._mean, axes, variances, total = principal_frame(table, 3, Workers(self.n_jobs))
        self._unit = np.sqrt(total / p) or 1.0
        bumps = self.basis_shape or (int(np.clip(round(np.sqrt(n) / 4), 3, 8)),) * 2
        self.grid_, self._centres = _square_grid(self.shape), _square_grid(bumps)
        self._width = self.basis_width * 2 / max(max(bumps) - 1, 1)
        basis, variances = self._basis(self.grid_), variances / self._unit**2
        weights = np.zeros((basis.shape[1], p))
        plane = spread_on_plane(self.grid_ * self.shape, axes, variances)
        weights[-3:] = np.linalg.lstsq(basis[:, -3:], plane)[0]
        variance = max(variances[2], 3 * variances[0] / max(self.shape) ** 2, _LEAST_VARIANCE)
        Z, sheet = self._scaled(table), Sheet(basis, weights, variance)

        objective: list[float] = []
        with progress_bar(self.verbose, self.max_iter, "steps") as advance, serial_blas():
            while len(objective) < self.max_iter and (
                len(objective) < 2 or objective[-1] - objective[-2] >= self.tol
            ):
                sheet, before = self._step(Z, sheet, n * total / self._unit**2)
                objective.append(before)
                advance()
        if len(objective) > 1 and objective[-1] - objective[-2] >= self.tol > 0:
            message = f"GTM stopped at max_iter={self.max_iter}, with the objective still rising."
            warn(message, ConvergenceWarning, stacklevel=2)
        self.objective_, self.n_iter_, self.n_components_ = np.array(objective), len(objective), 2
        self._sheet, self.means_ = sheet, self._mean + self._unit * basis @ sheet.weights
        self.noise_variance_ = sheet.variance * self._unit**2
        return self

    def _scaled(self, table: Table) -> Centred:
        scale = np.full(table.shape[1], 1 / self._unit)
        return Centred(table.values, self._mean[None], Workers(self.n_jobs), scale=scale)

    def _step(self, Z: Centred, sheet: Sheet, sum_of_squares: float) -> tuple[Sheet, float]:
        """One step of EM. Also returns the objective before it."""
        (n, p), basis = Z.shape, sheet.basis
        sums, masses, logs = sheet.expectations(Z)
        prior = self.alpha * np.vdot(sheet.weights, sheet.weights) / 2
        objective = (logs - sum_of_squares / (2 * sheet.variance) - prior) / n - p * np.log(
            self._unit
        )
        normal = (basis.T * masses) @ basis + self.alpha * sheet.variance * np.eye(basis.shape[1])
        factor = linalg.cho_factor(normal, check_finite=False)
        moved = Sheet(basis, linalg.cho_solve(factor, sums, check_finite=False), sheet.variance)
        errors = sum_of_squares - 2 * np.vdot(moved.weights, sums) + masses @ moved.squares
        moved.variance = max(errors / (n * p), _LEAST_VARIANCE)
        return moved, objective

    def _for_rows(self, X: Any, work: Callable[[Posteriors], np.ndarray]) -> np.ndarray:
        table, parts = self._read(self._new_rows(X)), []  # type: ignore[var-annotated]
        table.require_finite()

        def for_block(found: Posteriors) -> np.ndarray:
            if np.isnan(found.logs).any():
                raise SquaresOverflow
            return work(found).astype(table.float_dtype)

        self._sheet.over_posteriors(self._scaled(table), for_block, parts.append)
        return np.concatenate(parts)

    def transform(self, X: Any) -> np.ndarray:
        """Each row's posterior mean, or mode, on the map."""
        if self.projection == "mode":
            return self._for_rows(X, lambda found: self.grid_[found.odds.argmax(axis=1)])
        return self._for_rows(
            X, lambda found: np.clip(found.odds @ self.grid_ / found.sums[:, None], -1, 1)
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each node's responsibility for each row."""
        return self._for_rows(X, lambda found: found.odds / found.sums[:, None])

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density."""
        return self._for_rows(
            X, lambda found: self._sheet.log_densities(found) - len(self._mean) * np.log(self._unit)
        )

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw rows from the model."""
        check_is_fitted(self)
        integer(1).check("n_samples", n_samples)
        random = check_random_state(random_state)
        return random.normal(
            self.means_[random.randint(len(self.means_), size=n_samples)],
            np.sqrt(self.noise_variance_),
        )

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The points of the sheet at these map coordinates."""
        Z = self._read_components(X)
        basis, workers = self._basis(Z.astype(np.float64)), Workers(self.n_jobs)
        rows = affine_rows(basis, self._unit * self._sheet.weights, self._mean, workers)
        return rows.astype(Z.dtype, copy=False)

    @property
    def magnification_(self) -> np.ndarray:
        check_is_fitted(self)
        bumps, W = self._sheet.basis[:, :-3], self._sheet.weights * self._unit
        a, b = (
            (bumps * (self._centres[:, axis] - self.grid_[:, axis, None]) / self._width**2) @ W[:-3]
            + W[axis - 3]
            for axis in (0, 1)
        )
        return np.sqrt(
            np.maximum(squared_norms(a) * squared_norms(b) - (a * b).sum(axis=1) ** 2, 0)
        ).reshape(self.shape)
