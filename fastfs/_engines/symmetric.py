"""The top eigenpairs of a symmetric matrix, as it is or double-centred, from its upper tiles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.limits import SquaresOverflow
from fastfs._core.threads import Workers, serial_blas, spans, threads_to_factorise
from fastfs._engines.eigen import (
    SMALL,
    are_few,
    prefers_dense,
    top_by_few_products,
    top_by_products,
    top_eigenpairs,
)
from fastfs._kernels.simd import WIDTH
from fastfs._kernels.symmetric import GROUP, add_strip_products

_FEW_BEST = 3500  # beyond, memory limits a product, and a wider block costs no more
_ALWAYS_KEPT = 1500  # 10 MB
_SIDE = 256  # a tile stays in the cache from its making to its product


class Spectrum(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    means: np.ndarray  # of the columns, before centring

    @property
    def real(self) -> np.ndarray:
        """Which eigenvalues are positive beyond rounding."""
        return self.values > 1e-12 * max(
            abs(self.values).max(), 1e-2 * len(self.means) * abs(self.means).max()
        )

    def positions(self) -> np.ndarray:
        return self.vectors * np.sqrt(self.values * self.real + 0.0)

    def projection(self) -> np.ndarray:
        """P such that (a new row of the matrix - means) @ P is its position."""
        roots = np.sqrt(np.where(self.real, self.values, np.inf))
        return (self.vectors - self.vectors.mean(axis=0)) / roots


def _finite(means: np.ndarray) -> np.ndarray:
    if not np.isfinite(means).all():
        raise SquaresOverflow
    return means


class _Tiled:
    """A symmetric matrix, of which only the tiles on and above the diagonal are ever made."""

    def __init__(
        self, block: Callable[[slice, slice], np.ndarray], n: int, keep: bool, workers: Workers
    ) -> None:
        self.block, self.keep, self.workers = block, keep, workers
        self.n, self.side = n, min(n, _SIDE)
        self.strips = spans(n, self.side)
        count = len(self.strips)
        # One array, for large pages.
        self.store = np.empty((keep * count * (count + 1) // 2, self.side**2))
        self.stored = False

    def _add_strip(self, i: int, V: np.ndarray, out: np.ndarray) -> None:
        count, top = len(self.strips), self.strips[i].start
        kept = self.store[i * count - i * (i - 1) // 2 :][: count - i]
        if self.stored:
            add_strip_products(kept, self.side, top, top, self.n, V, out)
            return
        for t, columns in enumerate(self.strips[i:]):
            tile = np.ascontiguousarray(self.block(self.strips[i], columns), float).reshape(1, -1)
            add_strip_products(tile, self.side, top, columns.start, self.n, V, out)
            if self.keep:
                kept[t, : tile.size] = tile

    def times(self, V: np.ndarray) -> np.ndarray:
        """``V @ A``, for vectors as rows."""
        k, n = V.shape
        height, width = k + -k % GROUP, n + -n % WIDTH
        padded, total = aligned((2, height, width), float)
        padded[:k, :n] = V

        def multiply(task: int) -> np.ndarray:
            out = aligned((height, width), float)
            for i in range(len(self.strips)):  # dealt to and fro, as each is shorter than the last
                if i % (2 * n_tasks) in (task, 2 * n_tasks - 1 - task):
                    self._add_strip(i, padded, out)
            return out

        cost = n * n * (height / 8 if self.stored else 1)
        n_tasks = min(2 + 2 * int(cost / (7e6 if self.stored else 2e6)), len(self.strips))
        self.workers.run(multiply, range(n_tasks), cost, fold=total.__iadd__, blas=not self.stored)
        self.stored = self.keep
        return total[:k, :n]


def top_by_tiles(
    A: np.ndarray, k: int, tol: float, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """As ``top_eigenpairs``, with the products shared among threads where that is quicker."""
    n = len(A)
    if 2 * SMALL < n <= _FEW_BEST and are_few(n, k):
        matrix = _Tiled(lambda rows, columns: A[rows, columns], n, True, workers)
        with serial_blas():
            if pairs := top_by_few_products(lambda V: matrix.times(V.T).T, n, k, tol):
                return pairs
    return top_eigenpairs(A, k, tol)


def centred_spectrum(
    block: Callable[[slice, slice], np.ndarray],
    n: int,
    k: int,
    workers: Workers,
    keep: bool,
    factor: float = 1.0,
    tol: float = 1e-10,
) -> Spectrum:
    """Of ``factor`` * A, with ``block(i, j)`` = A[i, j]. ``keep`` stores the upper blocks."""
    keep = keep or n <= _ALWAYS_KEPT
    if prefers_dense(n, k, SMALL):
        with threads_to_factorise(n):
            A = np.require(block(slice(0, n), slice(0, n)), float, ["C", "O"])  # copies only a view
            if factor != 1:
                A *= factor
            means = _finite(A.mean(axis=0))
            A -= means
            A -= (means - means.mean())[:, None]
            return Spectrum(*top_eigenpairs(A, k, tol), means)
    matrix = _Tiled(block, n, keep, workers)
    found: list[np.ndarray] = []

    def centred_times(V: np.ndarray) -> np.ndarray:
        rows = V.T - V.T.sum(axis=1, keepdims=True) / n
        if found:
            product = matrix.times(rows)
        else:  # the means ride along with the first product
            product = matrix.times(np.vstack([rows, np.full(n, 1 / n)]))
            found.append(_finite(factor * product[-1]))
            product = product[:-1]
        return factor * (product - product.sum(axis=1, keepdims=True) / n).T

    with serial_blas():
        tol = max(tol, 1e-8)
        few = keep and n <= _FEW_BEST and are_few(n, k)
        pairs = top_by_few_products(centred_times, n, k, tol) if few else None
        return Spectrum(*(pairs or top_by_products(centred_times, n, k, tol)), found[0])
