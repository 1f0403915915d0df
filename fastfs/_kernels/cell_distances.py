"""Distances between the cell frequencies of each pair of classes."""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel, scalar

DIVERGENCE, BEST_EXPONENT = -1.0, -2.0  # in place of Chernoff's s


@scalar
def _frequencies(first: Any, second: Any, sizes: tuple[int, int], p: Any, q: Any) -> int:
    """Fill p and q for the cells that either class has, and count them.

    A cell that only one class has gets half a row in the other.
    """
    count, half_row, p_total, q_total = 0, 0.5 / max(sizes), 0.0, 0.0
    for cell in range(len(first)):
        p[count], q[count] = first[cell], second[cell]
        count += first[cell] + second[cell] > 0
    for c in range(count):
        p[c], q[c] = max(p[c] / sizes[0], half_row), max(q[c] / sizes[1], half_row)
        p_total, q_total = p_total + p[c], q_total + q[c]
    for c in range(count):
        p[c], q[c] = p[c] / p_total, q[c] / q_total
    return count


@scalar
def _tilt(q: Any, ratios: Any, count: int, s: float) -> tuple[float, float, float]:
    """The sum of p^s q^(1 - s), and the first two derivatives of its logarithm."""
    total = slope = bend = 0.0
    for c in range(count):
        tilted = q[c] * np.exp(s * ratios[c])
        total, slope = total + tilted, slope + tilted * ratios[c]
        bend += tilted * ratios[c] * ratios[c]
    return total, slope / total, bend / total - (slope / total) ** 2


@scalar
def _distance(p: Any, q: Any, ratios: Any, count: int, s: float) -> float:
    total = 0.0
    if s == 0.5:
        for c in range(count):
            total += np.sqrt(p[c] * q[c])
        return -np.log(total)
    for c in range(count):
        ratios[c] = np.log(p[c] / q[c])
        total += (p[c] - q[c]) * ratios[c]
    if s == DIVERGENCE:
        return total
    if s == BEST_EXPONENT:  # Newton's method on a convex function of s
        s = 0.5
        for _ in range(12):
            total, slope, bend = _tilt(q, ratios, count, s)
            step = min(max(slope / (abs(bend) + 1e-300), -0.2), 0.2)
            s = min(max(s - step, 0.0), 1.0)
            if step * slope < 1e-9:  # the next step would gain its square
                break
    return -np.log(_tilt(q, ratios, count, s)[0])


@kernel
def compare_classes(counts: Any, sizes: Any, s: float, scratch: Any, out: Any) -> None:
    """From counts of shape (subsets, classes, cells), fill ``out[subset, pair]``.

    ``scratch`` has three rows of as many cells.
    """
    p, q, ratios = scratch[0], scratch[1], scratch[2]
    for subset in range(len(counts)):
        pair = 0
        for a in range(len(sizes)):
            for b in range(a + 1, len(sizes)):
                count = _frequencies(
                    counts[subset, a], counts[subset, b], (sizes[a], sizes[b]), p, q
                )
                out[subset, pair] = max(_distance(p, q, ratios, count, s), 0.0)
                pair += 1
