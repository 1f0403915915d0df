"""Turning X, as users hold it, into one array. No estimator does its own reading."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fastfs._core.cells import Cells, read_cells
from fastfs._core.chunks import is_lazy, lazy_array, reduce_rows, refuse_collecting
from fastfs._core.frames import frame_cells, frame_numbers, is_frame, is_pandas, is_polars
from fastfs._core.objects import read_objects
from fastfs._core.params import is_integer

_NAMES_SHOWN = 5
_KERNEL_DTYPES = frozenset(map(np.dtype, np.typecodes["AllInteger"] + "fd"))
_COMPRESSED = sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.csc_matrix
_RUN = 8192  # cells in a dot product that is too short to wake BLAS's threads


@dataclass(frozen=True)
class Table:
    """X as numbers. It may share memory with the caller's data, so nothing writes to it."""

    values: Any  # a 2-D array of any real dtype and order, or CSR or CSC; text is coded 0, 1, ...
    names: list[Any] | None
    text: np.ndarray  # per column: it held text or categories
    time: np.ndarray  # per column: it held dates or durations
    nominal: np.ndarray  # per column: non-numeric, or declared nominal
    detect_nominal: bool  # the caller left it to us to spot nominal columns among the numbers

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray) and sparse.issparse(self.values)

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.values)

    @property
    def float_dtype(self) -> Any:
        """The dtype of results: float32 for float32 input, else float64."""
        return np.float32 if self.values.dtype == np.float32 else np.float64

    def take(self, columns: np.ndarray) -> Table:
        names = None if self.names is None else [self.names[j] for j in columns]
        flags = self.text[columns], self.time[columns], self.nominal[columns]
        return Table(take_columns(self.values, columns), names, *flags, self.detect_nominal)

    def describe(self, columns: Iterable[Any]) -> str:
        """Name some columns for a message."""
        labels = [int(j) if self.names is None else self.names[j] for j in columns]
        more = f" and {len(labels) - _NAMES_SHOWN} more" if len(labels) > _NAMES_SHOWN else ""
        noun = "column" if len(labels) == 1 else "columns"
        return f"{noun} {', '.join(map(repr, labels[:_NAMES_SHOWN]))}{more}"

    def require_finite(self, allow_missing: bool = False) -> None:
        """Refuse infinity, and missing values unless they are allowed."""
        cells = self.values.data if self.is_sparse else self.values
        if cells.dtype.kind != "f" or surely_finite(cells):
            return
        if len(columns := self._columns_with(np.isinf)):
            raise ValueError(f"X has infinity in {self.describe(columns)}.")
        if not allow_missing and len(columns := self._columns_with(np.isnan)):
            raise ValueError(
                f"X has missing values (NaN) in {self.describe(columns)}. Impute or drop them "
                "first; only the Relief family and the entropy methods take them as they are."
            )

    def require_numbers(self) -> None:
        if np.count_nonzero(self.text) or np.count_nonzero(self.time):
            raise ValueError(
                f"This method needs numbers, but there is text, a category or a date in "
                f"{self.describe(np.flatnonzero(self.text | self.time))}. Encode or drop it first."
            )

    def require_dense(self, owner: str) -> None:
        if self.is_sparse:
            raise TypeError(f"{owner} does not take sparse input. Pass X.toarray() if it fits.")

    def dense_if_frame(self) -> Table:
        """Where a sparse matrix is refused, a frame is still taken however it stores its cells."""
        if self.names is None or not self.is_sparse:
            return self
        return replace(self, values=self.values.toarray())

    def _columns_with(self, test: np.ufunc) -> np.ndarray:
        if not self.is_sparse:
            return np.flatnonzero(
                reduce_rows(self.values, partial(_any_in_column, test), np.logical_or)
            )
        entries = self.values.tocoo()
        return np.unique(entries.col[test(entries.data)])


