"""Mean distances over all pairs of rows, each by its cheapest route."""

from typing import Any

import numpy as np

from fastfs._core.threads import Workers, spans
from fastfs._engines.pair_space import DenseSpace, Space, aligned
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import SCRATCH
from fastfs._kernels.pair_totals import sum_exact, sum_tiles

_FEW_ROWS = 256  # so few pairs neither average rounding out nor take long one by one


def absolute_pair_sums(X: np.ndarray, workers: Workers) -> np.ndarray:
    """Per column, the sum of |a - b| over all pairs of rows, in O(n log n).

    In sorted order, the gap after the r-th of n values lies inside r (n - r) pairs.
    """
    ranks = np.arange(1.0, len(X))
    spanning = ranks * (len(X) - ranks)

    def add_up(columns: slice) -> np.ndarray:
        ordered = np.array(X[:, columns].T, dtype=np.float64, order="C")
        ordered.sort(axis=1)
        return np.einsum("jr,r->j", np.diff(ordered, axis=1), spanning)

    blocks = spans(X.shape[1], max((1 << 17) // len(X), min(8, X.shape[1] // 4)))
    return np.concatenate([np.empty(0), *workers.map(add_up, blocks, 8 * X.size)])


def sum_distances(left: Any, right: Any, root: bool, pair_cost: float, workers: Workers) -> float:
    """Sum the distances, or their roots, from left to right; each pair once if they are one."""
    m, n, mirror = len(left.ids), len(right.ids), left is right
    side = TILE * max(int(min(np.sqrt(2e7 / pair_cost), max(m, n) / 12)) // TILE, 1)
    tasks = [
        (i.start, i.stop, j.start, j.stop)
        for i in spans(m, side)
        for j in spans(n, side)
        if not mirror or j.start >= i.start
    ]

    def add_up(bounds: tuple[int, ...]) -> float:
        return sum_tiles(
            left, right, bounds, mirror, root, aligned((TILE * TILE,)), np.empty(SCRATCH)
        )

    return sum(workers.map(add_up, tasks, m * n * pair_cost, label="distances"))


def mean_pair_distance(space: Space, rows: Any, workers: Workers) -> float:
    """The mean distance between distinct rows. ``rows`` is the whole space, packed."""
    n = space.n_rows
    if isinstance(space, DenseSpace) and space.gaps is None and not space.numeric_gaps:
        total = float(np.sum(absolute_pair_sums(space.values, workers) * space.scale))
        for codes in space.codes:
            for column in codes.values.T:
                total += (n * n - np.sum(np.bincount(column) ** 2.0)) / 2
    elif n <= _FEW_ROWS:
        total = sum_exact(rows)
    else:
        total = sum_distances(rows, rows, False, space.pair_cost, workers)
    return total / (n * (n - 1) / 2)
