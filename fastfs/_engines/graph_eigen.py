"""The smallest eigenpairs of a graph's sparse matrix, mostly by shift and invert."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.dense_eigen import dense_eigenpairs
from fastfs._engines.eigen import prefers_dense, top_by_products
from fastfs._engines.sparse_factor import SparseFactor, require_room

_WIDEST_CUT, _MOST_DENSE = 1200, 4000
_WIDEST_SPAN = 1e7


def _sweep(M: Any) -> tuple[np.ndarray, int]:
    """Each node's turn in a breadth-first search, and the search's longest queue.

    A factor has a dense block about that wide.
    """
    graph = csr_array((M.data, M.indices.astype(np.intc), M.indptr.astype(np.intc)), M.shape)
    order, parents = breadth_first_order(graph, 0)
    turns = np.full(M.shape[0], -1)
    turns[order] = np.arange(len(order))
    turns[turns < 0] = np.arange(len(order), len(turns))
    return turns, (turns[order[1:]] - turns[parents[order[1:]]]).max(initial=0)


def _bottom_of_dense(M: np.ndarray, null: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = dense_eigenpairs(-M - 2 * abs(M).sum(axis=1).max() * np.outer(null, null), k)
    return -values, vectors


def bottom_eigenpairs(
    M: Any, null: np.ndarray, k: int, shift: float, workers: Workers, ceiling: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The k smallest eigenpairs of a sparse semidefinite M, apart from its known null vector.

    With a ``ceiling`` on the eigenvalues, a graph too tangled to factorise is only multiplied by.
    """
    n = M.shape[0]
    null = null / np.linalg.norm(null)
    if prefers_dense(n, k):
        return _bottom_of_dense(M.toarray(), null, k)
    turns, widest = _sweep(M)
    # A tangled graph's eigenvalues lie close together, and take more steps to part.
    if n <= _MOST_DENSE and k > n / (40 if widest > n / 3 else 20):
        return _bottom_of_dense(M.toarray(), null, k)
    known, found = null[None], np.empty(0)

    def deflate(V: np.ndarray) -> np.ndarray:
        return V - np.dot((known @ V).T, known).T

    if ceiling and widest > max(_WIDEST_CUT, 15 * np.sqrt(n)):
        rows = CompressedRows(M.tocsr())
        with serial_blas():
            values, vectors = top_by_products(
                lambda V: ceiling * deflate(V) - rows.times(V, workers), n, k, tol=1e-9
            )
        return ceiling - values, vectors
    require_room(widest**2, n)  # a first estimate, as the exact count takes time
    factor = SparseFactor(M, turns, workers)
    while len(found) < k:  # eigenvalues far above the least are lost in its rounding, and redone
        shift = factor.factorise(shift)
        with serial_blas():
            inverses, vectors = top_by_products(
                lambda V: deflate(factor.solve(deflate(V))), n, k - len(found), 1e-8, spare=1
            )
        sure = slice(1 + np.count_nonzero(inverses[1:] > inverses[0] / _WIDEST_SPAN))
        found = np.append(found, 1 / inverses[sure] - shift)
        known, shift = np.vstack([known, vectors.T[sure]]), 1e-3 * _WIDEST_SPAN / inverses[0]
    return found, known[1:].T.copy()
