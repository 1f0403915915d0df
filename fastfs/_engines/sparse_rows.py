"""Products with a sparse matrix, row by row on the pool."""

from typing import Any

import numpy as np

from fastfs._core.threads import Workers, even_spans
from fastfs._engines.pair_space import pad_columns
from fastfs._kernels.sparse_products import BLOCK, csr_times, csr_times_vector


class SparseRows:
    """A CSR matrix, or the transpose of a CSC one."""

    def __init__(self, X: Any) -> None:
        self.arrays = tuple(np.ascontiguousarray(part) for part in (X.indptr, X.indices, X.data))
        self.n_rows, self.n_cells = len(X.indptr) - 1, len(X.data)

    def times(self, V: np.ndarray, workers: Workers) -> np.ndarray:
        """X @ V, for a vector or for columns."""
        if V.ndim == 1:
            out = np.empty(self.n_rows)
            return self._run(csr_times_vector, np.ascontiguousarray(V, float), out, workers)
        if V.shape[1] < 3:
            return np.array([self.times(v, workers) for v in V.T]).T
        block = min(BLOCK, 1 << (V.shape[1] - 1).bit_length())
        padded = pad_columns(V.astype(float, copy=False), block)
        out = np.empty((self.n_rows, padded.shape[1]))
        return self._run(csr_times, padded, out, workers)[:, : V.shape[1]]

    def _run(self, kernel: Any, V: np.ndarray, out: np.ndarray, workers: Workers) -> np.ndarray:
        cost = self.n_cells * (0.7 + out[0].size / 8) + 5 * self.n_rows
        if workers.would_share(cost):
            blocks = even_spans(self.n_rows, self.n_rows / (1 + cost / 1e6) / 2)
            workers.run(
                lambda rows: kernel(self.arrays, rows.start, rows.stop, V, out), blocks, cost
            )
        else:
            kernel(self.arrays, 0, self.n_rows, V, out)
        return out
