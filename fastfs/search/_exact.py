"""Searches that prove their answer."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from fastfs._core.params import integer
from fastfs.criteria._protocol import Evaluator, rows_as_subsets
from fastfs.search._sequential import Forward
from fastfs.search._walk import (
    OutOfBudget,
    Search,
    Subset,
    Walk,
    beats,
    first_best,
    joined,
    without,
)

_HOUR = 3.6e12  # nanoseconds
_BATCH_COST = 2e7


@dataclass(frozen=True)
class Exhaustive(Search):
    """Score every subset. Without a budget, it refuses what would take more than about an hour."""

    def run(self, walk: Walk) -> None:
        counts = [size - len(walk.forced) for size in range(walk.smallest, walk.largest + 1)]
        optima = [
            walk.evaluator.optimum(count + len(walk.forced), walk.forced, walk.free)
            for count in counts
        ]
        if optima[0] is not None:
            for subset in optima:
                walk.score(tuple(subset.tolist()))  # type: ignore[union-attr]
            walk.proven = True
            return
        total = sum(math.comb(len(walk.free), count) for count in counts)
        cost = walk.evaluator.cost + 50 * counts[-1] ** 2
        if total > _HOUR / cost and walk.max_evaluations == walk.deadline == np.inf:
            raise ValueError(
                f"Exhaustive search would score about 10^{math.log10(total):.1f} subsets. Use "
                "search='branch_and_bound' or 'floating_forward', or set max_time."
            )
        batch = int(max(_BATCH_COST // cost, 32))
        for count in counts:
            combinations = itertools.combinations(walk.free.tolist(), count)
            left = math.comb(len(walk.free), count)
            while left:
                n_rows = min(batch, left)
                cells = itertools.chain.from_iterable(itertools.islice(combinations, n_rows))
                rows = np.fromiter(cells, np.intp, n_rows * count).reshape(n_rows, count)
                if walk.forced:
                    rows = np.sort(np.hstack([rows, np.tile(walk.forced, (n_rows, 1))]), axis=1)
                walk.score_many(rows_as_subsets(rows))
                left -= n_rows
        walk.proven = True


@dataclass(frozen=True)
class BranchAndBound(Search):
    """Find the optimum of a monotone criterion without visiting most subsets.

    It drops items in a tree, and leaves any branch that is already no better than the best known
    subset (Narendra and Fukunaga 1977). The most useful items get the largest branches.

    Parameters
    ----------
    max_nodes : int, default=1_000_000
        After this many nodes, it returns the best subset so far as unproven.
    """

    max_nodes: int = 1_000_000

    def check(self, evaluator: Evaluator) -> None:
        integer(1).check("max_nodes", self.max_nodes)
        if not evaluator.monotone:
            raise ValueError(
                "Branch and bound needs a monotone criterion, and this one is not on these data. "
                "Use search='exhaustive' or 'floating_forward'."
            )

    def run(self, walk: Walk) -> None:
        Forward().run(walk)  # a first bound for every size
        n_nodes, everything = 0, walk.everything
        for size in range(walk.smallest, min(walk.largest, len(everything) - 1) + 1):
            stack: list[tuple[float, Subset, np.ndarray]] = [(np.inf, everything, walk.free)]
            while stack:
                if (n_nodes := n_nodes + 1) > self.max_nodes:
                    raise OutOfBudget
                _visit(walk, size, stack)
        walk.proven = True


def _visit(walk: Walk, size: int, stack: list[tuple[float, Subset, np.ndarray]]) -> None:
    """Take the last node: a subset, its score, and the items that its branch may still drop."""
    score, subset, droppable = stack.pop()
    (bound, best), n_drops = walk.best[size], len(subset) - size
    if beats(bound, score):
        return
    if not beats(score, bound):  # it can only tie, and ties go to the lower items
        highest = set(np.sort(droppable)[len(droppable) - n_drops :].tolist())
        if tuple(item for item in subset if item not in highest) >= best:
            return
    if len(droppable) > n_drops:
        if len(droppable) == n_drops + 1:  # one of them stays, so the leaves are one step away
            core = tuple(sorted(set(subset).difference(droppable.tolist())))
            walk.record(*walk.grow(core, np.sort(droppable)))
            return
        scores = walk.removals(subset, droppable)
        order = np.lexsort((droppable, scores))
        order = order[scores[order] >= bound - 1e-12 * abs(bound)]  # the others can never go
        droppable, scores = droppable[order], scores[order]
        if n_drops == 1 and len(order):
            tied = np.flatnonzero(scores >= scores[first_best(scores)])
            walk.record(without(subset, droppable[tied].max()), scores[-1])
        elif n_drops > 1:
            for place in range(len(order) - n_drops + 1):
                stack.append(
                    (scores[place], without(subset, droppable[place]), droppable[place + 1 :])
                )
    else:
        walk.score(joined(set(subset).difference(droppable.tolist())))
