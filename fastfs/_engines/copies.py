"""Rows that repeat, as they do in a narrow table of counts, flags or mostly zeros."""

import math

import numpy as np

from fastfs._engines.pair_space import DenseSpace, Space

_LEAST_ROWS, _MOST_COLUMNS = 256, 64


def _bytes_of(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts], axis=1)


def _whole(rows: np.ndarray) -> np.ndarray:
    return rows.view(f"V{rows.shape[1]}").ravel()


def first_copies(space: Space, groups: np.ndarray, most: int) -> np.ndarray | None:
    """Which rows are among the first ``most`` like them in their group. None if nearly all are.

    As ties go to the lower index, the others are no row's nearest.
    """
    n = len(groups)  # a shortlist's space has further rows, which only set its ranges
    if not isinstance(space, DenseSpace) or n < max(_LEAST_ROWS, 2 * most):
        return None
    parts = [part[:n] for part in (space.values, *(c.values for c in space.codes)) if part.size]
    if not 0 < sum(part.shape[1] for part in parts) <= _MOST_COLUMNS:
        return None
    sample = _whole(_bytes_of([part[:: math.isqrt(n) // 2] for part in parts]))
    if len(set(sample.tolist())) > 7 / 8 * len(sample):
        return None
    rows = _whole(_bytes_of([*parts, groups[:, None]]))
    order = rows.argsort(kind="stable")
    kept = np.ones(n, bool)
    kept[order[most:]] = rows[order[most:]] != rows[order[:-most]]
    return kept if np.count_nonzero(kept) < 0.8 * n else None
