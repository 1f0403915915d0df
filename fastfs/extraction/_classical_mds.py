"""Classical scaling: coordinates from distances, by one eigenproblem."""

from typing import Any

import numpy as np

from fastfs._core.threads import Workers, spans
from fastfs._engines.axes import principal_axes
from fastfs._engines.centred import Centred
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.moments import moments
from fastfs._engines.points import Distances, Points
from fastfs._engines.symmetric import Spectrum, centred_spectrum
from fastfs.extraction._embedding import Embedding, warn_of_lost_components

_LANDMARKS = 1000


def scale_distances(D: np.ndarray, k: int, workers: Workers) -> Spectrum:
    """The top eigenpairs of the double-centred -D^2 / 2, with no copy of D."""
    return centred_spectrum(lambda i, j: np.square(D[i, j]), len(D), k, workers, False, -0.5)


def triangulate(distances: np.ndarray, means: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Gower's formula: positions from distances to the rows that were scaled."""
    return (-0.5 * distances**2 - means) @ projection


class ClassicalMDS(Embedding):
    """Torgerson's scaling: the largest eigenpairs of the double-centred squared distances.

    On rows it is PCA, and costs the same. On distances it takes O(n^2) time for each of a few
    passes, and no further n x n memory.

    Parameters
    ----------
    n_components : int, default=2
    n_landmarks : int, "auto" or None, default="auto"
        Scale this many random rows, and place the rest by their distances to them. "auto" takes
        1,000 above 20,000 rows of precomputed distances, and is otherwise exact.
    metric : {"euclidean", "precomputed"}, default="euclidean"
        With "precomputed", ``transform`` takes each new row's distances to the training rows.
    n_jobs : int, optional
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
        A component whose eigenvalue is not positive is zero.
    n_landmarks_ : int or None

    Examples
    --------
    >>> D = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(D).round(6).tolist()
    [[-2.0], [-1.0], [3.0]]
    """

    _nests = True
    _looks_up = _keeps_rows = False

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_landmarks: int | str | None = "auto",
        metric: str = "euclidean",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _computable(self, X: Any, copy: bool = False) -> Any:
        as_it_is = isinstance(X, np.ndarray) and not self._precomputed  # kernels convert as they go
        return X if as_it_is else super()._computable(X, copy)

    def _embed(self, points: Points) -> np.ndarray:
        k, workers = self.n_components, self._workers
        exact = self.n_landmarks == "auto" and not self._precomputed
        self._landmarks = self._draw_landmarks(2 if exact else len(points), _LANDMARKS, 0)
        if isinstance(points, Distances):
            D = (
                points.D
                if self._landmarks is None
                else points.D[self._landmarks[:, None], self._landmarks]
            )
            spectrum = scale_distances(D, k, workers)
            warn_of_lost_components(spectrum)
            self.eigenvalues_ = spectrum.values
            self._means = spectrum.means
            self._projection = spectrum.projection()
            return spectrum.positions() if self._landmarks is None else self._place(points.D)
        X = points.X if self._landmarks is None else points.X[self._landmarks]
        found = moments(X, "diagonal", workers)
        values, axes = principal_axes(
            Centred(X, found.means, workers), min(k, *X.shape), found.squares.sum()
        )
        self.eigenvalues_, self._projection = np.zeros(k), np.zeros((len(axes), k))
        self.eigenvalues_[: len(values)], self._projection[:, : len(values)] = values, axes
        self._means = found.means
        Z = self._place(points.X)
        signed = fix_signs(Z.copy())  # the rule that the route through distances follows
        self._projection *= np.where((signed * Z).sum(axis=0) < 0, -1, 1)
        return signed

    def _place(self, Q: Any) -> np.ndarray:
        if not self._precomputed:
            return Centred(Q, self._means, self._workers).times(self._projection)
        columns = slice(None) if self._landmarks is None else self._landmarks
        blocks = spans(len(Q), (1 << 17) // len(self._means))
        return np.concatenate(
            self._workers.map(
                lambda rows: triangulate(Q[rows, columns], self._means, self._projection),
                blocks,
                Q.size,
                blas=True,
            )
        )
