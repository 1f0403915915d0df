"""The fused pass of SMACOF: distances, stress and the Guttman transform, a row at a time.

Positions are transposed, (dimensions, n). An empty ``weights`` means all ones.
"""

from typing import Any

import numpy as np

from fastfs._core.jit import helper, kernel


@helper
def _pull(Z: Any, point: Any, targets: Any, weights: Any, ratios: Any, out: Any) -> float:
    """Set ``out`` to the sum of w target / d (point - z_j). Return the sum of w (d - target)^2."""
    n, stress = Z.shape[1], 0.0
    for axis in range(len(Z)):
        own, others = point[axis], Z[axis]
        if axis:
            for j in range(n):
                ratios[j] += (own - others[j]) ** 2
        else:
            for j in range(n):
                ratios[j] = (own - others[j]) ** 2
    if len(weights):
        for j in range(n):
            distance = np.sqrt(ratios[j])
            stress += weights[j] * (distance - targets[j]) ** 2
            ratios[j] = weights[j] * targets[j] / (distance + 1e-150)
    else:
        for j in range(n):
            distance = np.sqrt(ratios[j])
            stress += (distance - targets[j]) ** 2
            ratios[j] = targets[j] / (distance + 1e-150)
    for axis in range(len(Z)):
        own, others, total = point[axis], Z[axis], 0.0
        for j in range(n):
            total += ratios[j] * (own - others[j])
        out[axis] = total
    return stress


@kernel
def guttman_rows(Z: Any, points: Any, targets: Any, weights: Any, ratios: Any, out: Any) -> float:
    stress = 0.0
    for i in range(len(points)):
        stress += _pull(Z, points[i], targets[i], weights[i], ratios, out[i])
    return stress


@kernel
def place_rows(Z: Any, points: Any, targets: Any, weights: Any, ratios: Any, step: Any) -> None:
    """Move each point to where its own stress against the fixed Z is least."""
    pull, centre = step[0], step[1]
    for i in range(len(points)):
        total, previous = 0.0, np.inf
        for j in range(Z.shape[1]):
            total += weights[i, j]
        for axis in range(len(Z)):
            mean = 0.0
            for j in range(Z.shape[1]):
                mean += weights[i, j] * Z[axis, j]
            centre[axis] = mean / total
        for _ in range(300):
            stress = _pull(Z, points[i], targets[i], weights[i], ratios, pull)
            if previous - stress <= 1e-8 * stress:
                break
            previous = stress
            for axis in range(len(Z)):
                points[i, axis] = centre[axis] + pull[axis] / total
