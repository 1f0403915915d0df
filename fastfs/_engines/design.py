"""A mixed table as numbers, with nominal columns as indicators."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.table import Table, take_columns
from fastfs._core.target import Target
from fastfs._core.threads import Workers, spans
from fastfs._engines.moments import moments
from fastfs._engines.nominal import as_classes, honest_codes
from fastfs._engines.subset_factor import Groups

_MOST_INDICATORS = 64


def dense_column(values: Any, j: Any) -> np.ndarray:
    if not sparse.issparse(values):
        return values[:, j]
    values = values.tocsc()
    column, entries = np.zeros(values.shape[0], values.dtype), slice(*values.indptr[j : j + 2])
    column[values.indices[entries]] = values.data[entries]
    return column


def with_indicators(
    table: Table, target: Target, every_level: bool, lone_flags: bool = False, together: Any = None
) -> tuple[Any, Groups]:
    """Return the table with nominal columns as indicators, and which columns each one became.

    A column of 0 and 1 is its own indicator. For ``every_level`` it comes twice, unless
    ``lone_flags``: the copy adds to distances what the complement would, and stays sparse.
    ``together`` is for ``condense``.
    """
    X, (n, p) = table.values, table.shape
    flags = _are_flags(X, table.nominal)
    twice, coded = every_level and not lone_flags, np.flatnonzero(table.nominal & ~flags)
    if not (len(coded) or (twice and flags.any())):
        return X, Groups.singles(p)
    X, classes = X.tocsc() if table.is_sparse else X, as_classes(target)
    # A row's place among its column's indicators, or -1 for the level that is left out.
    places = np.empty((len(coded), n), np.int32)
    for row, j in zip(places, coded, strict=True):
        row[:] = honest_codes(dense_column(X, j), classes, _MOST_INDICATORS, together)
    places -= not every_level
    sizes = 1 + flags * twice
    sizes[coded] = np.maximum(places.max(axis=1) + 1, 1)
    columns = Groups.of_sizes(np.arange(sizes.sum()), sizes)
    if table.is_sparse:
        return _sparse_design(X, columns, coded, places), columns
    cells, starts = np.empty((len(columns.members), n), X.dtype), columns.starts
    for j, row in zip(coded, places, strict=True):
        np.equal(
            np.arange(sizes[j], dtype=row.dtype)[:, None], row, out=cells[starts[j] : starts[j + 1]]
        )
    kept, owners = _copied(columns, coded)
    for some in spans(len(kept), max((1 << 16) // n, 16)):  # so that no temporary is large
        cells[kept[some]] = X.T[owners[some]]
    return cells.T, columns


def _are_flags(X: Any, nominal: np.ndarray) -> np.ndarray:
    """Which of the nominal columns hold only 0 and 1."""
    flags, columns = nominal.copy(), np.flatnonzero(nominal)
    if not len(columns):
        return flags
    if sparse.issparse(X):
        entries = X.tocoo()
        flags[entries.col[(entries.data != 0) & (entries.data != 1)]] = False
        return flags
    for rows in (slice(64), slice(None)):  # the first rows rule out most others
        cells = X[rows] if len(columns) == X.shape[1] else take_columns(X[rows], columns)
        flags[columns] = ((cells == 0) | (cells == 1)).all(axis=0)
        columns = np.flatnonzero(flags)
    return flags


def _copied(columns: Groups, coded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The design's columns that are copies of the table's, and of which."""
    owners = columns.owners
    kept = np.flatnonzero(~np.isin(owners, coded))
    return kept, owners[kept]


def _sparse_design(X: Any, columns: Groups, coded: np.ndarray, places: np.ndarray) -> Any:
    kept, owners = _copied(columns, coded)
    copies, (which, rows) = X[:, owners].tocoo(), (places >= 0).nonzero()
    ones = columns.starts[coded[which]] + places[which, rows]
    where = np.append(copies.row, rows), np.append(kept[copies.col], ones)
    cells = np.append(copies.data, np.ones(len(rows)))
    return sparse.csr_array((cells, where), (X.shape[0], len(columns.members)))


def standardised(
    table: Table, target: Target, workers: Workers, together: Any
) -> tuple[Any, Groups]:
    """A copy for distances: gaps filled with means, unit variances and unscaled indicators."""
    table.require_finite(allow_missing=True)
    values, columns = with_indicators(table, target, every_level=True, together=together)
    if sparse.issparse(values):
        values = sparse.csr_array(values, dtype=np.float64, copy=True)
        cells, places = values.data, values.indices
    else:
        cells = values = np.array(values, dtype=np.float64, order="C")
        places = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    gaps = np.isnan(cells)
    cells[gaps] = 0
    n_present = values.shape[0] - np.bincount(places[gaps], minlength=values.shape[1])
    cells[gaps] = (values.sum(axis=0) / np.maximum(n_present, 1))[places[gaps]]
    spread = np.sqrt(moments(values, "diagonal", workers).within)
    spread[spread == 0] = spread[table.nominal.repeat(columns.sizes)] = 1
    cells /= spread[places]
    return values, columns
