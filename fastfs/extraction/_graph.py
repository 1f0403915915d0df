"""Isomap and Laplacian eigenmaps, and what they share with LLE."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastfs._core.limits import require_memory
from fastfs._core.notices import warn
from fastfs._core.params import NONE, POSITIVE, one_of
from fastfs._core.threads import Workers, spans
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.geodesics import shortest_paths
from fastfs._engines.graph import NO_LINKS, Links, bridge, directed, undirected
from fastfs._engines.graph_eigen import bottom_eigenpairs
from fastfs._engines.points import Distances, Points
from fastfs.extraction._classical_mds import scale_distances, triangulate
from fastfs.extraction._embedding import METRIC_DOC, Embedding, blend_near

_LANDMARKS = 128


class GraphEmbedding(Embedding):
    """An embedding of the neighbour graph, in which identical rows are one node."""

    _shared_doc = f"""n_neighbors : int, default=10
        Disconnected pieces of the graph are bridged by their shortest links, with a warning.
    {METRIC_DOC}"""

    n_neighbors: int

    def _embed(self, points: Points) -> np.ndarray:
        twins = points.twins()
        firsts = np.flatnonzero(twins == np.arange(len(twins)))
        if len(firsts) <= self.n_components:
            raise ValueError(f"X has {len(firsts)} distinct row(s), too few for n_components.")
        self._points = points if len(firsts) == len(twins) else points.take(firsts)
        self._k = min(self.n_neighbors, len(firsts) - 1)
        self._check_size(len(firsts))
        nodes = self._points.for_many_searches(self._workers)
        self._nodes = self._embed_graph(nodes, *nodes.neighbours(self._k, self._workers))
        if isinstance(self._points, Distances):  # the caller may change theirs
            self._points = Distances(
                self._points.D.copy() if self._keeps_distances else np.empty((0, 0)), firsts
            )
        return self._nodes[np.searchsorted(firsts, twins)]

    _keeps_distances = False

    def _check_size(self, n: int) -> None:
        """Refuse, before the neighbour search, what would not fit."""

    @abstractmethod
    def _embed_graph(
        self, nodes: Points, rows: np.ndarray, distances: np.ndarray
    ) -> np.ndarray: ...

    @abstractmethod
    def _extend(self, Q: Any, rows: np.ndarray, distances: np.ndarray) -> np.ndarray: ...

    def _bridges(
        self, nodes: Points, rows: np.ndarray, least: int, closed_only: bool = False
    ) -> Links:
        """Links between the graph's pieces, or between the groups that no link leads out of."""
        graph = directed(rows, np.ones(rows.shape))
        count, pieces = connected_components(graph, connection="strong" if closed_only else "weak")
        if count == 1:
            return NO_LINKS
        members = np.flatnonzero(
            ~np.isin(pieces, pieces[(pieces[rows] != pieces[:, None]).any(axis=1)])
        )
        labels, pieces = np.unique(pieces[members], return_inverse=True)
        if len(labels) == 1:
            return NO_LINKS
        message = (
            f"The neighbour graph has {len(labels)} pieces, now bridged by their shortest links."
        )
        warn(message, UserWarning, stacklevel=6)
        links = bridge(
            nodes if len(members) == len(rows) else nodes.take(members),
            pieces,
            least,
            Workers(self._workers.n_jobs),
        )
        return Links(members[links.starts], members[links.ends], links.lengths)

    def _place(self, Q: Any) -> np.ndarray:
        rows, distances = self._points.nearest(Q, self._k, self._workers)
        blocks = spans(len(rows), self._rows_at_once())
        cost = 1e7 * len(rows) / self._rows_at_once()
        Z = np.concatenate(
            self._workers.map(
                lambda some: self._extend(Q[some], rows[some], distances[some]),
                blocks,
                cost,
                blas=True,
            )
        )
        return blend_near(Z, self._nodes[rows[:, 0]], distances)

    def _rows_at_once(self) -> int:
        return 4096


