"""The pair-tile engine: distances between blocks of rows, reduced as they are made."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.limits import require_memory
from fastfs._core.threads import Workers, spans
from fastfs._engines.copies import first_copies
from fastfs._engines.pair_space import Space, whole_tiles
from fastfs._kernels.pair_argmin import nearest_one
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import SCRATCH
from fastfs._kernels.pair_nearest import (
    CAPACITY_STEP,
    MOST_BOUNDED,
    Lists,
    collect_nearest,
    select_nearest,
)
from fastfs._kernels.pair_sides import sides

TASK_COST = 2e7  # nanoseconds; Ctrl-C is seen between tasks
_LIST_COST = 1000  # nanoseconds that a list saves by starting from a tight limit
_STRIP_ROWS = 4096  # a row of their tiles stays in the cache
_LIST_BYTES = 1 << 27  # beyond this, many groups' lists are made for a batch of targets at a time


class Nearest(NamedTuple):
    """Target t's nearest rows in group g are ``rows[g, t, :counts[g, t]]``, in table order."""

    targets: np.ndarray
    rows: np.ndarray
    counts: np.ndarray


def nearest_by_group(
    space: Space, groups: np.ndarray, k: int, workers: Workers, targets: np.ndarray | None = None
) -> Iterator[Nearest]:
    """Find, for all rows or some ``targets``, the k nearest other rows in each group.

    Yields batches of targets. Ties go to the lower row index.
    """
    order = groups.argsort(kind="stable")
    kept = first_copies(space, groups, k + 1)  # one more, as a row is not its own neighbour
    if kept is not None:
        order, targets = order[kept[order]], order if targets is None else targets
    right = space.pack(order, workers, screening=True)
    if targets is None:
        left, own = right, np.arange(len(order))
    else:
        places = np.full(len(groups), -1)
        places[order] = np.arange(len(order))
        left, own = space.pack(targets, workers, screening=True), places[targets]
    yield from search_nearest(left, right, own, groups[order], k, space.pair_cost, workers)


