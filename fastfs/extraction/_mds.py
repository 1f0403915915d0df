"""Multidimensional scaling by majorising the stress (SMACOF)."""

from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import isotonic_regression
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.limits import require_memory
from fastfs._core.notices import silence, warn
from fastfs._core.params import one_of
from fastfs._core.progress import progress_bar
from fastfs._core.table import Table
from fastfs._core.threads import Workers, spans
from fastfs._engines.geodesics import shortest_paths
from fastfs._engines.points import Coordinates, Points, check_distances, check_symmetric
from fastfs._kernels.stress import guttman_rows, place_rows
from fastfs.extraction._classical_mds import ClassicalMDS
from fastfs.extraction._embedding import Embedding, blend_near

_ROUNDING = 1e-12
_COLLAPSED = 5e-3


class _Stress:
    """One step of SMACOF at a time. ``weights`` is None for all ones."""

    def __init__(
        self, D: np.ndarray, weights: np.ndarray | None, by_rank: bool, workers: Workers
    ) -> None:
        n = len(D)
        self.targets, self.workers, self.by_rank, self.factor = D, workers, by_rank, None
        self.weights = np.empty((n, 0)) if weights is None else weights
        self.total = float(np.vdot(D, D if weights is None else D * weights)) / 2
        if weights is not None:
            laplacian = weights.mean() - weights
            laplacian.flat[:: n + 1] += weights.sum(axis=1)
            self.factor = linalg.cho_factor(laplacian, overwrite_a=True, check_finite=False)
        if by_rank:
            self.pair_weights = (
                np.ones(n * (n - 1) // 2) if weights is None else squareform(weights, checks=False)
            )
            known = np.where(self.pair_weights > 0, squareform(D, checks=False), 0)
            self.levels, self.ranks = np.unique(known, return_inverse=True)
            self.masses = np.bincount(self.ranks, self.pair_weights) + 1e-300
            self.quartile = np.searchsorted(self.masses.cumsum(), self.masses.sum() / 4)

    def closeness(self) -> float:
        """The last step's lower quartile of the disparities, over their root mean square."""
        if not self.by_rank or not self.total:
            return 1.0
        return float(self.disparities[self.quartile] / np.sqrt(self.total / self.masses.sum()))

    def step(self, Z: np.ndarray) -> tuple[float, np.ndarray]:
        """The stress at Z, and the Guttman transform, whose stress is no higher."""
        if (
            self.by_rank
        ):  # the rising function of the dissimilarities that fits best, at a fixed size
            means = np.bincount(self.ranks, pdist(Z) * self.pair_weights) / self.masses
            fitted = isotonic_regression(means, weights=self.masses).x
            self.disparities = fitted * np.sqrt(self.total / (self.masses @ fitted**2 + 1e-300))
            self.targets = squareform(self.disparities[self.ranks])
        n, pulls, columns = len(Z), np.empty(Z.shape), np.ascontiguousarray(Z.T)

        def add_up(rows: slice) -> float:
            return guttman_rows(
                columns, Z[rows], self.targets[rows], self.weights[rows], np.empty(n), pulls[rows]
            )

        stress = sum(self.workers.map(add_up, spans(n, min(n / 6 + 1, 2e7 / n)), 0.6 * n * n)) / 2
        moved = (
            pulls / n
            if self.factor is None
            else linalg.cho_solve(self.factor, pulls, check_finite=False)
        )
        return stress, np.ascontiguousarray(moved)


class MDS(Embedding):
    """Place rows so that their distances d match their dissimilarities, from a classical start.

    Each step takes O(n^2) time, and it holds the n x n dissimilarities. Steps gather momentum,
    which is dropped whenever the stress would rise. NaN in precomputed input is a missing pair.

    Parameters
    ----------
    n_components : int, default=2
    stress : {"metric", "nonmetric", "sammon"}, default="metric"
        Over pairs: the sum of w (d - delta)^2; Kruskal's stress-1, which keeps only the order of
        the dissimilarities; or the sum of w (d - delta)^2 / delta over the sum of w delta.
    max_iter : int, default=1000
    tol : float, default=1e-6
        Stop when a step lowers the stress by less than this share.
    $shared

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    stress_ : float
        Of ``embedding_``.
    n_iter_ : int

    Examples
    --------
    >>> D = [[0, 3, 4], [3, 0, 5], [4, 5, 0]]
    >>> round(MDS(metric="precomputed").fit(D).stress_, 9)
    0.0
    """

    _rules = {**Embedding._rules, "stress": one_of("metric", "nonmetric", "sammon")}

    def __init__(
        self,
        n_components: int = 2,
        *,
        stress: str = "metric",
        max_iter: int = 1000,
        tol: float = 1e-6,
        metric: str = "euclidean",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.stress = stress
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, weights: Any = None) -> Self:
        """Place the rows of X. ``weights`` is a symmetric matrix with one for each pair."""
        table = self._start_fit(X)
        n = table.shape[0]
        n_matrices = (
            2
            + 3 * (weights is not None or self.stress != "metric")
            + 2 * (self.stress == "nonmetric")
        )
        require_memory(
            8 * n_matrices * n * n, f"MDS of {n:,} rows", "Fit on a sample and transform the rest."
        )
        if weights is not None:
            weights = np.array(weights, np.float64)
            if weights.shape != (n, n) or not ((weights >= 0) & (weights < np.inf)).all():
                raise ValueError(f"weights must be {n} x {n} finite numbers, none negative.")
            check_symmetric(weights)
        return self._fit_table(table, weights=weights)

    def _check(self, table: Table, square: bool) -> None:
        if self._precomputed:
            check_distances(table, square, allow_missing=True)
        else:
            table.require_finite()

    def _weigh(self, D: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
        """Dissimilarities with zeros for the gaps, and weights that allow for those and Sammon."""
        missing = np.isnan(D)
        if missing.any():
            D, weights = np.where(missing, 0, D), ~missing * (1.0 if weights is None else weights)
        if self.stress == "sammon":
            weights = np.divide(
                1.0 if weights is None else weights, D, out=np.zeros(D.shape), where=D > 0
            )
        return D, weights

    def _embed(self, points: Points, weights: Any = None) -> np.ndarray:
        n, workers = len(points), self._workers
        start = points.X if isinstance(points, Coordinates) else points.D
        D = points.distances(points.as_queries(slice(None)), self._workers)
        if self.stress == "sammon":  # copies but for rounding would outweigh all other pairs
            D = np.where(_ROUNDING * np.nanmax(D) > D, 0, D)
        D, weights = self._weigh(D, weights)
        np.fill_diagonal(D, 0)
        if weights is not None and D.any():
            np.fill_diagonal(weights, 0)
            unknown = (weights == 0) & ((D > 0) | np.isnan(start) if self._precomputed else D > 0)
            np.fill_diagonal(unknown, False)
            if unknown.any():  # start from the shortest ways round the unknown pairs
                known = sparse.csr_array(np.where(unknown, 0, D + 1e-300))
                if connected_components(known, directed=False)[0] > 1:
                    raise ValueError("The known pairs leave some rows unconnected to the others.")
                start = (
                    np.where(unknown, shortest_paths(known, None, workers), D)
                    if self._precomputed
                    else start
                )
        with silence():
            classical = ClassicalMDS(
                self.n_components, n_landmarks=None, metric=self.metric, n_jobs=self.n_jobs
            )
            Z = np.ascontiguousarray(classical.fit(start).embedding_)
        problem = _Stress(D, weights if D.any() else None, self.stress == "nonmetric", workers)
        Z, stress = self._descend(problem, Z)
        self._points = points if isinstance(points, Coordinates) else None
        self._curve = None
        self.stress_ = stress / (problem.total or 1) if self.stress == "sammon" else stress
        if problem.by_rank:
            problem.step(Z)
            d, fitted = pdist(Z), problem.disparities[problem.ranks]
            w = problem.pair_weights
            self.stress_ = (
                float(
                    np.sqrt(
                        max(1 - (w @ (d * fitted)) ** 2 / (w @ d**2 * (w @ fitted**2) + 1e-300), 0)
                    )
                )
                if D.any()
                else 0.0
            )
            kept = np.unique(np.linspace(0, len(problem.levels) - 1, 2 * n).astype(np.intp))
            self._curve = problem.levels[kept], problem.disparities[kept]
        return Z

    def _descend(self, problem: _Stress, Z: np.ndarray) -> tuple[np.ndarray, float]:
        stress, moved = problem.step(Z)
        previous, streak, collapsed = moved, 0, min(problem.closeness() / 10, _COLLAPSED)
        with progress_bar(self.verbose, None, "steps") as advance:
            for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
                trial = moved + streak / (streak + 3) * (moved - previous)
                new, onward = problem.step(trial)
                advance()
                small = stress - new <= self.tol * stress + 1e-24 * problem.total
                if new <= stress:
                    Z, stress, previous, moved = trial, new, moved, onward
                    if problem.closeness() < collapsed:
                        message = (
                            "Nonmetric MDS stopped, as it was shrinking groups of rows to points. "
                            "Far outliers or clusters cause this. Fit each group alone."
                        )
                        warn(message, UserWarning, stacklevel=5)
                        return Z, stress
                if small and not streak:  # only a plain step shows that nothing is left to gain
                    return Z, stress
                streak = 0 if small else streak + 1
        if stress > 1e-9 * problem.total:
            warn(
                f"MDS stopped at max_iter={self.max_iter}, with the stress still falling.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return Z, stress

    def _place(self, Q: Any) -> np.ndarray:
        n, columns = len(self.embedding_), np.ascontiguousarray(self.embedding_.T)

        def place(rows: slice) -> np.ndarray:
            given = (
                Q[rows] if self._points is None else self._points.distances(Q[rows], self._workers)
            )
            if np.isnan(given).all(axis=1).any():
                raise ValueError("A new row has no known dissimilarity.")
            nearest = np.nanargmin(given, axis=1)
            D, weights = self._weigh(given, None)
            D = (
                D
                if self._curve is None
                else np.interp(D, *self._curve) + np.maximum(D - self._curve[0][-1], 0)
            )
            points = self.embedding_[nearest]
            weights = np.ones(D.shape) if weights is None else weights + 1e-300
            place_rows(
                columns,
                points,
                np.ascontiguousarray(D),
                weights,
                np.empty(n),
                np.empty((2, len(columns))),
            )
            closest = np.partition(np.nan_to_num(given, nan=np.inf), 1, axis=1)[:, :2]
            return blend_near(points, self.embedding_[nearest], closest)

        return np.concatenate(
            self._workers.map(
                place, spans(Q.shape[0], max((1 << 18) // n, 16)), 30.0 * Q.shape[0] * n, blas=True
            )
        )
