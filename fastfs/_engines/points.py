"""Training rows as the nonlinear methods need them: as coordinates, or as given distances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.arrays import chain_ends
from fastfs._core.table import Table
from fastfs._core.threads import Workers, serial_blas, spans
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.long_rows import are_few_and_long, least_in_rows, squares_between
from fastfs._engines.neighbours import Index
from fastfs._engines.origin import moved_to, origin_of
from fastfs._engines.products import cross_products
from fastfs._kernels import graphs
from fastfs._kernels.sparse_products import add_csr_times_csr, add_row_squares, grouped_grams
from fastfs._kernels.symmetric import distances_from_products

_ALONE = Workers(1)
_GAP_CELLS = 1 << 18
_DENSE_PAIRS = 0.04  # where this share of a product's terms is not zero, BLAS is faster


def as_floats(X: Any, copy: bool = False) -> Any:
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=np.float64, copy=copy)
    return np.array(X, np.float64, order="C", copy=copy or None)


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray(order="C") if sparse.issparse(matrix) else matrix


def hash_rows(X: Any) -> np.ndarray:
    """Equal for identical rows of float64, and for others only by a chance of 2^-64."""
    out = np.empty(X.shape[0], np.uint64)
    if sparse.issparse(X):
        graphs.hash_sparse(X.indptr, X.indices, X.data.view(np.uint64), out)
    else:
        graphs.hash_dense(X.view(np.uint64), out)
    return out


def squared_norms(X: Any) -> np.ndarray:
    """Of the rows of a dense, CSR or CSC matrix."""
    if sparse.issparse(X):
        out = np.zeros(X.shape[0])
        add_row_squares(CompressedRows(X).arrays, X.format == "csr", out)
        return out
    if X.shape[1] <= 100:
        return np.einsum("ij,ij->i", X, X)
    # A longer dot product would wake BLAS's threads, which then spin on the pool's cores.
    return np.add.reduce([np.vecdot(X[:, some], X[:, some]) for some in spans(X.shape[1], 8192)])


def block_products(A: Any, B: Any, workers: Workers = _ALONE) -> np.ndarray:
    """A @ B.T as a dense array, for two blocks of rows."""
    if A is B and isinstance(A, np.ndarray):
        return cross_products(A.T, workers)
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return np.ascontiguousarray(A @ B.T)
    A, B = A.tocsr(), B.tocsc()
    n_terms = (B.indptr[1:].take(A.indices) - B.indptr.take(A.indices)).sum(dtype=float)
    if n_terms > _DENSE_PAIRS * A.shape[0] * B.shape[0] * A.shape[1]:
        return dense(A) @ dense(B.T)
    out = np.zeros((A.shape[0], B.shape[0]))
    add_csr_times_csr(CompressedRows(A).arrays, CompressedRows(B).arrays, out)
    return out


def squared_distances(A: Any, B: Any, factor: float = 1.0, workers: Workers = _ALONE) -> np.ndarray:
    """Times ``factor``, between two blocks of rows, which should be near the origin already."""
    out = block_products(A, B, workers)
    norms = (out.diagonal().copy(),) * 2 if A is B else (squared_norms(A), squared_norms(B))
    distances_from_products(out, *norms, float(factor))
    return out


def check_distances(table: Table, square: bool, allow_missing: bool = False) -> None:
    D = table.values
    table.require_dense("A precomputed matrix")
    if square and D.shape[0] != D.shape[1]:
        raise ValueError(f"A precomputed matrix must be square, but X has shape {D.shape}.")
    lowest, highest = D.min(), D.max()
    if not np.isfinite(lowest + highest):
        table.require_finite(allow_missing)
        lowest, highest = np.nanmin(D), np.nanmax(D)
    if lowest < 0:
        raise ValueError("Negative values in data: precomputed distances cannot be below zero.")
    if square and (D.diagonal() > 1e-3 * highest).any():
        raise ValueError("Precomputed distances must have a zero diagonal. Are these similarities?")
    if square:
        check_symmetric(np.nan_to_num(D, nan=-highest) if allow_missing else D)


def check_symmetric(A: np.ndarray) -> None:
    probe = (
        np.random.default_rng(0).standard_normal(len(A)).astype(np.result_type(A.dtype, np.float32))
    )
    with serial_blas():  # its threads would go on spinning through the fit
        by_rows, by_columns = A @ probe, probe @ A
    if abs(by_rows - by_columns).max() > 1e-4 * abs(by_rows).max():
        raise ValueError(
            "The precomputed matrix is not symmetric. Pass (X + X.T) / 2 if that is meant."
        )


@dataclass
class Coordinates:
    X: Any

    def __len__(self) -> int:
        return self.X.shape[0]

    @cached_property
    def hashes(self) -> np.ndarray:
        return hash_rows(self.X)

    def twins(self) -> np.ndarray:
        """For each row, the first row that is identical to it."""
        _, firsts, places = np.unique(self.hashes, return_index=True, return_inverse=True)
        return firsts[places]

    def take(self, rows: np.ndarray) -> Coordinates:
        return Coordinates(self.X[rows])

    def for_many_searches(self, workers: Workers) -> Points:
        """Few long rows are searched by their distances, which are then found once."""
        if not are_few_and_long(self.X):
            return self
        return Distances(self.distances(self.X, workers), np.arange(len(self)))

    def neighbours(self, k: int, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        return Index(self.X, workers).among_themselves(k)

    def nearest(self, Q: Any, k: int, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        return Index(self.X, workers, n_queries=0 if sparse.issparse(Q) else len(Q)).query(Q, k)

    def as_queries(self, rows: Any) -> Any:
        """Some of the rows, in the form that new rows have."""
        return self.X if isinstance(rows, slice) and rows == slice(None) else self.X[rows]

    def distances(self, Q: Any, workers: Workers) -> np.ndarray:
        if are_few_and_long(self.X):
            return np.sqrt(squares_between(Q, self.X, workers))
        thin, origin = sparse.issparse(self.X), origin_of(self.X)
        own, centred = Q is self.X, moved_to(origin, self.X)
        Q = sparse.csr_array(Q) if thin else dense(Q)
        squares = squared_distances(centred if own else moved_to(origin, Q), centred)
        # Close pairs lose their digits to the product, so they are measured directly.
        close = squares < 1e-6 * squared_norms(centred)
        if own:
            squares.flat[:: len(self) + 1] = close.flat[:: len(self) + 1] = 0
        i, j = np.nonzero(close)
        for some in spans(len(i), (1 << 20) * len(self) // (self.X.size + 1)):
            squares[i[some], j[some]] = squared_norms(Q[i[some]] - self.X[j[some]])
        return np.sqrt(squares, out=squares)

    def local_grams(self, Q: Any, members: np.ndarray) -> np.ndarray:
        """For each row of Q, the products of its members' offsets from it."""
        out = np.empty((*members.shape, members.shape[1]))
        if not sparse.issparse(self.X):
            graphs.local_grams(
                dense(Q), self.X, members, np.empty((members.shape[1], Q.shape[1])), out
            )
            return out
        Q, (m, k), line = sparse.csr_array(Q), members.shape, np.zeros(Q.shape[1])
        for some in spans(m, _GAP_CELLS / (k * (1 + self.X.nnz / len(self) + Q.nnz / m))):
            centres = Q[np.arange(some.start, some.stop).repeat(k)]
            gaps = CompressedRows(self.X[members[some].ravel()] - centres)
            grouped_grams(gaps.arrays, line, out[some])
        return out


