"""Whether rows are nearest just because they have few columns to differ in."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastfs._engines.columns import Profile
from fastfs._engines.neighbour_diffs import ColumnDiffs, in_pieces
from fastfs._engines.pair_tiles import Nearest

_TRIAL_TARGETS = 256
_SOUND_SHARING = 0.8  # below this, planted columns lose most of their lead over noise


def neighbour_pairs(found: Nearest) -> tuple[np.ndarray, np.ndarray]:
    """Each target with each of its neighbours, from a search in one group."""
    targets, rows, counts = found
    return np.repeat(targets, counts[0, 0]), rows[0, : len(targets), : counts[0, 0]].ravel()


def weigh_pairs(diffs: ColumnDiffs, centres: Any, members: Any, weights: Any) -> np.ndarray:
    """Per column, the weighted sums of the pairs' diffs and of the pairs that have it."""
    starts, ones = np.arange(len(members)), np.ones(len(members), np.int32)
    return diffs.weigh(in_pieces(centres, weights, starts, ones, members))


def least_shared(
    profile: Profile,
    n_rows: int,
    search: Callable[[np.ndarray], Iterable[tuple[Nearest, ColumnDiffs]]],
) -> int:
    """The number of columns over which each distance is to be taken, at the least.

    It is 1 if a trial ``search`` finds neighbours that have their targets' columns about as often
    as any row does. Otherwise it is one more than two rows share on average.
    """
    n_missing = profile.n_missing[profile.varies]
    if not np.count_nonzero(n_missing):
        return 1
    present = 1 - n_missing / n_rows
    trial = np.random.default_rng(0).choice(n_rows, min(n_rows, _TRIAL_TARGETS), replace=False)
    shared, asked = np.zeros((2, len(profile.varies)))
    for found, diffs in search(np.sort(trial)):
        centres, members = neighbour_pairs(found)
        targets, each = found.targets, np.full(len(found.targets), float(found.counts[0, 0]))
        shared += weigh_pairs(diffs, centres, members, np.ones(len(members)))[1]
        asked += weigh_pairs(diffs, targets, targets, each)[1]
    # Rows that share nothing are never neighbours, so they are no part of the comparison.
    expected = asked[profile.varies] * present / (1 - np.prod(1 - present**2))
    sharing = shared[profile.varies][expected > 0] / expected[expected > 0]
    sound = sharing.sum() >= _SOUND_SHARING * len(sharing)
    return 1 if sound else min(math.ceil(round(present @ present, 9)) + 1, len(present))
