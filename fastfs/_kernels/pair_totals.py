"""The sum reducer."""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_sides import Side, exact_distance, fill_tile
from fastfs._kernels.simd import WIDTH

_RUN = 4 * WIDTH  # cells in four sums, which hide the latency of adding


@kernel
def sum_tiles(
    rows: Side, bounds: Any, groups: Any, root: bool, tile: Any, scratch: Any, sums: Any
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
def sum_exact(rows: Side) -> float:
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


@kernel
def squared_deviations(lines: Any, centre: Any, by_column: bool) -> float:
    """The sum of squares about a (1, p) centre, over rows of X or, ``by_column``, over columns."""
    (n, p), zero = lines.shape, simd.splat(0.0, WIDTH)
    last, total, rest = p - p % WIDTH, zero, zero
    long, runs = p - p % _RUN, simd.splat(0.0, _RUN)
    ends = zero if by_column or last == p else simd.load_row(centre, 0, last, zero, 0.0)
    for i in range(n):
        own, line = simd.item(centre, i) if by_column else 0.0, zero
        for j in range(0, long, _RUN):
            abouts = simd.splat(own, _RUN) if by_column else simd.load(centre, j, _RUN)
            gaps = simd.sub(simd.load_row(lines, i, j, _RUN, None), abouts)
            runs = simd.add(runs, simd.mul(gaps, gaps))
        for j in range(long, last, WIDTH):
            about = simd.splat(own, zero) if by_column else simd.load(centre, j, zero)
            gap = simd.sub(simd.load_row(lines, i, j, zero, None), about)
            line = simd.add(line, simd.mul(gap, gap))
        about = simd.splat(own, zero) if by_column else ends
        gap = simd.sub(simd.load_row(lines, i, last, zero, own), about)
        total, rest = simd.add(total, line), simd.add(rest, simd.mul(gap, gap))
    return simd.total(simd.add(total, rest)) + simd.total(runs)


@kernel
def sparse_squared_deviations(X: Any, n: int, centre: Any, by_column: bool, counts: Any) -> float:
    """The same for the arrays of a CSR or CSC matrix of n rows. ``counts`` starts as zeros."""
    (indptr, indices, data), total = X, 0.0
    if by_column:
        for j in range(len(centre)):
            counts[j] = indptr[j + 1] - indptr[j]
            for e in range(indptr[j], indptr[j + 1]):
                total += (simd.item(data, e) - centre[j]) ** 2
    else:
        for e in range(indptr[n]):
            column = np.uint64(simd.item(indices, e))
            counts[column] += 1
            total += (simd.item(data, e) - centre[column]) ** 2
    for j in range(len(centre)):
        total += (n - counts[j]) * centre[j] ** 2
    return total
