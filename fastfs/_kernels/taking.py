"""Some columns of a table, with a check of all its cells in the same pass.

Each kernel returns a sum that any NaN or infinity spoils.
"""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels.simd import item

_CACHED_CELLS = 2048


@kernel
def add_up(cells: np.ndarray) -> float:
    total = cells.dtype.type(0)
    for e in range(len(cells)):
        total += cells[e]
    return total


@kernel
def take_from_rows(cells: np.ndarray, p: int, columns: np.ndarray, out: np.ndarray) -> float:
    """``cells`` is a row-major table of p columns, flat."""
    height, total = _CACHED_CELLS // p + 1, 0.0
    for top in range(0, len(out), height):
        stop = min(top + height, len(out))
        total += add_up(cells[top * p : stop * p])
        for j in range(len(columns)):
            for i in range(top, stop):
                out[np.uint64(i), j] = item(cells, i * p + columns[j])
    return total


@kernel
def take_from_csr(X: Any, start: int, stop: int, places: np.ndarray, out: Any) -> float:
    """``places`` has each column's new place, or -1. ``out`` is CSR's arrays for these rows alone.

    Every cell is written, and overwritten unless kept, so that no branch depends on it.
    """
    (indptr, indices, data), (ends, new_indices, new_data), count = X, out, np.uint64(0)
    for row in range(start, stop):
        for e in range(item(indptr, row), item(indptr, row + 1)):
            place = item(places, item(indices, e))
            new_indices[count], new_data[count] = place, item(data, e)
            count += np.uint64(place >= 0)
        ends[row - start] = count
    return add_up(data[indptr[start] : indptr[stop]])
