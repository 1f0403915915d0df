"""Per-column diffs between targets and sets of their neighbours."""

from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, pad_columns
from fastfs._core.threads import Workers, even_spans, spans
from fastfs._engines.columns import row_blocks, row_major
from fastfs._engines.pair_space import DenseSpace, Space
from fastfs._kernels import neighbour_diffs as kernels
from fastfs._kernels.columns import MISSING_CODE
from fastfs._kernels.neighbour_diffs import CODE_WIDTH, NUMBER_WIDTH, PIECE, Neighbourhoods
from fastfs._kernels.pair_radius import list_marked

_TASK_MEMBERS = 1 << 20


def in_pieces(targets: Any, weights: Any, starts: Any, counts: Any, members: Any) -> Neighbourhoods:
    """Cut sets that are each one run of ``members`` into pieces."""
    longest = counts[counts.argmax()]
    if longest <= PIECE:
        return Neighbourhoods(
            targets, weights, starts[None], counts[None].astype(np.int64), members
        )
    skipped = np.arange(0, longest, PIECE)[:, None]
    sizes = np.minimum(np.maximum(counts - skipped, 0), PIECE)
    return Neighbourhoods(targets, weights, starts + skipped, sizes, members)


def from_masks(targets: np.ndarray, weights: np.ndarray, masks: np.ndarray) -> Neighbourhoods:
    """Make sets from rows of 64-bit masks."""
    members = np.empty(int(np.bitwise_count(masks.view(np.uint64)).sum()) + 8, np.int32)
    starts, counts = np.empty((2, -(-64 * masks.shape[1] // PIECE), len(masks)), np.int64)
    list_marked(masks, members, starts, counts)
    return Neighbourhoods(targets, weights, starts, counts, members)


class ColumnDiffs:
    """A table laid out in narrow slabs of columns, so that gathering rows stays in the cache."""

    def __init__(self, space: Space, n_columns: int, workers: Workers) -> None:
        self.space, self.n_columns, self.workers = space, n_columns, workers
        self.parts: list[tuple[np.ndarray, kernels.Slabs]] = []
        if not isinstance(space, DenseSpace):
            return
        if len(space.columns):
            self._add_numbers(
                space.columns, space.values, space.low, space.scale, space.numeric_gaps
            )
        for codes in space.codes:
            if codes.values.dtype == np.uint8:
                cells = pad_columns(codes.values, CODE_WIDTH).reshape(space.n_rows, -1, CODE_WIDTH)
                slabs = aligned((cells.shape[1], space.n_rows, CODE_WIDTH), np.uint8)
                slabs[:] = cells.transpose(1, 0, 2)
                self.parts.append((codes.columns, kernels.CodeSlabs(slabs, space.nominal_gaps)))
            else:
                values = np.where(codes.values < codes.n_levels, codes.values, np.nan)
                low, scale = np.zeros(values.shape[1]), np.ones(values.shape[1])
                self._add_numbers(codes.columns, row_major(values, workers), low, scale, True)

    def _add_numbers(self, columns: Any, values: Any, low: Any, scale: Any, gapped: bool) -> None:
        n_slabs = -(-len(columns) // NUMBER_WIDTH)
        cells = aligned((n_slabs, len(values), NUMBER_WIDTH), zeroed=False)
        low, scale = pad_columns(np.array([low, scale]), NUMBER_WIDTH)

        def pack(rows: slice) -> None:
            kernels.pack_slabs(values, low, scale, rows.start, rows.stop, cells)

        self.workers.run(pack, row_blocks(values.shape, least=16), values.size / 2)
        self.parts.append((columns, kernels.NumberSlabs(cells, gapped)))

    def as_table(self) -> np.ndarray:
        """A dense table as float32 in which a diff is min(|a - b|, 1), with NaN for gaps."""
        table = np.zeros((self.space.n_rows, self.n_columns), np.float32)
        for columns, slabs in self.parts:
            cells = slabs.cells.transpose(1, 0, 2).reshape(len(table), -1)[:, : len(columns)]
            table[:, columns] = (
                np.where(cells == MISSING_CODE, np.nan, cells) if cells.dtype == np.uint8 else cells
            )
        return table

    def weigh(self, sets: Neighbourhoods, squared: bool = False) -> np.ndarray:
        """Return two rows: per column, the weighted sums of mean diffs and of the sets counted.

        A set counts for a column if its target and at least one member have a value there.
        """
        totals = np.zeros((2, self.n_columns))
        n_members = int(sets.counts.sum()) + 8 * sets.counts.size
        dense = isinstance(self.space, DenseSpace)
        n_tasks = -(-n_members // (_TASK_MEMBERS if dense else _TASK_MEMBERS // 16))
        blocks = (
            [sets]
            if n_tasks == 1
            else [
                Neighbourhoods(
                    *(np.ascontiguousarray(field[..., some]) for field in sets[:4]), sets.members
                )  # type: ignore
                for some in spans(len(sets.targets), -(-len(sets.targets) // n_tasks))
            ]
        )
        if not dense:
            cost = 20 * n_members * self.space.pair_cost
            self.workers.run(lambda b: self._sparse(b, squared), blocks, cost, fold=totals.__iadd__)
        for columns, slabs in self.parts:
            n_slabs, _, width = slabs.cells.shape
            found = np.zeros((2, n_slabs, width))

            def work(task: tuple[slice, Neighbourhoods]) -> tuple[slice, np.ndarray]:
                some, block = task
                out = np.zeros((2, some.stop - some.start, width))
                partial = aligned((2, kernels.BATCH * width))
                kernels.dense_diffs(slabs, some.start, block, squared, out[0], out[1], partial)
                return some, out

            def fold(result: tuple[slice, np.ndarray]) -> None:
                found[:, result[0]] += result[1]

            strips = even_spans(n_slabs, _TASK_MEMBERS // 2 // n_members)
            tasks = [(some, block) for some in strips for block in blocks]
            self.workers.run(work, tasks, 0.7 * n_members * n_slabs, fold=fold)
            every = len(columns) == self.n_columns
            totals[:, slice(None) if every else columns] = found.reshape(2, -1)[:, : len(columns)]
        return totals

    def _sparse(self, sets: Neighbourhoods, squared: bool) -> np.ndarray:
        X: Any = self.space.values
        out, state = np.zeros((2, self.n_columns)), np.zeros((self.n_columns, 4))
        touched = np.empty(self.n_columns + 1, np.int64)
        kernels.sparse_diffs(X.indptr, X.indices, X.data, sets, squared, *out, state, touched)
        return out


def shuffled_diffs(
    cells: np.ndarray, targets: np.ndarray, masks: np.ndarray, labels: np.ndarray, hit_gap: float
) -> np.ndarray:
    """What ``weigh`` gives for misses minus hits, for each column of ``labels`` at once.

    One matrix product splits a set's diffs into hits and misses under every labelling.
    """
    p, gapped = cells.shape[1], bool(np.isnan(cells).any())
    totals = np.zeros((2, labels.shape[1], p))
    flags = np.unpackbits(masks.view(np.uint8), axis=1, bitorder="little").view(bool)
    for target, members in zip(targets, map(np.flatnonzero, flags), strict=True):
        count = len(members)
        hits = np.empty((count, labels.shape[1] + 1), np.float32)
        diffs = np.empty((count, p + (p if gapped else 1)), np.float32)
        kernels.hits_and_diffs(cells, labels, hit_gap, target, members, hits, diffs)
        kernels.add_contrasts(hits.T @ diffs, totals)
    return totals
