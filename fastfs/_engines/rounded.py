"""A copy of a table's columns in 16-bit integers, for sweeps, which are bound by memory."""

from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, read_only
from fastfs._core.threads import Workers, even_spans
from fastfs._kernels.rounded import STEP, STRIP, round_columns, round_rows
from fastfs._kernels.simd import SQUARE

LENGTH = 32_000  # of a rounded column, so that no cell of it can overflow


def rounded_columns(X: Any, means: Any, spreads: Any, weights: Any, workers: Workers) -> np.ndarray:
    """The centred and weighted columns, each of one length, as rows padded with zeros."""
    (n, p), X, roots = X.shape, read_only(X), np.sqrt(weights)
    scales = np.divide(LENGTH, spreads, out=np.zeros(p), where=spreads > 0)
    out = aligned((p + -p % SQUARE, n + -n % STEP), np.int16, zeroed=False)

    def of(squares: slice) -> None:
        some = slice(SQUARE * squares.start, SQUARE * squares.stop)
        shared = means[some], roots, scales[some]
        if X.strides[0] < X.strides[1]:
            round_columns(X.T[some], *shared, out[some])
        else:
            tile = np.zeros((STEP, STRIP), np.int16)
            round_rows(X, some.start, *shared, tile, out[some.start :])

    workers.run(of, even_spans(len(out) // SQUARE, STRIP // SQUARE), 0.7 * X.size)
    return out[:p]
