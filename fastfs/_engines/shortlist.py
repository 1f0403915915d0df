"""Neighbours in a table that comes in chunks: each keeps the rows that could be among them.

The shortlist of two shortlists is the shortlist of all their rows, so they merge in any tree.
The usual in-memory search on the last one then finds exactly the whole table's neighbours.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.chunks import is_lazy, reduce_rows
from fastfs._core.table import Table, read_table
from fastfs._core.threads import Workers
from fastfs._engines.columns import (
    Profile,
    code_three_levels_of,
    column_ranges,
    profile_columns,
    row_major,
)
from fastfs._engines.pair_space import Space, range_space
from fastfs._engines.pair_tiles import search_nearest


class Rows(NamedTuple):
    ids: np.ndarray  # ascending
    groups: np.ndarray
    values: np.ndarray


def _ranges(workers: Workers, chunk: Any) -> tuple[np.ndarray, ...]:
    return column_ranges(row_major(read_table(chunk).values, workers), workers)


def _widen(a: Any, b: Any) -> tuple[np.ndarray, ...]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1]), a[2] + b[2]


def _three_levels(low: np.ndarray, high: np.ndarray, workers: Workers, chunk: Any) -> np.ndarray:
    X = row_major(read_table(chunk).values, workers)
    head = code_three_levels_of(X[:32], low, high, workers)[1]
    return code_three_levels_of(X, low, high, workers)[1] if head.any() else head


def profile_chunks(table: Table, workers: Workers) -> Profile:
    """The columns' ranges, gaps and kinds, with no codes."""
    X = table.values
    low, high, n_missing = reduce_rows(X, partial(_ranges, workers), _widen)
    low, high = (np.where(n_missing == X.shape[0], 0.0, end) for end in (low, high))
    if np.isinf(low).any() or np.isinf(high).any():
        raise ValueError(
            f"X has infinity in {table.describe(np.flatnonzero(np.isinf(high - low)))}."
        )
    nominal = table.nominal
    if table.detect_nominal:
        nominal = nominal | reduce_rows(
            X, partial(_three_levels, low, high, workers), np.logical_and
        )
    return Profile(None, low, high, n_missing, nominal, [])


@dataclass(frozen=True)
class Shortlister:
    profile: Profile
    targets: Rows
    k: int
    squared: bool
    workers: Workers
    gap_diff: float

    def space(self, *parts: np.ndarray) -> Space:
        """The whole table's metric on some rows. Two more rows, at the end, carry its ranges."""
        values = read_table(np.vstack(parts)).values
        table = read_table(
            np.vstack(
                [values, np.array([self.profile.low, self.profile.high]).astype(values.dtype)]
            ),
            self.profile.nominal,
        )
        space = range_space(profile_columns(table, self.workers), self.workers, self.squared)
        return replace(space, gap_diff=self.gap_diff)

    def shorten(self, values: np.ndarray, ids: np.ndarray, groups: np.ndarray) -> Rows:
        space = self.space(values, self.targets.values)
        order = np.argsort(groups, kind="stable")
        m = len(self.targets.ids)
        left, right = (
            space.pack(rows, self.workers, screening=True)
            for rows in (len(ids) + np.arange(m), order)
        )
        wanted = np.zeros(len(ids), dtype=bool)
        # One more than k, as a target may be among these rows itself.
        for found in search_nearest(
            left, right, np.full(m, -1), groups[order], self.k + 1, space.pair_cost, self.workers
        ):
            wanted[
                found.rows[:, : len(found.targets)][
                    np.arange(found.rows.shape[2]) < found.counts[..., None]
                ]
            ] = True
        return Rows(ids[wanted], groups[wanted], values[wanted])

    def merge(self, first: Rows, second: Rows) -> Rows:
        ids, groups, values = map(np.concatenate, zip(first, second, strict=True))
        return self.shorten(values, ids, groups)

    def around_targets(self, X: Any, groups: np.ndarray) -> Rows:
        """The targets and all their neighbours."""
        each = replace(self, workers=Workers(1)) if is_lazy(X) else self
        found = reduce_rows(X, each.shorten, each.merge, np.arange(len(groups)), groups)
        together = Rows(*map(np.concatenate, zip(found, self.targets, strict=True)))
        firsts = np.unique(together.ids, return_index=True)[1]
        return Rows(*(field[firsts] for field in together))
