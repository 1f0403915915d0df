"""Sums of ``B.T @ B``. The kernel outruns BLAS's, which repacks each block twice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, read_only
from fastfs._core.threads import Workers, spans
from fastfs._kernels.products import (
    DEPTH,
    GROUP,
    REGISTER_BYTES,
    add_products,
    mirror,
    pack_chunks,
)

_PACKED_CELLS = 1 << 20
LEAST_PACKED = 1e7  # multiply-adds; fewer do not repay the packing


class Products:
    """A running sum over blocks of rows with p columns."""

    def __init__(self, p: int, dtype: Any = np.float64) -> None:
        self.p, self.lanes = p, REGISTER_BYTES // np.dtype(dtype).itemsize
        self.n_cached = max(512 // max(p, 1), 1)  # chunks that fit in the cache together
        self.n_panels = -(-p // self.lanes)
        shape = -(-self.n_panels // GROUP), self.n_panels * self.lanes, GROUP * self.lanes
        self.lower = aligned(shape, dtype)

    def blank_chunks(self, n_rows: int) -> np.ndarray:
        shape = -(-n_rows // DEPTH), self.n_panels, DEPTH + 1, self.lanes
        return aligned(shape, self.lower.dtype, zeroed=False)

    def add_packed(
        self, n_rows: int, pack: Callable[[slice, np.ndarray], Any], workers: Workers
    ) -> None:
        """``pack(rows, chunks)`` supplies the rows. Threads share the columns of the one sum."""
        few = self.p <= 1024 and not workers.would_share(n_rows * self.p**2 / 100)  # stay in cache
        height = DEPTH * (self.n_cached if few else max(_PACKED_CELLS // (DEPTH * self.p), 4))
        chunks, n_groups = self.blank_chunks(min(n_rows, height)), len(self.lower)
        for rows in spans(n_rows, height):
            pack(rows, chunks)
            count = rows.stop - rows.start
            cost = count * self.p**2 / (16 * self.lanes)
            workers.run(
                lambda some: add_products(
                    chunks, count, self.p, (some.start, some.stop), self.lower
                ),
                spans(n_groups, n_groups if few else n_groups / (1 + cost / 5e5)),
                cost,
            )

    def add(self, B: np.ndarray, workers: Workers, shifts: Any = None) -> "Products":
        """Add the rows of B, each less its shift."""
        shifts = np.zeros(len(B)) if shifts is None else np.array(shifts)
        B = read_only(B)

        def pack(rows: slice, chunks: np.ndarray) -> None:
            workers.run(
                lambda some: pack_chunks(B, shifts, rows.start, some.start, some.stop, chunks),
                spans(rows.stop - rows.start, DEPTH * self.n_cached),
                (rows.stop - rows.start) * self.p,
            )

        self.add_packed(len(B), pack, workers)
        return self

    def matrix(self, workers: Workers, out: Any = None, less: Any = None) -> np.ndarray:
        """The sum, less the outer product of ``less`` with itself."""
        out = np.empty((self.p, self.p), self.lower.dtype) if out is None else out
        less = np.zeros(self.p) if less is None else less
        workers.run(
            lambda some: mirror(self.lower, less, (some.start, some.stop), out),
            spans(len(self.lower), len(self.lower) / (1 + out.size / 2e5) + 1),
            out.size,
        )
        return out


def cross_products(B: np.ndarray, workers: Workers) -> np.ndarray:
    """B.T @ B."""
    if B.size * B.shape[1] < LEAST_PACKED:
        return B.T @ B
    return Products(B.shape[1], B.dtype).add(B, workers).matrix(workers)
