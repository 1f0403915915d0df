"""Products with a sparse matrix, row by row on the pool."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.arrays import aligned
from fastfs._core.threads import Workers, count_threads, even_spans, spans
from fastfs._kernels.sparse_products import (
    SPAN,
    add_normal_product,
    count_columns,
    csr_times,
    csr_times_vector,
    deal_to_columns,
    middling_rows_times_vector,
    short_rows_times,
    short_rows_times_vector,
)

_SHORT = 2.5  # cells in the mean row
_MANY = 500  # rows; fewer do not repay going cell by cell
_UNLEARNT = 6000  # rows; on fewer, the processor learns their lengths from one product to the next
_ALL_ONES = np.empty(0)  # the kernels read an empty vector as ones


def _by_cells(kernel: Any, X: Any, start: int, stop: int, *operands: Any) -> None:
    openers = np.zeros(X[0].item(stop) - X[0].item(start) + 1, X[0].dtype)
    kernel(X, start, stop, *operands, openers)


def _by_spans(X: Any, start: int, stop: int, *operands: Any) -> None:
    terms = np.empty(X[0].item(stop) - X[0].item(start) + SPAN)
    middling_rows_times_vector(X, start, stop, *operands, terms)


class CompressedRows:
    """A CSR matrix, or the transpose of a CSC one."""

    def __init__(self, X: Any) -> None:
        self.arrays = tuple(map(np.ascontiguousarray, (X.indptr, X.indices, X.data)))
        self.n_rows, self.n_cells = len(X.indptr) - 1, len(X.data)

    def times(
        self, V: np.ndarray, workers: Workers, less: Any = 0.0, by_row: np.ndarray = _ALL_ONES
    ) -> np.ndarray:
        """``X @ V - outer(by_row, less)``, for a vector or for columns. ``by_row`` may be ones."""
        by_row, many = np.ascontiguousarray(by_row, float), self.n_rows > _MANY
        if V.ndim == 1:
            operands = np.ascontiguousarray(V, float), by_row, float(less), np.empty(self.n_rows)
            kernel: Any = csr_times_vector
            if many and self.n_cells <= _SHORT * self.n_rows:
                kernel = partial(_by_cells, short_rows_times_vector)
            elif self.n_rows > _UNLEARNT and self.n_cells <= SPAN * self.n_rows:
                kernel = _by_spans
            return self._run(kernel, operands, workers)
        k = V.shape[1]
        if k == 1:
            return self.times(V[:, 0], workers, np.asarray(less).item(), by_row)[:, None]
        width = 4 if k <= 4 else k + -k % 8
        right = np.zeros(max(width, 8))
        right[:k] = less
        # Each cell fetches a row of V, which should not straddle cache lines.
        if not (
            k == width and V.dtype == float and V.flags.c_contiguous and V.ctypes.data % 64 == 0
        ):
            V, given = aligned((len(V), width), float, zeroed=k < width), V
            V[:, :k] = given
        out = aligned((self.n_rows, k), float, zeroed=False)
        short = many and k <= 8 and self.n_cells <= _SHORT * self.n_rows
        kernel = partial(_by_cells, short_rows_times) if short else csr_times
        return self._run(kernel, (V, by_row, right, out), workers)

    def normal_times(
        self, v: np.ndarray, shift: float, centre: np.ndarray, weights: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """(X - centre).T @ (weights * (X @ v - shift)), in one read of X."""
        n_parts = 2 + min(self.n_cells // (50 * len(v)), 6)  # each has a sum of its own
        blocks = even_spans(self.n_rows, self.n_rows / n_parts + 1)
        # Two pages apart, or each core's prefetcher would keep taking the other's cache lines.
        sums = np.zeros((len(blocks), len(v) + 1025))[:, : len(v) + 1]

        def multiply(part: int) -> None:
            rows = blocks[part]
            add_normal_product(self.arrays, rows.start, rows.stop, v, shift, weights, sums[part])

        workers.run(multiply, range(len(blocks)), 2 * self.n_cells)
        total = sums.sum(axis=0)
        return total[:-1] - total[-1] * centre

    def _run(self, kernel: Any, operands: tuple, workers: Workers) -> np.ndarray:
        out = operands[-1]
        cost = self.n_cells * (0.7 + out.size / self.n_rows / 8) + 9 * self.n_rows
        if workers.would_share(cost):
            blocks = even_spans(self.n_rows, self.n_rows / (1 + cost / 1e6) / 2)
            workers.run(
                lambda rows: kernel(self.arrays, rows.start, rows.stop, *operands), blocks, cost
            )
        else:
            kernel(self.arrays, 0, self.n_rows, *operands)
        return out


def in_format(X: Any, wanted: str, workers: Workers) -> Any:
    """A CSR or CSC matrix as "csr" or "csc". SciPy converts on one thread, and this on all."""
    if X.format == wanted or not workers.would_share(cost := 3 * X.nnz):
        return X.asformat(wanted)
    source, length = CompressedRows(X), X.shape[wanted == "csc"]
    # Each part counts every column. The result is the same for any number of parts.
    n_parts = min(count_threads(workers.n_jobs), 1 + X.nnz // length)
    parts = list(enumerate(spans(source.n_rows, -(-source.n_rows // n_parts))))
    counts = np.zeros((len(parts), length), X.indptr.dtype)

    def run(kernel: Any, by_part: np.ndarray, *shared: np.ndarray) -> None:
        workers.run(
            lambda part: kernel(
                source.arrays, part[1].start, part[1].stop, by_part[part[0]], *shared
            ),
            parts,
            cost,
        )

    run(count_columns, counts)
    indptr = np.zeros(length + 1, counts.dtype)
    np.cumsum(counts.sum(axis=0), out=indptr[1:])
    indices, data = np.empty(X.nnz, counts.dtype), np.empty(X.nnz, X.dtype)
    run(
        deal_to_columns,
        indptr[:-1] + counts.cumsum(axis=0, dtype=counts.dtype) - counts,
        indices,
        data,
    )
    return getattr(sparse, f"{wanted}_array")((data, indices, indptr), X.shape)
