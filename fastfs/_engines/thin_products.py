"""A dense table times a matrix that is narrow or low, in one pass on the pool."""

import math
from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, read_only
from fastfs._core.threads import Workers
from fastfs._kernels.simd import REGISTER_BYTES
from fastfs._kernels.thin_products import TALLEST, Columns, Cuts, Ready, Rows, multiply_thin

_BAND = 17 * TALLEST  # an odd count of lines, so that a block's columns share no set in the cache
_DEPTH, _COLUMNS = 256, 32  # terms in a block, by row and by column
_BLOCK_CELLS, _PANEL_BYTES = 1 << 10, 1 << 17


def is_thin(n_rows: int, side: int) -> bool:
    """Whether V, with such a side, is thin enough to beat BLAS and to repay being copied."""
    return side <= min(128, n_rows // 4)


class Factor:
    """V and ``plus``, laid out for sums in this dtype."""

    def __init__(self, V: np.ndarray, plus: Any, dtype: Any) -> None:
        (p, k), lanes = V.shape, REGISTER_BYTES // np.dtype(dtype).itemsize
        width = k + -k % lanes
        width += 2 * lanes * (width % (16 * lanes) == 0)  # or its rows would share sets too
        self.padded, self.plus = aligned((p, width), dtype, zeroed=False), plus
        self.padded[:, :k], self.padded[:, k:] = V, 0
        self.panel = 3 * lanes * (_PANEL_BYTES // (3 * REGISTER_BYTES * min(p or 1, _DEPTH)))

    def write(self, X: np.ndarray, centre: Any, rows: slice, out: np.ndarray) -> float:
        """Fill ``out[rows]``. Returns a sum that any NaN or infinity in those rows spoils."""
        p, width = self.padded.shape
        if not p:
            out[rows] = self.plus
            return 0.0
        source, height, depth = self._source(read_only(X), centre, rows)
        sums = aligned((1 + _BAND * (depth < p), width), self.padded.dtype)
        sums[0, : out.shape[1]] = self.plus
        cuts = Cuts(_BAND, height, depth, self.panel)
        return multiply_thin(source, self.padded, cuts, sums, out[rows])

    def _source(self, X: np.ndarray, centre: Any, rows: slice) -> tuple[Any, int, int]:
        """How the kernel is to read these rows, and the height and depth of its blocks."""
        p, dtype = len(self.padded), self.padded.dtype
        depth = min(p, _DEPTH)
        if X.flags.c_contiguous and X.dtype == dtype and centre is None:
            return Ready(X[rows]), _BAND, depth
        less = np.zeros(p, dtype) if centre is None else np.array(centre, dtype)
        if X.flags.c_contiguous:
            height = TALLEST * (_BLOCK_CELLS // (TALLEST * depth) or 1)
            less = less[None].repeat(height if depth == p else 1, axis=0)
            return Rows(X[rows], less, aligned((height, depth), dtype, False)), height, depth
        depth = -(-p // -(-p // _COLUMNS))
        return Columns(X.T, less, aligned((depth, _BAND), dtype, False), rows.start), _BAND, depth


def thin_product(
    X: np.ndarray,
    centre: Any,
    V: np.ndarray,
    plus: Any,
    dtype: Any,
    workers: Workers,
    single: bool = False,
) -> tuple[np.ndarray, bool]:
    """``(X - centre) @ V + plus``, and whether X is surely finite.

    The sums are in float64, but for a float32 X and result with ``single`` or no ``centre``.
    """
    factor = Factor(
        V,
        plus,
        np.float32 if (single or centre is None) and X.dtype == dtype == np.float32 else float,
    )
    centre = centre if centre is not None and centre.any() else None
    out, n_tiles = np.empty((len(X), V.shape[1]), dtype), -(-len(X) // TALLEST)
    cost = (X.nbytes + out.nbytes) / 25 + len(X) * factor.padded.nbytes / 160
    sums = workers.split(
        lambda some: factor.write(X, centre, slice(TALLEST * some.start, TALLEST * some.stop), out),
        n_tiles,
        cost,
    )
    return out, math.isfinite(sum(sums))
