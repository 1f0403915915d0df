"""Locally linear embedding and two of its variants."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.params import POSITIVE, one_of
from fastfs._core.threads import spans
from fastfs._engines.graph import undirected
from fastfs._engines.graph_eigen import bottom_eigenpairs
from fastfs._engines.points import Points
from fastfs._kernels.graphs import barycentres
from fastfs.extraction._graph import GraphEmbedding

_TENSION = 0.01


def _weights(grams: np.ndarray, reg: float) -> np.ndarray:
    out = np.empty(grams.shape[:2])
    barycentres(grams, reg, np.empty(grams.shape[1:]), out)
    return out


class LLE(GraphEmbedding):
    """Keep each row the same mix of its neighbours that it was (Roweis and Saul 2000).

    The cost is the neighbour search, O(n k^2 (p + k)) for the local fits, and one sparse
    factorisation.

    Parameters
    ----------
    n_components : int, default=2
    $shared
    method : {"standard", "modified", "ltsa"}, default="standard"
        "modified" keeps several mixes for each row (Zhang and Wang 2006), and "ltsa" aligns local
        tangent spaces (Zhang and Zha 2004).
    reg : float, default=1e-3
        The ridge of each local fit, as a share of its trace.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
    reconstruction_error_ : float
        Their sum.

    Examples
    --------
    >>> import numpy as np
    >>> t = np.linspace(0, 5, 100)
    >>> Z = LLE(1, n_neighbors=4).fit_transform(np.column_stack([np.cos(t), np.sin(t)]))
    >>> round(abs(float(np.corrcoef(Z[:, 0], t)[0, 1])), 2)
    1.0
    """

    _rules = {
        **GraphEmbedding._rules,
        "method": one_of("standard", "modified", "ltsa"),
        "reg": POSITIVE,
    }
    _keeps_distances = True

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        method: str = "standard",
        reg: float = 1e-3,
        metric: str = "euclidean",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.method = method
        self.reg = reg
        self.metric = metric
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_size(self, n: int) -> None:
        least = (
            self.n_components
            + {"standard": -self.n_components, "modified": 1, "ltsa": 2}[self.method]
        )
        if self._k < least:
            raise ValueError(
                f"method={self.method!r} needs n_neighbors of at least {least}, and more rows."
            )

    def _embed_graph(self, nodes: Points, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        n, k = rows.shape
        bridges = self._bridges(nodes, rows, max(k, 2), closed_only=True)
        centres = np.arange(n)
        members = rows
        if self.method == "ltsa":  # here a patch holds only its members, so the row must be one
            lonely = np.flatnonzero(np.bincount(rows.ravel(), minlength=n) == 0)
            centres, members = np.concatenate([centres, lonely]), np.vstack([members, rows[lonely]])
            members[n:, -1] = centres[n:]
        blocks = spans(len(centres), 2048)
        cost = 1.0 * members.size * k * (k + self.n_features_in_ / 4)

        def grams(some: slice) -> np.ndarray:
            return self._points.local_grams(self._points.as_queries(centres[some]), members[some])

        patches = np.column_stack([centres, members])
        if self.method == "standard":
            weights = np.concatenate(
                self._workers.map(lambda some: _weights(grams(some), self.reg), blocks, cost)
            )
            cells = np.column_stack([np.ones(len(weights)), -weights]).ravel()
            residuals = sparse.csr_array(
                (cells, patches.ravel(), np.arange(0, cells.size + 1, k + 1)), (len(patches), n)
            )
            M = residuals.T @ residuals
        else:
            if self.method == "ltsa":
                patches = members
                terms = np.concatenate(
                    self._workers.map(
                        lambda some: self._off_tangent(grams(some)), blocks, 10 * cost
                    )
                )
            else:
                parts = self._workers.map(
                    lambda some: self._local_spectra(grams(some)), blocks, 10 * cost
                )
                terms = self._several_mixes(*map(np.concatenate, zip(*parts, strict=True)))
            places = np.broadcast_arrays(patches[:, :, None], patches[:, None])
            M = sparse.csr_array((terms.ravel(), (places[0].ravel(), places[1].ravel())), (n, n))
        if len(bridges.starts):
            # A group of rows that mix only one another is free to shrink to a point. A weak spring
            # along every link, bridges too, spreads the stretch over all the pieces.
            W = undirected(rows, np.ones(rows.shape), bridges, np.ones(len(bridges.starts)))
            M = M + _TENSION * M.diagonal().mean() / k * (sparse.diags_array(W.sum(axis=1)) - W)
        self.eigenvalues_, vectors = bottom_eigenpairs(
            M, np.ones(n), self.n_components, 1e-14 * M.diagonal().mean(), self._workers
        )
        self.reconstruction_error_ = float(self.eigenvalues_.sum())
        return vectors

    def _off_tangent(self, grams: np.ndarray) -> np.ndarray:
        """The projection onto what a constant and the tangent coordinates leave unexplained."""
        k = grams.shape[1]
        contrasts = np.linalg.svd(np.ones((1, k)))[2][1:].T
        others = (
            contrasts
            @ np.linalg.eigh(contrasts.T @ grams @ contrasts)[1][..., : k - 1 - self.n_components]
        )
        return others @ others.transpose(0, 2, 1)

    def _local_spectra(self, grams: np.ndarray) -> tuple[np.ndarray, ...]:
        return *np.linalg.eigh(grams), _weights(grams, self.reg)

    def _several_mixes(
        self, values: np.ndarray, vectors: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Each patch's sum of squared residuals over as many mixes as its near-null space holds."""
        k, d = weights.shape[1], self.n_components
        small = np.cumsum(values * (values > 1e-13 * values[:, -1:]), axis=1)
        ratios = small[:, :-1] / (small[:, -1:] - small[:, :-1] + 1e-300)
        counts = np.clip((ratios < np.median(ratios[:, k - d - 1]) + 1e-300).sum(axis=1), 1, k - 1)
        used = np.arange(k) < counts[:, None]
        V = vectors * used[:, None]
        sums = V.sum(axis=1)
        shares = np.linalg.norm(sums, axis=1, keepdims=True) / np.sqrt(counts)[:, None]
        mirror = shares * used - sums
        lengths = np.linalg.norm(mirror, axis=1, keepdims=True)
        mirror /= np.where(lengths > 1e-12, lengths, np.inf)
        mixes = (
            V
            - 2 * (V @ mirror[..., None]) * mirror[:, None]
            + ((1 - shares) * weights)[..., None] * used[:, None]
        )
        residuals = np.concatenate([-1.0 * used[:, None], mixes], axis=1)
        return residuals @ residuals.transpose(0, 2, 1)

    def _extend(self, Q: Any, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return np.einsum(
            "ik,ikc->ic", _weights(self._points.local_grams(Q, rows), self.reg), self._nodes[rows]
        )
