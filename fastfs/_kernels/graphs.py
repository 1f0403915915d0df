"""Row hashes, neighbours' exact distances, and the local problems of LLE."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.pair_sides import Side, exact_distance


@inline
def _mix(word: Any, column: int) -> Any:
    """A cell's share of its row's hash. Zeros add nothing, so dense and sparse rows agree."""
    mixed = (word ^ (word >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(column)
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> np.uint64(32)) if word << np.uint64(1) else np.uint64(0)


@kernel
def hash_dense(words: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = np.uint64(0)
        for j in range(words.shape[1]):
            total += _mix(words[i, j], j)
        out[i] = total


@kernel
def hash_sparse(indptr: Any, indices: Any, words: Any, out: Any) -> None:
    for i in range(len(out)):
        total = np.uint64(0)
        for e in range(indptr[i], indptr[i + 1]):
            total += _mix(words[e], indices[e])
        out[i] = total


@kernel
def sort_by_distance(left: Side, right: Side, first: int, rows: Any, distances: Any) -> None:
    """Measure each target's rows exactly, and order them nearest first. Ties keep their order."""
    for t in range(len(rows)):
        for e in range(rows.shape[1]):
            row, place = rows[t, e], e
            distance = exact_distance(left, right, first + t, row)
            while place and distances[t, place - 1] > distance:
                rows[t, place], distances[t, place] = rows[t, place - 1], distances[t, place - 1]
                place -= 1
            rows[t, place], distances[t, place] = row, distance


@kernel
def local_grams(centres: Any, X: Any, members: Any, gaps: Any, out: Any) -> None:
    """``out[i] = G @ G.T`` with ``G = X[members[i]] - centres[i]``. ``gaps`` is (k, p) scratch."""
    k, p = gaps.shape
    for i in range(len(members)):
        for a in range(k):
            row = X[members[i, a]]
            for j in range(p):
                gaps[a, j] = row[j] - centres[i, j]
            for b in range(a + 1):
                total = 0.0
                for j in range(p):
                    total += gaps[a, j] * gaps[b, j]
                out[i, a, b] = out[i, b, a] = total


@kernel
def barycentres(grams: Any, reg: float, L: Any, out: Any) -> None:
    """Solve (G + reg tr(G) I) w = 1 by Cholesky for each G, and scale w to sum to 1."""
    k = len(L)
    for i in range(len(grams)):
        G, w, trace = grams[i], out[i], 0.0
        for a in range(k):
            trace += G[a, a]
        ridge = reg * trace if trace > 0 else reg
        for a in range(k):
            w[a] = 1.0
            for b in range(a + 1):
                total = G[a, b]
                for c in range(b):
                    total -= L[a, c] * L[b, c]
                if b < a:
                    L[a, b] = total * L[b, b]
                    w[a] -= L[a, b] * w[b]
                else:
                    L[a, a] = 1 / np.sqrt(max(total + ridge, ridge))
                    w[a] *= L[a, a]
        total = 0.0
        for a in range(k - 1, -1, -1):
            for b in range(a + 1, k):
                w[a] -= L[b, a] * w[b]
            w[a] *= L[a, a]
            total += w[a]
        for a in range(k):
            w[a] /= total


@kernel
def excess_ranks(products: Any, halves: Any, first: int, neighbours: Any, tie: float) -> float:
    """Sum how far beyond k each neighbour ranks, given rows' products and half squared norms.

    Keys within a share ``tie`` of each other, or within the products' rounding, are equal.
    """
    total, k = 0.0, neighbours.shape[1]
    for i in range(len(products)):
        keys = products[i]
        for j in range(len(keys)):
            keys[j] = halves[j] - keys[j]
        keys[first + i] = np.inf
        for neighbour in neighbours[i]:
            margin = 1e-13 * (halves[first + i] + halves[neighbour]) + tie * keys[neighbour]
            low, rank = keys[neighbour] - margin, 1
            for j in range(len(keys)):
                rank += keys[j] < low
            total += max(rank - k, 0)
    return total
