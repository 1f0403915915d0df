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


def read_only(X: np.ndarray) -> np.ndarray:
    """A plain view, so that one compiled signature serves writable, read-only and mapped data."""
    view = X.view(np.ndarray)
    view.flags.writeable = False
    return view