class Isomap(GraphEmbedding):
    """Classical scaling of the shortest paths in the neighbour graph (Tenenbaum et al. 2000).

    An exact fit takes about O(n^2 log n) time and holds one n x n array. With m landmarks it
    takes O(mn log n) time and O(mn) memory.

    Parameters
    ----------
    n_components : int, default=2
    $shared
    n_landmarks : int, "auto" or None, default="auto"
        Find paths from this many random rows only. "auto" is exact up to 20,000 rows, and takes
        128 above. None is always exact.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
    dist_matrix_ : ndarray
        Path lengths from the landmarks, or from all distinct rows, to all distinct rows.
    n_landmarks_ : int or None

    Examples
    --------
    >>> import numpy as np
    >>> angles = np.linspace(0, 5, 100)
    >>> arc = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> Z = Isomap(1, n_neighbors=2).fit_transform(arc)
    >>> round(float(np.ptp(Z)), 2)
    5.0
    """

    _nests = True

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        n_landmarks: int | str | None = "auto",
        metric: str = "euclidean",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_size(self, n: int) -> None:
        self._landmarks = self._draw_landmarks(n, _LANDMARKS, 8)
        require_memory(
            8 * n * (self.n_landmarks_ or 0), "The paths from the landmarks", "Lower n_landmarks."
        )

    def _embed_graph(self, nodes: Points, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        # One link keeps a piece its size, and more could cut a corner.
        bridges, landmarks = self._bridges(nodes, rows, 1), self._landmarks
        graph = undirected(rows, distances + 1e-300, bridges, bridges.lengths + 1e-300)
        if landmarks is None:
            D = shortest_paths(graph, None, self._workers)
            spectrum = scale_distances(D, self.n_components, self._workers)
        else:  # numbering neighbours alike keeps each search in the cache
            order = sparse.csgraph.breadth_first_order(graph, 0, return_predecessors=False)
            places = np.argsort(order)
            D = shortest_paths(graph[order][:, order], places[landmarks], self._workers)
            self._workers.run(
                lambda row: np.copyto(D[row], D[row].take(places)), range(len(D)), 3 * D.size
            )
            spectrum = scale_distances(D[:, landmarks], self.n_components, self._workers)
        self.dist_matrix_, self.eigenvalues_ = D, spectrum.values
        self._means, self._projection = spectrum.means, spectrum.projection()
        if landmarks is None:
            return spectrum.positions()
        return np.concatenate(
            [
                triangulate(D[:, some].T, self._means, self._projection)
                for some in spans(len(rows), 1024)
            ]
        )

    def _rows_at_once(self) -> int:
        return max((1 << 16) // len(self._means), 1)

    def _extend(self, Q: Any, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        D = self.dist_matrix_ if self._landmarks is None else self.dist_matrix_.T
        paths = np.full((len(rows), D.shape[1]), np.inf)
        for neighbour, distance in zip(rows.T, distances.T, strict=True):
            through = D[neighbour]
            through += distance[:, None]
            np.minimum(paths, through, out=paths)
        return triangulate(paths, self._means, self._projection)


class LaplacianEigenmaps(GraphEmbedding):
    """The smoothest functions on the neighbour graph: L f = lambda D f (Belkin and Niyogi 2003).

    Two rows are linked if either is among the other's neighbours. The cost is the neighbour
    search and one sparse factorisation.

    Parameters
    ----------
    n_components : int, default=2
    $shared
    weights : {"binary", "heat"}, default="binary"
        1, or exp(-gamma d^2).
    gamma : float, optional
        The default is one over the neighbours' mean d^2, with no weight below 0.01, so that a
        few stray rows cannot come loose.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Scaled so that f' D f = 1.
    eigenvalues_ : ndarray of shape (n_components,)
    affinity_matrix_ : sparse array
        Over the distinct rows.

    Examples
    --------
    >>> import numpy as np
    >>> Z = LaplacianEigenmaps(1, n_neighbors=2).fit_transform(np.arange(30)[:, None])
    >>> bool((np.diff(Z[1:-1, 0]) < 0).all())
    True
    """

    _nests = True
    _rules = {**Embedding._rules, "weights": one_of("binary", "heat"), "gamma": NONE | POSITIVE}

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        weights: str = "binary",
        gamma: float | None = None,
        metric: str = "euclidean",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.gamma = gamma
        self.metric = metric
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _weigh(self, distances: np.ndarray) -> np.ndarray:
        if self.weights == "binary":
            return np.ones(distances.shape)
        return np.maximum(np.exp(-self._gamma * distances**2), 1e-12 if self.gamma else 0.01)

    def _embed_graph(self, nodes: Points, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        self._gamma = self.gamma or 1 / np.mean(distances**2)
        bridges, weights = self._bridges(nodes, rows, max(self._k, 2)), self._weigh(distances)
        W = undirected(rows, weights, bridges, np.full(len(bridges.starts), weights.mean()))
        roots = np.sqrt(W.sum(axis=1))
        normalised = W.copy()
        normalised.data /= roots[W.indices] * np.repeat(roots, np.diff(W.indptr))
        laplacian = sparse.eye_array(len(roots), format="csr") - normalised
        ceiling = 2 if self.n_features_in_ > 3 else None  # few dimensions always factorise well
        self.eigenvalues_, vectors = bottom_eigenpairs(
            laplacian, roots, self.n_components, 1e-11, self._workers, ceiling
        )
        self.affinity_matrix_ = W
        return fix_signs(vectors / roots[:, None])

    def _extend(self, Q: Any, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        weights = self._weigh(distances)
        means = np.einsum("ik,ikc->ic", weights, self._nodes[rows]) / weights.sum(
            axis=1, keepdims=True
        )
        return means / np.maximum(
            1 - self.eigenvalues_, 0.5
        )  # as the training rows' equation has it
