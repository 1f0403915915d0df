"""Tiles of a symmetric matrix: their squared distances, and their products with a thin block."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import WIDTH, add, item, load, mul, splat, store


@kernel
def distances_from_products(
    products: np.ndarray, by_row: np.ndarray, by_column: np.ndarray, factor: float, most: float
) -> None:
    """Turn rows' products, given their squared norms, into ``factor * min(distance^2, most)``."""
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            square = by_row[i] + by_column[j] - 2 * row[j]
            row[j] = factor * (0.0 if square < 0 else most if square > most else square)


@inline
def _add_tile(
    A: Any, shape: Any, own: Any, other: Any, own_out: Any, other_out: Any, both: bool
) -> None:
    """``own_out += A @ other`` and, if ``both``, ``other_out += A.T @ own``, in one read of A."""
    (n_rows, n_columns), k = shape, own.shape[1]
    for i in range(0, n_rows, 4):
        r0, r1 = i * n_columns, min(i + 1, n_rows - 1) * n_columns
        r2, r3 = min(i + 2, n_rows - 1) * n_columns, min(i + 3, n_rows - 1) * n_columns
        for first in range(0, k, WIDTH):
            at = i * k + first
            u0, u1 = load(own, at, WIDTH), load(own, at + k, WIDTH)
            u2, u3 = load(own, at + 2 * k, WIDTH), load(own, at + 3 * k, WIDTH)
            s0 = s1 = s2 = s3 = splat(0.0, WIDTH)
            for j in range(n_columns):
                v = load(other, j * k + first, WIDTH)
                a0, a1 = splat(item(A, r0 + j), WIDTH), splat(item(A, r1 + j), WIDTH)
                a2, a3 = splat(item(A, r2 + j), WIDTH), splat(item(A, r3 + j), WIDTH)
                s0, s1 = add(s0, mul(a0, v)), add(s1, mul(a1, v))
                s2, s3 = add(s2, mul(a2, v)), add(s3, mul(a3, v))
                if both:
                    total = add(
                        add(load(other_out, j * k + first, WIDTH), mul(a0, u0)), mul(a1, u1)
                    )
                    store(other_out, j * k + first, add(add(total, mul(a2, u2)), mul(a3, u3)))
            for total in (s0, s1, s2, s3):
                store(own_out, at, add(load(own_out, at, WIDTH), total))
                at += k


@kernel
def add_strip_products(tiles: Any, side: int, left: int, n: int, V: Any, out: Any) -> None:
    """Add to ``out = A @ V`` the part of some tiles in A's first strip, and of their mirror images.

    A is n x n. The tiles are flat, and start at column ``left``. The width of V is a multiple of
    WIDTH, and it is padded with zeros to a multiple of 4 rows.
    """
    for t in range(len(tiles)):
        j = left + t * side
        _add_tile(tiles[t], (min(side, n), min(side, n - j)), V, V[j:], out, out[j:], j > 0)


@kernel
def measure_pairs(A: Any, B: Any, ours: Any, theirs: Any, squares: Any) -> None:
    for pair in range(len(squares)):
        a, b, total = A[ours[pair]], B[theirs[pair]], 0.0
        for f in range(len(a)):
            total += (np.float64(a[f]) - np.float64(b[f])) ** 2
        squares[pair] = total
