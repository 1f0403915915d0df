"""The top eigenpairs of a double-centred symmetric matrix, which is made block by block."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastfs._core.limits import SquaresOverflow
from fastfs._core.threads import Workers, serial_blas, threads_to_factorise
from fastfs._engines.eigen import (
    SMALL,
    are_few,
    prefers_dense,
    top_by_products,
    top_eigenpairs,
    top_of_stored,
)
from fastfs._engines.tiled import Tiled

_ALWAYS_KEPT = 1500  # 10 MB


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
            return Spectrum(*top_eigenpairs(A, k, tol, workers), means)
    matrix = Tiled(block, n, keep, workers)
    found: list[np.ndarray] = []

    def centred_times(V: np.ndarray) -> np.ndarray:
        rows = V.T - V.T.sum(axis=1, keepdims=True) / n
        if found:
            product = matrix.times(rows.T).T
        else:  # the means ride along with the first product
            product = matrix.times(np.vstack([rows, np.full(n, 1 / n)]).T).T
            found.append(_finite(factor * product[-1]))
            product = product[:-1]
        return factor * (product - product.sum(axis=1, keepdims=True) / n).T

    with serial_blas():
        tol = max(tol, 1e-8)
        pairs = top_of_stored(centred_times, n, k, tol) if keep and are_few(n, k) else None
        return Spectrum(*(pairs or top_by_products(centred_times, n, k, tol)), found[0])
