"""What each column is like: its range, its gaps, whether it is nominal, and its codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastfs._core.arrays import read_only
from fastfs._core.table import Table, take_columns
from fastfs._core.threads import Workers, spans
from fastfs._kernels.columns import MISSING_CODE, code_three_levels, update_ranges
from fastfs._kernels.simd import WIDTH

_BLOCK_CELLS = 1 << 19
_HEAD_ROWS = 32
_NO_RANGE = np.array([[np.inf], [-np.inf], [0]])


@dataclass(frozen=True)
class Codes:
    """Nominal columns as row-major codes. The dtype's largest value means missing."""

    columns: np.ndarray
    values: np.ndarray  # (n, len(columns)), uint8 or uint32
    n_levels: np.ndarray  # per column: one more than its largest code


@dataclass(frozen=True)
class Profile:
    """A table with its columns described."""

    values: Any  # row-major; or CSR in float64, with nominal values coded and zero kept as 0
    low: np.ndarray
    high: np.ndarray
    n_missing: np.ndarray
    nominal: np.ndarray
    codes: list[Codes]  # the nominal columns of a dense table that vary

    @property
    def varies(self) -> np.ndarray:
        return self.high > self.low

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)


def row_blocks(shape: tuple[int, ...], least: int = 64) -> list[slice]:
    return spans(shape[0], max(_BLOCK_CELLS // max(shape[1], 1), least))


def row_major(X: np.ndarray, workers: Workers, dtype: Any = None) -> np.ndarray:
    """Return X in C order, read-only so that kernels need one signature. Copies if it must."""
    dtype = dtype or X.dtype
    if not (X.flags.c_contiguous and X.flags.aligned and X.dtype == dtype):
        source, X = X, np.empty(X.shape, dtype)

        def copy(rows: slice) -> None:
            for columns in spans(X.shape[1], 256):  # a strip's cache lines stay in the cache
                X[rows, columns] = source[rows, columns]

        workers.run(copy, row_blocks(X.shape), X.size)
    return read_only(X)


def profile_columns(table: Table, workers: Workers) -> Profile:
    """Describe the columns, and refuse infinity."""
    if table.is_sparse:
        table.require_finite(allow_missing=True)
        return _profile_sparse(table)
    X = row_major(table.values, workers)
    low, high, n_missing = column_ranges(X, workers)
    if np.count_nonzero(np.isinf(low) | np.isinf(high)):
        table.require_finite(allow_missing=True)
        low, high = (np.where(n_missing == len(X), 0.0, end) for end in (low, high))

    # The first rows rule out most numeric columns, which spares them a pass.
    head = code_three_levels_of(X[: min(4 + len(X) // 16, _HEAD_ROWS)], low, high, workers)[1]
    tried = (head if table.detect_nominal else head & table.nominal).nonzero()[0]
    if not (len(tried) or np.count_nonzero(table.nominal)):
        return Profile(X, low, high, n_missing, table.nominal.copy(), [])
    candidates = X if len(tried) == X.shape[1] else row_major(X.take(tried, axis=1), workers)
    small_codes, fits = code_three_levels_of(candidates, low[tried], high[tried], workers)
    nominal = table.nominal.copy()
    nominal[tried[fits]] = True

    varies = high > low
    kept = fits & varies[tried]
    coded, rest = tried[kept], nominal & varies
    small_codes = small_codes if len(coded) == len(tried) else small_codes.compress(kept, axis=1)
    rest[coded] = False
    groups = [Codes(coded, small_codes, np.full(len(coded), 3))]
    groups += _code_any_levels(X, rest.nonzero()[0])
    return Profile(X, low, high, n_missing, nominal, [g for g in groups if len(g.columns)])


def column_ranges(X: np.ndarray, workers: Workers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least and greatest value, and its count of NaN. X is row-major."""

    def scan(rows: slice) -> np.ndarray:
        part = _NO_RANGE.repeat(X.shape[1] + WIDTH, axis=1)
        update_ranges(X[rows], part)
        return part[:, : X.shape[1]]

    def fold(part: np.ndarray) -> None:
        np.minimum(low, part[0], out=low)
        np.maximum(high, part[1], out=high)
        np.add(n_missing, part[2], out=n_missing)

    blocks = row_blocks(X.shape)
    if len(blocks) == 1:
        low, high, n_missing = scan(blocks[0])
    else:
        low, high, n_missing = _NO_RANGE.repeat(X.shape[1], axis=1)
        workers.run(scan, blocks, X.size / 3, fold=fold)
    return low, high, n_missing.astype(np.int64)


def _midway_slack(low: np.ndarray, high: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """How far rounding may have moved a middle value such as the 0.2 in 0.1, 0.2, 0.3."""
    if dtype.kind != "f":
        return np.zeros(len(low))
    return np.minimum(2 * float(np.finfo(dtype).eps) * np.maximum(-low, high), 1e-3 * (high - low))


def code_three_levels_of(
    X: np.ndarray, low: np.ndarray, high: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Return codes, and which columns have at most three evenly spaced values."""
    codes, off = np.empty(X.shape, np.uint8), np.zeros(X.shape[1], np.uint8)
    slack = _midway_slack(low, high, X.dtype)

    def scan(rows: slice) -> np.ndarray:
        found = np.zeros(X.shape[1], np.uint8)
        code_three_levels(X[rows], low, high, slack, codes[rows], found)
        return found

    workers.run(scan, row_blocks(X.shape), X.size / 2, fold=off.__ior__)
    return codes, off == 0


def _code_any_levels(X: np.ndarray, columns: np.ndarray) -> list[Codes]:
    """Code columns by sorted value: in bytes where they fit, else in 32 bits."""
    if not len(columns):
        return []
    cells = np.ascontiguousarray(take_columns(X, columns).T)
    codes = np.empty(cells.shape, np.uint32)
    n_levels = np.empty(len(columns), np.intp)
    for j, column in enumerate(cells):
        levels = np.unique(column[column == column])
        codes[j], n_levels[j] = np.searchsorted(levels, column), len(levels)
    codes[cells != cells] = np.iinfo(np.uint32).max  # its low byte is the byte code for missing
    narrow = n_levels <= MISSING_CODE
    return [
        Codes(columns[group], codes[group].T.astype(dtype, order="C"), n_levels[group])
        for group, dtype in ((narrow, np.uint8), (~narrow, np.uint32))
    ]


def _profile_sparse(table: Table) -> Profile:
    X = table.values.tocsr().astype(np.float64)  # astype copies, so X is ours to recode
    X.eliminate_zeros()
    n, p = X.shape
    columns, data = X.indices, X.data
    has_zero = np.bincount(columns, minlength=p) < n
    n_missing = np.bincount(columns[np.isnan(data)], minlength=p)
    start = has_zero | (n_missing == n)
    low, high = np.where(start, 0.0, np.inf), np.where(start, 0.0, -np.inf)
    np.fmin.at(low, columns, data)
    np.fmax.at(high, columns, data)

    nominal = table.nominal.copy()
    if table.detect_nominal:
        slack = _midway_slack(low, high, table.values.dtype)

        def is_off(value: Any, j: Any) -> np.ndarray:
            inner = (value > low[j]) & (value < high[j])
            return inner & (abs(value - 0.5 * (low[j] + high[j])) > slack[j])

        off = has_zero & is_off(0.0, slice(None))
        off[columns[is_off(data, columns)]] = True
        nominal |= ~off

    entries = np.flatnonzero(nominal[columns] & ~np.isnan(data))
    entries = entries[np.lexsort((data[entries], columns[entries]))]
    new_column = np.diff(columns[entries], prepend=-1) != 0
    level = np.cumsum(new_column | (np.diff(data[entries], prepend=0) != 0))
    data[entries] = level - np.maximum.accumulate(np.where(new_column, level, 0)) + 1
    return Profile(X, low, high, n_missing, nominal, [])
