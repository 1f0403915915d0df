"""The state that every search shares: what may be chosen, the budget and the records."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from fastfs._core.threads import spans
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._protocol import Evaluator

Subset = tuple[int, ...]  # items, ascending
_TIE = 1e-12
_BATCH_COST = 2e8  # nanoseconds between looks at the clock


class OutOfBudget(Exception):
    """Ends a search wherever it is."""


def beats(score: float, other: float) -> bool:
    """A strict gain: more than rounding."""
    return score > other + _TIE * abs(other) if math.isfinite(other) else score > other


def first_best(scores: np.ndarray) -> int:
    top = float(scores[scores.argmax()])
    return int((scores >= (top - _TIE * abs(top) if math.isfinite(top) else top)).argmax())


def joined(subset: Iterable[int], *items: int) -> Subset:
    return tuple(sorted((*subset, *map(int, items))))


def without(subset: Subset, item: int) -> Subset:
    place = subset.index(item)
    return subset[:place] + subset[place + 1 :]


@dataclass
class Walk:
    """Scores subsets within a budget, and keeps the best of each size. Sizes count forced items."""

    evaluator: Evaluator
    forced: Subset
    free: np.ndarray
    smallest: int
    largest: int
    random_state: Any
    max_evaluations: float = np.inf
    deadline: float = np.inf
    advance: Callable[[int], Any] = lambda count: None
    n_evaluations: int = 0
    n_barred: int = 0
    proven: bool = False
    best: dict[int, tuple[float, Subset]] = field(default_factory=dict)
    merit: dict[str, Any] = field(default_factory=dict)  # the latest candidates and their worth

    @cached_property
    def random(self) -> np.random.RandomState:
        return check_random_state(self.random_state)

    @property
    def n_items(self) -> int:
        return len(self.forced) + len(self.free)

    @cached_property
    def everything(self) -> Subset:
        return joined([*self.forced, *self.free.tolist()])

    def outside(self, subset: Subset) -> np.ndarray:
        taken = np.zeros(self.n_items + self.n_barred, dtype=bool)
        taken.put(subset, True)
        return self.free[~taken[self.free]]

    def bar(self, items: np.ndarray) -> None:
        """Go on without these free items, and forget the subsets that hold them."""
        self.free, self.n_barred = np.setdiff1d(self.free, items), self.n_barred + len(items)
        self.best = {n: best for n, best in self.best.items() if not np.isin(best[1], items).any()}
        vars(self).pop("everything", None)

    def inside(self, subset: Subset) -> np.ndarray:
        return np.array([item for item in subset if item not in self.forced], np.intp)

    def record(self, subset: Subset, score: float) -> bool:
        """Keep the subset if it is the best of its size. Return whether that is a strict gain."""
        known = self.best.get(len(subset))
        gain = known is None or beats(score, known[0])
        if gain or (known and not beats(known[0], score) and subset < known[1]):
            self.best[len(subset)] = float(score), subset
        return gain

    def spend(
        self, score: Callable[[slice], np.ndarray], count: int, subset_at: Callable[[int], Subset]
    ) -> np.ndarray:
        """Score ``count`` subsets in batches, while the budget lasts. NaN counts as worst."""
        parts: list[np.ndarray] = []
        affordable = int(min(count, self.max_evaluations - self.n_evaluations))
        timed = self.deadline < np.inf
        for some in spans(
            affordable, max(_BATCH_COST // self.evaluator.cost, 4) if timed else count
        ):
            if timed and time.perf_counter() > self.deadline:
                break
            parts.append(score(some))
            self.n_evaluations += some.stop - some.start
            self.advance(some.stop - some.start)
        scores = np.fmax(
            parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts]), -np.inf
        )
        if len(scores) < count:
            if len(scores):
                self.record(subset_at(first_best(scores)), scores.max())
            raise OutOfBudget
        return scores

    def score_many(self, subsets: Groups) -> np.ndarray:
        """Score and record subsets, whose items are ascending."""

        def subset_at(place: int) -> Subset:
            return tuple(subsets[place].tolist())

        scores = self.spend(
            lambda some: self.evaluator.score_many(
                subsets.take(np.arange(some.start, some.stop))
                if some.stop - some.start < len(subsets)
                else subsets
            ),
            len(subsets),
            subset_at,
        )
        for size in np.flatnonzero(np.bincount(subsets.sizes)):
            places = np.flatnonzero(subsets.sizes == size)
            best = places[first_best(scores[places])]
            self.record(subset_at(best), scores[best])
        return scores

    def score(self, subset: Subset) -> float:
        return float(self.score_many(Groups.of_sizes(subset, [len(subset)]))[0])

    def additions(self, subset: Subset, candidates: np.ndarray) -> np.ndarray:
        scores = self.spend(
            lambda some: self.evaluator.score_additions(subset, candidates[some]),
            len(candidates),
            lambda place: joined(subset, candidates[place]),
        )
        self.merit = {"items": candidates, "worth": scores}
        return scores

    def removals(self, subset: Subset, candidates: np.ndarray) -> np.ndarray:
        scores = self.spend(
            lambda some: self.evaluator.score_removals(subset, candidates[some]),
            len(candidates),
            lambda place: without(subset, candidates[place]),
        )
        self.merit = {"items": candidates, "worth": -scores}
        return scores

    def grow(self, subset: Subset, candidates: np.ndarray | None = None) -> tuple[Subset, float]:
        """The subset with the best candidate added, and its score. Ties add the lower item."""
        candidates = self.outside(subset) if candidates is None else candidates
        scores = self.additions(subset, candidates)
        best = first_best(scores)
        return joined(subset, candidates[best]), float(scores[best])

    def shrink(self, subset: Subset, candidates: np.ndarray | None = None) -> tuple[Subset, float]:
        """The subset with the least useful candidate dropped. Ties keep the lower item."""
        candidates = self.inside(subset) if candidates is None else candidates
        scores = self.removals(subset, candidates)
        best = len(scores) - 1 - first_best(scores[::-1])
        return without(subset, candidates[best]), float(scores[best])

    def winner(self) -> tuple[float, Subset] | None:
        """The best subset of a permitted size, and of equals the smallest."""
        sizes = sorted(size for size in self.best if self.smallest <= size <= self.largest)
        return (
            self.best[sizes[first_best(np.array([self.best[size][0] for size in sizes]))]]
            if sizes
            else None
        )

    def make_do(self) -> tuple[float, Subset]:
        """With no budget left, bring the nearest subset to a permitted size by the last scores."""
        nearest = min(
            self.best, key=lambda size: max(self.smallest - size, size - self.largest), default=None
        )
        subset = self.forced if nearest is None else self.best[nearest][1]
        worth = dict(zip(self.merit.get("items", ()), self.merit.get("worth", ()), strict=True))
        ranked = sorted(
            self.free.tolist(), key=lambda item: (item not in subset, -worth.get(item, -np.inf))
        )
        subset = joined(
            self.forced,
            *ranked[: int(np.clip(len(subset), self.smallest, self.largest)) - len(self.forced)],
        )
        self.n_evaluations += 1
        self.record(subset, np.fmax(self.evaluator.score(subset), -np.inf))
        return self.best[len(subset)]


class Search(ABC):
    """A way to walk over subsets. It knows the criterion only through the walk."""

    direction: int = 0  # +1 if it grows subsets and -1 if it shrinks them

    def check(self, evaluator: Evaluator) -> None:  # noqa: B027
        """Refuse bad options, or a criterion that does not suit, before any work."""

    @abstractmethod
    def run(self, walk: Walk) -> None:
        """Record good subsets of every size from ``walk.smallest`` to ``walk.largest``."""
