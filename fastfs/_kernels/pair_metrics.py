"""Distances between rows: a tile at a time in low precision, or one pair in float64."""

from typing import Any

import numpy as np

from fastfs._core.jit import by_layout, helper, inline, inline_by_layout
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import (
    COARSE_TOP,
    TILE,
    CoarseGappedDiffs,
    CoarseMinima,
    DenseRows,
    GappedDiffs,
    GappedSquares,
    Minima,
    Panels,
    Planes,
    SparseRows,
    Squares,
    rescale_distance,
)
from fastfs._kernels.simd import LANES, add, convert, item, load, mul, splat, store, sub, view
from fastfs._kernels.sparse_metrics import sparse_distance, sparse_tile

SCRATCH = 2 * TILE * TILE  # float64 values that ``tile_of`` may overwrite
_ROWS = LANES // 4  # their totals fill half the registers
TIE = 1e-11  # distances this close, relative to their size, differ by rounding alone


# These two are inlined, as a call would copy every field of both sides.
@inline_by_layout
def tile_of(left: Any, right: Any, i0: int, j0: int, tile: Any, scratch: Any) -> None:
    """Set a flat tile to the distances from left's rows from i0 on to right's from j0 on."""


@inline_by_layout
def distance_of(left: Any, right: Any, i: int, j: int) -> Any:
    """The float64 distance from row i of left to row j of right."""


@inline_by_layout
def _add_term(panels: Panels, total: Any, a: Any, b: Any) -> Any:
    """Add one word's term to a running total. Coarse layouts keep integers in the floats' bits."""


@_add_term.register(Minima)
def _(panels: Panels, total: Any, a: Any, b: Any) -> Any:
    # A fused multiply-add is as cheap as an add, and on AMD runs on other units than min does.
    return add(total, mul(splat(panels.unit, a), simd.minimum(a, b)))


@_add_term.register(CoarseMinima)
def _(panels: Panels, total: Any, a: Any, b: Any) -> Any:
    least = simd.minimum(view(a, np.int16), view(b, np.int16))
    return view(add(view(total, np.int16), least), np.float32)


@_add_term.register(GappedDiffs)
def _(panels: Panels, total: Any, a: Any, b: Any) -> Any:
    diff = simd.maximum(simd.absolute(sub(a, b)), splat(np.float32(0), a))
    return add(total, mul(splat(panels.unit, a), diff))


@_add_term.register(CoarseGappedDiffs)
def _(panels: Panels, total: Any, a: Any, b: Any) -> Any:
    diff, before = simd.absolute(sub(view(a, np.int16), view(b, np.int16))), view(total, np.int16)
    present = simd.less(diff, splat(np.int16(COARSE_TOP + 1), diff))
    return view(simd.where(present, add(before, diff), before), np.float32)


@_add_term.register(Squares)
def _(panels: Panels, total: Any, a: Any, b: Any) -> Any:
    diff = sub(a, b)
    return add(total, mul(diff, diff))


@_add_term.register(GappedSquares)
def _(panels: Panels, total: Any, a: Any, b: Any) -> Any:
    diff = sub(a, b)
    return add(total, simd.maximum(mul(diff, diff), splat(np.float32(0), a)))


@inline_by_layout
def _as_float(panels: Panels, total: Any) -> Any:
    return total


@_as_float.register(CoarseMinima)
@_as_float.register(CoarseGappedDiffs)
def _(panels: Panels, total: Any) -> Any:
    pairs = view(total, np.int32)
    low = simd.both(pairs, splat(np.int32(0xFFFF), pairs))
    high = simd.shift_right(pairs, splat(np.int32(16), pairs))
    return mul(splat(panels.unit, total), convert(add(low, high), np.float32))


@inline
def _row_start(words: np.ndarray, i: int) -> int:
    return (i & -LANES) * words.shape[1] + (i & (LANES - 1))