def surely_finite(cells: Any) -> bool:
    """One NaN or infinity spoils a sum. So does an overflow, which is then a false alarm."""
    if is_lazy(cells) or not cells.flags.forc:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(cells.sum()))
    flat = cells.ravel("K")
    if len(flat) <= _RUN:
        return math.isfinite(np.vdot(flat, flat))
    if len(flat) < 4 * _RUN:
        return np.count_nonzero(np.isfinite(flat)) == len(flat)
    runs = flat[: len(flat) // _RUN * _RUN].reshape(-1, _RUN)
    with np.errstate(all="ignore"):
        squares = np.vecdot(runs, runs)
    return bool(np.isfinite(squares).all() and np.isfinite(flat[runs.size :]).all())


def _any_in_column(test: np.ufunc, block: np.ndarray) -> np.ndarray:
    return test(block).any(axis=0)


def is_plain(X: Any, ndim: int = 2) -> bool:
    """Whether X is a dense or compressed array of numbers, in a dtype that kernels take."""
    if type(X) is np.ndarray:
        return X.ndim == ndim and X.dtype in _KERNEL_DTYPES and X.size > 0
    if type(X) not in _COMPRESSED or len(X.shape) != ndim or ndim != 2:
        return False
    return X.data.dtype in _KERNEL_DTYPES and len(X.data) > 0


def is_ready(X: Any, ndim: int = 2) -> bool:
    """Whether X is plain and, if sparse, has each cell once and in order."""
    return is_plain(X, ndim) and (type(X) is np.ndarray or X.has_canonical_format)


def plain_table(X: Any) -> Table:
    none = np.zeros(X.shape[1], bool)
    return Table(X, None, none, none, none, True)


def as_container(X: Any) -> Any:
    """Return X as a frame, a CSR or CSC matrix or a 2-D array, with its cells untouched."""
    if is_plain(X) or is_frame(X):
        return X
    if X is None:
        raise ValueError("Expected a table for X, got None.")
    if is_lazy(X) and X.ndim == 2:
        return X
    if hasattr(X, "collect_schema"):
        raise TypeError("X is a lazy frame. Call X.collect() first.")
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "iufb" else None, X.data)  # type: ignore
    elif not sparse.issparse(X) and not is_lazy(X):
        array = np.asarray(X)
        # NumPy would turn the numbers in a mixed list into text.
        mixed_list = array.dtype.kind in "US" and not isinstance(X, np.ndarray)
        X = np.asarray(X, dtype=object) if mixed_list else array
        if X.dtype.names:
            raise TypeError("X is a structured array. Pass a data frame made from it.")
    if len(X.shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(X.shape)}D array instead. Reshape your data into rows "
            "and columns: X.reshape(-1, 1) is one column, and X.reshape(1, -1) is one row."
        )
    return X.tocsr() if sparse.issparse(X) and X.format not in ("csr", "csc") else X


def column_names(X: Any) -> list[Any] | None:
    if not is_frame(X):
        return list(X.columns) if is_lazy(X) and hasattr(X, "columns") else None
    if is_polars(X):
        return X.columns
    return X.columns.tolist() if is_pandas(X) else nw.from_native(X).columns


def take_columns(X: Any, columns: np.ndarray) -> Any:
    """Slice columns by position, keeping the container and its dtypes."""
    if is_pandas(X):  # narwhals needs unique names and takes 100 times as long
        return X.take(columns, axis=1)
    if is_lazy(X) and hasattr(X, "columns"):
        return X.iloc[:, columns.tolist()]
    if is_polars(X):
        return X[:, columns.tolist()]
    if is_frame(X):
        return nw.from_native(X)[:, columns.tolist()].to_native()
    if isinstance(X, np.ndarray) and X.flags.c_contiguous:
        return X.take(columns, axis=1)
    return X[:, columns]


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if is_pandas(X):
        return X.take(rows)
    return nw.from_native(X)[rows].to_native() if is_frame(X) else X[rows]


def find_columns(wanted: Any, names: list[Any] | None, n_columns: int, param: str) -> np.ndarray:
    """Turn names, indices or a mask into column indices."""
    flags = isinstance(wanted, np.ndarray) and wanted.dtype == bool and wanted.ndim == 1
    items: Any = wanted if flags else list(wanted)
    if len(items) and (flags or all(isinstance(item, bool | np.bool_) for item in items)):
        if len(items) != n_columns:
            raise ValueError(f"{param} is a mask of {len(items)}, but X has {n_columns} columns.")
        return np.flatnonzero(items)
    places = {name: j for j, name in enumerate(names or ()) if not is_integer(name)}
    for item in items:
        if not (-n_columns <= item < n_columns if is_integer(item) else item in places):
            kind = (
                "a position in X (integers count columns)" if is_integer(item) else "a column of X"
            )
            raise ValueError(f"{param} has {item!r}, which is not {kind}.")
    return np.array([item % n_columns if is_integer(item) else places[item] for item in items], int)


