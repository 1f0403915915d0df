"""A dense table of any dtype and order, centred and multiplied by a few columns in one pass."""

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import LANES, add, item, load, load_row, mul, prefetch, splat, store, sub

ROWS = LANES // 2  # two registers of float64
DEPTH = 128


@inline
def _centre(XT: np.ndarray, top: int, first: int, centre: np.ndarray, panel: np.ndarray) -> None:
    """Fill ``panel`` with columns from ``first`` on, each as one vector of rows."""
    across, down = XT.strides
    for j in range(first, min(first + DEPTH, len(XT))):
        # Either way, this fetches each line of a later tile once.
        ahead = top + 4 * ROWS if down < across else top + ROWS + j % (ROWS // 2) * 2
        prefetch(XT, j * across + ahead * down)
        prefetch(XT, j * across + ahead * down + max(down, 64))
        if top + ROWS <= XT.shape[1]:
            cells = load_row(XT, j, top, ROWS, None)
        else:
            cells = load_row(XT, j, top, ROWS, 0.0)
        store(panel, (j - first) * ROWS, sub(cells, splat(item(centre, j), ROWS)))


@kernel
def project_rows(
    XT: np.ndarray,
    start: int,
    stop: int,
    centre: np.ndarray,
    V: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """``out[start:stop] = (XT.T[start:stop] - centre) @ V``, where V is padded to four columns.

    ``scratch`` is (DEPTH + V's width, ROWS).
    """
    (p, width), sums = V.shape, scratch[DEPTH:]
    for top in range(start, stop, ROWS):
        for first in range(0, p, DEPTH):
            _centre(XT, top, first, centre, scratch)
            for k in range(0, width, 4):
                a = b = c = d = splat(0.0, ROWS)
                for j in range(first, min(first + DEPTH, p)):
                    cells, at = load(scratch, (j - first) * ROWS, ROWS), j * width + k
                    a = add(a, mul(cells, splat(item(V, at), ROWS)))
                    b = add(b, mul(cells, splat(item(V, at + 1), ROWS)))
                    c = add(c, mul(cells, splat(item(V, at + 2), ROWS)))
                    d = add(d, mul(cells, splat(item(V, at + 3), ROWS)))
                at = k * ROWS
                for total in (a, b, c, d):
                    store(sums, at, add(load(sums, at, ROWS), total) if first else total)
                    at += ROWS
        for r in range(min(ROWS, stop - top)):
            row = out[top + r]
            for k in range(len(row)):
                row[k] = item(sums, k * ROWS + r)
