"""Inner loops of the self-organising map and the principal curve."""

from typing import Any

import numpy as np

from fastfs._core.jit import helper, kernel


@helper
def _first_least(values: np.ndarray) -> int:
    """argmin of values that are not negative. Their bits order as integers, which vectorise."""
    keys = values.view(np.int64)
    least = keys[0]
    for j in range(len(keys)):
        least = min(least, keys[j])
    place = 0
    while keys[place] != least:
        place += 1
    return place


@kernel
def add_to_nodes(X: Any, nodes: Any, sums: Any) -> None:
    for i in range(len(X)):
        row, out = X[i], sums[nodes[i]]
        for j in range(len(row)):
            out[j] += row[j]


@kernel
def train_online(
    X: Any, rates: Any, widths: Any, grid_squares: Any, codebook: Any, scratch: Any
) -> None:
    """Pull every node toward each row in turn. ``codebook`` is transposed, (p, nodes)."""
    for i in range(len(X)):
        for node in range(len(scratch)):
            scratch[node] = 0.0
        for j in range(X.shape[1]):
            value, cells = X[i, j], codebook[j]
            for node in range(len(scratch)):
                scratch[node] += (value - cells[node]) ** 2
        squares, sharpness = grid_squares[_first_least(scratch)], -0.5 / widths[i] ** 2
        for node in range(len(scratch)):
            exponent = sharpness * squares[node]
            scratch[node] = rates[i] * np.exp(exponent) if exponent > -12 else 0.0
        for j in range(X.shape[1]):
            value, cells = X[i, j], codebook[j]
            for node in range(len(scratch)):
                cells[node] += scratch[node] * (value - cells[node])


@kernel
def project_on_segments(
    X: Any, starts: Any, steps: Any, limits: Any, scratch: Any, places: Any, squares: Any
) -> None:
    """For each row, the nearest point of a polyline, as segment + share, and its squared distance.

    ``starts`` and ``steps`` are (p, segments). ``limits`` has three rows: one over each segment's
    squared length, and the least and greatest share.
    """
    along, apart, m = scratch[0], scratch[1], starts.shape[1]
    inverse, low, high = limits[0], limits[1], limits[2]
    for i in range(len(X)):
        for s in range(m):
            along[s] = apart[s] = 0.0
        for j in range(X.shape[1]):
            value, start, step = X[i, j], starts[j], steps[j]
            for s in range(m):
                along[s] += (value - start[s]) * step[s]
                apart[s] += (value - start[s]) ** 2
        for s in range(m):
            share = along[s] * inverse[s]
            kept = low[s] if share < low[s] else high[s] if share > high[s] else share
            apart[s] = abs(apart[s] - along[s] * share + (share - kept) ** 2 / inverse[s])
            along[s] = kept
        best = _first_least(apart)
        places[i, 0], places[i, 1], squares[i] = best, along[best], apart[best]


@kernel
def bin_linearly(X: Any, weights: Any, positions: Any, bands: Any, sums: Any) -> None:
    """Normal equations of a polyline with a vertex at each whole position. ``bands`` is (2, m)."""
    for i in range(len(X)):
        left = min(max(int(positions[i]), 0), len(sums) - 2)
        far = positions[i] - left
        near, weight = 1 - far, weights[i]
        bands[0, left] += weight * near * near
        bands[0, left + 1] += weight * far * far
        bands[1, left] += weight * near * far
        for j in range(X.shape[1]):
            sums[left, j] += weight * near * X[i, j]
            sums[left + 1, j] += weight * far * X[i, j]