def read_table(
    X: Any, discrete_features: Any = "auto", min_rows: int = 1, chunked: bool = False
) -> Table:
    """Read X, without a copy where it is numbers already. The caller checks for NaN.

    A Dask collection stays one, and is refused unless the caller can work ``chunked``.
    """
    auto = isinstance(discrete_features, str)
    if auto and is_ready(X) and X.shape[0] >= min_rows:
        return plain_table(X)
    X = as_container(X)
    names = column_names(X)
    if is_lazy(X) and not chunked:
        raise refuse_collecting("This method")
    X = lazy_array(X) if is_lazy(X) else X
    n_rows, n_columns = X.shape
    for count, least, unit in ((n_rows, min_rows, "sample(s)"), (n_columns, 1, "feature(s)")):
        if count < least:
            raise ValueError(
                f"Found array with {count} {unit} (shape={X.shape}) while a minimum of {least} "
                "is required."
            )
    declared = np.zeros(n_columns, dtype=bool)
    if isinstance(discrete_features, bool | np.bool_):
        declared[:] = discrete_features
    elif not auto:
        declared[find_columns(discrete_features, names, n_columns, "discrete_features")] = True

    if numbers := _plain_numbers(X):
        text = time = np.zeros(n_columns, dtype=bool)
        values, flag = numbers[0], np.full(n_columns, numbers[1])
    else:
        values, kinds = _read_by_column(X, names, declared)
        text, time, flag = kinds == "text", kinds == "time", kinds == "flag"
    table = Table(_computable(values), names, text, time, declared | text | (flag & auto), auto)
    if discrete_features is False and text.any():
        raise ValueError(
            f"discrete_features=False, but there is text in {table.describe(np.flatnonzero(text))}."
        )
    return table


def _plain_numbers(X: Any) -> tuple[Any, Any] | None:
    """X as one array, and which columns are flags. None if that takes work for each column."""
    if is_frame(X):
        return frame_numbers(X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    return (X, X.dtype.kind == "b") if X.dtype.kind in "iufb" else None


def as_ready(X: Any) -> Any:
    """X's numbers, if they take no reading or checking before a kernel, and else None."""
    values = numbers[0] if is_frame(X) and (numbers := frame_numbers(X)) else X
    return values if is_ready(values) else None


def _read_by_column(X: Any, names: Any, declared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells as numbers, and the kind of each column."""
    if names is None and X.dtype == object:
        values, flags, unread = read_objects(X)
        kinds = np.where(flags, "flag", "number")
        columns: Any = ((j, Cells(X[:, j])) for j in unread.nonzero()[0].tolist())
    else:
        values, kinds = np.empty(X.shape, order="F"), np.empty(X.shape[1], dtype="U6")
        columns = enumerate(map(Cells, X.T) if names is None else frame_cells(X))
    for j, cells in columns:
        name = f"column {j if names is None else names[j]!r}"
        values[:, j], kinds[j] = read_cells(cells, name, declared[j])
    return values, kinds


def _computable(values: Any) -> Any:
    """Give the kernels a dtype that they know, and sparse entries sorted and summed."""
    if values.dtype.kind == "b":
        values = (
            values.view(np.uint8) if isinstance(values, np.ndarray) else values.astype(np.uint8)
        )
    elif values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8):
        values = values.astype(np.float32 if values.dtype.itemsize < 4 else np.float64)
    elif not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if sparse.issparse(values) and not values.has_canonical_format:
        values = values.copy()
        if values.dtype.kind in "iu" and values.dtype.itemsize < 8:  # the sums must not wrap
            values.data = values.data.astype(np.int64)
        values.sum_duplicates()
    return values
