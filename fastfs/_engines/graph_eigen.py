"""The smallest eigenpairs of a graph's sparse matrix, mostly by shift and invert."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import splu

from fastfs._core.limits import require_memory
from fastfs._core.threads import Workers, serial_blas, threads_to_factorise
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.eigen import dense_eigenpairs, prefers_dense, top_by_products

_WIDEST_CUT = 1200
_DENSE_CUT = 0.3  # of the nodes; with a wider cut, a sparse factor is all but full


def _widest_front(M: Any) -> int:
    """The longest queue of a breadth-first search. A factor has a dense block about that wide."""
    graph = csr_array((M.data, M.indices.astype(np.intc), M.indptr.astype(np.intc)), M.shape)
    order, parents = breadth_first_order(graph, 0)
    turns = np.empty(M.shape[0], np.intp)
    turns[order] = np.arange(len(order))
    return (turns[order[1:]] - turns[parents[order[1:]]]).max(initial=0)


def _solver(M: Any, dense: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Factorise a definite matrix. It needs no pivoting, and so keeps its symmetry."""
    if dense:
        n = M.shape[0]
        way_out = "Reduce the columns with PCA first, or fit on a sample of the rows."
        require_memory(8 * n * n, f"So tangled a graph of {n:,} rows", way_out)
        with threads_to_factorise(n):
            factor, failed = linalg.lapack.dpotrf(
                M.toarray().T, lower=True, overwrite_a=True, clean=False
            )
        if not failed:
            return lambda V: linalg.lapack.dpotrs(factor, V, lower=True)[0]
    return splu(
        M.T,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        relax=1,
        panel_size=2,
        options={"SymmetricMode": True, "Equil": False},
    ).solve


def bottom_eigenpairs(
    M: Any, null: np.ndarray, k: int, shift: float, workers: Workers, ceiling: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The k smallest eigenpairs of a sparse semidefinite M, apart from its known null vector.

    With a ``ceiling`` on the eigenvalues, a graph too tangled to factorise is only multiplied by.
    """
    n = M.shape[0]
    null = null / np.linalg.norm(null)
    if prefers_dense(n, k):
        dense = M.toarray()
        values, vectors = dense_eigenpairs(
            -dense - 2 * abs(dense).sum(axis=1).max() * np.outer(null, null), k
        )
        return -values, vectors

    def deflate(V: np.ndarray) -> np.ndarray:
        return V - np.outer(null @ V, null).T

    widest = _widest_front(M)
    tangled = widest > _DENSE_CUT * n
    if ceiling and (tangled or widest > max(_WIDEST_CUT, 15 * np.sqrt(n))):
        rows = CompressedRows(M.tocsr())
        with serial_blas():
            values, vectors = top_by_products(
                lambda V: ceiling * deflate(V) - rows.times(V, workers), n, k, tol=1e-9
            )
        return ceiling - values, vectors
    solve = _solver((M + shift * eye_array(n, format="csr")).tocsr(), tangled)
    with serial_blas():
        values, vectors = top_by_products(
            lambda V: deflate(solve(deflate(V))), n, k, tol=1e-8, spare=1
        )
    return 1 / values - shift, vectors
