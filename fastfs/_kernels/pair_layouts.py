"""How rows are laid out for the pair kernels, and the kernels that lay them out.

A panel holds LANES rows feature by feature, in 32-bit words, so one vector load reads one
feature of LANES rows. A word is one float32, two 12-bit numbers or one bit of 32 nominal columns.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, inline, kernel
from fastfs._kernels import simd
from fastfs._kernels.simd import (
    LANES,
    SQUARE,
    absolute,
    add,
    bits,
    both,
    convert,
    equal,
    item,
    less,
    load,
    load_row,
    mul,
    splat,
    store,
    sub,
    transpose,
    unequal,
    where,
)

TILE = 64  # a tile holds TILE x TILE distances; one row of it makes a 64-bit mask
STRIP = 128  # words of a panel that are packed together, in the cache
COARSE_TOP = 4095  # 16 such numbers add up inside 16 bits
COARSE_GAP = 0xC000  # a missing number: as a signed value it is far from every real one


class Panels(NamedTuple):
    """Numeric columns. A distance is ``offsets[i] + offsets[j] + unit * sum of terms``."""

    words: np.ndarray  # (panels, words, LANES) float32
    offsets: np.ndarray  # per row, float32
    unit: np.float32
    run: int  # words summed in registers before they are added to the tile


class Minima(Panels):
    """float32, for |a - b| = a + b - 2 min(a, b): two operations in place of three."""


class CoarseMinima(Panels):
    """The same on 12-bit numbers, twice as many to a register. Fit only for screening."""


class GappedDiffs(Panels):
    """float32 with NaN, for |a - b| where both are present."""


class CoarseGappedDiffs(Panels):
    """The same on 12-bit numbers."""


class Squares(Panels):
    """float32, for (a - b)^2."""


class GappedSquares(Panels):
    """float32 with NaN, for (a - b)^2 where both are present."""


class Planes(NamedTuple):
    """Nominal columns in groups of 32: a word per bit of their codes, then one for presence."""

    words: np.ndarray  # (panels, words, LANES) uint32
    starts: np.ndarray  # each group's first word, and the end
    gapped: bool  # the presence words are there


class NoPlanes(NamedTuple):
    """Stands where a table has no such columns, and spares it the compiling of their kernels."""

    n_groups: int = 0


class DenseRows(NamedTuple):
    """Rows of a dense table. A tile's value is within ``slack[i] + relative * d`` of the truth."""

    ids: np.ndarray  # each packed row's index in the table
    slack: np.ndarray
    relative: float
    squared: bool
    n_columns: int  # that vary; with gaps, distances are rescaled to this many
    gap_diff: float
    panels: Panels
    planes: Planes | NoPlanes
    presence: Planes | NoPlanes  # presence words alone, for the columns that have gaps
    n_whole: int  # columns without gaps
    values: np.ndarray  # the table's numeric columns, for exact distances
    scale: np.ndarray


class SparseRows(NamedTuple):
    """Rows of a sparse table, scaled so that a column's diff is min(|a - b|, 1)."""

    ids: np.ndarray
    slack: np.ndarray
    relative: float
    squared: bool
    euclidean: bool  # a shared column then adds just -2 a b
    n_columns: int
    gap_diff: float
    indptr: np.ndarray  # CSR, in packed order
    indices: np.ndarray
    data: np.ndarray
    norms: np.ndarray  # each row's distance to the zero row
    n_missing: np.ndarray
    tile_starts: np.ndarray  # per TILE rows: where their columns start in ``columns``
    columns: np.ndarray  # the columns that those rows use, ascending
    column_starts: np.ndarray  # where each such column's entries start in ``lanes`` and ``cells``
    lanes: np.ndarray  # row within the tile
    cells: np.ndarray


@helper
def rescale_distance(distance: float, compared: float, n_columns: int, gap_diff: float) -> float:
    """Extend a distance to the columns left out: by ``gap_diff`` each or, if 0, in proportion."""
    if gap_diff:
        return distance + (n_columns - compared) * gap_diff
    return distance * n_columns / compared if compared else float(n_columns)


@inline
def scaled_cells(values: Any, i: int, j: int, centre: Any, scale: Any) -> Any:
    """SQUARE cells of a row, 0 past its end. ``centre`` and ``scale`` are padded with zeros."""
    zeros = splat(0.0, SQUARE)
    cells = load_row(values, i, j, zeros, 0.0)
    cells = mul(sub(cells, load(centre, j, zeros)), load(scale, j, zeros))
    inside = less(simd.lane_numbers(zeros), splat(np.int32(values.shape[1] - j), zeros))
    return where(inside, cells, zeros)


@kernel
def pack_numbers(
    values: np.ndarray,
    ids: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    coarse: bool,
    words: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    shorts: np.ndarray,
) -> None:
    """Write ``(values[ids] - centre) * scale`` as panels, with each row's sum and sum of |.|.

    A strip of a panel is first made row by row, in the (LANES, STRIP) float32 scratch ``rows``.
    ``shorts`` is the same memory as uint16.
    """
    n_words, per_word = words.shape[1], 2 if coarse else 1
    for top in range(0, len(ids), LANES):
        count = min(LANES, len(ids) - top)
        for first in range(0, n_words, STRIP):
            start, width = first * per_word, min(STRIP, n_words - first)
            for r in range(count):
                i, total, size = top + r, splat(0.0, SQUARE), splat(0.0, SQUARE)
                for j in range(0, width * per_word, SQUARE):
                    cells = scaled_cells(values, item(ids, i), start + j, centre, scale)
                    if coarse:
                        cells = where(equal(cells, cells), cells, splat(float(COARSE_GAP), cells))
                        levels = convert(add(cells, splat(0.5, cells)), np.int32)
                        store(shorts, 2 * r * STRIP + j, convert(levels, np.uint16))
                        total = add(total, convert(levels, np.float64))
                    else:
                        numbers = convert(cells, np.float32)
                        store(rows, r * STRIP + j, numbers)
                        cells = convert(numbers, np.float64)
                        total, size = add(total, cells), add(size, absolute(cells))
                sums[i] += simd.total(total)
                sizes[i] += simd.total(size)
            at = top * n_words + first * LANES
            for r in range(0, count, SQUARE):
                whole = width - width % SQUARE if r + SQUARE <= count else 0
                for j in range(0, whole, SQUARE):
                    transpose(rows, r * STRIP + j, STRIP, words, at + j * LANES + r, LANES)
                for lane in range(r, min(r + SQUARE, count)):
                    for j in range(whole, width):
                        store(words, at + j * LANES + lane, load(rows, lane * STRIP + j, 1))


@kernel
def pack_planes(
    codes: np.ndarray, ids: np.ndarray, missing: int, planes: Planes, first_group: int
) -> None:
    """Write ``codes[ids]``, whose width is a multiple of 32, as bit planes."""
    code = codes.dtype.type
    for i in range(len(ids)):
        out, lane = planes.words[i // LANES], i % LANES
        for group in range(codes.shape[1] // 32):
            cells = load(codes, ids[i] * codes.shape[1] + 32 * group, 32)
            start, stop = planes.starts[first_group + group], planes.starts[first_group + group + 1]
            for bit in range(stop - start - planes.gapped):
                mask = splat(code(1 << bit), 32)
                out[start + bit, lane] = bits(equal(both(cells, mask), mask))
            if planes.gapped:
                out[stop - 1, lane] = bits(unequal(cells, splat(code(missing), 32)))
