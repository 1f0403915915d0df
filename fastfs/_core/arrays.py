"""Arrays in the forms that kernels want."""

import ctypes
import math
from collections.abc import Sequence
from operator import iadd
from typing import Any

import numpy as np


def aligned(shape: tuple[int, ...], dtype: Any = np.float32, zeroed: bool = True) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    raw: Any = (np.zeros if zeroed else np.empty)(math.prod(shape) + 64, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))  # quicker than raw.ctypes.data
    return np.ndarray(shape, dtype, raw, -address % 64)


def add_to_rows(A: np.ndarray, row: Any) -> np.ndarray:
    """``A += row``. NumPy is slow along short rows, so many of them are taken as one."""
    if not np.count_nonzero(row):
        return A
    row, fold = np.asarray(row, A.dtype), 2048 // A.shape[1]
    if row.size == 1 or fold < 16 or len(A) < fold or not A.flags.c_contiguous:
        return np.add(A, row, out=A)
    folded = len(A) // fold * fold
    A[:folded].reshape(-1, fold * len(row))[...] += row[None].repeat(fold, axis=0).ravel()
    A[folded:] += row
    return A


class Totals(list[Any]):
    """Running sums of several things. Callers look for overflow afterwards."""

    @np.errstate(invalid="ignore", over="ignore")
    def add(self, parts: Sequence[Any]) -> None:
        """The first parts are used up."""
        self[:] = map(iadd, self, parts, strict=True) if self else parts


def pad_columns(cells: np.ndarray, multiple: int) -> np.ndarray:
    if cells.shape[1] % multiple == 0:
        return np.ascontiguousarray(cells)
    padded = np.zeros((len(cells), -(-cells.shape[1] // multiple) * multiple), cells.dtype)
    padded[:, : cells.shape[1]] = cells
    return padded


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of numbers, by way of NumPy's much faster plain sort."""
    if len(keys) < 500:
        return keys.argsort(kind="stable")
    # Integers that order as the keys do, with each key's place in their lowest bits.
    places = (1 << len(keys).bit_length()) - 1
    packed = np.add(keys, 0, dtype=np.float64).view(np.int64)  # adding makes -0 into 0
    packed ^= (packed >> 63) & ((1 << 63) - 1)
    packed &= ~places
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= places
    return packed.take(keys.take(packed).argsort(kind="stable"))  # quick, as few are out of order


def compact(values: np.ndarray) -> np.ndarray:
    """Codes 0, 1, ... in order of value, with NaN as the last."""
    if len(values) and (low := float(values.min())) > -1e15:
        high = float(values.max())
        if high < min(low + 8 * len(values), 1e15):  # counting beats sorting
            steps = values.astype(np.intp, copy=False)
            if values.dtype.kind != "f" or np.array_equal(steps, values):
                steps = steps - int(low) if low else steps
                return ((np.bincount(steps) > 0).cumsum() - 1).take(steps)
    return np.unique(values, return_inverse=True)[1]


def find_in(rising: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which values are among the ``rising`` ones, and their places there."""
    places = rising.searchsorted(values)
    found = (places < rising.searchsorted(values, "right")).nonzero()[0]
    return found, places[found]


def chain_ends(links: np.ndarray) -> np.ndarray:
    """Where each chain of links ends, at an item that links to itself."""
    while not np.array_equal(further := links[links], links):
        links = further
    return links


def read_only(X: np.ndarray) -> np.ndarray:
    """A plain view, so that one compiled signature serves writable, read-only and mapped data."""
    view = X.view(np.ndarray)
    view.setflags(write=False)
    return view