def search_nearest(
    left: Any, right: Any, own: Any, groups: Any, k: int, pair_cost: float, workers: Workers
) -> Iterator[Nearest]:
    """Search packed rows. ``groups`` is sorted, and ``own`` is each target's row in right or -1."""
    n, n_targets = len(right.ids), len(left.ids)
    sizes = np.bincount(groups)
    group_ends, largest = sizes.cumsum(), int(sizes[sizes.argmax()])
    k = min(int(k), largest)
    capacity = -(-(2 * k + 8) // CAPACITY_STEP) * CAPACITY_STEP
    if largest < capacity:  # many small classes: no list will fill
        capacity = -(-(largest + 1) // CAPACITY_STEP) * CAPACITY_STEP
    target_bytes = len(sizes) * capacity * 8
    few_lists = target_bytes <= 1024 or n_targets * target_bytes <= _LIST_BYTES
    batch = n_targets if few_lists else whole_tiles(_LIST_BYTES // target_bytes + 1)
    require_memory(batch * target_bytes, "The neighbour lists", "Use fewer neighbours or classes.")
    # Symmetry halves the distances, but fills the lists from loose limits.
    mirror = left is right and batch == n_targets
    saving = n * pair_cost / 2 if mirror else 0
    cheap = saving < _LIST_COST * len(sizes) or n <= 2 * TILE  # two strips are one for each core
    by_strips = cheap and k <= MOST_BOUNDED and n <= _STRIP_ROWS
    left, right = sides(left, right)
    for targets in spans(n_targets, batch):
        count = targets.stop - targets.start
        padded = whole_tiles(count)
        shape = (len(sizes) * padded, capacity)
        lists = Lists(
            k, targets.start, aligned(shape), aligned(shape, np.int32),
            np.zeros(shape[0], np.int32), np.full(shape[0], np.inf, np.float32), padded,
        )  # fmt: skip
        search = _Search(left, right, own, groups, group_ends, lists, pair_cost, workers)
        if by_strips:
            search.by_strips(count)
        else:
            search.by_blocks(count, mirror)
        counts = lists.counts.reshape(len(sizes), padded)[:, :count]
        yield Nearest(left.ids[targets], lists.rows.reshape(len(sizes), padded, -1), counts)


class _Search(NamedTuple):
    """Two ways to fill the lists of the first ``count`` targets of a batch."""

    left: Any
    right: Any
    own: np.ndarray
    groups: np.ndarray
    group_ends: np.ndarray
    lists: Lists
    pair_cost: float
    workers: Workers

    def by_strips(self, count: int) -> None:
        left, right, own, _, group_ends, lists, pair_cost, workers = self
        n = len(right.ids)

        def select(some: slice) -> None:
            # One row more in each tile keeps them out of each other's cache sets.
            tiles = aligned((whole_tiles(n) // TILE, TILE * (TILE + 1)), zeroed=False)
            start, stop = lists.first + some.start, lists.first + some.stop
            select_nearest(
                left, right, start, stop, own, group_ends, lists, tiles, np.empty(SCRATCH)
            )

        each = n * pair_cost + 150 * len(group_ends)
        height = min(max(count / 8, 2e5 / each), TASK_COST / each)
        workers.run(
            select, spans(count, whole_tiles(int(height) + 1)), count * each, label="neighbours"
        )

    def by_blocks(self, count: int, mirror: bool) -> None:
        left, right, own, groups, group_ends, lists, pair_cost, workers = self
        n, first = len(right.ids), lists.first

        def collect(i: slice, j: slice) -> None:
            bounds = (first + i.start, first + i.stop, j.start, j.stop)
            buffers = (
                aligned((TILE * TILE,)),
                np.empty(max(SCRATCH, lists.keys.shape[1])),
                np.empty((TILE, 2), np.int64),
            )
            collect_nearest(left, right, bounds, own, groups, group_ends, mirror, lists, *buffers)

        longest = min(np.sqrt(TASK_COST / pair_cost), 2048)
        side = whole_tiles(int(min(max(n / 16, np.sqrt(1e5 / pair_cost)), longest)) + 1)
        height = side if mirror else min(side, whole_tiles(count // 8 + 1))
        width = side * (side // height)
        cost = count * n * pair_cost / (1 + mirror) + 2000 * len(lists.counts)
        _in_waves(collect, spans(count, height), spans(n, width), mirror, cost, workers)


def nearest_reference(rows: Any, references: Any, pair_cost: float, workers: Workers) -> np.ndarray:
    """Each packed row's nearest reference."""
    n, m = len(rows.ids), len(references.ids)
    references, rows = sides(references, rows)
    out = np.empty(whole_tiles(n), np.int32)

    def search(some: slice) -> None:
        tiles = aligned(((whole_tiles(m) + 2) * TILE,), zeroed=False)
        nearest_one(references, rows, some.start, some.stop, tiles, np.empty(SCRATCH), out)

    workers.run(search, spans(n, whole_tiles(int(2e6 / (m * pair_cost)) + 1)), n * m * pair_cost)
    return out[:n].astype(np.intp)


def _in_waves(
    work: Callable[[slice, slice], None],
    rows: list[slice],
    columns: list[slice],
    mirror: bool,
    cost: float,
    workers: Workers,
) -> None:
    """Run all pairs of blocks, so that each block of targets meets its partners in order.

    The pairs on one anti-diagonal share no block. Each waits only for the previous pair that
    wrote to its own blocks' lists, so there are no locks and no copies of the lists.
    """
    if len(rows) == len(columns) == 1 and not workers.verbose:
        return work(rows[0], columns[0])
    pairs = [(i, j) for j in range(len(columns)) for i in range(j + 1 if mirror else len(rows))]
    if mirror:
        pairs.sort(key=sum)
    latest: dict[int, threading.Event] = {}
    tasks = []
    for i, j in pairs:
        written, done = {i, j} if mirror else {i}, threading.Event()
        tasks.append((i, j, [latest[block] for block in written if block in latest], done))
        latest.update(dict.fromkeys(written, done))

    def run(task: Any) -> None:
        i, j, earlier, done = task
        for event in earlier:
            while not event.wait(0.05):
                if workers.stopping():
                    return
        work(rows[i], columns[j])
        done.set()

    workers.run(run, tasks, cost, label="neighbours")
