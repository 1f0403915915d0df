"""Reading one column whose cells are not plain numbers: text, objects, dates, flags."""

import datetime
import re
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.objects import read_objects

_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.I)
# Numbers as spreadsheets spell them: 1,5 and 1 200 and $3 and 4%. They are never guessed at.
_SPELLED_NUMBER = re.compile(r"[-+\u2212(]?[$€£¥]?\s?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£¥)]?")
_PADDED_CODE = re.compile(r"\d+")
_DOTTED_CODE = re.compile(r"\d{1,4}\.\d{1,2}\.\d{1,4}")  # such as a version
_DATE = re.compile(r"((19|20)\d\d([-/.]\d\d?){2}|(\d\d?[-/.]){2}(19|20)\d\d)([T ]\d.*)?")
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Cells(NamedTuple):
    """One column as it was given. With ``places``, row i holds ``values[places[i]]``."""

    values: np.ndarray
    places: np.ndarray | None = None
    categorical: bool = False

    @property
    def n_rows(self) -> int:
        return len(self.values if self.places is None else self.places)

    @property
    def by_row(self) -> np.ndarray:
        return self.values if self.places is None else self.values.take(self.places)


class Column(NamedTuple):
    """Cells as float64 with NaN for missing, and what they were: number, flag, time or text."""

    values: np.ndarray
    kind: str


def is_missing(cell: Any) -> bool:
    """True for None, NaN, NaT, ``pd.NA`` and blank text."""
    if isinstance(cell, str):
        return not cell.strip()
    same = cell == cell
    return cell is None or not isinstance(same, bool | np.bool_) or not same


def factorize(cells: Cells, name: str) -> tuple[list[Any], np.ndarray]:
    """Return the distinct cells, and each row's place among them."""
    items = cells.values.tolist()
    if cells.places is not None:
        return items, cells.places
    try:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise TypeError(
            f"In {name}, each argument must be a string, a number or a date; got an {error}."
        ) from None
    return list(places), np.fromiter(map(places.__getitem__, items), np.intp, len(items))


def read_cells(cells: Cells, name: str, nominal: bool = False) -> Column:
    """Read one column. ``nominal`` says that its text is labels, even if it looks like numbers."""
    column = _read_cells(cells, name, nominal or cells.categorical)
    return column._replace(kind="text") if cells.categorical else column


def _read_cells(cells: Cells, name: str, nominal: bool) -> Column:
    given, kind = cells.values, cells.values.dtype.kind
    if kind in "iufb":
        return Column(cells.by_row, "flag" if kind == "b" else "number")
    if kind in "mM":
        times = cells.by_row
        return Column(np.where(np.isnat(times), np.nan, times.astype(np.int64)), "time")
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name}.")
    if kind == "O" and cells.places is None:
        values, flags, unread = read_objects(given[:, None])
        if not unread[0]:
            return Column(values[:, 0], "flag" if flags[0] else "number")
    distinct, places = factorize(Cells(given.astype(str)) if kind == "S" else cells, name)
    present = np.array([not is_missing(cell) for cell in distinct], dtype=bool)
    levels = [
        cell.strip() if isinstance(cell, str) else cell for cell in compress(distinct, present)
    ]
    values = np.full(len(distinct), np.nan)
    counts = np.bincount(places, minlength=len(distinct))[present]
    values[present], held = _read_levels(levels, counts, name, nominal)
    return Column(values.take(places), held)


def _read_levels(
    levels: list[Any], counts: np.ndarray, name: str, nominal: bool
) -> tuple[Any, str]:
    if levels and all(isinstance(cell, bool | np.bool_) for cell in levels):
        return levels, "flag"
    if levels and all(isinstance(cell, _TIMES) for cell in levels):
        return [_seconds(cell) for cell in levels], "time"
    if all(isinstance(cell, Real | Decimal) for cell in levels):
        return [float(cell) for cell in levels], "number"
    texts = [str(cell) for cell in levels]
    if not nominal:
        # NumPy turns a NaN among strings into the text "nan".
        plain = np.array([text == "nan" or bool(_NUMBER.fullmatch(text)) for text in texts])
        if plain.all():
            return [float(text) for text in texts], "number"
        if counts[[bool(_DATE.fullmatch(text)) for text in texts]].sum() > counts.sum() / 2:
            return [_read_date(text, name) for text in texts], "time"
        _refuse_spoiled_numbers(texts, plain, counts, name)
    codes = {text: code for code, text in enumerate(sorted(set(texts)))}
    return [codes[text] for text in texts], "text"


def _read_date(text: str, name: str) -> float:
    """Only ISO 8601 is read, as 01/02/2024 could be in either of two months."""
    try:
        return np.nan if text in ("nan", "NaT") else _seconds(datetime.datetime.fromisoformat(text))
    except ValueError:
        raise ValueError(
            f"Most of {name} is dates, but {text!r} is not written as 2024-01-31. Parse them (see "
            "to_datetime). If the values are labels, make it categorical or list it in "
            "discrete_features."
        ) from None


def _refuse_spoiled_numbers(
    texts: list[str], plain: np.ndarray, counts: np.ndarray, name: str
) -> None:
    if all(_PADDED_CODE.fullmatch(text) for text in texts):  # postcodes such as 01234
        return
    numeric = plain | [
        bool(_SPELLED_NUMBER.fullmatch(text)) and not _DOTTED_CODE.fullmatch(text) for text in texts
    ]
    if numeric.mean() > 0.5 or counts[numeric].sum() > counts.sum() / 2:
        raise ValueError(
            f"Most of {name} is numbers, but it holds {texts[np.argmin(plain)]!r}. Convert it to "
            "numbers (see na_values and decimal in read_csv). If the values are labels, make it "
            "categorical or list it in discrete_features."
        )


def _seconds(cell: Any) -> float:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return float(cell.astype(f"{cell.dtype.kind}8[us]").astype(np.int64)) / 1e6
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date(1970, 1, 1), cell)
    elif not isinstance(cell, datetime.datetime):
        cell = datetime.datetime.combine(cell, datetime.time())
    return cell.replace(tzinfo=cell.tzinfo or datetime.UTC).timestamp()
