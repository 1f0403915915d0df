"""``(X - centre) @ V + plus`` in one pass, where V is narrow or low.

BLAS would spend longer packing X than multiplying it. Here X is read where it lies, or centred and
converted a block at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, inline, inline_by_layout, kernel
from fastfs._kernels.register_tile import write_tile
from fastfs._kernels.simd import (
    REGISTER_BYTES,
    add,
    item,
    lanes_of,
    prefetch,
    prefetch_grid,
    register_of,
    total,
)

TALLEST = 8  # rows in a tile


class Ready(NamedTuple):
    """Row-major, in V's dtype, with nothing to take off."""

    X: np.ndarray


class Rows(NamedTuple):
    """Row-major. If the scratch ``block`` holds whole rows, ``centre`` is repeated for each."""

    X: np.ndarray
    centre: np.ndarray
    block: np.ndarray


class Columns(NamedTuple):
    """Any other order, from row ``skip`` on. ``block`` is scratch for some of XT."""

    XT: np.ndarray
    centre: np.ndarray
    block: np.ndarray
    skip: int


class Cuts(NamedTuple):
    """The sides of the blocks. Rows are cut twice, and V's columns into panels."""

    band: int
    height: int
    depth: int
    panel: int


@inline_by_layout
def _take_block(source: Any, top: int, stop: int, first: int, last: int) -> Any:
    """Returns the cells, as an array, a flat place and the steps down and across.

    With them comes what to fetch meanwhile: X, an offset in bytes and its step for each row done,
    and the rest of what ``prefetch_grid`` takes for each tile of rows.
    """


@inline
def _later_rows(X: np.ndarray, top: int, first: int, last: int) -> Any:
    down, across = X.strides
    if last - first == X.shape[1]:
        return X, top * down + 2048, down, ((TALLEST * down + 63) // 64, 1), 64
    return (
        X,
        top * down + first * across,
        down,
        (TALLEST, ((last - first) * across + 63) // 64),
        down,
    )


@_take_block.register(Ready)
def _(source: Any, top: int, stop: int, first: int, last: int) -> Any:
    X = source.X
    return (X, top * X.shape[1] + first, X.shape[1], 1), _later_rows(X, top + TALLEST, first, last)


@_take_block.register(Rows)
def _(source: Any, top: int, stop: int, first: int, last: int) -> Any:
    (X, centre, block), p, cells = source, source.X.shape[1], source.block.flat
    n_runs, length = (1, (stop - top) * p) if last - first == p else (stop - top, last - first)
    for run in range(n_runs):
        at, to = (top + run) * p + first, run * block.shape[1]
        for e in range(length):
            cells[np.uint64(to + e)] = item(X, at + e) - item(centre, first + e)
    return (block, 0, block.shape[1], 1), _later_rows(X, stop, first, last)


@_take_block.register(Columns)
def _(source: Any, top: int, stop: int, first: int, last: int) -> Any:
    (XT, centre, block, skip), (across, down) = source, source.XT.strides
    for j in range(first, last):
        less, cells = centre[j], block[j - first]
        for r in range(stop - top):
            cells[r] = XT[j, np.uint64(skip + top + r)] - less
    later = (skip + top) * down + last * across if last < len(XT) else (skip + stop) * down
    return (block, 0, 1, block.shape[1]), (XT, later, down, (len(block), 1), across)


@helper
def _multiply(block: Any, n_rows: int, V: Any, columns: Any, plus: Any, out: Any) -> float:
    """The operands are as in ``write_tile``, from column 0."""
    (cells, at, down, across), (X, later, onward, counts, step) = block
    lanes, sums, last = lanes_of(V[0]), register_of(V[0]), at + (n_rows - 1) * down
    (start, stop), group, size = columns, 3 * lanes, out[0].itemsize
    # The last columns go first, as they spill into the next row.
    ragged = stop - 1 - (stop - 1 - start) % group
    wide = (stop - 1 - ragged) // lanes + 1

    def operands(row: int, left: int) -> Any:
        return (
            (cells, at + row * down, down, across, last),
            (V[0], V[1] + left, V[2], V[3]),
            (plus[0], plus[1] + row * plus[2] + left, plus[2]),
            (out[0], out[1] + row * out[2] + left, out[2]),
        )

    for top in range(0, n_rows, TALLEST):
        prefetch_grid(X, later + top * onward, counts, step)
        if wide == 1:  # it takes eight sums to hide the latency
            a, v, p, o = operands(top, ragged)
            sums = add(sums, write_tile(a, v, p, o, TALLEST, 1))
        for row in range(top, min(top + TALLEST, n_rows), 4):
            if wide == 2:
                a, v, p, o = operands(row, ragged)
                sums = add(sums, write_tile(a, v, p, o, 4, 2))
            for turn in range(start - group * (wide == 3), ragged, group):
                a, v, p, o = operands(row, ragged if turn < start else turn)
                for below in range(4, 8):  # a store must first own its line
                    for line in range(0, 3 * REGISTER_BYTES, 64):
                        prefetch(o[0], (o[1] + below * o[2]) * size + line)
                sums = add(sums, write_tile(a, v, p, o, 4, 3))
    return total(sums)


@kernel
def multiply_thin(source: Any, V: np.ndarray, cuts: Cuts, sums: np.ndarray, out: Any) -> float:
    """Returns a sum over the results, which any NaN or infinity in X spoils.

    V and ``sums`` are equally wide, and padded to whole registers. The first row of ``sums`` is
    ``plus``. If V is cut in depth, a band's rows follow it, as scratch.
    """
    (n, k), (p, width), found = out.shape, V.shape, 0.0
    for band in range(0, n, cuts.band):
        for left in range((k - 1) // cuts.panel * cuts.panel, -1, -cuts.panel):
            columns = left, min(left + cuts.panel, k)
            for first in range(0, p, cuts.depth):
                last = min(first + cuts.depth, p)
                for top in range(band, min(band + cuts.band, n), cuts.height):
                    stop = min(top + cuts.height, band + cuts.band, n)
                    block = _take_block(source, top, stop, first, last)
                    factor = V, first * width, width, last - first
                    kept = sums, (1 + top - band) * width, width
                    plus = kept if first else (sums, 0 * width, 0 * width)
                    if last < p:
                        _multiply(block, stop - top, factor, columns, plus, kept)
                    else:
                        result = out, top * k, k
                        found += _multiply(block, stop - top, factor, columns, plus, result)
    return found
