"""How many items to keep, when the user does not say."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastfs.search._sequential import start
from fastfs.search._walk import Subset, Walk, beats

_FALSE_ENTRY = 0.1  # about the chance that one more noise column gets in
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


def choose_size(
    walk: Walk, direction: int, tol: float | None, noise_gains: NoiseGains, n_samples: int
) -> int:
    """Walk in the search's direction until a step stops paying, and return the size there."""

    level, measured_at = 0.0, np.inf

    def worth_keeping(smaller: Subset, low: float, high: float) -> bool:
        nonlocal level, measured_at
        # The level drifts slowly, so the many weak items of a backward pass share one reading.
        if not beats(high, low) or (
            high - low < level / 2 and 0.7 < len(smaller) / measured_at < 1
        ):
            return False
        others = walk.outside(smaller)
        copies = np.resize(walk.random.permutation(others), n_samples)
        level = noise_level(noise_gains(smaller, copies), len(walk.free))
        measured_at = max(len(smaller), 1)
        return high - low > level

    def forward() -> int:
        subset: Any = start(walk, 1)
        while len(subset) < walk.n_items:
            larger, score = walk.grow(subset)
            walk.record(larger, score)
            before = walk.best[len(subset)][0] if subset else -np.inf
            if subset and not (
                score - before >= tol if tol is not None else worth_keeping(subset, before, score)
            ):
                break
            subset = larger
        return len(subset)

    def backward() -> int:
        subset = start(walk, -1)
        before = walk.best[len(subset)][0]
        while len(subset) > max(len(walk.forced), 1):
            smaller, score = walk.shrink(subset)
            walk.record(smaller, score)
            if score - before < tol if tol is not None else worth_keeping(smaller, score, before):
                break
            subset, before = smaller, score
        return len(subset)

    if direction < 0:
        return backward()
    size = forward()
    return (
        max(size, backward())
        if not direction and tol is None and len(walk.free) <= _BOTH_WAYS
        else size
    )
