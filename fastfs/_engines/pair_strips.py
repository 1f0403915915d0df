"""Whole rows of distances, a strip of targets at a time, reduced to those within a radius."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.threads import spans
from fastfs._engines.pair_space import whole_tiles
from fastfs._engines.pair_tiles import TASK_COST
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import SCRATCH
from fastfs._kernels.pair_radius import RadiusRule, fill_strip, mark_by_radius
from fastfs._kernels.pair_sides import sides

_REACH = 88  # strips ahead that get a tile; about half its square in tiles, 64 MB, then wait
_KEEP_PAIR = 1  # nanoseconds; a cheaper distance is quicker to make again than to keep
_KEEP_STRIP = 12  # a strip's bookkeeping, in nanoseconds for each pair of one tile


class _Mirror:
    """Tiles that wait for a later strip, which needs the same distances turned over."""

    def __init__(self, n_strips: int, reach: int) -> None:
        self.reach, self.lock = reach, threading.Lock()
        self.started = np.zeros(n_strips, bool)
        self.waiting = np.full((n_strips, reach), -1)  # slots, by strip and distance back
        self.tiles = aligned((reach * (reach + 5) // 2, TILE * TILE), zeroed=False)
        self.free = list(range(len(self.tiles)))[::-1]

    @contextmanager
    def slots(self, strip: int, n_tiles: int) -> Iterator[np.ndarray]:
        """For each tile of a strip, the slot to take it from and the slot to leave it in, or -1."""
        slots = taken, left = np.full((2, n_tiles), -1)
        with self.lock:
            self.started[strip] = True
            taken[:strip][::-1][: self.reach] = self.waiting[strip, :strip]
            later = np.arange(strip + 1, min(strip + 1 + min(self.reach, len(self.free)), n_tiles))
            left[later] = [self.free.pop() for _ in later]
        yield slots
        with self.lock:
            self.waiting[later, later - strip - 1] = left[later]
            # A strip that another thread has begun has made its own.
            self.free += [*taken[taken >= 0], *left[later[self.started[later]]]]


class Strips:
    """The distances from left's rows, all of them rows of right, to every row of right."""

    def __init__(self, left: Any, right: Any, pair_cost: float) -> None:
        (self.left, self.right), self.pair_cost = sides(left, right), pair_cost
        self.n_tiles = whole_tiles(len(right.ids)) // TILE
        mirrored = left is right and pair_cost > _KEEP_PAIR + _KEEP_STRIP / self.n_tiles
        reach = min(_REACH, self.n_tiles - 1) * mirrored
        self.mirror = _Mirror(self.n_tiles, reach) if reach else None
        self.no_slots = nullcontext(np.full((2, self.n_tiles), -1))

    def mark(self, targets: slice, rule: RadiusRule, far: bool) -> np.ndarray:
        """Masks of the near (and far) hits and misses of targets that start at a whole tile."""
        left, right, mirror, parts = self.left, self.right, self.mirror, []
        tiles, scratch = aligned((self.n_tiles, TILE * TILE), zeroed=False), np.empty(SCRATCH)
        moments, radii = aligned((TILE, 2, 16), np.float64, zeroed=False), np.empty((2, TILE))
        kept = mirror.tiles if mirror else tiles
        for i0 in range(targets.start, targets.stop, TILE):
            moments.fill(0)
            with mirror.slots(i0 // TILE, self.n_tiles) if mirror else self.no_slots as slots:
                for some in spans(self.n_tiles, TASK_COST // (TILE * TILE * self.pair_cost)):
                    j0 = some.start * TILE
                    fill_strip(left, right, i0, j0, tiles[some], kept, slots, moments, scratch)
            masks = np.empty((1 + far, 2, min(TILE, targets.stop - i0), self.n_tiles), np.int64)
            mark_by_radius(left, right, i0, tiles, moments, rule, radii, masks)
            parts.append(masks)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
