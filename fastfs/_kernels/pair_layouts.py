"""How rows are laid out for the pair kernels, and the kernels that lay them out.

A panel holds LANES rows feature by feature, in 32-bit words, so one vector load reads one
feature of LANES rows. A word is one float32, two 12-bit numbers or one bit of 32 nominal columns.
"""

from typing import NamedTuple

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels.simd import LANES, bits, both, equal, load, splat, unequal

TILE = 64  # a tile holds TILE x TILE distances; one row of it makes a 64-bit mask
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


class DenseRows(NamedTuple):
    """Rows of a dense table. A tile's value is within ``slack[i] + relative * d`` of the truth."""

    ids: np.ndarray  # each packed row's index in the table
    slack: np.ndarray
    relative: float
    squared: bool
    n_columns: int  # that vary; with gaps, distances are rescaled to this many
    panels: Panels
    planes: Planes
    presence: Planes  # presence words alone, for the columns that have gaps
    n_whole: int  # columns without gaps
    values: np.ndarray  # the table's numeric columns, for exact distances
    scale: np.ndarray


class SparseRows(NamedTuple):
    """Rows of a sparse table, scaled so that a column's diff is min(|a - b|, 1)."""

    ids: np.ndarray
    slack: np.ndarray
    relative: float
    squared: bool
    n_columns: int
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
) -> None:
    """Write ``(values[ids] - centre) * scale`` as panels, with each row's sum and sum of |.|."""
    shorts = words.view(np.uint16)
    for start in range(0, values.shape[1], 128):  # a strip of a panel stays in the cache
        strip = slice(start, start + 128)
        shift, factor = centre[strip], scale[strip]
        for i in range(len(ids)):
            row, lane = values[ids[i], strip], np.uint64(i % LANES)
            row_sum = row_size = 0.0
            if coarse:
                out = shorts[i // LANES, start // 2 :]
                for j in range(np.uint64(len(row))):
                    value = (row[j] - shift[j]) * factor[j]
                    level = np.int32(value + 0.5) if value == value else np.int32(COARSE_GAP)
                    out[j >> np.uint64(1), lane + lane + (j & np.uint64(1))] = level
                    row_sum += level
            else:
                wide = words[i // LANES, start:]
                for j in range(np.uint64(len(row))):
                    number = np.float32((row[j] - shift[j]) * factor[j])
                    wide[j, lane] = number
                    row_sum += number
                    row_size += abs(number)
            sums[i] += row_sum
            sizes[i] += row_size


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
