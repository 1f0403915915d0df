"""A table, its target and its items, in the forms that criteria need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.chunks import refuse_collecting
from fastfs._core.table import Table, read_table, take_columns
from fastfs._core.target import Target
from fastfs._core.threads import Workers
from fastfs._engines.columns import (
    Profile,
    code_three_levels_of,
    column_ranges,
    profile_columns,
    row_major,
)
from fastfs._engines.compressed_rows import in_format
from fastfs._engines.design import dense_column, with_indicators
from fastfs._engines.nominal import as_classes, honest_codes
from fastfs._engines.subset_factor import Groups

_MANY_COLUMNS = 100  # from here, coding them together repays a kernel


@dataclass
class Dataset:
    table: Table
    target: Target
    items: Groups  # the table's columns that move together
    workers: Workers
    given: Any = None  # X as the user passed it, for wrapped estimators and functions
    row_groups: Any = None  # rows that cross-validation keeps together
    folds: Any = None

    @classmethod
    def by_column(cls, table: Table, target: Target, workers: Workers) -> Dataset:
        return cls(table, target, Groups.singles(table.shape[1]), workers)

    @cached_property
    def classes(self) -> np.ndarray:
        return as_classes(self.target)

    @cached_property
    def profile(self) -> Profile:
        self.require_collected("An entropy criterion")
        return profile_columns(self.table, self.workers)

    def require_collected(self, owner: str) -> None:
        if self.table.is_lazy:
            raise refuse_collecting(owner)

    def require_classes(self, criterion: Any) -> np.ndarray:
        if not self.target.n_classes:
            raise ValueError(
                f"{type(criterion).__name__} needs classes, but y is a quantity. Use "
                "criterion='r2', or task='classification' if its values are labels."
            )
        return self.target.values

    def column(self, j: int) -> np.ndarray:
        self.require_collected("Counting nominal columns")
        return dense_column(self._by_column, j)

    @cached_property
    def _by_column(self) -> Any:
        X = self.table.values
        return in_format(X, "csc", self.workers) if self.table.is_sparse else X

    def codes(self, j: Any) -> np.ndarray:
        return honest_codes(self.column(j), self.classes)

    def many_codes(self, columns: np.ndarray) -> np.ndarray:
        """A row of codes for each of these nominal columns. Some codes may go unused."""
        codes, done = (
            np.empty((len(columns), self.table.shape[0]), np.int32),
            np.zeros(len(columns), bool),
        )
        if isinstance(self.table.values, np.ndarray) and len(columns) > _MANY_COLUMNS:
            X = row_major(take_columns(self.table.values, columns), self.workers)
            low, high, n_missing = column_ranges(X, self.workers)
            small, fits = code_three_levels_of(X, low, high, self.workers)
            codes[:], done = small.T, fits & (n_missing == 0)
        for place in np.flatnonzero(~done):
            codes[place] = self.codes(columns[place])
        return codes

    def only(self, kept: np.ndarray) -> Groups:
        """The items, each with only those of its columns that are flagged."""
        return Groups.of_sizes(np.flatnonzero(kept), kept).of(self.items)

    def design(self, every_level: bool = False) -> tuple[Table, Groups]:
        """The table with nominal columns as indicators, and the design columns of each column."""
        if not self.table.nominal.any():
            return self.table, Groups.singles(self.table.shape[1])
        self.require_collected("Encoding nominal columns")
        self.table.require_finite()
        values, columns = with_indicators(self.table, self.target, every_level)
        return read_table(values), columns

    def narrowed(self) -> Dataset:
        """Without the columns that belong to no item."""
        kept = np.sort(self.items.members)
        items = Groups(np.searchsorted(kept, self.items.members), self.items.starts)
        return replace(
            self, table=self.table.take(kept), items=items, given=take_columns(self.given, kept)
        )

    def with_noise(self, subset: Any, others: np.ndarray, random: Any) -> Dataset:
        """The subset's items, then copies of the ``others`` with their rows shuffled."""
        items = self.items.take(np.concatenate([np.asarray(subset, np.intp), others]))
        table, n = self.table.take(items.members), self.table.shape[0]
        values: Any = table.values.tocsc() if table.is_sparse else np.asfortranarray(table.values)
        # Rotating one shuffle gives each copy its own order at a fraction of the cost.
        order = np.tile(random.permutation(n), 2)
        thin = table.is_sparse
        for item in range(len(subset), len(items)):
            rows = order[random.randint(n) :][:n]
            for j in range(items.starts[item], items.starts[item + 1]):
                if thin:
                    entries = values.indices[values.indptr[j] : values.indptr[j + 1]]
                    entries[:] = rows[entries]
                else:
                    values[:, j] = values[:, j].take(rows)
        if thin:
            values = sparse.csc_array(
                (values.data, values.indices, values.indptr), values.shape
            ).tocsr()
        renumbered = Groups(np.arange(len(items.members)), items.starts)
        return replace(self, table=replace(table, values=values), items=renumbered, given=None)
