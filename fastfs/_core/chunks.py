"""Tables that come in chunks of rows: Dask collections, and arrays too large to convert whole.

Dask is imported only once a Dask collection has been passed.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
lazy import dask.array

from fastfs._core.threads import serial_blas, spans

CHUNK_CELLS = 1 << 22
_FAN_IN = 8


def is_lazy(X: Any) -> bool:
    return _has_graph(type(X))  # type: ignore[arg-type]


@functools.lru_cache  # a failed lookup is slow, and a small call makes several
def _has_graph(kind: type) -> bool:
    return hasattr(kind, "__dask_graph__")  # a frame itself would look for a column of that name


def refuse_collecting(owner: str) -> TypeError:
    return TypeError(
        f"{owner} would have to collect the whole Dask collection in one place. "
        "If it fits, pass X.compute(); otherwise fit on a sample."
    )


def lazy_array(X: Any) -> Any:
    """A Dask array whose chunks are whole rows, and of known heights."""
    if hasattr(X, "to_dask_array"):
        others = [name for name, dtype in X.dtypes.items() if dtype.kind not in "iufb"]
        if others:
            raise ValueError(
                f"A Dask frame must hold numbers, but {others[:5]} do not. Encode or drop them."
            )
        same = len(set(X.dtypes)) == 1 and isinstance(X.dtypes.iloc[0], np.dtype)
        return (X if same else X.astype(np.float64)).to_dask_array(lengths=True)
    if X.dtype.kind not in "iufb":
        raise ValueError(f"A Dask array must hold real numbers, not {X.dtype}.")
    if isinstance(X._meta, np.ma.MaskedArray):
        X = dask.array.ma.filled(X if X.dtype.kind == "f" else X.astype(np.float64), np.nan)
    X = X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask runs a task on each core already."""
    with serial_blas():
        return function(*arguments)


def stack_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.vstack([first, second])


def reduce_rows(
    X: Any, work: Callable[..., Any], combine: Callable[[Any, Any], Any], *per_row: Any
) -> Any:
    """Combine, in row order, ``work(chunk, *its part of each per_row array)`` over the chunks.

    A lost task is run again, so neither function may change its arguments.
    """

    def parts_of(rows: slice) -> list[Any]:
        return [None if values is None else values[rows] for values in per_row]

    if not is_lazy(X):
        blocks = spans(X.shape[0], max(CHUNK_CELLS // X.shape[1], 256))
        return functools.reduce(combine, (work(X[rows], *parts_of(rows)) for rows in blocks))
    # Partials are opaque to Dask, which would otherwise search their contents for keys.
    task, ends = dask.delayed(_on_one_thread), np.cumsum(X.chunks[0])
    results = [
        task(functools.partial(work), chunk, *parts_of(slice(end - height, end)))
        for chunk, height, end in zip(X.to_delayed().ravel(), X.chunks[0], ends, strict=True)
        if height
    ]
    while len(results) > 1:
        results = [
            task(functools.partial(functools.reduce, combine), results[some])
            for some in spans(len(results), _FAN_IN)
        ]
    return results[0].compute()


def _apply(
    function: Callable[[Any], Any], as_given: Any, blank: np.ndarray, chunk: Any
) -> np.ndarray:
    if not len(chunk):
        return blank
    return np.asarray(_on_one_thread(function, as_given(chunk)))


def map_rows(X: Any, function: Callable[[Any], Any]) -> Any:
    """A lazy array of ``function`` on each chunk. One row of zeros shows its width and dtype."""
    frame = hasattr(X, "to_dask_array")
    container: Any = type(X._meta) if frame else np.asarray
    as_given = functools.partial(container, **({"columns": X.columns} if frame else {}))
    X = lazy_array(X)
    row = np.zeros((1, X.shape[1]), X.dtype)
    blank = np.asarray(function(as_given(row)))[:0]
    return dask.array.map_blocks(
        functools.partial(_apply, function, as_given, blank),
        X,
        chunks=(X.chunks[0], *((width,) for width in blank.shape[1:])),
        drop_axis=[1] * (blank.ndim == 1),
        meta=blank,
    )
