"""Predictions of simple models on one fold, for many subsets that share a base of columns.

Tables are transposed: a row of ``train`` or ``test`` is one column of X. Subset s is the base
and ``members[starts[s]:starts[s + 1]]``.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, inline, kernel
from fastfs._kernels import simd
from fastfs._kernels.pair_nearest import kth_key
from fastfs._kernels.simd import load, splat, store

STEP = 32  # training rows are padded to a multiple of this


class Neighbours(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    slots: np.ndarray  # per training row: the output that it adds to (its class, or 0)
    values: np.ndarray  # and what it adds (1, or its y)
    k: int
    squared: bool
    by_distance: bool


@inline
def _add_column(model: Neighbours, column: int, i: int, before: Any, after: Any) -> Any:
    """``after = before +`` a column's diffs to test row i. Returns each lane's least distance."""
    own, train, least = splat(model.test[column, i], STEP), model.train[column], splat(np.inf, STEP)
    for j in range(0, len(after), STEP):
        diff = simd.sub(load(train, j, STEP), own)
        term = simd.mul(diff, diff) if model.squared else simd.absolute(diff)
        total = simd.add(load(before, j, STEP), term)
        store(after, j, total)
        least = simd.minimum(least, total)
    return least


@inline
def _vote(
    model: Neighbours, distances: Any, limit: float, nearest: Any, rows: Any, out: Any
) -> None:
    """Find the k nearest among the distances up to ``limit``, lower rows first, and average."""
    k, found = model.k, 0
    for j0 in range(0, len(distances), STEP):
        within = ~simd.bits(simd.less(splat(limit, STEP), load(distances, j0, STEP))) & 0xFFFFFFFF
        while within:
            j = j0 + simd.lowest_bit(within)
            within &= within - 1
            place = np.uint64(found)
            while place > 0 and nearest[place - np.uint64(1)] > distances[j]:
                nearest[place] = nearest[place - np.uint64(1)]
                rows[place] = rows[place - np.uint64(1)]
                place -= np.uint64(1)
            nearest[place], rows[place] = distances[j], j
            found += found < k
            if found == k:
                limit = nearest[k - 1] * (1 - 1e-16) - 1e-300
    _average(model, nearest, rows, out)


@inline
def _average(model: Neighbours, nearest: Any, rows: Any, out: Any) -> None:
    total = 0.0
    for e in range(model.k):
        weight = 1.0
        if model.by_distance and nearest[0] == 0:
            weight = np.float64(nearest[e] == 0)
        elif model.by_distance:
            weight = 1 / (np.sqrt(nearest[e]) if model.squared else nearest[e])
        out[model.slots[rows[e]]] += weight * model.values[rows[e]]
        total += weight
    for c in range(len(out)):
        out[c] /= total


@kernel
def votes_of(model: Neighbours, rows: Any, distances: Any, out: Any) -> None:
    """Fill ``out``, which starts as zeros, from neighbours that are known already."""
    for i in range(len(out)):
        _average(model, distances[i], rows[i], out[i])


@kernel
def neighbour_outputs(
    model: Neighbours,
    base: Any,
    members: Any,
    starts: Any,
    first: int,
    last: int,
    scratch: Any,
    rows: Any,
    out: Any,
) -> None:
    """Fill ``out[subset, first:last]``, which starts as zeros, with vote shares or mean y."""
    n_padded = model.train.shape[1]
    shared, distances, nearest = scratch[0, :n_padded], scratch[1, :n_padded], scratch[2]
    for i in range(first, last):
        for j in range(n_padded):
            shared[j] = 0.0 if j < len(model.slots) else np.inf
        for column in base:
            _add_column(model, column, i, shared, shared)
        for s in range(len(starts) - 1):
            current, least = shared, splat(np.inf, STEP)
            for column in members[starts[s] : starts[s + 1]]:
                least = _add_column(model, column, i, current, distances)
                current = distances
            # k lanes each hold a row within the k-th least of their minima: a tight first limit.
            store(nearest, 0, least)
            limit = kth_key(nearest, STEP, model.k) if model.k <= STEP else np.inf
            _vote(model, current, limit, nearest, rows, out[s, i])


class Bayes(NamedTuple):
    test: np.ndarray
    means: np.ndarray  # (p, classes)
    variances: np.ndarray
    smoothing: np.ndarray  # per column; a subset adds its largest to all its variances


@helper
def _add_log_likelihoods(model: Bayes, columns: Any, smoothing: float, out: Any) -> None:
    for column in columns:
        cells = model.test[column]
        for c in range(len(out)):
            mean = model.means[column, c]
            variance = model.variances[column, c] + smoothing
            row = out[c]
            offset, factor = -0.5 * np.log(2 * np.pi * variance), -0.5 / variance
            for i in range(len(cells)):
                row[i] += offset + factor * (cells[i] - mean) ** 2


@kernel
def bayes_outputs(
    model: Bayes, base: Any, members: Any, starts: Any, shared: Any, out: Any
) -> None:
    """Add Gaussian log likelihoods to ``out[subset, class, row]``. ``shared`` is zeros."""
    least = 0.0
    for column in base:
        least = max(least, model.smoothing[column])
    _add_log_likelihoods(model, base, least, shared)
    for s in range(len(starts) - 1):
        columns, smoothing = members[starts[s] : starts[s + 1]], least
        for column in columns:
            smoothing = max(smoothing, model.smoothing[column])
        if smoothing > least:
            _add_log_likelihoods(model, base, smoothing, out[s])
        else:
            for c in range(len(shared)):
                for i in range(shared.shape[1]):
                    out[s, c, i] += shared[c, i]
        _add_log_likelihoods(model, columns, smoothing, out[s])
