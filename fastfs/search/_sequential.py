"""Searches that change one item at a time."""

from dataclasses import dataclass

import numpy as np

from fastfs._core.params import integer
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._protocol import Evaluator
from fastfs.search._walk import Search, Subset, Walk, beats, joined


def start(walk: Walk, direction: int) -> Subset:
    """The subset that a search in this direction starts from, scored unless it is empty."""
    subset = walk.forced if direction > 0 else walk.everything
    if subset:
        walk.score(subset)
    return subset


def step(
    walk: Walk, subset: Subset, direction: int, candidates: np.ndarray | None = None
) -> Subset:
    subset, score = (walk.grow if direction > 0 else walk.shrink)(subset, candidates)
    walk.record(subset, score)
    return subset


def _goal(walk: Walk, direction: int) -> int:
    return walk.largest if direction > 0 else walk.smallest


@dataclass(frozen=True)
class Individual(Search):
    """Rank the items by their scores alone, and take the best. It needs p evaluations."""

    def run(self, walk: Walk) -> None:
        scores = walk.additions(walk.forced, walk.free) if len(walk.free) else np.empty(0)
        ranked = walk.free[np.argsort(-scores, kind="stable")].tolist()
        for size in range(walk.smallest, walk.largest + 1):
            subset = joined(walk.forced, *ranked[: size - len(walk.forced)])
            walk.score_many(Groups.of_sizes(subset, [size]))


@dataclass(frozen=True)
class Forward(Search):
    """Add the best item at each step."""

    direction = 1

    def run(self, walk: Walk) -> None:
        subset = start(walk, self.direction)
        while len(subset) != _goal(walk, self.direction):
            subset = step(walk, subset, self.direction)


class Backward(Forward):
    """Score all the items together, then drop the least useful at each step."""

    direction = -1


@dataclass(frozen=True)
class Bidirectional(Search):
    """Run forward and backward in turn until they meet. Neither undoes the other's choices."""

    def run(self, walk: Walk) -> None:
        kept, left = start(walk, 1), start(walk, -1)
        while kept != left:
            if len(kept) < walk.largest:
                kept = step(walk, kept, 1, np.setdiff1d(left, kept).astype(np.intp))
            if kept != left and len(left) > walk.smallest:
                left = step(walk, left, -1, np.setdiff1d(left, kept).astype(np.intp))
            if len(kept) == walk.largest or len(left) == walk.smallest:
                break  # one side has every permitted size, and the other would end on the same


@dataclass(frozen=True)
class PlusMinus(Search):
    """Add ``plus`` items and drop ``minus``, in turn. If ``minus`` is more, start from all.

    Parameters
    ----------
    plus : int, default=2
    minus : int, default=1
    """

    plus: int = 2
    minus: int = 1

    @property
    def direction(self) -> int:  # type: ignore[override]
        return 1 if self.plus > self.minus else -1

    def check(self, evaluator: Evaluator) -> None:
        integer(1).check("plus", self.plus)
        integer(1).check("minus", self.minus)
        if self.plus == self.minus:
            raise ValueError("plus and minus must differ, or the search would never move on.")

    def run(self, walk: Walk) -> None:
        onward = max(self.plus, self.minus)
        back = min(self.plus, self.minus)
        direction = self.direction
        end = walk.n_items if direction > 0 else max(len(walk.forced), 1)
        subset, goal = start(walk, direction), _goal(walk, direction)
        while (goal - len(subset)) * direction > 0:
            for _ in range(min(onward, abs(end - len(subset)))):
                subset = step(walk, subset, direction)
            finished = len(subset) == end
            for _ in range(min(back, abs(goal - end)) if finished else back):
                subset = step(walk, subset, -direction)
            if finished:
                break


@dataclass(frozen=True)
class FloatingForward(Search):
    """After each addition, drop items while that beats the best known subset of the smaller size.

    This is the floating search of Pudil et al. (1994). It looks two sizes past the wanted one,
    so that the last size can be improved too.
    """

    direction = 1

    def run(self, walk: Walk) -> None:
        direction, subset = self.direction, start(walk, self.direction)
        origin, fewest = len(subset), max(len(walk.forced), 1)
        goal = np.clip(_goal(walk, direction) + 2 * direction, fewest, walk.n_items)
        undo = walk.shrink if direction > 0 else walk.grow
        while len(subset) != goal:
            subset = step(walk, subset, direction)
            while abs(len(subset) - origin) > 2:
                shorter, score = undo(subset)
                if not beats(score, walk.best[len(shorter)][0]):
                    break
                subset = shorter
                walk.record(subset, score)


class FloatingBackward(FloatingForward):
    """The floating search that starts from all the items, and adds back on a strict gain."""

    direction = -1
