"""Arrays in the forms that kernels want."""

import math
from typing import Any

import numpy as np


def aligned(shape: tuple[int, ...], dtype: Any = np.float32, zeroed: bool = True) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def pad_columns(cells: np.ndarray, multiple: int) -> np.ndarray:
    if cells.shape[1] % multiple == 0:
        return np.ascontiguousarray(cells)
    padded = np.zeros((len(cells), -(-cells.shape[1] // multiple) * multiple), cells.dtype)
    padded[:, : cells.shape[1]] = cells
    return padded


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of finite or infinite floats, by way of NumPy's faster unstable one."""
    if len(keys) < 500:
        return keys.argsort(kind="stable")
    order = keys.argsort()
    ordered = keys[order]
    rises = ordered[1:] > ordered[:-1]
    if rises.all():
        return order
    order[1:] += np.cumsum(rises) * len(keys)
    return np.sort(order) % len(keys)


def read_only(X: np.ndarray) -> np.ndarray:
    """A plain view, so that one compiled signature serves writable, read-only and mapped data."""
    view = X.view(np.ndarray)
    view.flags.writeable = False
    return view
