"""The top eigenpairs of a double-centred symmetric matrix that is given block by block."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastfs._core.threads import Workers, spans
from fastfs._engines.eigen import prefers_dense, top_by_products, top_eigenpairs

_SIDE = 256  # a block stays in the cache between its two products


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


def centred_spectrum(
    block: Callable[[slice, slice], np.ndarray],
    n: int,
    k: int,
    workers: Workers,
    keep: bool,
    factor: float = 1.0,
) -> Spectrum:
    """Of ``factor`` * A, with ``block(i, j)`` = A[i, j]. ``keep`` stores the upper blocks."""
    if prefers_dense(n, k):
        A = factor * block(slice(0, n), slice(0, n))
        means = A.mean(axis=0)
        A -= means
        A -= (means - means.mean())[:, None]
        return Spectrum(*top_eigenpairs(A, k), means)
    strips = spans(n, _SIDE)
    kept: dict[int, np.ndarray] = {}

    def times(V: np.ndarray) -> np.ndarray:
        V, total = np.ascontiguousarray(V), np.zeros(V.shape)

        def one_strip(first: int) -> np.ndarray:
            rows = strips[first]
            if keep and first not in kept:  # one allocation, so that it gets large pages
                kept[first] = store[offsets[first] : offsets[first + 1]].reshape(-1, _SIDE, _SIDE)
                for tile, columns in zip(kept[first], strips[first:], strict=True):
                    tile[: rows.stop - rows.start, : columns.stop - columns.start] = block(
                        rows, columns
                    )
            out = np.zeros((n - rows.start, V.shape[1]))
            for place, columns in enumerate(strips[first:]):
                A = (
                    kept[first][place, : rows.stop - rows.start, : columns.stop - columns.start]
                    if keep
                    else block(rows, columns)
                )
                out[: len(A)] += A @ V[columns]
                if place:
                    out[columns.start - rows.start : columns.stop - rows.start] = A.T @ V[rows]
            return out

        def fold(part: np.ndarray) -> None:
            total[n - len(part) :] += part

        workers.run(one_strip, range(len(strips)), 0.5 * n * n, fold=fold, blas=True)
        return factor * total

    offsets = np.append(0, np.cumsum(np.arange(len(strips), 0, -1))) * _SIDE**2
    store = np.empty(offsets[-1] if keep else 0)
    found: list[np.ndarray] = []

    def centred_times(V: np.ndarray) -> np.ndarray:
        V = V - V.mean(axis=0)
        if not found:  # the means ride along with the first product
            product = times(np.column_stack([V, np.full(n, 1 / n)]))
            found.append(product[:, -1].copy())
            return product[:, :-1] - product[:, :-1].mean(axis=0)
        product = times(V)
        return product - product.mean(axis=0)

    return Spectrum(*top_by_products(centred_times, n, k, 1e-8), found[0])
