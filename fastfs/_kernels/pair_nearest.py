"""The top-k reducer: each target's k nearest rows in each group of rows.

A list takes every row whose tile distance beats its limit. When it is full it is pruned to the
rows that could still be among the k nearest, which tightens the limit. Rows arrive in ascending
order and stay so, which is how ties go to the lower index. Wherever the tiles' error leaves the
choice open, float64 distances make it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, inline, kernel, scalar
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import TIE
from fastfs._kernels.pair_sides import Side, exact_distance, fill_tile
from fastfs._kernels.simd import bits, item, less, load, lowest_bit, splat, store, view

CAPACITY_STEP = 32
MOST_BOUNDED = CAPACITY_STEP  # lanes whose minima bound the k-th distance; an empty list holds them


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
    kth = splat(keys.dtype.type(-np.inf), CAPACITY_STEP)
    for start in range(0, count, CAPACITY_STEP):
        some = load(keys, start, kth)
        below, one = splat(np.int32(0), some), splat(np.int32(1), some)
        for other in range(count):
            smaller = less(splat(item(keys, other), some), some)
            below = simd.where(smaller, simd.add(below, one), below)
        real = less(simd.lane_numbers(some), splat(np.int32(count - start), some))
        within = simd.both(less(below, splat(np.int32(k), some)), real)
        kth = simd.where(within, simd.maximum(some, kth), kth)
    return np.float64(simd.greatest(kth))


@inline
def _prune(left: Side, right: Side, i: int, lists: Lists, at: int, room: int, exact: Any) -> None:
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
        cut = kth if error == 0 else _kth_exact(exact[:count], k)
        _keep_nearest(keys, rows, exact[:count], k, cut)
        count = np.uint64(k)
        limit = cut + error if cut > 0 else -np.inf  # later duplicates lose the tie
    lists.counts[at] = count
    lists.limits[at] = min(limit, lists.limits[at])


@scalar
def _kth_exact(exact: np.ndarray, k: int) -> float:
    cut = 0.0
    for e in range(len(exact)):
        if exact[e] > cut:
            below = 0
            for other in range(len(exact)):
                below += exact[other] < exact[e]
            cut = exact[e] if below < k else cut
    return cut


@scalar
def _keep_nearest(keys: Any, rows: Any, exact: np.ndarray, k: int, cut: float) -> None:
    """Move the k entries nearest by ``exact`` to the front. The k-th distance is ``cut``."""
    low, high = cut * (1 - TIE), cut * (1 + TIE)
    ties_wanted = k
    for e in range(len(exact)):
        ties_wanted -= exact[e] < low
    kept = np.uint64(0)
    for e in range(len(exact)):
        tied = (low <= exact[e]) & (exact[e] <= high) & (ties_wanted > 0)
        keys[kept], rows[kept] = keys[e], rows[e]
        kept += np.uint64(tied | (exact[e] < low))
        ties_wanted -= tied


@helper
def _name_rows(rows: np.ndarray, count: int, ids: np.ndarray) -> None:
    for e in range(count):
        store(rows, e, splat(np.int32(item(ids, item(rows, e))), 1))


@kernel
def collect_nearest(
    left: Side,
    right: Side,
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
            for at in range(i - lists.first, len(lists.counts), lists.n_targets):
                if lists.counts[at] > lists.k:
                    _prune(left, right, i, lists, at, lists.k, scratch)
                _name_rows(lists.rows[at], lists.counts[at], right.ids)


@inline
def _strip_place(tiles: np.ndarray, r: int, j: int) -> int:
    return (j >> 6) * tiles.shape[1] + r * TILE + (j & 63)


@helper
def _bound_kth(tiles: Any, r: int, start: int, stop: int, k: int, spare: Any) -> float:
    """Each lane's least is another row's distance, so the k-th of those bounds the true k-th."""
    least = splat(np.float32(np.inf), MOST_BOUNDED)
    for j in range(start & -MOST_BOUNDED, stop, MOST_BOUNDED):
        lower = simd.minimum(load(tiles, _strip_place(tiles, r, j), least), least)
        places = simd.add(simd.lane_numbers(least), splat(np.int32(j - start), least))
        inside = less(view(places, np.uint32), splat(np.uint32(stop - start), least))
        least = simd.where(inside, lower, least)
    store(spare, 0, least)
    return kth_key(spare, np.int32(MOST_BOUNDED), k)


@kernel
def select_nearest(
    left: Side,
    right: Side,
    i_start: int,
    i_stop: int,
    own: np.ndarray,
    group_ends: np.ndarray,
    lists: Lists,
    tiles: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The same for all of right's rows at once, if k is at most MOST_BOUNDED.

    ``tiles`` has room for a whole row of tiles. With all of a target's distances in hand, its
    lists start from a tight limit, and take few more rows than they keep.
    """
    capacity = lists.keys.shape[1]
    for i0 in range(i_start, i_stop, TILE):
        for w in range(len(tiles)):
            fill_tile(left, right, i0, w * TILE, tiles[w], scratch)
        for i in range(i0, min(i0 + TILE, i_stop)):
            if own[i] >= 0:
                store(tiles, _strip_place(tiles, i - i0, own[i]), splat(np.float32(np.inf), 1))
            stop = 0
            for group in range(len(group_ends)):
                start, stop = stop, item(group_ends, group)
                at, kth = group * lists.n_targets + i - lists.first, np.inf
                keys, rows, count, limit = lists.keys[at], lists.rows[at], 0, np.float32(np.inf)
                if stop - start > lists.k:
                    kth = _bound_kth(tiles, i - i0, start, stop, lists.k, keys)
                error = left.slack[i] + left.relative * abs(kth) if kth < np.inf else 0.0
                bound = splat(np.float32(kth + 2 * error), TILE)
                for j0 in range(start & -TILE, stop, TILE):
                    place = _strip_place(tiles, i - i0, j0)
                    found = ~bits(less(bound, load(tiles, place, TILE)))
                    found &= first_bits(stop - j0) & ~first_bits(start - j0 if start > j0 else 0)
                    found &= bits(less(load(tiles, place, TILE), splat(limit, TILE)))
                    # The last pruning shares this loop, as each call of _prune is compiled anew.
                    while found or (j0 + TILE >= stop and count > lists.k):
                        if found:
                            j = lowest_bit(found)
                            found &= found - 1
                            key = item(tiles, place + j)
                            store(keys, count, splat(key, 1))
                            store(rows, count, splat(np.int32(j0 + j), 1))
                            count += key < limit
                            if count < capacity:
                                continue
                        lists.counts[at] = count
                        room = (capacity + lists.k) // 2 if count == capacity else lists.k
                        _prune(left, right, i, lists, at, room, scratch)
                        count, limit = np.int64(lists.counts[at]), item(lists.limits, at)
                lists.counts[at] = count
                _name_rows(rows, lists.counts[at], right.ids)
