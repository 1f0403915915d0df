"""Products with a sparse matrix, row by row on the pool."""

from typing import Any

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.threads import Workers, even_spans
from fastfs._kernels.sparse_products import add_normal_product, csr_times, csr_times_vector

_ALL_ONES = np.empty(0)  # the kernels read an empty vector as ones


class CompressedRows:
    """A CSR matrix, or the transpose of a CSC one."""

    def __init__(self, X: Any) -> None:
        self.arrays = tuple(np.ascontiguousarray(part) for part in (X.indptr, X.indices, X.data))
        self.n_rows, self.n_cells = len(X.indptr) - 1, len(X.data)

    def times(
        self, V: np.ndarray, workers: Workers, less: Any = 0.0, by_row: np.ndarray = _ALL_ONES
    ) -> np.ndarray:
        """``X @ V - outer(by_row, less)``, for a vector or for columns. ``by_row`` may be ones."""
        by_row = np.ascontiguousarray(by_row, float)
        if V.ndim == 1:
            operands = np.ascontiguousarray(V, float), by_row, float(less), np.empty(self.n_rows)
            return self._run(csr_times_vector, operands, workers)
        k = V.shape[1]
        if k == 1:
            return self.times(V[:, 0], workers, np.ravel(less)[0], by_row)[:, None]
        width = 4 if k <= 4 else k + -k % 8
        right = np.zeros(width)
        right[:k] = less
        # Each cell fetches a row of V, which should not straddle cache lines.
        if not (
            k == width and V.dtype == float and V.flags.c_contiguous and V.ctypes.data % 64 == 0
        ):
            V, given = aligned((len(V), width), float, zeroed=k < width), V
            V[:, :k] = given
        out = aligned((self.n_rows, width), float, zeroed=False)
        return self._run(csr_times, (V, by_row, right, out), workers)[:, :k]

    def normal_times(
        self, v: np.ndarray, centre: np.ndarray, weights: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Z.T @ (weights * (Z @ v)) with Z = X - centre, in one read of X."""
        shift, total = float(centre @ v), np.zeros(len(v) + 1)

        def multiply(rows: slice) -> np.ndarray:
            out = np.zeros(len(total))
            add_normal_product(self.arrays, rows.start, rows.stop, v, shift, weights, out)
            return out

        n_parts = 2 + min(self.n_cells // (50 * len(v)), 14)  # each has a sum of its own
        blocks = even_spans(self.n_rows, self.n_rows / n_parts + 1)
        workers.run(multiply, blocks, 2 * self.n_cells, fold=total.__iadd__)
        return total[:-1] - total[-1] * centre

    def _run(self, kernel: Any, operands: tuple, workers: Workers) -> np.ndarray:
        out = operands[-1]
        cost = self.n_cells * (0.7 + out[0].size / 8) + 5 * self.n_rows
        if workers.would_share(cost):
            blocks = even_spans(self.n_rows, self.n_rows / (1 + cost / 1e6) / 2)
            workers.run(
                lambda rows: kernel(self.arrays, rows.start, rows.stop, *operands), blocks, cost
            )
        else:
            kernel(self.arrays, 0, self.n_rows, *operands)
        return out
