"""The threshold reducer: the rows nearer, or further, than a radius, as hits and misses."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, kernel
from fastfs._kernels import simd
from fastfs._kernels.neighbour_diffs import PIECE
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import TIE
from fastfs._kernels.pair_nearest import first_bits
from fastfs._kernels.pair_sides import Side, exact_distance, fill_tile
from fastfs._kernels.simd import bits, item, less, load, lowest_bit, splat

# A radius taken from float32 tiles is this good. A row closer to it than that could fall on the
# wrong side, which moves a score by more than 1e-6 only among few rows. There it is redone.
_RADIUS_ERROR = 3e-7
_FEW_ROWS = 2048
_FLOAT32_STEP = 2.0**-22

# The positions of a byte's set bits, to list a mask's rows without branches.
_SET_BITS = np.array(
    [sorted(range(8), key=lambda b: ~byte >> b & 1) for byte in range(256)], np.int32
)


class RadiusRule(NamedTuple):
    radius: float  # for all targets; NaN gives each its mean distance -/+ half a deviation
    labels: np.ndarray  # float64 per row of right, padded to whole tiles
    hit_gap: float  # labels closer than this make a hit


@kernel
def fill_strip(
    left: Side,
    right: Side,
    i0: int,
    j0: int,
    tiles: Any,
    kept: Any,
    slots: Any,
    moments: Any,
    scratch: Any,
) -> None:
    """Fill a row of tiles, and add each target's distances and their squares to ``moments``.

    ``moments`` is (TILE, 2, 16): sixteen partial sums each. The targets are rows of right.
    ``slots[:, tile]`` says where in ``kept`` to find it, and where to leave it turned over.
    """
    for w in range(len(tiles)):
        tile, first = tiles[w], j0 + w * TILE
        source, copy = slots[0, first // TILE], slots[1, first // TILE]
        if source < 0:
            fill_tile(left, right, i0, first, tile, scratch)
        else:
            for at in range(0, TILE * TILE, TILE):
                simd.store(tile, at, load(kept[source], at, TILE))
        for i in range(0, TILE * (copy >= 0), simd.SQUARE):
            for j in range(0, TILE, simd.SQUARE):
                simd.transpose(tile, j * TILE + i, TILE, kept[copy], i * TILE + j, TILE)
        for t in range(min(TILE, len(left.ids) - i0)):
            if 0 <= left.ids[i0 + t] - first < TILE:
                tile[t * TILE + left.ids[i0 + t] - first] = 0
            for j in range(len(right.ids) - first, TILE):
                tile[t * TILE + j] = 0
            total, squares = load(moments, 32 * t, 16), load(moments, 32 * t + 16, 16)
            for j in range(0, TILE, 16):
                some = simd.convert(load(tile, t * TILE + j, 16), np.float64)
                total, squares = simd.add(total, some), simd.add(squares, simd.mul(some, some))
            simd.store(moments, 32 * t, total)
            simd.store(moments, 32 * t + 16, squares)


@helper
def _set_radii(radii: Any, t: int, total: float, squares: float, n: int, rule: RadiusRule) -> None:
    mean = total / (n - 1)
    half_deviation = 0.5 * np.sqrt(max(squares / (n - 1) - mean * mean, 0.0))
    own_radius = rule.radius != rule.radius
    radii[0, t] = (mean - half_deviation if own_radius else rule.radius) * (1 - TIE)
    radii[1, t] = (mean + half_deviation if own_radius else rule.radius) * (1 + TIE)


@kernel
def mark_by_radius(
    left: Side,
    right: Side,
    i0: int,
    tiles: Any,
    moments: Any,
    rule: RadiusRule,
    radii: Any,
    masks: Any,
) -> None:
    """Mark the hits and misses that are near to, and far from, the targets of a strip.

    Bit b of ``masks[far, miss, target, w]`` stands for row 64 w + b. Far rows are marked only
    if there is room for them. ``radii`` is (2, TILE) scratch.
    """
    n, n_targets, hit_gap = len(right.ids), masks.shape[2], splat(rule.hit_gap, TILE)
    for t in range(n_targets):
        total = simd.total(load(moments, 32 * t, 16))
        squares = simd.total(load(moments, 32 * t + 16, 16))
        _set_radii(radii, t, total, squares, n, rule)
    targets, rounded = first_bits(n_targets), True
    while targets:
        on_edge = 0
        for w in range(len(tiles)):
            j0, waiting = w * TILE, targets
            label, hits = np.nan, 0
            while waiting:
                t = lowest_bit(waiting)
                waiting &= waiting - 1
                own, row = item(left.ids, i0 + t), load(tiles, (w * TILE + t) * TILE, TILE)
                others = first_bits(n - j0) & ~(1 << (own - j0) if 0 <= own - j0 < TILE else 0)
                if item(rule.labels, own) != label:  # sorted targets mostly share one
                    label = item(rule.labels, own)
                    gaps = simd.sub(load(rule.labels, j0, TILE), splat(label, TILE))
                    hits = bits(less(simd.absolute(gaps), hit_gap))
                for far in range(len(masks)):
                    radius = item(radii, far * TILE + t)
                    error = item(left.slack, i0 + t) + (left.relative + _FLOAT32_STEP) * radius
                    below = bits(less(row, splat(np.float32(radius - error), TILE)))
                    above = bits(less(splat(np.float32(radius + error), TILE), row))
                    found, close = above if far else below, others & ~(below | above)
                    while close:
                        j = lowest_bit(close)
                        close &= close - 1
                        beyond = exact_distance(left, right, i0 + t, j0 + j) - radius
                        found |= np.int64(beyond > 0 if far else beyond < 0) << j
                        on_edge |= np.int64(abs(beyond) <= _RADIUS_ERROR * radius) << t
                    masks[far, 0, t, w] = found & others & hits
                    masks[far, 1, t, w] = found & others & ~hits
        waiting = targets = on_edge if rounded and n < _FEW_ROWS else 0
        rounded = False
        while waiting:
            t = lowest_bit(waiting)
            waiting &= waiting - 1
            total = squares = 0.0
            for j in range(n):
                distance = exact_distance(left, right, i0 + t, j) if j != left.ids[i0 + t] else 0.0
                total, squares = total + distance, squares + distance * distance
            _set_radii(radii, t, total, squares, n, rule)


@kernel
def list_marked(
    masks: np.ndarray, members: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> None:
    """List each mask's rows, in pieces that span PIECE rows. ``members`` has 8 places to spare."""
    filled = 0
    for piece in range(len(starts)):
        for g in range(len(masks)):
            starts[piece, g] = filled
            for w in range(piece * PIECE // TILE, min((piece + 1) * PIECE // TILE, masks.shape[1])):
                word = masks[g, w]
                for shift in range(0, TILE, 8):
                    byte = (word >> shift) & 255
                    rows = simd.add(
                        load(_SET_BITS, 8 * byte, 8), splat(np.int32(w * TILE + shift), 8)
                    )
                    simd.store(members, filled, rows)
                    filled += simd.count_bits(byte)
            counts[piece, g] = filled - starts[piece, g]
