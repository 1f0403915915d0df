"""Tiles of a symmetric matrix: their squared distances, and their products with a thin block."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import WIDTH, add, item, load, mul, prefetch, splat, store

BAND = 6  # rows, whose sums and factors stay in registers
_LEAD = 20_000  # bytes; a band of a tile is read side by side, so this must pass it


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
def _band_of(V: Any, at: int) -> Any:
    return (
        load(V, at, WIDTH),
        load(V, at + WIDTH, WIDTH),
        load(V, at + 2 * WIDTH, WIDTH),
        load(V, at + 3 * WIDTH, WIDTH),
        load(V, at + 4 * WIDTH, WIDTH),
        load(V, at + 5 * WIDTH, WIDTH),
    )


@inline
def _meet(cell: float, total: Any, other: Any, mirrored: Any, own: Any) -> Any:
    """A cell adds to its row's sums, and its mirror image to its column's."""
    cells = splat(cell, WIDTH)
    return add(total, mul(cells, other)), add(mirrored, mul(cells, own))


@inline
def _column(A: Any, rows: Any, j: int, sums: Any, other: Any, mirrored: Any, own: Any) -> Any:
    a, mirrored = _meet(item(A, rows[0] + j), sums[0], other, mirrored, own[0])
    b, mirrored = _meet(item(A, rows[1] + j), sums[1], other, mirrored, own[1])
    c, mirrored = _meet(item(A, rows[2] + j), sums[2], other, mirrored, own[2])
    d, mirrored = _meet(item(A, rows[3] + j), sums[3], other, mirrored, own[3])
    e, mirrored = _meet(item(A, rows[4] + j), sums[4], other, mirrored, own[4])
    f, mirrored = _meet(item(A, rows[5] + j), sums[5], other, mirrored, own[5])
    return (a, b, c, d, e, f), mirrored


@inline
def _add_tile(A: Any, shape: Any, top: int, left: int, V: Any, out: Any) -> None:
    """The tile is the first row of A."""
    n_rows, width = shape
    # The first group reads the tile, so the fetching runs ahead by what the others' time allows.
    pace, ahead = 8 * BAND // len(V), _LEAD + 8 * A.shape[1] * (len(V) - 1) // len(V)
    for first in range(0, V.size, V.shape[1] * WIDTH):
        theirs = first + left * WIDTH
        for i in range(0, n_rows, BAND):
            at, last, ours = i * width, (n_rows - 1) * width, first + (top + i) * WIDTH
            rows = (  # past the last, V is 0 and ``out`` is never read
                at,
                min(at + width, last),
                min(at + 2 * width, last),
                min(at + 3 * width, last),
                min(at + 4 * width, last),
                min(at + 5 * width, last),
            )
            own, sums, start = _band_of(V, ours), _band_of(out, ours), 0
            if left == top:
                start, ahead = min(i + BAND, width), ahead + pace * (i + BAND)
                for j in range(i, start):
                    other = load(V, theirs + j * WIDTH, WIDTH)
                    sums, _ = _column(A, rows, j, sums, other, other, own)
            for j in range(start, width):
                prefetch(A, ahead)
                ahead, at = ahead + pace, theirs + j * WIDTH
                other, mirrored = load(V, at, WIDTH), load(out, at, WIDTH)
                sums, mirrored = _column(A, rows, j, sums, other, mirrored, own)
                store(out, at, mirrored)
            for r in range(BAND):
                store(out, ours + r * WIDTH, sums[r])


@kernel
def add_strip_products(
    tiles: Any, side: int, top: int, left: int, n: int, V: Any, out: Any
) -> None:
    """Add to ``out = A @ V`` the part of some tiles in one strip, and of their mirror images.

    A is n x n. The tiles are flat, and start at row ``top`` and column ``left``. V is cut into
    groups of WIDTH columns, whose rows, like all strips but the last, come in whole bands.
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
