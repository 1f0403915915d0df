"""The top-k reducer: each target's k nearest rows in each group of rows.

A list takes every row whose tile distance beats its limit. When it is full it is pruned to the
rows that could still be among the k nearest, which tightens the limit. Rows arrive in ascending
order and stay so, which is how ties go to the lower index. Wherever the tiles' error leaves the
choice open, float64 distances make it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, kernel
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import TIE, exact_distance, fill_tile
from fastfs._kernels.simd import bits, item, less, load, lowest_bit, splat

CAPACITY_STEP = 32


class Lists(NamedTuple):
    """Candidate lists for the targets from ``first`` on, one per group and target."""

    k: int
    first: int
    keys: np.ndarray  # (groups * targets, capacity) float32 tile distances
    rows: np.ndarray  # the same shape, int32
    counts: np.ndarray  # (groups * targets,) int32
    limits: np.ndarray  # (groups * targets,) float32
    n_targets: int  # padded to whole tiles


@helper
def first_bits(count: int) -> int:
    return -1 if count >= 64 else (1 << count) - 1


@helper
def kth_key(keys: np.ndarray, count: int, k: int) -> float:
    """The k-th smallest key is the largest with fewer than k below it. No branch is needed."""
    kth = np.float32(-np.inf)
    for start in range(0, count, CAPACITY_STEP):
        some = load(keys, start, CAPACITY_STEP)
        below, one = splat(np.int32(0), some), splat(np.int32(1), some)
        for other in range(count):
            smaller = less(splat(item(keys, other), some), some)
            below = simd.where(smaller, simd.add(below, one), below)
        within = bits(less(below, splat(np.int32(k), some))) & first_bits(count - start)
        while within:
            kth = max(kth, item(keys, start + lowest_bit(within)))
            within &= within - 1
    return np.float64(kth)


@helper
def _prune(left: Any, right: Any, i: int, lists: Lists, at: int, room: int, exact: Any) -> None:
    """Drop the rows that cannot win from target i's list, and leave at most ``room``."""
    keys, rows, k = lists.keys[at], lists.rows[at], lists.k
    kth = kth_key(keys, lists.counts[at], k)
    error = left.slack[i] + left.relative * abs(kth)
    count = np.uint64(0)
    for e in range(np.uint64(lists.counts[at])):
        key = keys[e]
        keys[count], rows[count] = key, rows[e]
        count += np.uint64(key <= kth + 2 * error)
    limit = kth + 2 * error
    if count > room:
        for e in range(count):
            if error == 0:
                exact[e] = keys[e]
            elif keys[e] < kth - 2 * error:
                exact[e] = -1.0  # wins whatever its true distance
            else:
                exact[e] = exact_distance(left, right, i, np.int64(rows[e]))
        cut = _keep_nearest(keys, rows, exact[:count], k)
        count = np.uint64(k)
        limit = cut + error if cut > 0 else -np.inf  # later duplicates lose the tie
    lists.counts[at] = count
    lists.limits[at] = min(limit, lists.limits[at])


@helper
def _keep_nearest(keys: np.ndarray, rows: np.ndarray, exact: np.ndarray, k: int) -> float:
    """Move the k entries nearest by ``exact`` to the front. Return the k-th distance."""
    cut = 0.0
    for e in range(len(exact)):
        if exact[e] > cut:
            below = 0
            for other in range(len(exact)):
                below += exact[other] < exact[e]
            cut = exact[e] if below < k else cut
    low, high = cut * (1 - TIE), cut * (1 + TIE)
    ties_wanted = k
    for e in range(len(exact)):
        ties_wanted -= exact[e] < low
    kept = 0
    for e in range(len(exact)):
        tied = low <= exact[e] <= high and ties_wanted > 0
        if tied or exact[e] < low:
            keys[kept], rows[kept] = keys[e], rows[e]
            kept += 1
            ties_wanted -= tied
    return cut


@kernel
def collect_nearest(
    left: Any,
    right: Any,
    bounds: tuple[int, int, int, int],
    own: np.ndarray,
    groups: np.ndarray,
    group_ends: np.ndarray,
    mirror: bool,
    lists: Lists,
    tile: np.ndarray,
    scratch: np.ndarray,
    pending: np.ndarray,
) -> None:
    """Offer a range of right's rows, sorted by group, to a range of left's targets.

    ``own[i]`` is the row of right that target i is, or -1. With ``mirror``, left is right, and
    each tile above the diagonal serves its columns as well as its rows. A range that reaches the
    last row ends its targets' lists, which then hold k rows each, by their index in the table.
    """
    i_start, i_stop, j_start, j_stop = bounds
    capacity = lists.keys.shape[1]
    for i0 in range(i_start, i_stop, TILE):
        n_rows = min(TILE, i_stop - i0)
        for j0 in range(max(i0, j_start) if mirror else j_start, j_stop, TILE):
            fill_tile(left, right, i0, j0, tile, scratch)
            n_columns = min(TILE, j_stop - j0)
            last_group = groups[j0 + n_columns - 1]
            # One round for each group among the columns, and one more for the mirror image.
            for group in range(groups[j0], last_group + 1 + (mirror and j0 > i0)):
                flipped, inside = group > last_group, first_bits(n_columns)
                if not flipped:
                    start = max(group_ends[group - 1] - j0, 0) if group else 0
                    inside &= first_bits(group_ends[group] - j0) & ~first_bits(start)
                base = group * lists.n_targets - lists.first

                # Few rows have a candidate, at random, so both loops avoid branching on it.
                n_pending = np.uint64(0)
                for i in range(n_rows):
                    if flipped:
                        limits = load(
                            lists.limits, item(groups, i0 + i) * lists.n_targets + j0, TILE
                        )
                    else:
                        limits = splat(item(lists.limits, base + i0 + i), TILE)
                    found = bits(less(load(tile, i * TILE, TILE), limits)) & inside
                    pending[n_pending, 0], pending[n_pending, 1] = i, found
                    n_pending += np.uint64(found != 0)
                e = np.uint64(0)
                while e < n_pending:
                    i, found = pending[e, 0], pending[e, 1]
                    j = lowest_bit(found)
                    pending[e, 1] = found = found & (found - 1)
                    e += np.uint64(found == 0)
                    target, row = (j0 + j, i0 + i) if flipped else (i0 + i, j0 + j)
                    at = np.uint64(
                        target + (item(groups, row) * lists.n_targets if flipped else base)
                    )
                    key, count = item(tile, i * TILE + j), np.uint64(lists.counts[at])
                    lists.keys[at, count], lists.rows[at, count] = key, row
                    # A pruning may have lowered the limit since the mask was made.
                    lists.counts[at] += (key < lists.limits[at]) & (row != item(own, target))
                    if lists.counts[at] == capacity:
                        _prune(
                            left,
                            right,
                            target,
                            lists,
                            np.int64(at),
                            (capacity + lists.k) // 2,
                            scratch,
                        )

    if j_stop == len(right.ids):
        for i in range(i_start, i_stop):
            for place in range(i - lists.first, len(lists.counts), lists.n_targets):
                if lists.counts[place] > lists.k:
                    _prune(left, right, i, lists, place, lists.k, scratch)
                for entry in range(lists.counts[place]):
                    lists.rows[place, entry] = right.ids[lists.rows[place, entry]]
