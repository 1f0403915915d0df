"""Mean distances over all pairs of rows, each by its cheapest route."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.arrays import aligned
from fastfs._core.threads import Workers, spans
from fastfs._engines.origin import near_origin
from fastfs._engines.pair_space import DenseSpace, Space, euclidean_space
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import SCRATCH
from fastfs._kernels.pair_totals import sum_exact, sum_gaps, sum_tiles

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


def euclidean_sums(X: Any, codes: np.ndarray, across: bool, workers: Workers) -> np.ndarray:
    """Sums of distances over pairs inside each class; with ``across``, a matrix of all of them."""
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

    def add_up(first: np.ndarray, second: np.ndarray | None) -> float:
        # Each sum gets its own centre, or a tight class far from the rest would lose its digits.
        rows = first if second is None else np.concatenate([first, second])
        part = X if len(rows) == X.shape[0] and second is None else X[rows]
        space, unit = euclidean_space(near_origin(part) if sparse.issparse(X) else part, workers)
        left = space.pack(np.arange(len(first)), workers)
        right = left if second is None else space.pack(np.arange(len(first), len(rows)), workers)
        return unit * sum_distances(left, right, True, space.pair_cost, workers)

    X = X.tocsr() if sparse.issparse(X) else X
    within = np.array([add_up(rows, None) for rows in members])
    if not across:
        return within
    sums = np.diag(within)
    for a, b in zip(*np.triu_indices(len(members), 1), strict=True):
        sums[a, b] = sums[b, a] = add_up(members[a], members[b])
    return sums


def manhattan_sums(X: Any, codes: np.ndarray, across: bool, workers: Workers) -> np.ndarray:
    """The same for Manhattan distances, by sorting each column."""
    sizes = np.bincount(codes)
    if not across and not sparse.issparse(X):
        parts = [X] if len(sizes) == 1 else (X[codes == code] for code in range(len(sizes)))
        return np.array([absolute_pair_sums(part, workers).sum() for part in parts])
    X = X.tocsc() if sparse.issparse(X) else X
    every_class, ones = np.arange(len(sizes)), np.ones(len(codes))

    def add_up(columns: slice) -> np.ndarray:
        sums, seen = np.zeros((len(sizes), len(sizes))), np.empty((2, len(sizes)))
        for j in range(columns.start, columns.stop):
            if sparse.issparse(X):  # a class's zeros enter as one value with a count
                entries = slice(X.indptr[j], X.indptr[j + 1])
                stored = codes[X.indices[entries]]
                values = np.append(X.data[entries], np.zeros(len(sizes)))
                classes = np.append(stored, every_class)
                counts = np.append(
                    ones[: len(stored)], sizes - np.bincount(stored, minlength=len(sizes))
                )
            else:
                values, classes, counts = X[:, j].astype(np.float64), codes, ones
            order = np.argsort(values)
            sum_gaps(values[order], classes[order], counts[order], seen, sums)
        return sums

    sums = np.zeros((len(sizes), len(sizes)))
    workers.run(add_up, spans(X.shape[1], (1 << 18) // len(codes)), 20 * X.size, fold=sums.__iadd__)
    return sums + sums.T - np.diag(sums.diagonal()) if across else sums.diagonal()
