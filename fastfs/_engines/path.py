"""The coordinate-descent engine: a whole path of penalties, on a working set of coordinates.

Several alphas are solved on the working set, then checked against all the columns by one matrix
product. Where a column outside the set should have entered, it joins and the path resumes there.
"""

import functools
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.threads import serial_blas
from fastfs._engines.active_set import Mender
from fastfs._engines.column_copies import have_ties, later_copies
from fastfs._engines.descent import Loss, Penalty, Solution

_BATCH, _BATCH_SPAN = 16, 0.55  # alphas checked at once, and the least ratio of last to first
_STONE_SLACK = 1e5  # a stepping stone between two alphas need be solved only this loosely
_GLIMPSE_SLACK = 1e3
_LACKING = 0.1  # a working set that lacks such a share of its size is solved loosely
_SHORT_STEP = 0.75
CROWDED_SHARE = 5e-3  # of the largest alpha; below it, a support may near the count of rows
_TINY, _DEEP = 1e-5, 0.06  # of the largest alpha
_SWEPT_SLACK = 3e4  # at the first alpha; it falls with the penalty
_SWEPT_SHARE = 0.3  # as ``Loss.most_share``


class _Step(NamedTuple):
    alpha: float
    slack: float = _STONE_SLACK  # times the gap that is wanted
    checked: bool = False  # against all the columns
    asked: bool = False