@inline
def _add_four(left: Panels, totals: Any, at: int, others: Any) -> Any:
    return (
        _add_term(left, totals[0], splat(item(left.words, at), LANES), others),
        _add_term(left, totals[1], splat(item(left.words, at + 1), LANES), others),
        _add_term(left, totals[2], splat(item(left.words, at + 2), LANES), others),
        _add_term(left, totals[3], splat(item(left.words, at + 3), LANES), others),
    )


@helper
def _numeric_tile(
    left: Panels, right: Panels, i0: int, j0: int, n_left: int, n_right: int, tile: np.ndarray
) -> None:
    """A few rows at a time against a panel, with the totals in registers. Padding gets no terms."""
    n_words, zero = left.words.shape[1], splat(np.float32(0), LANES)
    for first in range(0, max(n_words, 1), left.run):
        start, stop = first * LANES, min(first + left.run, n_words) * LANES
        for j in range(0, TILE, LANES):
            panel = _row_start(right.words, j0 + j)
            for i in range(0, TILE, _ROWS):
                row = _row_start(left.words, i0 + i)
                # Each pass over the panel fetches its share of the next tile's, offsets in bytes.
                ahead = (
                    4 * (panel + TILE * n_words + start)
                    + (i * (stop - start) - start * _ROWS) // 16
                )
                upper = lower = (zero, zero, zero, zero)
                for at in range(start, stop * (i0 + i < n_left and j0 + j < n_right), LANES):
                    others = load(right.words, panel + at, LANES)
                    simd.prefetch(right.words, ahead + (at * _ROWS >> 4))
                    upper = _add_four(left, upper, row + at, others)
                    if _ROWS == 8:
                        lower = _add_four(left, lower, row + at + 4, others)
                totals = upper + lower
                for r in range(_ROWS):
                    if first:
                        before = load(tile, (i + r) * TILE + j, LANES)
                    else:
                        own = splat(item(left.offsets, i0 + i + r), LANES)
                        before = add(own, load(right.offsets, j0 + j, LANES))
                    store(tile, (i + r) * TILE + j, add(before, _as_float(left, totals[r])))


@inline
def _count_differing(left: Planes, right: Planes, i: int, j: int, first: int, last: int) -> Any:
    """For rows i to i + 3 against the panel at j, count differing columns in some groups.

    A group of presence words alone counts the columns that both rows have.
    """
    row, panel = _row_start(left.words, i), _row_start(right.words, j)
    a = b = c = d = splat(np.uint32(0), LANES)
    for group in range(first, last):
        start = item(left.starts, group) * LANES
        stop = (item(left.starts, group + 1) - left.gapped) * LANES
        w = x = y = z = splat(np.uint32(0 if stop > start else 0xFFFFFFFF), LANES)
        for at in range(start, stop, LANES):
            others = load(right.words, panel + at, LANES)
            w = simd.either(w, simd.differ(splat(item(left.words, row + at), LANES), others))
            x = simd.either(x, simd.differ(splat(item(left.words, row + at + 1), LANES), others))
            y = simd.either(y, simd.differ(splat(item(left.words, row + at + 2), LANES), others))
            z = simd.either(z, simd.differ(splat(item(left.words, row + at + 3), LANES), others))
        if left.gapped:
            others = load(right.words, panel + stop, LANES)
            w = simd.both(w, simd.both(splat(item(left.words, row + stop), LANES), others))
            x = simd.both(x, simd.both(splat(item(left.words, row + stop + 1), LANES), others))
            y = simd.both(y, simd.both(splat(item(left.words, row + stop + 2), LANES), others))
            z = simd.both(z, simd.both(splat(item(left.words, row + stop + 3), LANES), others))
        a, b = add(a, simd.popcount(w)), add(b, simd.popcount(x))
        c, d = add(c, simd.popcount(y)), add(d, simd.popcount(z))
    return a, b, c, d


