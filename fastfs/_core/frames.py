"""Data frames and their columns, read by their own library wherever it has a way."""

from collections.abc import Callable, Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    is_into_dataframe,
    is_pandas_like_dataframe,
    is_pandas_like_series,
    is_polars_dataframe,
)
from scipy import sparse

from fastfs._core.arrays import compact
from fastfs._core.cells import Cells, is_missing
from fastfs._core.chunks import is_lazy

_LIBRARIES: dict[str, Callable[[Any], bool]] = {
    "pandas": is_pandas_like_dataframe,
    "polars": is_polars_dataframe,
    "other": is_into_dataframe,
}
_FRAME_KINDS: dict[type, str] = {}
_LEAST_CODED = 4000  # rows; Python codes fewer in less time than a query takes to start


def _frame_kind(X: Any) -> str:
    """Empty if X is no frame. narwhals' search is slow, so each type is looked up once."""
    if type(X) not in _FRAME_KINDS:
        kinds = (kind for kind, test in _LIBRARIES.items() if not is_lazy(X) and test(X))
        _FRAME_KINDS[type(X)] = next(kinds, "")
    return _FRAME_KINDS[type(X)]


def is_frame(X: Any) -> bool:
    return bool(_frame_kind(X))


def is_pandas(X: Any) -> bool:
    return _frame_kind(X) == "pandas"


def is_polars(X: Any) -> bool:
    return _frame_kind(X) == "polars"


def frame_numbers(X: Any) -> tuple[Any, Any] | None:
    """A frame of numbers and flags as one array, and which columns are flags. Else None.

    On a wide frame a narwhals schema costs more than a fit, so the usual libraries are asked.
    """
    if is_pandas(X):
        return _pandas_numbers(X)
    frame = X if is_polars(X) else nw.from_native(X)
    types: list[Any] = list(map(type, X.dtypes if is_polars(X) else frame.schema.dtypes()))
    others = [kind for kind in set(types) if not _is_numpy_number(kind)]
    if not others:
        return frame.to_numpy(), False
    if not is_polars(X) or [kind.__name__ for kind in others] != ["Boolean"]:
        return None
    values = X.to_numpy()  # a null among flags can make it all objects
    return None if values.dtype == object else (values, [kind is others[0] for kind in types])


def _is_numpy_number(kind: Any) -> bool:
    return (kind.is_integer() or kind.is_float()) and not kind.__name__.endswith("128")


def _pandas_numbers(X: Any) -> tuple[Any, Any] | None:
    dtypes = X.dtypes.tolist()
    distinct = set(dtypes)
    kinds = {dtype.kind for dtype in distinct}
    if not kinds <= set("iufb"):
        return None
    mixed = "b" in kinds and len(kinds) > 1
    flags = [dtype.kind == "b" for dtype in dtypes] if mixed else "b" in kinds
    if not mixed and all(isinstance(dtype, np.dtype) for dtype in distinct):
        return X.to_numpy(), flags
    fills = [getattr(dtype, "fill_value", None) for dtype in distinct]
    if all(not is_missing(fill) and fill == 0 for fill in fills):
        return _stored_cells(X), flags
    return X.to_numpy(np.float64), flags


def _stored_cells(X: Any) -> sparse.csc_array:
    """Of a pandas frame whose columns are all sparse. Its own ``to_coo`` cannot mix in flags."""
    columns = [series.array for _, series in X.items()]
    cells = np.concatenate([column.sp_values for column in columns])
    rows = np.concatenate([column.sp_index.indices for column in columns])
    starts = np.cumsum([0, *(column.npoints for column in columns)])
    return sparse.csc_array((cells, rows, starts), X.shape)


def frame_cells(X: Any) -> Iterator[Cells]:
    if not is_pandas(X):
        return map(_any_cells, nw.from_native(X).iter_columns())
    return (_pandas_cells(series, as_float=True) for _, series in X.items())


def _pandas_cells(series: Any, as_float: bool = False) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return Cells(series.to_numpy())
    if as_float and dtype.kind in "iuf":
        return Cells(series.to_numpy(np.float64))
    if dtype.name == "string_view[pyarrow]":  # pandas holds it, but cannot read it
        return series_cells(series.array.__arrow_array__())
    if dtype.type is str or dtype.name == "category":
        places, distinct = series.array.factorize(use_na_sentinel=False)
        return Cells(np.asarray(distinct), places, dtype.type is not str)
    return _any_cells(nw.from_native(series, series_only=True))


def series_cells(series: Any) -> Cells:
    """The cells of a frame's column, or of a y."""
    if is_pandas_like_series(series):
        return _pandas_cells(series)
    return _any_cells(nw.from_native(series, series_only=True))


def _any_cells(series: nw.Series[Any]) -> Cells:
    kind, polars = series.dtype.base_type(), series.implementation.is_polars()
    categorical = kind in (nw.Categorical, nw.Enum)
    if polars and len(series) > _LEAST_CODED and (categorical or kind is nw.String):
        return _polars_labels(series, categorical)
    nulls_would_go = (categorical or kind is nw.Boolean) and series.null_count()
    if nulls_would_go or kind in (nw.Int128, nw.UInt128):
        return Cells(np.array(series.to_list(), object), categorical=categorical)
    if not categorical:
        return Cells(series.to_numpy())
    native = series.to_native()
    return Cells(native.to_numpy() if polars else np.asarray(native), categorical=True)


def _polars_labels(series: nw.Series[Any], categorical: bool) -> Cells:
    native = series.to_native()
    if categorical:
        keys = native.to_physical()
    else:
        distinct = native.unique()
        keys = native.replace_strict(distinct, range(len(distinct)))
    places = compact(keys.cast(int).fill_null(-1).to_numpy())
    examples = np.empty(places.max() + 1, np.intp)
    examples[places] = np.arange(len(places))
    labels = native.gather(examples) if categorical else series[examples]
    return Cells(labels.to_numpy(), places, categorical)
