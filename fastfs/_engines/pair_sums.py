"""Sums of distances over pairs of rows, each by its cheapest route."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.arrays import aligned, read_only
from fastfs._core.threads import Workers, even_spans, serial_blas, spans
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.long_rows import are_few_and_long, squares_between
from fastfs._engines.origin import near_origin
from fastfs._engines.pair_space import DenseSpace, Space, euclidean_space
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import SCRATCH
from fastfs._kernels.pair_sides import sides
from fastfs._kernels.pair_totals import (
    sparse_squared_deviations,
    squared_deviations,
    sum_exact,
    sum_gaps,
    sum_tiles,
)

_TIGHT = 1 / 16  # of a class's mean distance to all rows
_SHORT_ROW = 32
_TASK_CELLS = 1 << 20
_LEAST_APART = 150  # long rows; with fewer, copying each class costs more than the pairs between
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
        return np.einsum("jr,r->j", ordered[:, 1:] - ordered[:, :-1], spanning)

    blocks = spans(X.shape[1], max((1 << 17) // len(X), min(8, X.shape[1] // 4)))
    return np.concatenate([np.empty(0), *workers.map(add_up, blocks, 8 * X.size)])


def squares_about(X: Any, centre: np.ndarray) -> float:
    """The sum of |row - centre|^2 over the rows of X."""
    centre = centre.astype(np.float64)
    if not isinstance(X, np.ndarray):
        arrays, counts = CompressedRows(X).arrays, np.zeros(len(centre), np.intp)
        return sparse_squared_deviations(arrays, X.shape[0], centre, X.format == "csc", counts)
    if X.shape[1] < _SHORT_ROW and len(X) > 2000 and X.flags.c_contiguous:
        whole = len(X) - len(X) % _SHORT_ROW  # so many at a time are taken as one long row
        long, about = X[:whole].reshape(whole // _SHORT_ROW, -1), np.tile(centre, _SHORT_ROW)
        return squares_about(long, about) + squares_about(X[whole:], centre)
    by_column, centre = X.strides[0] < X.strides[1], centre[None]
    lines = read_only(X.T if by_column else X)
    if X.size <= _TASK_CELLS:
        return squared_deviations(lines, centre, by_column)
    return sum(
        Workers().map(
            lambda some: squared_deviations(
                lines[some], centre[:, some] if by_column else centre, by_column
            ),
            even_spans(len(lines), _TASK_CELLS // lines.shape[1]),
            X.size / 2,
        )
    )


def sum_distances(
    rows: Any, root: bool, pair_cost: float, workers: Workers, groups: np.ndarray | None = None
) -> np.ndarray:
    """Sum the distances, or their roots, over pairs of packed rows, by the rows' sorted groups."""
    n, (rows, _) = len(rows.ids), sides(rows, rows)
    groups = np.zeros(n, np.intp) if groups is None else groups
    side = min(np.sqrt(2e7 / pair_cost), max(n / 12, np.sqrt(1e5 / pair_cost)))
    blocks = spans(n, TILE * max(round(side / TILE), 1))
    tasks = [(i, j) for i in blocks for j in blocks if j.start >= i.start]
    upper = np.zeros((groups[-1] + 1,) * 2)

    def add_up(task: tuple[slice, slice]) -> tuple[tuple[slice, ...], np.ndarray]:
        i, j = task
        place = tuple(slice(groups[some.start], groups[some.stop - 1] + 1) for some in task)
        sums, buffers = np.zeros(upper[place].shape), (aligned((TILE * TILE,)), np.empty(SCRATCH))
        sum_tiles(rows, (i.start, i.stop, j.start, j.stop), groups, root, *buffers, sums)
        return place, sums

    def fold(part: tuple[tuple[slice, ...], np.ndarray]) -> None:
        upper[part[0]] += part[1]

    workers.run(add_up, tasks, n * n * pair_cost, fold=fold, label="distances")
    return upper + upper.T - np.diag(upper.diagonal())


def mean_pair_distance(space: Space, rows: Any, workers: Workers) -> float:
    """The mean distance between distinct rows. ``rows`` is the whole space, packed."""
    n = space.n_rows
    if isinstance(space, DenseSpace) and space.gaps is None and not space.numeric_gaps:
        total = float(np.sum(absolute_pair_sums(space.values, workers) * space.scale))
        for codes in space.codes:
            for column in codes.values.T:
                total += (n * n - np.sum(np.bincount(column) ** 2.0)) / 2
    elif n <= _FEW_ROWS:
        total = sum_exact(sides(rows, rows)[0])
    else:
        total = sum_distances(rows, False, space.pair_cost, workers).item()
    return total / (n * (n - 1) / 2)


def euclidean_sums(X: Any, codes: np.ndarray, across: bool, workers: Workers) -> np.ndarray:
    """Sums of distances over pairs inside each class; with ``across``, a matrix of all of them."""
    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    members, X = np.split(order, np.cumsum(sizes)[:-1]), X.tocsr() if sparse.issparse(X) else X

    if are_few_and_long(X):
        if not across and len(sizes) > 1 and len(X) > _LEAST_APART + 16 * len(sizes):
            parts = (X[rows] for rows in members)
            return np.array([np.sqrt(squares_between(A, A, workers)).sum() / 2 for A in parts])
        belongs = np.eye(len(sizes))[codes]
        with serial_blas():
            sums = belongs.T @ np.sqrt(squares_between(X, X, workers)) @ belongs
        sums = (sums + sums.T) / (2 + 2 * np.eye(len(sizes)))
        return sums if across else sums.diagonal()

    def add_up(*classes: Any) -> np.ndarray:
        rows = np.concatenate([members[code] for code in classes])
        part, rows = (X, rows) if len(rows) == len(codes) else (X[rows], np.arange(len(rows)))
        space, unit = euclidean_space(near_origin(part) if sparse.issparse(X) else part, workers)
        groups = np.repeat(np.arange(len(classes)), sizes[list(classes)])
        return unit * sum_distances(
            space.pack(rows, workers), True, space.pair_cost, workers, groups
        )

    if not across or len(sizes) == 1:
        sums = np.array([add_up(code).item() for code in range(len(sizes))])
        return sums[None] if across else sums
    sums, n_pairs = add_up(*range(len(sizes))), np.outer(sizes, sizes) / (1 + np.eye(len(sizes)))
    # Tight classes far from the centre of all rows have lost digits, and get a centre of their own.
    reach = sums.sum(axis=1) / n_pairs.sum(axis=1)
    doubtful = np.triu(sums < _TIGHT * reach[:, None] * n_pairs) & (n_pairs >= 1)
    for a, b in zip(*np.nonzero(doubtful), strict=True):
        sums[a, b] = sums[b, a] = add_up(*sorted({a, b}))[0, -1]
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
