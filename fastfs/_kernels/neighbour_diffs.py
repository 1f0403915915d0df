"""Per-column diffs between targets and their neighbours: the second half of every Relief."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import by_layout, helper, kernel
from fastfs._kernels import simd
from fastfs._kernels.columns import MISSING_CODE
from fastfs._kernels.pair_metrics import sparse_diff
from fastfs._kernels.simd import add, convert, item, load, mul, splat, store

NUMBER_WIDTH, CODE_WIDTH = 32, 128  # columns in a slab: two cache lines a row
_RUN = 255  # neighbours summed before a byte could overflow, or float32 drift


class Neighbourhoods(NamedTuple):
    """Set g is ``members[starts[g]:][:counts[g]]`` around row ``targets[g]``."""

    targets: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    members: np.ndarray


class Slabs(NamedTuple):
    cells: np.ndarray  # (slabs, n, width)
    gapped: bool


class NumberSlabs(Slabs):
    """float32 scaled to a range of 1, or nominal codes. A diff is min(|a - b|, 1)."""


class CodeSlabs(Slabs):
    """Nominal codes in bytes."""


@kernel
def pack_slabs(values: Any, low: Any, scale: Any, start: int, stop: int, cells: Any) -> None:
    for slab in range(len(cells)):
        strip = slice(slab * NUMBER_WIDTH, (slab + 1) * NUMBER_WIDTH)
        shift, factor = low[strip], scale[strip]
        for i in range(start, stop):
            row, out = values[i, strip], cells[slab, i]
            for j in range(len(row)):
                out[j] = (row[j] - shift[j]) * factor[j]


@by_layout
def _sum_diffs(slabs: Slabs, slab: np.ndarray, target: int, members: np.ndarray) -> Any:
    """Sum each column's diffs to at most _RUN members, and count the members that have it."""


@_sum_diffs.register(NumberSlabs)
def _(slabs: Slabs, slab: np.ndarray, target: int, members: np.ndarray) -> Any:
    own = load(slab, target * NUMBER_WIDTH, NUMBER_WIDTH)
    total = count = splat(np.float32(0), own)
    one = splat(np.float32(1), own)
    if not slabs.gapped:
        for member in members:
            diff = simd.absolute(simd.sub(own, load(slab, member * NUMBER_WIDTH, own)))
            total = add(total, simd.minimum(diff, one))
        return total, splat(np.float32(len(members)), own)
    for member in members:
        diff = simd.absolute(simd.sub(own, load(slab, member * NUMBER_WIDTH, own)))
        present = simd.equal(diff, diff)
        total = simd.where(present, add(total, simd.minimum(diff, one)), total)
        count = simd.where(present, add(count, one), count)
    return total, count


@_sum_diffs.register(CodeSlabs)
def _(slabs: Slabs, slab: np.ndarray, target: int, members: np.ndarray) -> Any:
    own = load(slab, target * CODE_WIDTH, CODE_WIDTH)
    same = gaps = zero = splat(np.uint8(0), own)
    one, missing = splat(np.uint8(1), own), splat(np.uint8(MISSING_CODE), own)
    if slabs.gapped:
        for member in members:
            other = load(slab, member * CODE_WIDTH, own)
            same = simd.where(simd.equal(own, other), add(same, one), same)
            gaps = simd.where(simd.equal(other, missing), add(gaps, one), gaps)
    else:
        for member in members:
            same = simd.where(simd.equal(own, load(slab, member * CODE_WIDTH, own)), add(same, one), same)
    count, absent = simd.sub(splat(np.uint8(len(members)), own), gaps), simd.equal(own, missing)
    total = simd.where(absent, zero, simd.sub(count, same))
    return convert(total, np.float32), convert(simd.where(absent, zero, count), np.float32)


@helper
def _add_weighted(out: np.ndarray, weight: float, values: Any) -> None:
    store(out, 0, add(load(out, 0, values), mul(splat(weight, values), convert(values, np.float64))))


@kernel
def dense_diffs(
    slabs: Slabs, first: int, sets: Neighbourhoods, squared: bool, sums: Any, coverage: Any
) -> None:
    """Add up weight * mean diff over the sets, and the weights of those that have the column.

    ``sums`` and ``coverage`` have a row for each slab from ``first`` on.
    """
    for index in range(len(sums)):
        slab = slabs.cells[first + index]
        for g in range(len(sets.targets)):
            members = sets.members[sets.starts[g] : sets.starts[g] + sets.counts[g]]
            total, count = _sum_diffs(slabs, slab, sets.targets[g], members[:_RUN])
            for start in range(_RUN, len(members), _RUN):
                more = _sum_diffs(slabs, slab, sets.targets[g], members[start : start + _RUN])
                total, count = add(total, more[0]), add(count, more[1])
            one = splat(np.float32(1), count)
            mean = simd.div(total, simd.maximum(count, one))
            _add_weighted(sums[index], sets.weights[g], mul(mean, mean) if squared else mean)
            _add_weighted(coverage[index], sets.weights[g], simd.minimum(count, one))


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
        size, weight, target = sets.counts[g], sets.weights[g], sets.targets[g]
        if size == 0:
            continue
        covered += weight
        n_touched = 0
        for e in range(indptr[target], indptr[target + 1]):
            state[indices[e], own] = data[e]
            touched[n_touched] = indices[e]
            n_touched += 1
        for member in sets.members[sets.starts[g] : sets.starts[g] + size]:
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
