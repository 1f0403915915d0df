"""Sums of ``B.T @ B``. The kernel outruns BLAS's, which repacks each block twice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, read_only
from fastfs._core.threads import Workers, spans
from fastfs._kernels.products import (
    DEPTH,
    GROUP,
    add_products,
    mirror,
    pack_and_add,
    pack_chunks,
)
from fastfs._kernels.simd import REGISTER_BYTES, WIDTH

_PACKED_CELLS = 1 << 20
LEAST_PACKED = 1e7  # multiply-adds; fewer do not repay the packing
Packer = Callable[[slice, np.ndarray], Any]


def _most_rows(p: int) -> int:
    return DEPTH * max(_PACKED_CELLS // (DEPTH * p), 4)


class Panels:
    """The layout in which the kernels take rows of p columns, and give their products."""

    def __init__(self, p: int, dtype: Any = np.float64) -> None:
        self.p, self.lanes = p, REGISTER_BYTES // np.dtype(dtype).itemsize
        self.n_cached = max(512 // max(p, 1), 1)  # chunks that fit in the cache together
        self.n_panels = -(-p // self.lanes)
        self.dtype, self.n_groups = dtype, -(-self.n_panels // GROUP)

    def blank_groups(self, count: int) -> np.ndarray:
        return aligned((count, self.n_panels * self.lanes, GROUP * self.lanes), self.dtype)

    def blank_chunks(self, n_rows: int) -> np.ndarray:
        shape = -(-n_rows // DEPTH), self.n_panels, DEPTH + 1, self.lanes
        chunks = aligned(shape, self.dtype, zeroed=False)
        if self.lanes > WIDTH:  # half of it may go unwritten, and stray subnormal numbers are slow
            chunks[:, -1:] = 0
        return chunks


class Products(Panels):
    """A running sum over blocks of rows."""

    def __init__(self, p: int, dtype: Any = np.float64) -> None:
        super().__init__(p, dtype)
        self.lower = self.blank_groups(self.n_groups)

    def add_packed(self, n_rows: int, pack: Packer, workers: Workers) -> None:
        """``pack(rows, chunks)`` supplies the rows. Threads share the columns of the one sum."""
        height = _most_rows(self.p)
        chunks, n_groups = self.blank_chunks(min(n_rows, height)), len(self.lower)
        for rows in spans(n_rows, height):
            pack(rows, chunks)
            count = rows.stop - rows.start
            cost = count * self.p**2 / (16 * self.lanes)
            workers.run(
                lambda some: add_products(
                    chunks, count, self.p, (some.start, some.stop), self.lower
                ),
                spans(n_groups, n_groups / (1 + cost / 5e5)),
                cost,
            )

    def add(self, B: np.ndarray, workers: Workers, shifts: Any = None) -> Products:
        """Add the rows of B, each less its shift."""
        shifts = np.zeros(len(B)) if shifts is None else np.array(shifts)
        B = read_only(B)
        if self.p <= 1024 and not workers.would_share(len(B) * self.p**2 / 100):  # stay in cache
            pack_and_add(B, shifts, self.blank_chunks(DEPTH * self.n_cached), self.lower)
            return self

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


def write_packed(
    n_rows: int,
    pack: Packer,
    less: Callable[[], np.ndarray],
    workers: Workers,
    out: np.ndarray,
    dtype: Any,
) -> None:
    """As ``add_packed`` and then ``matrix``. ``less`` is called once the rows are packed."""
    p = len(out)
    if n_rows > _most_rows(p):
        total = Products(p, dtype)
        total.add_packed(n_rows, pack, workers)
        total.matrix(workers, out, less())
        return
    # With all the rows at hand, each group of columns goes from the cache straight to ``out``.
    panels = Panels(p, dtype)
    pack(slice(0, n_rows), chunks := panels.blank_chunks(n_rows))
    offsets, cost = less(), p * p * (1 + n_rows / (16 * panels.lanes))

    def write(some: slice) -> None:
        strip = panels.blank_groups(1)
        for group in range(some.start, some.stop):
            strip[0, group * strip.shape[2] :] = 0
            add_products(chunks, n_rows, p, (group, group + 1), strip)
            mirror(strip, offsets, (group, group + 1), out)

    workers.run(write, spans(panels.n_groups, panels.n_groups / min(1 + cost / 2e5, 16)), cost)


def cross_products(B: np.ndarray, workers: Workers) -> np.ndarray:
    """B.T @ B."""
    if B.size * B.shape[1] < LEAST_PACKED:
        return B.T @ B
    return Products(B.shape[1], B.dtype).add(B, workers).matrix(workers)
