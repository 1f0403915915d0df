"""Passes over the columns of a row-major array: ranges, levels and codes."""

import numpy as np

from fastfs._core.jit import kernel

MISSING_CODE = 255


@kernel
def update_ranges(X: np.ndarray, low: np.ndarray, high: np.ndarray, n_missing: np.ndarray) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            value = np.float64(X[i, j])
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            n_missing[j] += value != value


@kernel
def code_three_levels(
    X: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    slack: np.ndarray,
    codes: np.ndarray,
    off: np.ndarray,
) -> None:
    """Code each column's lowest value 0, its highest 1 and the one midway 2.

    ``off[j]`` is set if column j has any other value, further than ``slack[j]`` from midway.
    """
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            value = np.float64(X[i, j])
            inner = (value > low[j]) & (value < high[j])
            off[j] |= inner & (abs(value - 0.5 * (low[j] + high[j])) > slack[j])
            code = 2 if inner else (1 if value > low[j] else 0)
            codes[i, j] = code if value == value else MISSING_CODE
