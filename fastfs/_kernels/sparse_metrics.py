"""The bodies of ``tile_of`` and ``distance_of`` for sparse rows."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE, rescale_distance
from fastfs._kernels.simd import LANES, add, convert, item, load, mul, splat, store, sub

_FULL_COLUMN = 96 // LANES  # cells of a sparse tile's column from which vectors are quicker


@inline
def sparse_diff(a: float, b: float, squared: bool) -> float:
    """The diff of two scaled cells, or 0 if one is missing."""
    diff = abs(a - b)
    diff = min(diff, 1.0) if diff > 0 else 0.0
    return diff * diff if squared else diff


@inline
def _sparse_diffs(gaps: Any, squared: bool) -> Any:
    diffs = simd.minimum(simd.absolute(gaps), splat(1.0, gaps))
    return mul(diffs, diffs) if squared else diffs


@inline
def _add_full_column(left: Any, right: Any, s: int, t: int, scratch: Any) -> None:
    """Correct whole rows of the tile for one column without gaps. Right's zeros add nothing."""
    store(scratch, TILE * TILE, splat(0.0, TILE))
    for v in range(item(right.column_starts, t), item(right.column_starts, t + 1)):
        store(scratch, TILE * TILE + item(right.lanes, v), load(right.cells, v, 1))
    b = load(scratch, TILE * TILE, TILE)
    to_zero = _sparse_diffs(b, left.squared)
    for u in range(item(left.column_starts, s), item(left.column_starts, s + 1)):
        a, row = item(left.cells, u), item(left.lanes, u) * TILE
        if left.euclidean:
            shared = mul(splat(-2 * a, b), b)
        else:
            apart = add(splat(sparse_diff(a, 0.0, left.squared), b), to_zero)
            shared = sub(_sparse_diffs(sub(splat(a, b), b), left.squared), apart)
        store(scratch, row, add(load(scratch, row, b), shared))


def sparse_tile(left: Any, right: Any, i0: int, j0: int, tile: Any, scratch: Any) -> None:
    """Start from both rows' distances to zero, and correct for the columns that they share."""
    gaps = TILE * TILE  # the second half of the scratch counts columns missing in both rows
    n_gaps = 0
    for r in range(TILE):
        n_gaps += item(left.n_missing, i0 + r) + item(right.n_missing, j0 + r)
    for at in range(2 * gaps if n_gaps else gaps):
        scratch[at] = 0.0
    s, s_stop = left.tile_starts[i0 // TILE], left.tile_starts[i0 // TILE + 1]
    t, t_stop = right.tile_starts[j0 // TILE], right.tile_starts[j0 // TILE + 1]
    while s < s_stop and t < t_stop:
        ours, theirs = item(left.columns, s), item(right.columns, t)
        if (
            ours == theirs
            and not n_gaps
            and right.column_starts[t + 1] - right.column_starts[t] >= _FULL_COLUMN
        ):
            _add_full_column(left, right, s, t, scratch)
        elif ours == theirs:
            for u in range(left.column_starts[s], left.column_starts[s + 1]):
                a, row = left.cells[u], left.lanes[u] * TILE
                alone = sparse_diff(a, 0.0, left.squared)
                for v in range(right.column_starts[t], right.column_starts[t + 1]):
                    b, at = item(right.cells, v), np.uint64(row + item(right.lanes, v))
                    if left.euclidean:
                        scratch[at] -= 2 * a * b
                        continue
                    apart = alone + sparse_diff(b, 0.0, left.squared)
                    scratch[at] += sparse_diff(a, b, left.squared) - apart
                    if a != a and b != b:
                        scratch[np.uint64(gaps) + at] += 1
        s += ours <= theirs
        t += theirs <= ours
    norms, n_missing = right.norms[j0 : j0 + TILE], right.n_missing[j0 : j0 + TILE]
    for i in range(TILE):
        shared, both_missing = scratch[i * TILE :], scratch[gaps + i * TILE :]
        norm, present = left.norms[i0 + i], left.n_columns - left.n_missing[i0 + i]
        if not n_gaps:
            distances = add(add(splat(norm, TILE), load(norms, 0, TILE)), load(shared, 0, TILE))
            store(tile, i * TILE, convert(distances, np.float32))
            continue
        for j in range(TILE):
            compared = present - n_missing[j] + both_missing[j]
            tile[i * TILE + j] = rescale_distance(
                norm + norms[j] + shared[j], compared, left.n_columns, left.gap_diff
            )


def sparse_distance(left: Any, right: Any, i: int, j: int) -> Any:
    s, s_stop, t, t_stop = left.indptr[i], left.indptr[i + 1], right.indptr[j], right.indptr[j + 1]
    distance, compared, beyond = 0.0, left.n_columns, 1 << 62
    while s < s_stop or t < t_stop:
        ours = left.indices[s] if s < s_stop else beyond
        theirs = right.indices[t] if t < t_stop else beyond
        a = left.data[s] if ours <= theirs else 0.0
        b = right.data[t] if theirs <= ours else 0.0
        distance += sparse_diff(a, b, left.squared)
        compared -= a != a or b != b
        s += ours <= theirs
        t += theirs <= ours
    return rescale_distance(distance, compared, left.n_columns, left.gap_diff)
