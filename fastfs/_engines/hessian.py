"""A loss's Hessian on dense columns: fixed at one point, and grown as coordinates join."""

from typing import Any

import numpy as np

from fastfs._core.threads import even_spans
from fastfs._engines.products import cross_products
from fastfs._engines.working_set import DenseColumns
from fastfs._kernels.hessian import curvatures, subtract_within_classes, weigh

_BLOCK_CELLS = 1 << 18


class Hessian:
    """Coordinate j is the row ``slots[j]`` of the cells, and acts on class ``classes[j]``."""

    def __init__(self, spread: np.ndarray, shares: Any = None, weights: Any = None) -> None:
        """``spread`` is the rows' second derivatives. The rest couple several classes."""
        self.spread, self.coupled = spread.copy(), len(spread) > 1
        if self.coupled:
            self.factors, self.own = shares * np.sqrt(weights), np.sqrt(shares * weights)
        else:
            self.factors = np.sqrt(spread)

    def last_rows(
        self, columns: DenseColumns, slots: np.ndarray, classes: np.ndarray, first: int
    ) -> np.ndarray:
        """The matrix on these coordinates, from row ``first`` on."""
        cells, k = columns.cells, len(slots)

        # With several classes, this is minus the matrix: the products across all the classes, less
        # those within each.
        def of(rows: slice) -> np.ndarray:
            weighted = weigh(cells, slots, classes, self.factors, rows.start, rows.stop)
            H = (
                weighted[first:] @ weighted.T
                if first
                else cross_products(weighted.T, columns.workers)
            )
            if self.coupled:
                subtract_within_classes(cells, slots, classes, self.own, rows.start, rows.stop, H)
            return H

        n = cells.shape[1]
        # A block is long enough to outweigh adding its matrix to the others'.
        blocks = even_spans(n, max(_BLOCK_CELLS // k, min(2 * (k - first), 2048)))
        if len(blocks) == 1 and not self.coupled:
            return of(blocks[0])
        H = np.zeros((k - first, k))
        columns.workers.run(
            of,
            blocks,
            n * k * (1 + len(H) / 30),
            fold=H.__isub__ if self.coupled else H.__iadd__,
        )
        if self.coupled:
            set_softmax_diagonal(H, curvatures(cells, slots[first:], classes[first:], self.spread))
        return H


def set_softmax_diagonal(H: np.ndarray, diagonal: np.ndarray) -> None:
    """In a matrix's last rows. As a difference it loses digits, and one direction is flat."""
    H.flat[H.shape[1] - len(H) :: H.shape[1] + 1] = diagonal * (1 + 1e-9)
