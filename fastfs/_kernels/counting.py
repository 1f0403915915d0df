"""Contingency tables of every column against one variable, reduced to their entropy."""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels.simd import count_bits


@kernel
def pack_levels(codes: Any, starts: Any, planes: Any) -> None:
    """Set bit i of ``planes[starts[j] + codes[j, i]]``. The planes start as zeros."""
    for j in range(codes.shape[0]):
        own = planes[starts[j] :]
        for i in range(codes.shape[1]):
            own[np.uint64(codes[j, i]), i >> 6] |= 1 << (i & 63)


@kernel
def dense_cell_sums(
    planes: Any,
    starts: Any,
    sizes: Any,
    other: Any,
    other_sizes: Any,
    n_log_n: Any,
    left: Any,
    out: Any,
) -> None:
    """Sum n log n over each column's table with ``other``. Last levels follow by subtraction."""
    for j in range(len(out)):
        total = 0.0
        for b in range(len(other)):
            left[b] = other_sizes[b]
        for a in range(starts[j], starts[j + 1] - 1):
            ours, rest = planes[a], sizes[a]
            for b in range(len(other) - 1):
                theirs, count = other[b], 0
                for w in range(len(ours)):
                    count += count_bits(ours[w] & theirs[w])
                total += n_log_n[np.uint64(count)]
                left[b] -= count
                rest -= count
            total += n_log_n[np.uint64(rest)]
            left[len(other) - 1] -= rest
        for b in range(len(other)):
            total += n_log_n[np.uint64(left[b])]
        out[j] = total


@kernel
def sparse_cell_sums(
    starts: Any,
    rows: Any,
    levels: Any,
    other: Any,
    other_sizes: Any,
    n_log_n: Any,
    table: Any,
    out: Any,
) -> None:
    """The same for columns whose unstored rows are level 0. ``table`` is zeros, and stays so."""
    empty = 0.0
    for size in other_sizes:
        empty += n_log_n[size]
    for j in range(len(out)):
        for e in range(starts[j], starts[j + 1]):
            b = other[rows[e]]
            table[levels[e], b] += 1
            table[0, b] += 1
        total = empty
        for e in range(starts[j], starts[j + 1]):
            b = other[rows[e]]
            total += (
                n_log_n[table[levels[e], b]]
                + n_log_n[other_sizes[b] - table[0, b]]
                - n_log_n[other_sizes[b]]
            )
            table[levels[e], b] = table[0, b] = 0
        out[j] = total
