"""A mixed table as numbers, with nominal columns as indicators."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.table import Table, read_table, take_columns
from fastfs._core.target import Target
from fastfs._core.threads import Workers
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


def with_indicators(table: Table, target: Target, every_level: bool) -> tuple[Any, Groups]:
    """Return the numeric columns followed by indicators, and which of them each column became."""
    if not table.nominal.any():
        return table.values, Groups.singles(table.shape[1])
    numeric, nominal = np.flatnonzero(~table.nominal), np.flatnonzero(table.nominal)
    source, blocks = table.values.tocsc() if table.is_sparse else table.values, []
    classes = as_classes(target)
    for j in nominal:
        codes = honest_codes(dense_column(source, j), classes, _MOST_INDICATORS)
        block = codes[:, None] == np.arange(0 if every_level else 1, max(codes.max() + 1, 2))
        blocks.append(sparse.csc_array(block) if table.is_sparse else block)
    parts = [take_columns(source, numeric), *blocks]
    values = (
        sparse.hstack(parts, format="csr", dtype=np.float64)
        if table.is_sparse
        else np.hstack(parts)
    )
    owners = np.concatenate([numeric, np.repeat(nominal, [block.shape[1] for block in blocks])])
    return read_table(values).values, Groups.of_sizes(
        np.argsort(owners, kind="stable"), np.bincount(owners)
    )


def standardised(table: Table, target: Target, workers: Workers) -> tuple[Any, Groups]:
    """A copy for distances: gaps filled with means, unit variances and unscaled indicators."""
    table.require_finite(allow_missing=True)
    values, columns = with_indicators(table, target, every_level=True)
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
    spread[spread == 0] = spread[np.count_nonzero(~table.nominal) :] = 1
    cells /= spread[places]
    return values, columns
