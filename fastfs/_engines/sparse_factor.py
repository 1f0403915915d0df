"""The Cholesky factor of a graph's sparse matrix. SciPy has only an LU, which is far slower."""

from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, chain_ends, stable_order
from fastfs._core.limits import require_memory
from fastfs._core.threads import Workers, spans, threads_to_factorise
from fastfs._kernels.elimination import Elimination
from fastfs._kernels.fronts import Fronts, mirrored
from fastfs._kernels.substitution import SIDES, Panels, substitute

_TASK_COST = 2e6  # nanoseconds


def require_room(n_cells: float, n: int) -> None:
    way_out = "Reduce the columns with PCA first, or fit on a sample of the rows."
    require_memory(8 * n_cells, f"So tangled a graph of {n:,} rows", way_out)


def _tree(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ``order``, ``firsts`` and ``parents`` of ``Fronts``."""
    graph = Elimination(starts, ends)
    while graph.left:
        graph.advance()
    first_of = graph.lay_out()
    leaders = chain_ends(np.asarray(graph.leader))
    order = stable_order(first_of[leaders])
    firsts = np.flatnonzero(np.diff(leaders[order], prepend=-1, append=-1))
    parents = np.asarray(graph.parent)[leaders[order[firsts[:-1]]]]
    return order, firsts, np.where(parents < 0, -1, firsts.searchsorted(first_of[parents]))


def _share_out(parents: np.ndarray, costs: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Lots of whole subtrees, which do not depend on each other, and the fronts above them."""
    spent, fronts, children = costs.cumsum(), np.arange(len(costs)), (parents >= 0).nonzero()[0]
    first_child = fronts.copy()
    np.minimum.at(first_child, parents[children], children)
    above = spent - (spent - costs)[chain_ends(first_child)] > spent[-1] / 8
    below = fronts[~above]
    roots = np.flatnonzero((parents[below] < 0) | above[parents[below]])
    lots = costs[below].cumsum()[roots] // max(spent[-1] / 32, _TASK_COST)
    return np.split(below, roots[np.flatnonzero(np.diff(lots))] + 1), fronts[above]


class SparseFactor:
    """Of M + shift I, from one triangle of a semidefinite M, in CSR or CSC.

    The nodes are worked on under their ``numbers``, which keep the work in the cache if neighbours
    have close ones.
    """

    def __init__(self, M: Any, numbers: np.ndarray, workers: Workers) -> None:
        starts, ends = M.indptr.astype(np.intp), M.indices.astype(np.intc, copy=False)
        starts, ends, entries = mirrored(starts, ends, M.data, numbers)
        order, firsts, parents = _tree(starts, ends)
        fronts = Fronts(starts, ends, entries, order, firsts, parents)
        self.places, self.workers = np.asarray(fronts.places)[numbers], workers
        row_starts, rows = np.asarray(fronts.row_starts), np.asarray(fronts.rows)
        widths, heights = np.diff(firsts), np.diff(row_starts)
        panel_starts = np.append(0, (widths * heights).cumsum())
        require_room(panel_starts[-1] + 2 * (heights - widths).max() ** 2, len(order))
        self.panels = Panels(firsts, row_starts, rows, panel_starts, np.empty(panel_starts[-1]))
        costs = 2000 + heights**2 * (1 + widths / 40)
        self.fronts, self.heights, self.cost = fronts, heights, costs.sum()
        self.lots, self.above = _share_out(parents, costs)

    def factorise(self, shift: float) -> float:
        """Return the shift, which is raised if rounding outweighs it."""

        def fill(some: np.ndarray) -> bool:
            return self.fronts.factorise(some, shift, self.panels.starts, self.panels.cells)

        def fill_alone(front: int) -> bool:
            with threads_to_factorise(self.heights[front]):
                return fill(np.array([front]))

        for _ in range(5):
            below = self.workers.map(fill, self.lots, self.cost, blas=True)
            if all(below) and all(map(fill_alone, self.above)):
                return shift
            shift *= 100
        raise ValueError("The graph's weights are lost in rounding. Rescale X.")

    def solve(self, V: np.ndarray) -> np.ndarray:
        out = np.empty(V.shape[::-1])

        def solve_some(some: slice) -> None:
            x = aligned((len(V), SIDES), float)
            substitute(self.panels, self.places, np.ascontiguousarray(V.T[some]), x, out[some])

        blocks = spans(V.shape[1], SIDES)
        self.workers.run(solve_some, blocks, len(blocks) * len(self.panels.cells))
        return out.T