@dataclass
class Distances:
    """New rows are distances to all the training rows, of which ``kept`` are these points."""

    D: np.ndarray
    kept: np.ndarray

    def __len__(self) -> int:
        return len(self.kept)

    def twins(self) -> np.ndarray:
        zero = self.D == 0
        np.fill_diagonal(zero, True)
        return chain_ends(zero.argmax(axis=1))

    @cached_property
    def hashes(self) -> np.ndarray:
        return hash_rows(self.D)

    def take(self, rows: np.ndarray) -> Distances:
        return Distances(self.D, self.kept[rows])

    def for_many_searches(self, workers: Workers) -> Points:
        return self

    def neighbours(self, k: int, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        return self.nearest(self.as_queries(slice(None)), k, workers, skip_own=True)

    def nearest(
        self, Q: Any, k: int, workers: Workers, skip_own: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        def pick(some: slice) -> tuple[np.ndarray, np.ndarray]:
            block = Q[some].take(self.kept, axis=1)
            if skip_own:
                np.fill_diagonal(block[:, some], np.inf)
            return least_in_rows(block, k)

        rows, distances = map(
            np.concatenate,
            zip(*workers.map(pick, spans(len(Q), (1 << 18) // len(self)), 5 * Q.size), strict=True),
        )
        return rows, distances

    def as_queries(self, rows: Any) -> np.ndarray:
        return self.D[rows] if len(self.kept) == len(self.D) else self.D[self.kept[rows]]

    def distances(self, Q: np.ndarray, workers: Workers) -> np.ndarray:
        return Q.take(self.kept, axis=1)

    def local_grams(self, Q: np.ndarray, members: np.ndarray) -> np.ndarray:
        members = self.kept[members]
        own = np.take_along_axis(Q, members, 1) ** 2
        return (
            own[:, :, None] + own[:, None] - self.D[members[:, :, None], members[:, None]] ** 2
        ) / 2


Points = Coordinates | Distances
