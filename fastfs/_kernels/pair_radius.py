"""The threshold reducer: the rows nearer, or further, than a radius, as hits and misses."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, kernel
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import TIE, exact_distance
from fastfs._kernels.pair_nearest import first_bits
from fastfs._kernels.simd import bits, less, load, lowest_bit, splat

# A radius taken from float32 tiles is this good. A row closer to it than that could fall on the
# wrong side, which moves a score by more than 1e-6 only among few rows. There it is redone.
_RADIUS_ERROR = 3e-7
_FEW_ROWS = 2048


class RadiusRule(NamedTuple):
    radius: float  # for all targets; NaN gives each its mean distance -/+ half a deviation
    far: bool  # list the far rows too
    labels: np.ndarray  # float64 per row of right, padded to whole tiles
    hit_gap: float  # labels closer than this make a hit


@helper
def _radii(distances: np.ndarray, own: int, rule: RadiusRule) -> tuple[float, float]:
    if rule.radius == rule.radius:
        return rule.radius, rule.radius
    distances[own] = total = squares = 0.0
    for j in range(len(distances)):
        total += distances[j]
    distances[own] = mean = total / (len(distances) - 1)
    for j in range(len(distances)):
        squares += (distances[j] - mean) ** 2
    half_deviation = 0.5 * np.sqrt(squares / (len(distances) - 1))
    return mean - half_deviation, mean + half_deviation


@helper
def _confirm(left: Any, right: Any, i: int, distances: Any, radius: float, error: float) -> bool:
    """Make the distances within ``error`` of the radius exact. Say if one is all but on it."""
    n, on_edge = len(right.ids), False
    for j0 in range(0, n, TILE):
        gaps = simd.absolute(simd.sub(load(distances, j0, TILE), splat(radius, TILE)))
        close = bits(less(gaps, splat(error, TILE))) & first_bits(n - j0)
        while close:
            j = j0 + lowest_bit(close)
            close &= close - 1
            distances[j] = exact_distance(left, right, i, j)
            on_edge |= abs(distances[j] - radius) <= _RADIUS_ERROR * radius
    return on_edge


@kernel
def split_by_radius(
    left: Any,
    right: Any,
    i0: int,
    own: np.ndarray,
    tiles: np.ndarray,
    rule: RadiusRule,
    distances: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """List the near hits, near misses, far hits and far misses of the targets from i0 on.

    ``tiles`` holds their distances to all of right, whose rows are in table order. Side s of
    target t is ``members[starts[s, t]:][:counts[s, t]]``.
    """
    n, filled = len(right.ids), np.uint64(0)
    for t in range(len(own)):
        for index in range(len(tiles)):
            row = simd.convert(load(tiles, (index * TILE + t) * TILE, TILE), np.float64)
            simd.store(distances, index * TILE, row)
        radii = _radii(distances[:n], own[t], rule)
        distances[own[t]] = np.nan
        error = left.slack[i0 + t] + left.relative * radii[1]
        on_edge = False
        for far in range(1 + rule.far):
            on_edge |= _confirm(left, right, i0 + t, distances, radii[far], error)
        if on_edge and n < _FEW_ROWS:
            _confirm(left, right, i0 + t, distances, 0.0, np.inf)
            radii = _radii(distances[:n], own[t], rule)
            distances[own[t]] = np.nan

        label, hit_gap = splat(rule.labels[own[t]], TILE), splat(rule.hit_gap, TILE)
        for side in range(len(counts)):
            far, miss = side >> 1, side & 1
            radius = splat(radii[far] * (1 + TIE if far else 1 - TIE), TILE)
            starts[side, t] = filled
            for j0 in range(0, n, TILE):
                row = load(distances, j0, TILE)
                found = bits(less(radius, row)) if far else bits(less(row, radius))
                gaps = simd.absolute(simd.sub(load(rule.labels, j0, TILE), label))
                found &= (bits(less(gaps, hit_gap)) ^ -miss) & first_bits(n - j0)
                while found:
                    members[filled] = j0 + lowest_bit(found)
                    filled += np.uint64(1)
                    found &= found - 1
            counts[side, t] = np.int64(filled) - starts[side, t]