@by_layout
def _nominal_tile(left: Any, right: Any, i0: int, j0: int, tile: np.ndarray) -> None:
    """Add the number of differing columns to the tile."""


@_nominal_tile.register(Planes)
def _(left: Any, right: Any, i0: int, j0: int, tile: np.ndarray) -> None:
    n_groups = len(left.starts) - 1
    for first in range(0, n_groups, 32):  # this much of a panel stays in the first-level cache
        last = min(first + 32, n_groups)
        for j in range(0, TILE, LANES):
            for i in range(0, TILE, 4):
                for count in _count_differing(left, right, i0 + i, j0 + j, first, last):
                    differing = convert(view(count, np.int32), np.float32)
                    store(tile, i * TILE + j, add(load(tile, i * TILE + j, LANES), differing))
                    i += 1


@by_layout
def _rescale_tile(
    presence: Any, left: Any, right: Any, i0: int, j0: int, tile: Any, scratch: Any
) -> None:
    """Scale each distance up from the columns that both rows have to all of them."""


@_rescale_tile.register(Planes)
def _(presence: Any, left: Any, right: Any, i0: int, j0: int, tile: Any, scratch: Any) -> None:
    compared = scratch.view(np.float32)
    everything, zero = splat(np.float32(left.n_columns), LANES), splat(np.float32(0), LANES)
    gap_diff = splat(np.float32(left.gap_diff), LANES)
    for at in range(0, TILE * TILE, LANES):
        store(compared, at, splat(np.float32(left.n_whole), LANES))
    _nominal_tile(presence, right.presence, i0, j0, compared)
    for at in range(0, TILE * TILE, LANES):
        count, total = load(compared, at, LANES), load(tile, at, LANES)
        if left.gap_diff:
            store(tile, at, add(total, mul(sub(everything, count), gap_diff)))
        else:
            rescaled = simd.div(mul(total, everything), count)
            store(tile, at, simd.where(simd.less(zero, count), rescaled, everything))


@tile_of.register(DenseRows)
def _(left: Any, right: Any, i0: int, j0: int, tile: Any, scratch: Any) -> None:
    _numeric_tile(left.panels, right.panels, i0, j0, len(left.ids), len(right.ids), tile)
    _nominal_tile(left.planes, right.planes, i0, j0, tile)
    _rescale_tile(left.presence, left, right, i0, j0, tile, scratch)


@by_layout
def _pair_differing(left: Any, right: Any, i: int, j: int) -> int:
    return 0


@_pair_differing.register(Planes)
def _(left: Any, right: Any, i: int, j: int) -> int:
    a, b = _row_start(left.words, i), _row_start(right.words, j)
    count = 0
    for group in range(len(left.starts) - 1):
        start, stop = left.starts[group] * LANES, (left.starts[group + 1] - left.gapped) * LANES
        word = 0 if stop > start else 0xFFFFFFFF
        for at in range(start, stop, LANES):
            word |= np.int64(item(left.words, a + at) ^ item(right.words, b + at))
        if left.gapped:
            word &= np.int64(item(left.words, a + stop) & item(right.words, b + stop))
        count += simd.count_bits(word)
    return count


@distance_of.register(DenseRows)
def _(left: Any, right: Any, i: int, j: int) -> Any:
    a, b = left.values[left.ids[i]], right.values[right.ids[j]]
    distance = 0.0
    for f in range(len(a)):
        diff = abs(np.float64(a[f]) - np.float64(b[f])) * left.scale[f]
        diff = diff if diff > 0 else 0.0  # NaN adds nothing
        distance += diff * diff if left.squared else diff
    distance += _pair_differing(left.planes, right.planes, i, j)
    if left.n_whole == left.n_columns:
        return distance
    compared = left.n_whole + _pair_differing(left.presence, right.presence, i, j)
    return rescale_distance(distance, compared, left.n_columns, left.gap_diff)


tile_of.register(SparseRows)(sparse_tile)
distance_of.register(SparseRows)(sparse_distance)
