"""How many items to keep, when the user does not say."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastfs.search._sequential import start
from fastfs.search._walk import Subset, Walk, beats, first_best, joined, without

_FALSE_ENTRY = 0.1  # about the chance that one more noise column gets in
_UNIT_SAMPLES = 60
_BOTH_WAYS = 40  # up to this many items, a backward pass can afford to look for interactions

NoiseGains = Callable[[Subset, np.ndarray], np.ndarray]


def noise_level(gains: np.ndarray, n_candidates: int) -> float:
    """A gain that the best of ``n_candidates`` noise items would seldom pass.

    The largest of the sampled gains are fitted with an exponential tail, which is steadier than
    their maximum and reaches beyond the sample.
    """
    gains = np.sort(gains[np.isfinite(gains)])[::-1]
    if len(gains) < 2:
        return 0.0
    n_tail = min(max(len(gains) // 20, 10), len(gains) - 1)
    excess = gains[:n_tail].mean() - gains[n_tail]
    return max(
        gains[n_tail] + excess * np.log(n_tail * n_candidates / len(gains) / _FALSE_ENTRY), 0.0
    )


def as_one_column(gains: Any, widths: Any, unit: float, n_outputs: int) -> Any:
    """The gain of a single column that is as unlikely by chance as this one of ``widths`` columns.

    Noise gains ``unit`` a column on average, as a chi-squared whose cube root is nearly normal.
    """
    shift = 2 / (9 * n_outputs)
    roots = np.cbrt(gains / (unit * widths)) - 1 + shift / widths
    return np.minimum(unit * np.maximum(1 - shift + np.sqrt(widths) * roots, 0) ** 3, gains)


@dataclass
class _Judge:
    """Tells whether an item adds more to a subset than noise would."""

    walk: Walk
    noise_gains: NoiseGains
    n_samples: int
    widths: Any  # the indicators of each item, if some have several
    level: float = 0.0
    measured_at: float = np.inf
    unit: float = 0.0
    unit_at: float = np.inf

    def _fair(self, gains: Any, items: Any) -> Any:
        if not self.unit > 0:
            return gains
        return as_one_column(gains, self.widths[items], self.unit, self.walk.evaluator.n_outputs)

    def step(self, subset: Subset, score: float, direction: int) -> tuple[Subset, float]:
        """The search's step, but with no item preferred for its many indicators."""
        walk = self.walk
        if self.widths is None:
            return (walk.grow if direction > 0 else walk.shrink)(subset)
        if not 0.7 < len(subset) / self.unit_at < 1:
            copies = np.resize(walk.random.permutation(walk.free), _UNIT_SAMPLES)
            self.unit = float(np.mean(self.noise_gains(subset, copies) / self.widths[copies]))
            self.unit_at = max(len(subset), 1)
        if direction > 0:
            items = walk.outside(subset)
            scores = walk.additions(subset, items)
            best = first_best(self._fair(scores - score, items))
            return joined(subset, items[best]), scores[best]
        items = walk.inside(subset)[::-1]
        scores = walk.removals(subset, items)
        best = first_best(-self._fair(score - scores, items))
        return without(subset, items[best]), scores[best]

    def worth_keeping(self, smaller: Subset, larger: Subset, low: float, high: float) -> bool:
        gain = self._fair(high - low, (set(larger) - set(smaller)).pop())
        # The level drifts slowly, so the many weak items of a backward pass share one reading.
        if not beats(high, low) or (
            gain < self.level / 2 and 0.7 < len(smaller) / self.measured_at < 1
        ):
            return False
        others = self.walk.outside(smaller)
        copies = np.resize(self.walk.random.permutation(others), self.n_samples)
        gains = self._fair(self.noise_gains(smaller, copies), copies)
        self.level, self.measured_at = noise_level(gains, len(self.walk.free)), max(len(smaller), 1)
        return gain > self.level


def worthwhile_subset(
    walk: Walk, direction: int, tol: float | None, noise_gains: NoiseGains, n_samples: int
) -> Subset:
    """Walk in the search's direction until a step stops paying, and return the subset there."""
    widths = walk.evaluator.widths
    uneven = tol is None and widths is not None and widths.max() > 1
    judge = _Judge(walk, noise_gains, n_samples, np.maximum(widths, 1) if uneven else None)

    def forward() -> Subset:
        subset = start(walk, 1)
        while len(subset) < walk.n_items:
            before = walk.best[len(subset)][0] if subset else 0.0
            larger, score = judge.step(subset, before, 1)
            walk.record(larger, score)
            if subset and not (
                score - before >= tol
                if tol is not None
                else judge.worth_keeping(subset, larger, before, score)
            ):
                break
            subset = larger
        return subset

    def backward() -> Subset:
        subset = start(walk, -1)
        before = walk.best[len(subset)][0]
        while len(subset) > max(len(walk.forced), 1):
            smaller, score = judge.step(subset, before, -1)
            walk.record(smaller, score)
            if (
                score - before < tol
                if tol is not None
                else judge.worth_keeping(smaller, subset, score, before)
            ):
                break
            subset, before = smaller, score
        return subset

    if direction < 0:
        return backward()
    subset = forward()
    return (
        max(subset, backward(), key=len)
        if not direction and tol is None and len(walk.free) <= _BOTH_WAYS
        else subset
    )
