"""Cutting sorted columns into levels."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, kernel

DISTINCT, BEST_CUT, MDL = 0, -1, -2  # a rule is one of these, or a number of quantile bins


class SortedColumns(NamedTuple):
    """Columns end to end, each ascending with NaN last. Rows that are not stored hold zero."""

    starts: np.ndarray
    values: np.ndarray
    classes: np.ndarray


class Scratch(NamedTuple):
    values: np.ndarray  # one column, with an entry for each class's unstored zeros
    entries: np.ndarray  # (4, same): class, count, first entry of a level, level
    tallies: np.ndarray  # (2, classes)


@helper
def _tally(scratch: Scratch, start: int, stop: int, n_log_n: Any) -> tuple[int, float, int]:
    """Count a stretch by class. Return its size, its size times its entropy, and its classes."""
    counts = scratch.tallies[1]
    for c in range(len(counts)):
        counts[c] = 0
    for e in range(start, stop):
        counts[scratch.entries[0, e]] += scratch.entries[1, e]
    n, total, n_classes = 0, 0.0, 0
    for count in counts:
        n, total, n_classes = n + count, total + n_log_n[count], n_classes + (count > 0)
    return n, n_log_n[n] - total, n_classes


@helper
def _best_cut(scratch: Scratch, start: int, stop: int, by_mdl: bool, n_log_n: Any) -> int:
    """The entry before which a cut leaves the least entropy, or 0 if none is worth making."""
    n, before, k = _tally(scratch, start, stop, n_log_n)
    left, right = scratch.tallies[0], scratch.tallies[1]
    for c in range(len(left)):
        left[c] = 0
    n_left, cut, least, terms = 0, 0, np.inf, n_log_n[n] - before
    for e in range(start, stop - 1 if k > 1 else start):
        c, count = scratch.entries[0, e], scratch.entries[1, e]
        terms += (
            n_log_n[left[c] + count]
            - n_log_n[left[c]]
            + n_log_n[right[c] - count]
            - n_log_n[right[c]]
        )
        left[c], right[c], n_left = left[c] + count, right[c] - count, n_left + count
        after = n_log_n[n_left] + n_log_n[n - n_left] - terms
        if after < least - 1e-9 and scratch.values[e] < scratch.values[e + 1]:
            least, cut = after, e + 1
    if not by_mdl or not cut:
        return cut
    # Fayyad and Irani (1993): the gain must pay for describing the cut and the classes.
    price = (
        np.log2(n - 1.0) + (np.log2(3.0**k - 2) if k < 30 else k * np.log2(3.0)) - k * before / n
    )
    for first, last in ((start, cut), (cut, stop)):
        size, entropy, n_classes = _tally(scratch, first, last, n_log_n)
        price += n_classes * entropy / size
    return cut if before - least > price else 0


@helper
def _mark_quantiles(scratch: Scratch, n_entries: int, n_bins: int) -> None:
    """A run of equal values goes to the bin of its middle rank. Few values each get their own."""
    values, counts, opens = scratch.values, scratch.entries[1], scratch.entries[2]
    n = n_distinct = 0
    for e in range(n_entries):
        opens[e] = e == 0 or values[e] > values[e - 1]
        n, n_distinct = n + counts[e], n_distinct + opens[e]
    below, e, previous = 0, 0, -1
    while e < n_entries and 0 < n_bins < n_distinct:
        first, size = e, counts[e]
        e += 1
        while e < n_entries and not opens[e]:
            size, e = size + counts[e], e + 1
        current = n_bins * (2 * below + size) // (2 * n)
        opens[first], previous, below = current != previous, current, below + size


@kernel
def cut_columns(
    columns: SortedColumns,
    rules: Any,
    class_sizes: Any,
    n_log_n: Any,
    scratch: Scratch,
    levels: Any,
    zero_levels: Any,
    n_levels: Any,
) -> None:
    """Give each entry its level, with missing values as one more."""
    classes = scratch.entries[0]
    counts = scratch.entries[1]
    opens = scratch.entries[2]
    level_of = scratch.entries[3]
    for j in range(len(rules)):
        start, stop = columns.starts[j], columns.starts[j + 1]
        zeros = scratch.tallies[0]
        for c in range(len(zeros)):
            zeros[c] = class_sizes[c]
        n_negative = n_missing = 0
        for e in range(start, stop):
            zeros[columns.classes[e]] -= 1
            n_negative += columns.values[e] < 0
            n_missing += columns.values[e] != columns.values[e]
        n_zero = 0
        for c in range(len(zeros)):
            if zeros[c]:
                at = n_negative + n_zero
                scratch.values[at], classes[at], counts[at] = 0.0, c, zeros[c]
                n_zero += 1
        for e in range(stop - start):
            at = e if e < n_negative else e + n_zero
            scratch.values[at] = columns.values[start + e]
            classes[at] = columns.classes[start + e]
            counts[at] = 1
        n_entries = stop - start + n_zero
        n_present = n_entries - n_missing

        for e in range(n_entries + 1):
            opens[e] = (e == 0) | (e == n_present) | (e == n_entries)
        if rules[j] >= 0:
            _mark_quantiles(scratch, n_present, rules[j])
        first = level = 0
        while first < n_entries:
            last = first + 1
            while not opens[last]:
                last += 1
            splittable = last <= n_present and (
                rules[j] == MDL or (rules[j] == BEST_CUT and last - first == n_present)
            )
            cut = _best_cut(scratch, first, last, rules[j] == MDL, n_log_n) if splittable else 0
            if cut:
                opens[cut] = 1
                continue
            for e in range(first, last):
                level_of[e] = level
            first, level = last, level + 1
        n_levels[j], zero_levels[j] = level, level_of[n_negative] if n_zero else 0
        for e in range(stop - start):
            levels[start + e] = level_of[e if e < n_negative else e + n_zero]
