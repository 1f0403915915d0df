"""Exact Euclidean neighbours: by a KD-tree, by products of a few long rows, or by pair tiles."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from fastfs._core.threads import Workers, spans
from fastfs._engines.columns import row_major
from fastfs._engines.long_rows import are_few_and_long, least_in_rows, squares_between
from fastfs._engines.pair_space import DenseSpace, euclidean_space, has_whole_distances, sparse_unit
from fastfs._engines.pair_tiles import nearest_reference, search_nearest
from fastfs._kernels.graphs import sort_by_distance
from fastfs._kernels.pair_sides import sides

_QUERY_ROWS = 1 << 15
_FEW_REFERENCES = 4096
_MANY_QUERIES = 600  # these repay the packing of long rows, unless those are very long


def _suits_tree(X: Any) -> bool:
    """A tree wins once the rows far outnumber the cells that their dimensions make."""
    return not sparse.issparse(X) and X.shape[0] > 250 * 2.0 ** min(X.shape[1], 60)


def _nearest_of(squares: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    rows, least = least_in_rows(squares, k)
    return rows, np.sqrt(least)


class Index:
    """Rows made ready for searching. Results are (rows, distances), nearest first."""

    def __init__(self, X: Any, workers: Workers, measure: bool = True, n_queries: int = 0) -> None:
        """Without ``measure``, the rows may come in any order and the distances are void.

        ``n_queries`` counts the dense rows that will be looked up, if that is known.
        """
        self.measure = measure
        self.X, self.workers = X, workers
        self.tree: Any = None
        self.long = are_few_and_long(X) and (n_queries < _MANY_QUERIES or X.shape[1] > 6 * len(X))
        if _suits_tree(X):
            self.tree = KDTree(X, balanced_tree=False)
        elif not self.long:
            self.space, self.unit = euclidean_space(X, workers)
            self.rows = self.space.pack(np.arange(X.shape[0]), workers)

    @cached_property
    def squares(self) -> np.ndarray:
        """Between all the rows, if they are ``long``."""
        return squares_between(self.X, self.X, self.workers)

    def among_themselves(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's k nearest other rows."""
        n = self.X.shape[0]
        if self.long:
            squares = self.squares.copy()
            np.fill_diagonal(squares, np.inf)
            return _nearest_of(squares, k)
        if self.tree is None:
            return self._search(self.rows, self.rows, np.arange(n), k)
        order = self.tree.indices  # neighbouring queries then visit the same leaves
        rows, distances = np.empty((n, k + 1), np.intp), np.empty((n, k + 1))
        rows[order], distances[order] = self.query(self.X[order], k + 1)
        others = rows != np.arange(n)[:, None]
        others[others.all(axis=1), -1] = False
        return rows[others].reshape(n, k), distances[others].reshape(n, k)

    def query(self, Q: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        if self.tree is not None:

            def look_up(some: slice) -> Any:
                return self.tree.query(
                    Q[some].toarray() if sparse.issparse(Q) else Q[some], range(1, k + 1)
                )[::-1]

            parts = self.workers.map(
                look_up, spans(Q.shape[0], 4096), 200.0 * Q.shape[0] * k, label="neighbours"
            )
        elif self.long:
            parts = [
                _nearest_of(squares_between(Q[some], self.X, self.workers), k)
                for some in spans(Q.shape[0], 4096)
            ]
        else:
            height = (
                min(_QUERY_ROWS, max((1 << 23) // Q.shape[1], 256))
                if isinstance(self.space, DenseSpace)
                else _QUERY_ROWS
            )
            parts = [self._query_tiles(Q[some], k) for some in spans(Q.shape[0], height)]
        rows, distances = map(np.concatenate, zip(*parts, strict=True))
        return rows, distances

    def _query_tiles(self, Q: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        m, right = Q.shape[0], self.rows
        if isinstance(self.space, DenseSpace):
            Q = Q.toarray() if sparse.issparse(Q) else Q
            space = self.space.on(row_major(Q, self.workers, np.result_type(Q.dtype, np.float32)))
            return self._search(space.pack(np.arange(m), self.workers), right, np.full(m, -1), k)
        # Sparse diffs are capped at one unit, so the unit must cover the queries too.
        Q = sparse.csr_array(Q, dtype=np.float64)
        unit, exact = max(self.unit, sparse_unit(Q)), self.space.exact and has_whole_distances(Q)
        if unit > self.unit:
            right = replace(self.space, values=self.space.values * (self.unit / unit)).pack(
                right.ids, self.workers
            )
        rows, distances = self._search(
            replace(self.space, values=Q / unit, exact=exact).pack(np.arange(m), self.workers),
            right,
            np.full(m, -1),
            k,
        )
        return rows, distances * (unit / self.unit)

    def _search(
        self, left: Any, right: Any, own: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        one_group, cost = np.zeros(len(right.ids), np.intp), self.space.pair_cost
        if k == 1 and left is not right and len(right.ids) <= _FEW_REFERENCES:
            rows = nearest_reference(left, right, cost, self.workers)[:, None]
        else:
            batches = search_nearest(left, right, own, one_group, k, cost, self.workers)
            rows = np.concatenate(
                [found.rows[0, : len(found.targets), :k] for found in batches], dtype=np.intp
            )
        distances = np.zeros(rows.shape)
        if not self.measure:
            return rows, distances
        left, right = sides(left, right)

        def measure(some: slice) -> None:
            sort_by_distance(left, right, some.start, rows[some], distances[some])

        self.workers.run(
            measure, spans(len(rows), 1 + 1e5 // (k * cost * 20)), 60 * rows.size * cost
        )
        return rows, np.sqrt(distances) * self.unit
