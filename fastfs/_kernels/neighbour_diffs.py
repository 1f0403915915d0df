"""Per-column diffs between targets and their neighbours: the second half of every Relief."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import inline, inline_by_layout, kernel
from fastfs._kernels import simd
from fastfs._kernels.columns import MISSING_CODE
from fastfs._kernels.pair_layouts import scaled_cells
from fastfs._kernels.simd import add, convert, item, load, mul, splat, store
from fastfs._kernels.sparse_metrics import sparse_diff

NUMBER_WIDTH, CODE_WIDTH = 32, 128  # columns in a slab: two cache lines a row
BATCH = 128  # sets whose partial sums are kept at once
PIECE = 192  # the most members in a piece: their count fits a byte, and their rows the cache


class Neighbourhoods(NamedTuple):
    """Sets of rows. Piece r of set g is ``members[starts[r, g]:][:counts[r, g]]``."""

    targets: np.ndarray  # the row at the centre of each set
    weights: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    members: np.ndarray


class Slabs(NamedTuple):
    cells: np.ndarray  # (slabs, n, width)
    gapped: bool


class NumberSlabs(Slabs):
    """float32 scaled to a range of 1. If gapped, nominal codes too: a diff is min(|a - b|, 1)."""


class CodeSlabs(Slabs):
    """Nominal codes in bytes."""


@kernel
def pack_slabs(values: Any, low: Any, scale: Any, start: int, stop: int, cells: Any) -> None:
    """``low`` and ``scale`` are padded with zeros to whole slabs."""
    for top in range(start, stop, 16):
        for j in range(0, len(cells) * NUMBER_WIDTH, NUMBER_WIDTH):
            for i in range(top, min(top + 16, stop)):
                at = j * len(values) + i * NUMBER_WIDTH
                for part in range(0, NUMBER_WIDTH, simd.SQUARE):
                    scaled = scaled_cells(values, i, j + part, low, scale)
                    store(cells, at + part, convert(scaled, np.float32))


@inline_by_layout
def _sum_diffs(slabs: Slabs, slab: Any, target: int, members: Any, start: int, stop: int) -> Any:
    """Sum each column's diffs to one piece's members, and count the members that have it."""


@inline
def _diff(own: Any, slab: np.ndarray, row: int) -> Any:
    return simd.absolute(simd.sub(own, load(slab, row * NUMBER_WIDTH, own)))


@_sum_diffs.register(NumberSlabs)
def _(slabs: Slabs, slab: Any, target: int, members: Any, start: int, stop: int) -> Any:
    own = load(slab, target * NUMBER_WIDTH, NUMBER_WIDTH)
    total = count = splat(np.float32(0), own)
    one = splat(np.float32(1), own)
    if not slabs.gapped:
        unit = splat(np.float32(len(slab) > 0), own)  # a 1 that makes adds into multiply-adds
        for e in range(start, stop - 1, 2):  # in pairs, to halve the chain of additions
            a, b = _diff(own, slab, item(members, e)), _diff(own, slab, item(members, e + 1))
            total = add(total, add(a, mul(unit, b)))
        if (stop - start) & 1:
            total = add(total, _diff(own, slab, item(members, stop - 1)))
        return total, splat(np.float32(stop - start), own)
    for e in range(start, stop):
        diff = _diff(own, slab, item(members, e))
        present = simd.equal(diff, diff)
        total = simd.where(present, add(total, simd.minimum(diff, one)), total)
        count = simd.where(present, add(count, one), count)
    return total, count


@_sum_diffs.register(CodeSlabs)
def _(slabs: Slabs, slab: Any, target: int, members: Any, start: int, stop: int) -> Any:
    own = load(slab, target * CODE_WIDTH, CODE_WIDTH)
    same = gaps = zero = splat(np.uint8(0), own)
    one, missing = splat(np.uint8(1), own), splat(np.uint8(MISSING_CODE), own)
    if slabs.gapped:
        for e in range(start, stop):
            other = load(slab, item(members, e) * CODE_WIDTH, own)
            same = simd.where(simd.equal(own, other), add(same, one), same)
            gaps = simd.where(simd.equal(other, missing), add(gaps, one), gaps)
    else:
        for e in range(start, stop):
            same = simd.where(
                simd.equal(own, load(slab, item(members, e) * CODE_WIDTH, own)),
                add(same, one),
                same,
            )
    count, absent = simd.sub(splat(np.uint8(stop - start), own), gaps), simd.equal(own, missing)
    total = simd.where(absent, zero, simd.sub(count, same))
    return convert(total, np.float32), convert(simd.where(absent, zero, count), np.float32)


@inline_by_layout
def _zeros(slabs: Slabs) -> Any:
    """A float64 for each column of a slab."""
    return splat(0.0, NUMBER_WIDTH)


@_zeros.register(CodeSlabs)
def _(slabs: Slabs) -> Any:
    return splat(0.0, CODE_WIDTH)


@inline
def _add_weighted(total: Any, weight: float, values: Any) -> Any:
    return add(total, mul(splat(weight, values), convert(values, np.float64)))


@kernel
def dense_diffs(
    slabs: Slabs,
    first: int,
    sets: Neighbourhoods,
    squared: bool,
    sums: Any,
    coverage: Any,
    partial: Any,
) -> None:
    """Add up weight * mean diff over the sets, and the weights of those that have the column.

    ``sums`` and ``coverage`` have a row for each slab from ``first`` on. The sets advance
    together piece by piece, so they read the same rows at the same time, from the cache.
    """
    n_pieces = len(sets.starts)
    for index in range(len(sums)):
        slab, summed, covered = slabs.cells[first + index], _zeros(slabs), 0.0
        for g0 in range(0, len(sets.targets), BATCH):
            for piece in range(n_pieces):
                starts, counts = sets.starts[piece], sets.counts[piece]
                for g in range(g0, min(g0 + BATCH, len(sets.targets))):
                    start, size, target = item(starts, g), item(counts, g), item(sets.targets, g)
                    if piece < n_pieces - 1:  # the sets share the fetching of the next piece's rows
                        for line in range(3):
                            simd.prefetch(
                                slab, 128 * PIECE * (piece + 1) + 64 * (3 * (g - g0) + line)
                            )
                    if size == 0 and 0 < piece < n_pieces - 1:
                        continue
                    total, count = _sum_diffs(
                        slabs, slab, target, sets.members, start, start + size
                    )
                    at = (g - g0) * slabs.cells.shape[2]
                    if piece:
                        total = add(total, load(partial[0], at, total))
                        count = add(count, load(partial[1], at, count))
                    if piece < n_pieces - 1:
                        store(partial[0], at, total)
                        store(partial[1], at, count)
                        continue
                    one = splat(np.float32(1), count)
                    mean = simd.div(total, simd.maximum(count, one))
                    weight = item(sets.weights, g)
                    summed = _add_weighted(summed, weight, mul(mean, mean) if squared else mean)
                    if slabs.gapped:
                        before = load(coverage[index], 0, summed)
                        after = _add_weighted(before, weight, simd.minimum(count, one))
                        store(coverage[index], 0, after)
                    elif size or (piece and item(partial[1], at)):
                        covered += weight
        store(sums[index], 0, summed)
        if not slabs.gapped:
            store(coverage[index], 0, splat(covered, summed))


@kernel
def sparse_diffs(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    sets: Neighbourhoods,
    squared: bool,
    sums: np.ndarray,
    coverage: np.ndarray,
    state: np.ndarray,
    touched: np.ndarray,
) -> None:
    """As ``dense_diffs``, in time proportional to the stored entries. ``state`` is (p, 4) zeros."""
    own, total, stored, gaps = 0, 1, 2, 3
    covered = 0.0
    for g in range(len(sets.targets)):
        size, weight, target = 0, sets.weights[g], sets.targets[g]
        for piece in range(len(sets.counts)):
            size += sets.counts[piece, g]
        if size == 0:
            continue
        covered += weight
        n_touched = 0
        for e in range(indptr[target], indptr[target + 1]):
            state[indices[e], own] = data[e]
            touched[n_touched] = indices[e]
            n_touched += 1
        for piece in range(len(sets.counts)):
            for member in sets.members[sets.starts[piece, g] :][: sets.counts[piece, g]]:
                for e in range(indptr[member], indptr[member + 1]):
                    column, value = np.uint64(item(indices, e)), item(data, e)
                    cell = state[column]
                    touched[np.uint64(n_touched)] = column
                    n_touched += (cell[own] == 0) & (cell[stored] == 0)
                    cell[total] += sparse_diff(cell[own], value, False)
                    cell[stored] += 1
                    cell[gaps] += value != value
        for column in touched[:n_touched]:
            cell = state[column]
            if cell[own] != cell[own] or cell[gaps] == size:
                coverage[column] -= weight
            else:
                to_zeros = (size - cell[stored]) * sparse_diff(cell[own], 0.0, False)
                mean = (cell[total] + to_zeros) / (size - cell[gaps])
                sums[column] += weight * (mean * mean if squared else mean)
            cell[own] = cell[total] = cell[stored] = cell[gaps] = 0.0
    for column in range(len(coverage)):
        coverage[column] += covered


@kernel
def hits_and_diffs(
    cells: Any, labels: Any, hit_gap: float, target: int, members: Any, hits: Any, diffs: Any
) -> None:
    """Per member: if it is a hit under each labelling, then 1; its diffs, then which it has."""
    p, own_labels, own = cells.shape[1], labels[target], cells[target]
    for e in range(len(members)):
        others, row, flags, out = labels[members[e]], cells[members[e]], hits[e], diffs[e]
        if labels.itemsize < 8:  # class codes
            for b in range(len(others)):
                flags[b] = others[b] == own_labels[b]
        else:
            for b in range(len(others)):
                flags[b] = abs(np.float64(others[b]) - own_labels[b]) < hit_gap
        flags[len(others)] = 1
        for j in range(p):
            diff = abs(row[j] - own[j])
            out[j] = min(diff, np.float32(1)) if diff > 0 else 0
        present = out[p:]
        for j in range(len(present)):
            present[j] = row[j] - own[j] == row[j] - own[j]


@kernel
def add_contrasts(sums: Any, totals: Any) -> None:
    """From ``hits.T @ diffs``, add misses' mean diffs less hits', and likewise if there are any."""
    p, whole = totals.shape[2], sums[len(sums) - 1]
    step = np.uint64(sums.shape[1] > p + 1)
    for b in range(totals.shape[1]):
        row, means, counted = sums[b], totals[0, b], totals[1, b]
        for j in range(np.uint64(p)):
            at = np.uint64(p) + step * j
            n_hits, n_misses = row[at], whole[at] - row[at]
            miss_mean = (whole[j] - row[j]) / n_misses if n_misses > 0 else 0
            means[j] += miss_mean - (row[j] / n_hits if n_hits > 0 else 0)
            counted[j] += np.int32(n_misses > 0) - np.int32(n_hits > 0)
