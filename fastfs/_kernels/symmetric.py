"""Tiles of a symmetric matrix: their squared distances, and their products with a thin block."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.projection import add_times_four
from fastfs._kernels.simd import (
    WIDTH,
    item,
    lane_numbers,
    less,
    load,
    load_row,
    prefetch,
    splat,
    store,
    total,
    where,
)

GROUP = 4  # vectors that are multiplied at once
_LEAD = 8192  # bytes


@kernel
def distances_from_products(
    products: np.ndarray, by_row: np.ndarray, by_column: np.ndarray, factor: float
) -> None:
    """Turn rows' products, given their squared norms, into ``factor * distance^2``."""
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            square = by_row[i] + by_column[j] - 2 * row[j]
            row[j] = factor * (0.0 if square < 0 else square)


@inline
def _four(V: Any, at: int, like: Any) -> Any:
    step = V.shape[1]
    return (
        load(V, at, like),
        load(V, at + step, like),
        load(V, at + 2 * step, like),
        load(V, at + 3 * step, like),
    )


@inline
def _four_factors(V: Any, at: int, like: Any) -> Any:
    step = V.shape[1]
    return (
        splat(item(V, at), like),
        splat(item(V, at + step), like),
        splat(item(V, at + 2 * step), like),
        splat(item(V, at + 3 * step), like),
    )


@inline
def _step(a: Any, b: Any, V: Any, out: Any, at: int, own: Any, sums: Any, both: bool) -> Any:
    """Cells of two rows meet four vectors, and so do their mirror images if ``both``."""
    if both:
        mirrored = add_times_four(add_times_four(_four(out, at, a), a, own[0]), b, own[1])
        for c in range(GROUP):
            store(out, at + c * out.shape[1], mirrored[c])
    other = _four(V, at, a)
    return add_times_four(sums[0], a, other), add_times_four(sums[1], b, other)


@inline
def _add_tile(A: Any, shape: Any, top: int, left: int, V: Any, out: Any) -> None:
    """The tile is the first row of A."""
    (n_rows, n_columns), zero, step, both = shape, splat(0.0, WIDTH), V.shape[1], left > top
    whole, blank = n_columns - n_columns % WIDTH, (zero, zero, zero, zero)
    inside = less(lane_numbers(zero), splat(np.int32(n_columns - whole), zero))
    # The first group reads the tile, so the fetching runs ahead by what the others' time allows.
    pace = 16 * WIDTH * GROUP // len(V)
    ahead = _LEAD + 8 * A.shape[1] * (len(V) - GROUP) // len(V)
    for first in range(0, len(V), GROUP):
        at = first * step
        for i in range(0, n_rows, 2):
            # Past the last row, V is 0 and ``out`` is never read.
            upper, lower = i * n_columns, min(i + 1, n_rows - 1) * n_columns
            own = _four_factors(V, at + top + i, zero), _four_factors(V, at + top + i + 1, zero)
            sums = blank, blank
            for j in range(0, whole, WIDTH):
                prefetch(A, ahead)
                prefetch(A, ahead + pace // 2)
                ahead += pace
                a, b = load(A, upper + j, zero), load(A, lower + j, zero)
                sums = _step(a, b, V, out, at + left + j, own, sums, both)
            if whole < n_columns:
                a = where(inside, load_row(A, 0, upper + whole, zero, 0.0), zero)
                b = where(inside, load_row(A, 0, lower + whole, zero, 0.0), zero)
                sums = _step(a, b, V, out, at + left + whole, own, sums, both)
            for c in range(GROUP):
                out[first + c, top + i] += total(sums[0][c])
                out[first + c, top + i + 1] += total(sums[1][c])


@kernel
def add_strip_products(
    tiles: Any, side: int, top: int, left: int, n: int, V: Any, out: Any
) -> None:
    """Add to ``out = V @ A`` the part of some tiles in one strip, and of their mirror images.

    A is n x n. The tiles are flat, and start at row ``top`` and column ``left``. V has a multiple
    of GROUP rows, and each is padded with zeros to whole registers.
    """
    for t in range(len(tiles)):
        j = left + t * side
        _add_tile(tiles[t:], (min(side, n - top), min(side, n - j)), top, j, V, out)


@kernel
def measure_pairs(A: Any, B: Any, ours: Any, theirs: Any, squares: Any) -> None:
    for pair in range(len(squares)):
        a, b, total = A[ours[pair]], B[theirs[pair]], 0.0
        for f in range(len(a)):
            total += (np.float64(a[f]) - np.float64(b[f])) ** 2
        squares[pair] = total
