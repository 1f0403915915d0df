"""The sum reducer."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import exact_distance, fill_tile
from fastfs._kernels.simd import WIDTH


@kernel
def sum_tiles(
    rows: Any, bounds: Any, groups: Any, root: bool, tile: Any, scratch: Any, sums: Any
) -> None:
    """Add a block's distances above the diagonal, or their roots, to ``sums[group, group]``.

    ``groups`` is sorted, and ``sums`` starts at those of the block's first row and column.
    """
    i_start, i_stop, j_start, j_stop = bounds
    for i0 in range(i_start, i_stop, TILE):
        for j0 in range(max(i0, j_start), j_stop, TILE):
            fill_tile(rows, rows, i0, j0, tile, scratch)
            n_rows, theirs = min(TILE, i_stop - i0), groups[j0 : min(j0 + TILE, j_stop)]
            if i0 == j0 or len(theirs) < TILE:
                for i in range(n_rows):
                    for j in range(TILE):
                        if j >= len(theirs) or (i0 == j0 and j <= i):
                            tile[i * TILE + j] = 0
            i = 0
            while i < n_rows:
                own, last = groups[i0 + i], min(i + 8, n_rows)  # short float32 sums keep digits
                while groups[i0 + last - 1] != own:
                    last -= 1
                run = zero = simd.splat(np.float32(0), TILE)
                for r in range(i, last):
                    row = simd.maximum(simd.load(tile, r * TILE, TILE), zero)
                    run = simd.add(run, simd.sqrt(row) if root else row)
                i, wide, out = last, simd.convert(run, np.float64), sums[own - groups[i_start]]
                if theirs[0] == theirs[-1]:
                    out[theirs[0] - groups[j_start]] += simd.total(wide)
                    continue
                simd.store(scratch, 0, wide)
                for j in range(len(theirs)):
                    out[theirs[j] - groups[j_start]] += scratch[j]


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


@inline
def _gap(X: Any, i: int, j: int, centre: Any) -> Any:
    return simd.sub(simd.load_row(X, i, j, WIDTH, None), simd.load(centre, j, WIDTH))


@kernel
def squared_deviations(lines: Any, centre: Any, by_column: bool) -> float:
    """The sum of squares about a row, over rows of X or, ``by_column``, over columns."""
    n, p = lines.shape
    total = rest = zero = simd.splat(0.0, WIDTH)
    if by_column or p < WIDTH:
        short = 0.0
        for i in range(n):
            for j in range(p):
                short += (lines[i, j] - (centre[i] if by_column else centre[j])) ** 2
        return short
    # A row's last cells are read by a register that overlaps the one before it.
    fresh = simd.less(simd.splat(np.int32(WIDTH - 1 - p % WIDTH), WIDTH), simd.lane_numbers(WIDTH))
    for i in range(n):
        row = zero
        for j in range(0, p - WIDTH + 1, WIDTH):
            gap = _gap(lines, i, j, centre)
            row = simd.add(row, simd.mul(gap, gap))
        gap = simd.where(fresh, _gap(lines, i, p - WIDTH, centre), zero)
        total, rest = simd.add(total, row), simd.add(rest, simd.mul(gap, gap))
    return simd.total(simd.add(total, rest))
