"""Whether rows are nearest just because they have few columns to differ in."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastfs._engines.columns import Profile
from fastfs._engines.neighbour_diffs import ColumnDiffs, in_pieces
from fastfs._engines.pair_tiles import Nearest

_TRIAL_TARGETS = 128
_MOST_TRIED = 20  # neighbours of each
_GAP_MARGIN = 1.5  # at 1, rows with few values still win; far above, gaps alone pick the neighbours
_SOUND_SHARING = 0.8  # below this, planted columns lose most of their lead over noise


def neighbour_pairs(found: Nearest) -> tuple[np.ndarray, np.ndarray]:
    """Each target with each of its neighbours, from a search in one group."""
    targets, rows, counts = found
    return np.repeat(targets, counts[0, 0]), rows[0, : len(targets), : counts[0, 0]].ravel()


def weigh_pairs(diffs: ColumnDiffs, centres: Any, members: Any, weights: Any) -> np.ndarray:
    """Per column, the weighted sums of the pairs' diffs and of the pairs that have it."""
    starts, ones = np.arange(len(members)), np.ones(len(members), np.int32)
    return diffs.weigh(in_pieces(centres, weights, starts, ones, members))


def _least_sharing(gaps: np.ndarray, targets: np.ndarray, n_columns: int) -> float:
    """A bound: each neighbour as the emptiest row, with gaps that weigh as the rarest column."""
    emptiest = np.count_nonzero(gaps, axis=1).max() / n_columns
    rarest = 1 - np.count_nonzero(gaps[targets], axis=0).max() / len(targets)
    return 1 - emptiest / rarest if rarest else 0.0


def choose_gap_diff(
    profile: Profile,
    n_rows: int,
    search: Callable[[np.ndarray, int], Iterable[Any]],
    k: int,
    gaps: Any = None,
) -> float:
    """What a column that a pair lacks is to add to its distance, or 0 to rescale the distance.

    It is 0 if a trial finds neighbours that have their targets' columns about as often as any row
    does. ``search(targets, k)`` yields the neighbours found and the ``ColumnDiffs`` of their rows.
    ``gaps``, as a dense space has them, may spare the trial.
    """
    varies = profile.varies
    if not np.count_nonzero(profile.n_missing[varies]):
        return 0.0
    trial = np.random.default_rng(0).choice(n_rows, min(n_rows, _TRIAL_TARGETS), replace=False)
    present = 1 - profile.n_missing[varies] / n_rows
    linked = 1 - np.prod(1 - present**2)  # pairs that share nothing are never neighbours
    if gaps is not None and _least_sharing(gaps, trial, len(present)) * linked > _SOUND_SHARING:
        return 0.0
    parts, every_diffs = zip(*search(np.sort(trial), min(k, _MOST_TRIED, n_rows - 1)), strict=True)
    centres, members = map(np.concatenate, zip(*map(neighbour_pairs, parts), strict=True))
    targets, diffs = np.unique(centres), every_diffs[0]

    def totals(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return weigh_pairs(diffs, first, second, np.ones(len(first)))[:, varies]

    asked = totals(targets, targets)[1] * len(centres) / len(targets)
    expected = asked * present / linked
    sharing = totals(centres, members)[1][asked > 0] / expected[asked > 0]
    if sharing.sum() >= _SOUND_SHARING * len(sharing):
        return 0.0
    first, second = (targets[side] for side in np.triu_indices(len(targets), 1))
    total, count = totals(first, second).sum(axis=1)
    usual = total / count if total else 1.0
    # Rounded, so that no form of the table tips a near tie another way.
    return float(f"{(_GAP_MARGIN * usual) ** (1 + diffs.space.squared):.2g}")
