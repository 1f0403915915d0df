"""Products of a few vectors with a symmetric matrix, from its upper tiles."""

from collections.abc import Callable

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.threads import Workers, spans
from fastfs._kernels.simd import WIDTH
from fastfs._kernels.symmetric import BAND, add_strip_products

_SIDE = 44 * BAND  # a tile stays in the cache from its making to its product


class Tiled:
    """A symmetric matrix, of which only the tiles on and above the diagonal are ever made."""

    def __init__(
        self, block: Callable[[slice, slice], np.ndarray], n: int, keep: bool, workers: Workers
    ) -> None:
        self.block, self.keep, self.workers = block, keep, workers
        self.n, self.side = n, min(n, _SIDE)
        self.strips = spans(n, self.side)
        count = len(self.strips)
        # One array, for large pages.
        self.store = np.empty((keep * count * (count + 1) // 2, self.side**2))
        self.stored = False

    def _add_strip(self, i: int, V: np.ndarray, out: np.ndarray) -> None:
        count, top = len(self.strips), self.strips[i].start
        kept = self.store[i * count - i * (i - 1) // 2 :][: count - i]
        if self.stored:
            add_strip_products(kept, self.side, top, top, self.n, V, out)
            return
        for t, columns in enumerate(self.strips[i:]):
            tile = np.ascontiguousarray(self.block(self.strips[i], columns), float).reshape(1, -1)
            add_strip_products(tile, self.side, top, columns.start, self.n, V, out)
            if self.keep:
                kept[t, : tile.size] = tile

    def times(self, V: np.ndarray) -> np.ndarray:
        """``A @ V``."""
        n, k = V.shape
        shape = -(-k // WIDTH), n + -n % BAND, WIDTH
        groups, total = aligned((2, *shape), float)
        for group, some in zip(groups, spans(k, WIDTH), strict=True):
            group[:n, : some.stop - some.start] = V[:, some]

        def multiply(task: int) -> np.ndarray:
            out = aligned(shape, float)
            for i in range(len(self.strips)):  # dealt to and fro, as each is shorter than the last
                if i % (2 * n_tasks) in (task, 2 * n_tasks - 1 - task):
                    self._add_strip(i, groups, out)
            return out

        cost = n * n * (len(groups) / 3 if self.stored else 1)
        n_tasks = min(2 + 2 * int(cost / (7e6 if self.stored else 2e6)), len(self.strips))
        self.workers.run(multiply, range(n_tasks), cost, fold=total.__iadd__, blas=not self.stored)
        self.stored = self.keep
        return total.transpose(0, 2, 1).reshape(-1, shape[1])[:k, :n].T


def one_tile(A: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """``A @ V`` for a register's width of columns. BLAS would spend its time on copying A."""
    n, tile = len(A), np.ascontiguousarray(A.T if A.flags.f_contiguous else A, float).reshape(1, -1)
    group, out = aligned((2, 1, n + -n % BAND, WIDTH), float)

    def multiply(V: np.ndarray) -> np.ndarray:
        group[0, :n, : V.shape[1]], out[:] = V, 0
        add_strip_products(tile, n, 0, 0, n, group, out)
        return out[0, :n, : V.shape[1]]

    return multiply
