"""The columns of a working set, dense or sparse, and the products that the losses take with them.

Column j acts on class ``classes[j]``, and quantities of rows come as (classes, n). With
``shares``, the softmax's probabilities, the classes are coupled.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.limits import require_memory
from fastfs._core.threads import Workers, spans
from fastfs._engines.centred import Centred
from fastfs._kernels.sparse_columns import combine, copy_columns, slopes, weighted_products

MOST_GRAM = 4000
_HALVED_CELLS = 500_000  # from here, two threads each sum half of the columns
_SAMPLED, _ALIKE = 24, 0.03  # columns, and their likeness
MOST_FILLED = 0.25  # a fuller set of sparse columns is quicker as a dense one


def sweep_cost(X: Any, m: int) -> int:
    """Of one sweep over m columns of a sparse X, in stored cells; a column adds eight."""
    return X.nnz + 8 * m


def some_of(columns: np.ndarray) -> np.ndarray:
    return columns[:: -(-len(columns) // _SAMPLED)]


def likeness(columns: np.ndarray) -> float:
    """The mean squared correlation, beyond chance, of centred columns that come as rows."""
    products, (k, n) = columns @ columns.T, columns.shape
    lengths = np.sqrt(products.diagonal()) + 1e-300
    return float((((products / lengths / lengths[:, None]) ** 2).sum() - k) / (k * k) - 1 / n)


@dataclass(frozen=True)
class DenseColumns:
    cells: np.ndarray  # (m, n)
    workers: Workers

    def are_alike(self) -> bool:
        """Whether a few of them correlate so much that sweeps would crawl."""
        return likeness(some_of(self.cells)) > _ALIKE

    def combine(self, W: np.ndarray) -> np.ndarray:
        return W @ self.cells


@dataclass(frozen=True)
class SparseColumns:
    arrays: tuple[np.ndarray, ...]  # CSC's
    n_rows: int
    workers: Workers

    @property
    def suit_gram(self) -> bool:
        m, n_cells = len(self.arrays[0]) - 1, len(self.arrays[2])
        # Either the matrix is no larger than the columns, or its factor costs a few sweeps.
        return m <= 100 or (m <= MOST_GRAM and n_cells >= m * m * min(0.5, m / 6000))

    @property
    def matrix_is_dear(self) -> bool:
        m, n_cells = len(self.arrays[0]), len(self.arrays[2])
        return m * n_cells > 2e6 and n_cells > 500 * m

    def take(self, some: np.ndarray) -> SparseColumns:
        arrays = copy_columns(*self.arrays, some, np.zeros(len(some)), self.n_rows, 0)
        return SparseColumns(arrays, self.n_rows, self.workers)

    def combine(self, W: np.ndarray) -> np.ndarray:
        (starts, rows, values), n = self.arrays, self.n_rows
        if len(rows) < max(_HALVED_CELLS, 4 * n):
            return combine(starts, rows, values, W, n)
        middle = int(np.searchsorted(starts, len(rows) / 2))
        first, second = self.workers.map(
            lambda some: combine(starts[some.start :], rows, values, W[:, some].copy(), n),
            [slice(0, middle), slice(middle, None)],
            len(rows),
        )
        return np.add(first, second, out=first)

    def slopes(self, classes: np.ndarray, residuals: np.ndarray, h: np.ndarray) -> Any:
        (starts, rows, values), m = self.arrays, len(classes)
        pairs = np.empty((*h.shape, 2))  # a row's two numbers then come in one cache line
        pairs[..., 0], pairs[..., 1] = residuals, h

        def of(some: slice) -> np.ndarray:
            return slopes(starts[some.start :], rows, values, classes[some], pairs)

        if not self.workers.would_share(len(rows)):
            return of(slice(0, m))
        return np.hstack(self.workers.map(of, spans(m, m / 8), len(rows)))

    def products(self, classes: np.ndarray, h: np.ndarray, shares: Any) -> np.ndarray:
        return weighted_products(*self.arrays, classes, h, shares)


Columns = DenseColumns | SparseColumns


@dataclass(frozen=True)
class WorkingSet:
    """Sparse columns come one for each coordinate. Dense ones come once, at ``slots``."""

    ids: np.ndarray  # rising, and the same in every working set
    columns: Columns
    slots: np.ndarray
    classes: np.ndarray
    positive: np.ndarray
    penalties: np.ndarray
    least_joining: int
    variances: np.ndarray  # of each coordinate's column


def gather(Z: Centred, columns: np.ndarray, n_ones: int = 0) -> tuple[Columns, np.ndarray]:
    """Some columns, then columns of ones; and the means taken off. Thin ones keep theirs."""
    n, m, means = Z.shape[0], len(columns), Z.centres[0, columns]
    if sparse.issparse(Z.X):
        indptr, indices, data = Z.by_column.arrays
        counts = indptr[columns + 1] - indptr[columns]
        if counts.sum() <= MOST_FILLED * n * m:
            taken = means * (counts > n / 2)
            arrays = copy_columns(indptr, indices, data, columns, taken, n, n_ones)
            return SparseColumns(arrays, n, Z.workers), taken
    require_memory(24 * n * m, "The working set", "Use a larger alpha.")
    cells = np.empty((m + n_ones, n))
    cells[m:] = 1
    if sparse.issparse(Z.X):
        cells[:m] = Z.columns(columns).T
    elif Z.X.strides[0] < Z.X.strides[1]:
        Z.workers.run(
            lambda some: np.subtract(Z.X.T[columns[some]], means[some, None], out=cells[some]),
            spans(m, (1 << 16) // n),
            2 * cells.size,
        )
    else:  # a few rows at a time, so that the transposing stays in the cache
        Z.workers.run(
            lambda rows: np.subtract(
                Z.X[rows].take(columns, axis=1).T, means[:, None], out=cells[:m, rows]
            ),
            spans(n, max((1 << 16) // (m + 1), 64)),
            2 * cells.size,
        )
    return DenseColumns(cells, Z.workers), means