class Path:
    """Solutions for falling alphas. Building it fits the unpenalised columns alone."""

    def __init__(self, loss: Loss, penalty: Penalty) -> None:
        self.loss, self.penalty = loss, penalty
        weights = penalty.weights.copy()
        weights[loss.flat] = np.inf
        self.weights = weights = weights.repeat(loss.n_outputs)
        self.free, self.usable = (weights == 0).nonzero()[0], (weights < np.inf).nonzero()[0]
        self.inverse = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
        few = len(self.usable) <= loss.least_growth
        self._takes_all = loss.whole or few or penalty.l1_ratio == 0
        self._distinct = penalty.l1_ratio < 1  # a ridge shares a weight evenly among copies
        self.gap_wanted = penalty.tol * loss.scale
        blank = Solution(np.inf, self.free[:0], np.empty(0), np.empty(0), 0.0, 0)
        self._focus(self.free, blank)
        self.last = self.first = loss.solve(0.0, self.gap_wanted, penalty.max_iter)
        with self._serial_blas():
            self.pulls = self._pulls([self.last])[0]
        self.alpha_max = float(self.pulls.max()) / max(penalty.l1_ratio, 1e-3)
        self.last = self.last._replace(alpha=self.alpha_max)

    def warm_start(self, coefs: np.ndarray, intercepts: np.ndarray, alpha: float) -> None:
        coordinates = np.flatnonzero(
            (coefs != 0) & (self.weights < np.inf) & ((coefs > 0) | (not self.penalty.positive))
        )
        self._start_at(Solution(alpha, coordinates, coefs[coordinates], intercepts, np.inf, 0))

    def _start_at(self, start: Solution) -> None:
        self._focus(np.union1d(start.coordinates, self.free), start)
        if self.loss.is_hopeless(start):
            self._focus(self.free, self.last)
        else:
            self.last = start

    def _focus(self, coordinates: np.ndarray, start: Solution) -> None:
        self.working, ratio = coordinates, self.penalty.l1_ratio
        penalties = np.multiply.outer([ratio, 1 - ratio], self.weights[coordinates])
        self.loss.focus(coordinates, start, penalties, self.penalty.positive)

    def _pulls(self, solutions: list[Solution]) -> np.ndarray:
        return self._as_pulls(self.loss.gradients(solutions))

    def _as_pulls(self, gradients: np.ndarray) -> np.ndarray:
        """The l1 penalty at which each coordinate would leave zero."""
        pulls = np.maximum(gradients, 0) if self.penalty.positive else abs(gradients)
        pulls *= self.inverse
        return pulls

    def _choose(self, kept: np.ndarray, pulls: np.ndarray, bar: float) -> np.ndarray:
        """``kept``, and the coordinates that pull hardest, of those above the bar."""
        share = _SWEPT_SHARE if self.loss.sweeping else self.loss.most_share
        if self._takes_all or len(kept) > share * len(self.usable):
            return self.usable
        pulls = pulls.copy()
        pulls[kept] = 0
        candidates = (pulls > max(bar, 0)).nonzero()[0]
        growth = 2 * len(kept) if self.loss.sweeping else len(kept) // 2
        room = max(len(self.last.values), growth, self.loss.least_growth)
        if len(candidates) > room:
            candidates = candidates[(-pulls[candidates]).argpartition(room)[:room]]
        return np.sort(np.concatenate([kept, candidates]))

    def _with_stones(self, alphas: Any, previous: float) -> Iterator[_Step]:
        for alpha in np.asarray(alphas, float).tolist():
            lowest = max(alpha, 1e-7 * self.alpha_max)
            if self.penalty.l1_ratio and alpha and lowest < self.loss.widest_step * previous:
                count = math.ceil(math.log(lowest / previous, self.loss.widest_step))
                ratio = (lowest / previous) ** (1 / count)
                yield from (_Step(previous * ratio**step) for step in range(1, count))
            if not self._takes_all and 0 < alpha < _BATCH_SPAN * previous:
                yield _Step(alpha)  # a loose solution shows which columns matter
            yield _Step(alpha, 1, True, True)
            previous = min(alpha, previous)

    def _shortened(self, steps: list[_Step], n_used: int) -> list[_Step]:
        """In a crowd, a long step lets in far more columns than can stay."""
        here = self.last.alpha
        if n_used <= self.loss.crowd or here < 1e-7 * self.alpha_max:
            return steps
        exact = [step for step in steps if step.slack == 1]
        if not (self.penalty.l1_ratio and exact and 0 < exact[0].alpha < _BATCH_SPAN * here):
            return steps
        if self.loss.sweeping:  # each column that was missed would undo the digits of a full solve
            slack = 2 + _SWEPT_SLACK * here / self.alpha_max
            trial = _Step(exact[0].alpha, min(slack, _GLIMPSE_SLACK), True)
            return [_Step(max(here * self.loss.swept_step, trial.alpha), slack), trial, *exact]
        return [*(_Step(here * _SHORT_STEP**power, 1, True) for power in (1, 2)), *exact]

    @property
    def _at_start(self) -> bool:
        """Whether no penalised column has entered yet."""
        return self.last.values is self.first.values

    def drop_copies(self) -> None:
        """Leave each weight to the first of equal columns. Nothing may have entered yet."""
        K = self.loss.n_outputs
        if not self._distinct and have_ties(self.pulls[::K]):
            copies = later_copies(self.loss.random_sums(), self.inverse[::K], self.penalty.positive)
            copies = (K * copies[:, None] + np.arange(K)).ravel()
            self.weights[copies], self.inverse[copies], self.pulls[copies] = np.inf, 0, 0
            self.usable = (self.weights < np.inf).nonzero()[0]
        self._distinct = True

    def _serial_blas(self) -> AbstractContextManager[None]:
        # Idle BLAS threads spin, and would take a core from the pool between the small products.
        X = self.loss.X
        return serial_blas() if X.size > 50_000 or X.shape[1] > 100 else nullcontext()

    def follow(self, alphas: Any, to_the_end: bool = True) -> Iterator[Solution]:
        with self._serial_blas():
            mend = Mender(self.loss, self.penalty, self.weights)
            yield from map(mend, self._follow(alphas, to_the_end))

    def solve_at(self, alpha: float) -> Solution:
        return list(self.follow([alpha]))[0]  # noqa: RUF015 (the generator must run to its end)

    def _follow(self, alphas: Any, to_the_end: bool) -> Iterator[Solution]:
        ratio, max_iter, missed = self.penalty.l1_ratio, self.penalty.max_iter, None
        lowest = np.min(alphas) if to_the_end and len(alphas) else 0
        self.loss.one_alpha = len(alphas) == 1
        wide = self.loss.X.shape[0] < self.loss.X.shape[1] and not self.loss.whole
        if wide and self._at_start and _TINY * self.alpha_max < lowest < _DEEP * self.alpha_max:
            self.drop_copies()
        if lowest > CROWDED_SHARE * self.alpha_max:
            self._takes_all |= self.loss.sweeps_all(len(self.usable), len(alphas))
        if ratio and self.loss.crowd < np.inf and 0 < lowest < _TINY * self.alpha_max:
            self._takes_all = False  # any exact fit would pass, with more columns than rows
        coming = self._with_stones(alphas, self.last.alpha)
        steps: list[_Step] = []
        n_rough = 0  # the last working set solved loosely; only a larger one may be so again
        while steps := steps + list(islice(coming, max(_BATCH - len(steps), 0))):
            if (
                ratio
                and self._at_start
                and steps[0].alpha * ratio >= self.pulls.max(initial=0) * (1 - 1e-12)
            ):
                if (step := steps.pop(0)).asked:  # nothing has entered yet
                    yield self.first._replace(alpha=step.alpha)
                continue
            steps = self._shortened(steps, len((missed or self.last).values))
            batch = [step for step in steps if step.alpha >= _BATCH_SPAN * steps[0].alpha]
            batch = batch if batch[0].slack == 1 else batch[:1]
            if len(self.working) < len(self.usable):
                if lowest and len(alphas) > 1:
                    self.loss.rounds_left = 1 + math.log(
                        min(lowest / batch[0].alpha, 1), _BATCH_SPAN
                    )
                self._prepare_for(batch[-1].alpha, missed, lowest)
                if self._is_short(batch, n_rough):
                    n_rough, batch = len(self.working), [_Step(batch[0].alpha)]
                    steps.insert(0, batch[0])
            solutions: Any = (
                self.loss.solve(step.alpha, self.gap_wanted * step.slack, max_iter)
                for step in batch
            )
            missed, n_good = None, len(batch)
            if len(self.working) < len(self.usable):  # else each is solved when it is asked for
                solutions = list(solutions)
                n_good = self._check(solutions, batch, lowest)
                missed = solutions[n_good] if n_good < len(batch) else None
            for step, solution in zip(batch[:n_good], solutions, strict=False):
                self.last = solution
                if step.asked:
                    yield solution
            del steps[:n_good]

    def _is_short(self, batch: list[_Step], n_rough: int) -> bool:
        """Whether the working set so surely lacks columns that digits would be wasted on it."""
        if not (self.loss.dear_digits and len(batch) == batch[0].slack == 1):
            return False
        wanting = self.pulls > batch[0].alpha * self.penalty.l1_ratio
        wanting[self.working] = False
        size = len(self.working)
        return (
            size > max(1.2 * n_rough, 2 * self.loss.least_growth)
            and int(wanting.sum()) > _LACKING * size
        )

    def _prepare_for(self, alpha: float, missed: Solution | None, lowest: float) -> None:
        """The strong rule says which columns may enter. After a miss, the set only grows,
        and the solver resumes from the solution that ``missed``.
        """
        at_hand = self.loss.at_hand
        if at_hand is not None and not missed:
            at_hand = at_hand[self.weights[at_hand] < np.inf]
            if len(at_hand) > len(self.working):
                self._focus(at_hand, self.last)
            return
        if missed and at_hand is not None and lowest:
            # Let one pass bring what the rest of the path lacks.
            pulls = self._pulls([missed, self._glimpse(lowest)])
            self.pulls = alpha * np.maximum(pulls[0] / missed.alpha, pulls[1] / lowest)
            self._note_outlook(pulls[1], lowest)
        if missed:
            kept, bar = self.working, 0.9 * alpha
        else:
            kept = self.last.coordinates
            kept = np.union1d(kept, self.free) if len(self.free) else kept
            bar = min(2 * alpha - self.last.alpha, 0.9 * alpha)
        self._focus(
            self._choose(kept, self.pulls, bar * self.penalty.l1_ratio), missed or self.last
        )

    def _glimpse(self, alpha: float) -> Solution:
        """A loose solution further on, from which the next solve would have to come back."""
        return self.loss.solve(alpha, self.gap_wanted * _GLIMPSE_SLACK, self.penalty.max_iter)

    def _note_outlook(self, pulls: np.ndarray, lowest: float) -> None:
        bar = 0.99 * self.penalty.l1_ratio * lowest
        self.loss.outlook = float((pulls[self.usable] > bar).mean())

    def _check(self, solutions: list[Solution], batch: list[_Step], lowest: float) -> int:
        """As ``_count_good``. The same product may give the loss its outlook."""
        ratio = self.penalty.l1_ratio
        alphas, _, wanted, _ = map(np.array, zip(*batch, strict=True))
        if 0 < lowest < alphas[-1] and self.loss.wants_outlook():
            pulls = self._pulls([*solutions, self._glimpse(lowest)])
            self._note_outlook(pulls[-1], lowest)
        else:
            pulls = self._pulls(solutions)
        return self._count_good(pulls[: len(batch)], ratio * alphas, wanted)

    def _count_good(self, pulls: np.ndarray, bars: np.ndarray, wanted: np.ndarray) -> int:
        """How many solutions hold for all the columns, up to the first that does not."""
        self.pulls = pulls[-1].copy()
        pulls[:, self.working] = 0
        over = (bars * (1 + 1e-9) < pulls.T).ravel().nonzero()[0] % len(bars)
        if not len(wrong := over[wanted[over]]):
            return len(bars)
        n_good = int(wrong.min())
        to_last = bars[-1] / bars[n_good:, None] if bars[-1] else 1  # puts them on one scale
        self.pulls = functools.reduce(np.maximum, pulls[n_good:] * to_last)
        return n_good
