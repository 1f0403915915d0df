"""Reading y and sample weights, and telling classes from a quantity."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_series, is_polars_series
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from fastfs._core.cells import Cells, factorize, is_missing, read_cells
from fastfs._core.chunks import is_lazy
from fastfs._core.frames import is_frame, series_cells
from fastfs._core.notices import warn
from fastfs._core.table import is_ready

_MOST_CLASSES_BY_VALUE = 20


@dataclass(frozen=True)
class Target:
    """y as class codes 0..k-1 with the sorted ``classes``, or as float64 with no classes."""

    values: np.ndarray
    classes: Any = None

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def labels(self) -> np.ndarray:
        """y for other estimators: in the user's own terms, if scikit-learn takes those."""
        if self.classes is None:
            return self.values
        odd = self.classes.dtype.kind in "OS" and not isinstance(self.classes[0], str)
        return self.values if odd or _has_fractions(self.classes) else self.classes[self.values]

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)


def read_target(y: Any, n_rows: int, task: str = "auto", must_vary: bool = True) -> Target:
    """Read y. ``task="classes"`` is for methods that know no other task."""
    cells = _one_column(y)
    categorical = cells.categorical
    if cells.n_rows != n_rows:
        raise ValueError(
            "X and y have inconsistent numbers of samples: "
            f"X has {n_rows} and y has {cells.n_rows}."
        )
    if task == "auto" and not categorical and cells.values.dtype.kind == "f":
        task = "regression" if _has_fractions(cells.values[:64]) else task  # which spares a sort
    distinct, codes = _distinct(cells, wanted=task != "regression")
    labels = categorical or distinct.dtype.kind in "OUSb"
    if task == "classes" and not labels and _has_fractions(distinct):
        raise ValueError("Unknown label type: y is continuous, and this method needs classes.")
    if task in ("classes", "classification") or (
        task == "auto" and (labels or _look_like_classes(distinct, codes))
    ):
        if task == "auto" and labels and not categorical:
            _refuse_quantity_as_text(distinct, codes)
        if must_vary and len(distinct) < 2:
            raise ValueError(f"y has only one class ({distinct.tolist()[0]!r}); two are needed.")
        return Target(codes, distinct)
    column = read_cells(cells._replace(categorical=False), "y")
    if column.kind == "text":
        raise ValueError("y is text, but this method or task='regression' needs a quantity.")
    values = np.asarray(column.values, dtype=np.float64)
    if must_vary and values.min() == values.max():
        raise ValueError(f"y is constant ({values[0]}), so no column can explain it.")
    return Target(values)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if is_polars_series(sample_weight):
        sample_weight = sample_weight.cast(float)  # it may be too wide for NumPy
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return np.ascontiguousarray(weights)


def _one_column(y: Any) -> Cells:
    if is_ready(y, 1):
        return Cells(y)
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    y = y.compute() if is_lazy(y) else y  # one column is small beside X
    if sparse.issparse(y):
        raise TypeError("y is sparse. Pass one dense column.")
    if is_frame(y) and y.shape[1] == 1:
        y = nw.from_native(y)[:, 0].to_native()
    if not isinstance(y, np.ndarray) and is_into_series(y):
        return series_cells(y)
    if np.ma.is_masked(y):
        raise ValueError("y has a missing value (masked). Drop those rows first.")
    cells = np.asarray(y)
    if cells.dtype.kind == "U" and not isinstance(y, np.ndarray):
        cells = np.asarray(y, dtype=object)  # keeps a NaN among strings a NaN
    if cells.ndim == 2 and cells.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warn(message, DataConversionWarning, stacklevel=5)
        cells = cells[:, 0]
    if cells.ndim != 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {cells.shape} instead.")
    return Cells(cells)


def _distinct(given: Cells, wanted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Refuse missing values; then, if wanted, give the sorted distinct values and the codes."""
    kind = given.values.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported: y.")
    if kind in "OUST":
        levels, places = factorize(given, "y")
        _refuse_rows(np.array([is_missing(level) for level in levels])[places], "a missing value")
        if len({isinstance(level, str) for level in levels}) > 1:
            raise ValueError("y mixes text and numbers. Convert it to one or the other.")
        typed = np.array(levels)
        if typed.dtype.kind == "f":
            _refuse_rows(np.isinf(typed)[places], "infinity")
        distinct, codes = np.unique(typed, return_inverse=True)
        as_given = kind == "O" and distinct.dtype.kind == "U"
        return distinct.astype(object) if as_given else distinct, codes[places]
    cells = given.by_row
    if kind in "fmM" and not np.isfinite(cells).all():
        _refuse_rows(np.isnan(cells), "a missing value (NaN)")
        _refuse_rows(np.isinf(cells), "infinity")
    if not wanted:
        return cells[:0], np.empty(0, np.intp)
    if kind in "iu":
        low, high = int(cells[cells.argmin()]), int(cells[cells.argmax()])
        if high - low < 1 << 16 and high < 1 << 31 and low > -1 << 31:  # counting beats sorting
            steps = cells.astype(np.intp) - low if low else cells.astype(np.intp)
            counts = np.bincount(steps)
            seen = counts.nonzero()[0]
            if len(seen) < len(counts):
                counts[seen] = np.arange(len(seen))
                steps = counts.take(steps)
            return (seen + low if low else seen).astype(cells.dtype), steps
    distinct = np.unique(cells)
    return distinct, np.searchsorted(distinct, cells)


def _refuse_rows(bad: np.ndarray, what: str) -> None:
    if bad.any():
        raise ValueError(
            f"y has {what} in {bad.sum()} row(s), first at position {bad.argmax()}. "
            "Drop those rows first."
        )


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values != values.round()).any())


def _look_like_classes(distinct: np.ndarray, codes: np.ndarray) -> bool:
    if distinct.dtype.kind in "mM" or _has_fractions(distinct):
        return False
    if len(distinct) <= _MOST_CLASSES_BY_VALUE and len(distinct) < len(codes):
        return True
    consecutive = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    return bool(consecutive and np.bincount(codes).min() >= 2)


def _refuse_quantity_as_text(distinct: np.ndarray, codes: np.ndarray) -> None:
    """Prices read as text would otherwise become hundreds of classes of one row."""
    if len(distinct) > _MOST_CLASSES_BY_VALUE and len(distinct) > len(codes) / 2:
        raise ValueError(
            f"y is text with {len(distinct)} distinct values in {len(codes)} rows, such as "
            f"{distinct[0]!r}. Convert a quantity to numbers, or pass task='classification'."
        )
