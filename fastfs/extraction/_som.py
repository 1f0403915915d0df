"""Kohonen's self-organising map."""

from itertools import product
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastfs._core.limits import require_memory
from fastfs._core.params import FRACTION, NONE, POSITIVE, integer, one_of
from fastfs._core.progress import progress_bar
from fastfs._core.table import Table
from fastfs._core.threads import Workers, serial_blas, spans
from fastfs._engines.filling import fill_rows
from fastfs._engines.neighbours import Index
from fastfs._engines.points import dense
from fastfs._kernels.maps import add_to_nodes, train_online
from fastfs.extraction._base import Extractor
from fastfs.extraction._maps import SHAPE, principal_frame, spread_on_plane

_ADJACENT = 1.001


class SOM(Extractor):
    """A grid of prototypes that bends to the data while neighbours stay alike.

    A batch epoch moves each node to the mean of the rows, weighted by a Gaussian of the grid
    distance to each row's winner. It starts in the plane of the first two principal components.
    An epoch takes O(n p nodes) time; memory is O(nodes (nodes + p)).

    Parameters
    ----------
    shape : (int, int), default=(10, 10)
        Rows and columns. Node ``i * columns + j`` is in row i and column j.
    n_epochs : int, default=20
    topology : {"rectangular", "hexagonal", "toroidal"}, default="rectangular"
        A node's adjacent nodes are at distance 1: four of them, or six on a hexagonal grid, whose
        odd rows are shifted by a half. A toroidal grid is rectangular and wraps round.
    training : {"batch", "online"}, default="batch"
    sigma : float, optional
        The Gaussian's first width. The default is a quarter of the grid's longer side.
    final_sigma : float, default=0.8
        Its last width. Less fits the rows more closely, and more keeps the map smoother.
    learning_rate : float, default=0.3
        The first rate of online training.
    n_jobs : int, optional
    random_state : int, RandomState or None, default=0
        Orders the rows for online training.
    verbose : bool, default=False

    Attributes
    ----------
    codebook_ : ndarray of shape (n_nodes, n_features)
    grid_ : ndarray of shape (n_nodes, 2)
        The nodes' map coordinates, as (row, column).
    hits_, u_matrix_ : ndarray of shape ``shape``
        The training rows that each node won, and its mean distance to its adjacent nodes.
    quantization_error_, topographic_error_ : float
        On the training rows, or on the last batch of ``partial_fit``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> som = SOM((6, 4)).fit(load_iris().data)
    >>> som.codebook_.shape, int(som.hits_.sum())
    ((24, 4), 150)
    """

    _rules = {
        "shape": SHAPE,
        "n_epochs": integer(0),
        "topology": one_of("rectangular", "hexagonal", "toroidal"),
        "training": one_of("batch", "online"),
        "sigma": NONE | POSITIVE,
        "final_sigma": POSITIVE,
        "learning_rate": FRACTION,
    }
    _takes_sparse = True
    _widths: tuple[float, float]

    def __init__(
        self,
        shape: tuple[int, int] = (10, 10),
        *,
        n_epochs: int = 20,
        topology: str = "rectangular",
        training: str = "batch",
        sigma: float | None = None,
        final_sigma: float = 0.8,
        learning_rate: float = 0.3,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.shape = shape
        self.n_epochs = n_epochs
        self.topology = topology
        self.training = training
        self.sigma = sigma
        self.final_sigma = final_sigma
        self.learning_rate = learning_rate
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on X, an array, data frame or sparse matrix. y is ignored."""
        table = self._start(X)
        n, batch = table.shape[0], self.training == "batch"
        random = None if batch else check_random_state(self.random_state)
        squares = None if batch else self._grid_squares(self.grid_)
        with progress_bar(self.verbose, self.n_epochs, "epochs") as advance, serial_blas():
            first, last = self._widths
            for width in np.geomspace(last, first, self.n_epochs)[::-1]:
                if random is None:
                    self._batch_epoch(table.values, width)
                else:
                    self._online(
                        table.values, random.permutation(n), squares, n * self.n_epochs / 5
                    )
                advance()
        if batch:
            self._n_seen = n * self.n_epochs
        self.hits_ = self._assess(table)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train online on these rows, in their order. The first call also sets the start."""
        first = not self.__sklearn_is_fitted__()
        table = self._start(X) if first else self._read(self._new_rows(X))
        table.require_finite()
        self._online(
            table.values,
            np.arange(table.shape[0]),
            self._grid_squares(self.grid_),
            10 * len(self.grid_),
        )
        self.hits_ = self._assess(table) + (0 if first else self.hits_)
        return self

    def _start(self, X: Any) -> Table:
        table = self._start_fit(X, 1)
        n_nodes = self.shape[0] * self.shape[1]
        require_memory(
            32 * n_nodes * (n_nodes + table.shape[1]),
            f"A map of {n_nodes:,} nodes",
            "Use a smaller shape.",
        )
        mean, axes, variances, _ = principal_frame(table, 2, Workers(self.n_jobs))
        grid = np.indices(self.shape).reshape(2, -1).T.astype(np.float64)
        if self.topology == "hexagonal":
            grid = np.column_stack([grid[:, 0] * np.sqrt(0.75), grid[:, 1] + grid[:, 0] % 2 / 2])
        self.grid_, self.codebook_ = grid, mean + spread_on_plane(grid, axes, variances)
        self.n_components_, self._n_seen = 2, 0
        self._widths = (
            self.sigma or max(max(self.shape) / 4, self.final_sigma),
            min(self.final_sigma, self.sigma or np.inf),
        )
        return table

    def _grid_squares(self, points: np.ndarray) -> np.ndarray:
        """Squared map distances from some points to every node."""
        return self._map_squares(points[:, None], self.grid_)

    def _map_gaps(self, gaps: np.ndarray, side: int) -> np.ndarray:
        return np.minimum(gaps % side, -gaps % side) if self.topology == "toroidal" else gaps

    def _map_squares(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        gaps = [self._map_gaps(first[..., a] - second[..., a], self.shape[a]) for a in (0, 1)]
        down, across = (np.square(gap, out=gap) for gap in gaps)
        return np.add(down, across, out=down)

    def _over_winners(self, X: Any, k: int, work: Any, fold: Any) -> None:
        """Call ``work(block, nodes, distances)`` on each block, with its k nearest nodes."""
        index, workers = Index(self.codebook_, Workers(1), measure=k > 1), Workers(self.n_jobs)
        blocks = spans(X.shape[0], min(max((1 << 20) * X.shape[0] // (X.size + 1), 64), 2560))

        def run(rows: slice) -> Any:
            return work(X[rows], *index.query(X[rows], min(k, len(self.grid_))))

        workers.run(run, blocks, X.shape[0] * (500 + 0.01 * self.codebook_.size), fold=fold)

    def _batch_epoch(self, X: Any, width: float) -> None:
        n_nodes = len(self.grid_)
        totals = np.zeros((n_nodes, X.shape[1] + 1))
        centre = np.zeros(X.shape[1]) if sparse.issparse(X) else self.codebook_.mean(axis=0)

        def add_up(block: Any, nodes: np.ndarray, distances: np.ndarray) -> np.ndarray:
            if sparse.issparse(block):
                wins = sparse.csc_array(
                    (np.ones(len(nodes)), nodes[:, 0], np.arange(len(nodes) + 1)),
                    (n_nodes, len(nodes)),
                )
                sums = dense(wins @ block)
            else:
                sums = np.zeros((n_nodes, X.shape[1]))
                add_to_nodes(np.subtract(block, centre, order="C"), nodes.ravel(), sums)
            return np.column_stack([sums, np.bincount(nodes[:, 0], minlength=n_nodes)])

        self._over_winners(X, 1, add_up, totals.__iadd__)
        totals = self._smoothed(totals, width)
        reached = totals[:, -1] > 0  # a node that no row reaches keeps its prototype
        self.codebook_[reached] = centre + totals[reached, :-1] / totals[reached, -1:]

    def _smoothed(self, totals: np.ndarray, width: float) -> np.ndarray:
        """Gaussian sums over the grid. The weights factorise, so each axis is summed in turn."""
        (n_down, n_across), depth = self.shape, totals.shape[1]

        def weights(side: int, step: float, shift: float = 0) -> np.ndarray:
            """Between a line's nodes, with ours shifted. Each of the few gaps is weighed once."""
            gaps = self._map_gaps(step * np.arange(side - 1, -side, -1) + shift, side) / width
            # Further out, products of the weights would be slow denormal numbers.
            line = np.exp(-0.5 * np.minimum(gaps * gaps, 400)) * (abs(gaps) < 20)
            return line[np.arange(side - 1, -1, -1)[:, None] + np.arange(side)]

        hexagonal, cells = self.topology == "hexagonal", totals.reshape(n_down, n_across, -1)
        down, out = weights(n_down, np.sqrt(0.75) if hexagonal else 1), np.zeros(cells.shape)
        won: Any = cells[..., -1] > 0
        lines, places = won.any(axis=1).nonzero()[0], won.any(axis=0).nonzero()[0]
        period = 1 + hexagonal  # there, every other line is shifted by half a step
        for ours, theirs in product(range(period), repeat=2):
            some = lines[lines % period == theirs]
            winners = cells.take(some, axis=0).take(places, axis=1)
            sums = down[ours::period, some] @ winners.reshape(len(some), len(places) * depth)
            sums = sums.reshape(len(sums), len(places), depth)
            out[ours::period] += weights(n_across, 1, (ours - theirs) / 2)[:, places] @ sums
        return out.reshape(totals.shape)

    def _online(self, X: Any, order: np.ndarray, squares: Any, pace: float) -> None:
        """The width and the rate fall with the rows seen, on a scale of ``pace`` rows."""
        codebook, (first, last) = np.array(self.codebook_.T, order="C"), self._widths
        X = X.tocsr() if sparse.issparse(X) else X
        for some in spans(len(order), max(3e7 // codebook.size, 1)):
            age = (self._n_seen + np.arange(some.start, some.stop)) / pace
            block = np.ascontiguousarray(dense(X[order[some]]), dtype=np.float64)
            train_online(
                block,
                self.learning_rate / (1 + 2 * age),
                last + (first - last) * np.exp(-age),
                squares,
                codebook,
                np.empty(len(squares)),
            )
        self.codebook_, self._n_seen = np.ascontiguousarray(codebook.T), self._n_seen + len(order)

    def _measure(self, table: Table) -> tuple[float, float, np.ndarray]:
        """The quantisation error, the topographic error and the hits."""
        n_nodes = len(self.grid_)
        reach = _ADJACENT if self.topology == "hexagonal" else 2 * _ADJACENT
        totals = np.zeros(n_nodes + 2)

        def add_up(block: Any, nodes: np.ndarray, distances: np.ndarray) -> np.ndarray:
            squares = self._map_squares(self.grid_[nodes[:, 0]], self.grid_[nodes[:, -1]])
            torn = np.count_nonzero(squares > reach)
            return np.append(
                [distances[:, 0].sum(), torn], np.bincount(nodes[:, 0], minlength=n_nodes)
            )

        self._over_winners(table.values, 2, add_up, totals.__iadd__)
        return (
            float(totals[0] / table.shape[0]),
            float(totals[1] / table.shape[0]),
            totals[2:].astype(np.intp).reshape(self.shape),
        )

    def _assess(self, table: Table) -> np.ndarray:
        self.quantization_error_, self.topographic_error_, hits = self._measure(table)
        return hits

    def _checked(self, X: Any) -> Table:
        table = self._read(self._new_rows(X))
        table.require_finite()
        return table

    def quantization_error(self, X: Any) -> float:
        """The mean distance from the rows to their nodes."""
        return self._measure(self._checked(X))[0]

    def topographic_error(self, X: Any) -> float:
        """The share of rows whose two nearest nodes do not touch, by a side or a corner."""
        return self._measure(self._checked(X))[1]

    @property
    def u_matrix_(self) -> np.ndarray:
        check_is_fitted(self)
        squares = self._grid_squares(self.grid_)
        nodes, others = np.nonzero((squares > 0) & (squares < _ADJACENT))
        lengths = np.linalg.norm(self.codebook_[nodes] - self.codebook_[others], axis=1)
        counts = np.maximum(np.bincount(nodes, minlength=len(squares)), 1)
        return (np.bincount(nodes, lengths, len(squares)) / counts).reshape(self.shape)

    def _winners(self, table: Table) -> np.ndarray:
        parts: list[np.ndarray] = []
        self._over_winners(
            table.values, 1, lambda block, nodes, distances: nodes[:, 0], parts.append
        )
        return np.concatenate(parts)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest node."""
        return self._winners(self._checked(X))

    def transform(self, X: Any) -> np.ndarray:
        """The map coordinates of each row's nearest node."""
        table = self._checked(X)
        return self.grid_.astype(table.float_dtype)[self._winners(table)]

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The prototype of the node nearest to each pair of map coordinates."""
        Z = self._read_components(X)
        nodes = [self._grid_squares(Z[rows]).argmin(axis=1) for rows in spans(len(Z), 256)]
        codebook, winners = self.codebook_.astype(Z.dtype, copy=False), np.concatenate(nodes)
        return fill_rows(
            (len(Z), codebook.shape[1]),
            Z.dtype,
            lambda rows, out: codebook.take(winners[rows], axis=0, out=out, mode="clip"),
            Workers(self.n_jobs),
        )
