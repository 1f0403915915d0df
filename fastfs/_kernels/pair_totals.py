"""The sum reducer."""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import exact_distance, fill_tile


@kernel
def sum_tiles(
    left: Any, right: Any, bounds: Any, mirror: bool, root: bool, tile: Any, scratch: Any
) -> float:
    """Sum a block of distances, or their roots. With ``mirror``, only those above the diagonal."""
    i_start, i_stop, j_start, j_stop = bounds
    total = 0.0
    for i0 in range(i_start, i_stop, TILE):
        for j0 in range(max(i0, j_start) if mirror else j_start, j_stop, TILE):
            fill_tile(left, right, i0, j0, tile, scratch)
            n_rows, diagonal = min(TILE, i_stop - i0), mirror and i0 == j0
            if diagonal or j0 + TILE > j_stop:
                for i in range(n_rows):
                    for j in range(TILE):
                        if j0 + j >= j_stop or (diagonal and j <= i):
                            tile[i * TILE + j] = 0
            for first in range(0, n_rows, 8):  # short float32 sums keep their digits
                sums = zero = simd.splat(np.float32(0), TILE)
                for i in range(first, min(first + 8, n_rows)):
                    row = simd.maximum(simd.load(tile, i * TILE, TILE), zero)
                    sums = simd.add(sums, simd.sqrt(row) if root else row)
                total += simd.total(simd.convert(sums, np.float64))
    return total


@kernel
def sum_exact(rows: Any) -> float:
    total = 0.0
    for i in range(len(rows.ids)):
        for j in range(i):
            total += exact_distance(rows, rows, i, j)
    return total


@kernel
def sum_gaps(values: Any, classes: Any, counts: Any, seen: Any, sums: Any) -> None:
    """Add |a - b| over pairs of sorted ``values`` to ``sums[class of the larger, other class]``.

    Each value stands for ``counts`` rows. ``seen`` is (2, classes) scratch.
    """
    n_below, distance_below = seen[0], seen[1]
    for c in range(len(n_below)):
        n_below[c] = distance_below[c] = 0.0
    for e in range(len(values)):
        step, out = values[e] - values[e - 1] if e else 0.0, sums[classes[e]]
        for c in range(len(n_below)):
            distance_below[c] += step * n_below[c]
            out[c] += counts[e] * distance_below[c]
        n_below[classes[e]] += counts[e]
