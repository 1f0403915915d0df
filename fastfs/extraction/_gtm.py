"""The generative topographic mapping."""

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
from fastfs._core.threads import Workers, serial_blas, spans
from fastfs._engines.centred import Centred
from fastfs._engines.filling import affine_rows
from fastfs._engines.points import squared_distances, squared_norms
from fastfs._kernels.exponential import odds_from_logs
from fastfs.extraction._base import Extractor
from fastfs.extraction._maps import SHAPE, principal_frame, spread_on_plane

_LEAST_VARIANCE = 1e-6  # of a column's mean variance


def _square_grid(shape: Any) -> np.ndarray:
    sides = [np.linspace(-1, 1, count) if count > 1 else np.zeros(1) for count in shape]
    return np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 2)


class GTM(Extractor):
    """A mixture of Gaussians whose centres lie on a smooth sheet (Bishop et al. 1998).

    A grid of nodes z in [-1, 1]^2 maps to centres W' phi(z), where phi holds Gaussian bumps, z and
    1. EM raises the log likelihood less alpha |W|^2 / 2. A step takes O(n p nodes) time, and
    memory does not grow with n. With hundreds of columns each row falls wholly on one node; PCA
    first, in a pipeline, gives a smoother map, and its ``inverse_transform`` leads back.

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
        self._weights = np.zeros((basis.shape[1], p))
        self._weights[-3:] = np.linalg.lstsq(
            basis[:, -3:], spread_on_plane(self.grid_, axes, variances)
        )[0]
        self._variance = max(variances[2], 3 * variances[0] / max(self.shape) ** 2, _LEAST_VARIANCE)

        objective: list[float] = []
        with progress_bar(self.verbose, self.max_iter, "steps") as advance, serial_blas():
            while len(objective) < self.max_iter and (
                len(objective) < 2 or objective[-1] - objective[-2] >= self.tol
            ):
                objective.append(self._step(table, basis, n * total / self._unit**2))
                advance()
        if len(objective) > 1 and objective[-1] - objective[-2] >= self.tol > 0:
            message = f"GTM stopped at max_iter={self.max_iter}, with the objective still rising."
            warn(message, ConvergenceWarning, stacklevel=2)
        self.objective_, self.n_iter_, self.n_components_ = np.array(objective), len(objective), 2
        self.means_ = self._mean + self._unit * basis @ self._weights
        self.noise_variance_ = self._variance * self._unit**2
        return self

    def _step(self, table: Table, basis: np.ndarray, sum_of_squares: float) -> float:
        """One step of EM. Returns the objective before it."""
        n, p = table.shape
        totals, log_likelihoods = np.zeros((len(basis), p + 1)), []

        def add_up(block: np.ndarray, odds: np.ndarray, sums: np.ndarray, logs: np.ndarray) -> Any:
            return odds.T @ (block / sums[:, None]), logs.sum()

        def fold(part: Any) -> None:
            totals.__iadd__(part[0])
            log_likelihoods.append(part[1])

        self._over_posteriors(table, basis, add_up, fold)
        objective = (
            sum(log_likelihoods) - self.alpha * np.vdot(self._weights, self._weights) / 2
        ) / n
        sums, masses = totals[:, :-1], totals[:, -1]
        normal = (basis.T * masses) @ basis + self.alpha * self._variance * np.eye(basis.shape[1])
        self._weights = linalg.cho_solve(
            linalg.cho_factor(normal, check_finite=False), basis.T @ sums, check_finite=False
        )
        means = basis @ self._weights
        errors = sum_of_squares - 2 * np.vdot(means, sums) + masses @ squared_norms(means)
        self._variance = max(errors / (n * p), _LEAST_VARIANCE)
        return objective

    def _over_posteriors(self, table: Table, basis: np.ndarray, work: Any, fold: Any) -> None:
        """Call ``work`` on each block: its rows with a 1 appended, the nodes' odds, their sums,
        and the rows' log densities."""
        (n, p), means = table.shape, basis @ self._weights
        Z = Centred(table.values, self._mean[None], Workers(1), scale=np.full(p, 1 / self._unit))
        slopes = np.vstack([means.T, -squared_norms(means) / 2]) / self._variance
        constant = -np.log(len(means)) - p * (
            np.log(2 * np.pi * self._variance) / 2 + np.log(self._unit)
        )

        def run(rows: slice) -> Any:
            block = np.ones((rows.stop - rows.start, p + 1))
            block[:, :p] = Z.block(rows, slice(None))
            odds, (top, sums) = block @ slopes, np.empty((2, len(block)))
            odds_from_logs(odds, top, sums)
            return work(
                block,
                odds,
                sums,
                top + np.log(sums) - squared_norms(block[:, :p]) / (2 * self._variance) + constant,
            )

        blocks = spans(n, max((1 << 17) // len(means), 128))
        Workers(self.n_jobs).run(run, blocks, n * len(means) * (2 + 0.04 * p), fold=fold, blas=True)

    def _for_rows(self, X: Any, work: Any) -> np.ndarray:
        table, parts = self._read(self._new_rows(X)), []  # type: ignore[var-annotated]
        table.require_finite()

        def for_block(block: Any, odds: Any, sums: Any, logs: Any) -> np.ndarray:
            if np.isnan(logs).any():
                raise SquaresOverflow
            return work(odds, sums, logs).astype(table.float_dtype)

        self._over_posteriors(table, self._basis(self.grid_), for_block, parts.append)
        return np.concatenate(parts)

    def transform(self, X: Any) -> np.ndarray:
        """Each row's posterior mean, or mode, on the map."""
        if self.projection == "mode":
            return self._for_rows(X, lambda odds, sums, logs: self.grid_[odds.argmax(axis=1)])
        return self._for_rows(
            X, lambda odds, sums, logs: np.clip(odds @ self.grid_ / sums[:, None], -1, 1)
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each node's responsibility for each row."""
        return self._for_rows(X, lambda odds, sums, logs: odds / sums[:, None])

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density."""
        return self._for_rows(X, lambda odds, sums, logs: logs)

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
        rows = affine_rows(basis, self._unit * self._weights, self._mean, workers)
        return rows.astype(Z.dtype, copy=False)

    @property
    def magnification_(self) -> np.ndarray:
        check_is_fitted(self)
        bumps, W = self._basis(self.grid_)[:, :-3], self._weights * self._unit
        a, b = (
            (bumps * (self._centres[:, axis] - self.grid_[:, axis, None]) / self._width**2) @ W[:-3]
            + W[axis - 3]
            for axis in (0, 1)
        )
        return np.sqrt(
            np.maximum(squared_norms(a) * squared_norms(b) - (a * b).sum(axis=1) ** 2, 0)
        ).reshape(self.shape)
