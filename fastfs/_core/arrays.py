"""Arrays in the forms that kernels want."""

import ctypes
import math
from typing import Any

import numpy as np


def aligned(shape: tuple[int, ...], dtype: Any = np.float32, zeroed: bool = True) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    raw: Any = (np.zeros if zeroed else np.empty)(math.prod(shape) + 64, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))  # quicker than raw.ctypes.data
    return np.ndarray(shape, dtype, raw, -address % 64)


def pad_columns(cells: np.ndarray, multiple: int) -> np.ndarray:
    if cells.shape[1] % multiple == 0:
        return np.ascontiguousarray(cells)
    padded = np.zeros((len(cells), -(-cells.shape[1] // multiple) * multiple), cells.dtype)
    padded[:, : cells.shape[1]] = cells
    return padded


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort, by way of NumPy's faster unstable one."""
    if len(keys) < 500:
        return keys.argsort(kind="stable")
    order = keys.argsort()
    ordered = keys[order]
    rises = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])  # NaNs tie, at the end
    if rises.all():
        return order
    order[1:] |= rises.cumsum() << 32
    order.sort()
    return order & 0xFFFFFFFF


def read_only(X: np.ndarray) -> np.ndarray:
    """A plain view, so that one compiled signature serves writable, read-only and mapped data."""
    view = X.view(np.ndarray)
    view.setflags(write=False)
    return view
