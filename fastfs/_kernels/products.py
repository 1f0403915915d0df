"""The symmetric product ``B.T @ B``, on panels of columns that are one register wide."""

from typing import Any

import numpy as np

from fastfs._core.jit import helper, inline, kernel
from fastfs._kernels.simd import (
    LANES,
    add,
    convert,
    item,
    lanes_of,
    load,
    load_row,
    mul,
    prefetch,
    register_of,
    splat,
    store,
    sub,
)

DEPTH = 128  # rows in a panel: three panels then fit in the first-level cache
GROUP = 3  # panels in a tile, whose sums fill three quarters of the registers
_TILE_ROWS = LANES // 4


@inline
def _add_times(sums: Any, panels: np.ndarray, at: int, others: Any) -> Any:
    factor = splat(item(panels, at), others[0])
    return (
        add(sums[0], mul(factor, others[0])),
        add(sums[1], mul(factor, others[1])),
        add(sums[2], mul(factor, others[2])),
    )


@inline
def _add_four(sums: Any, panels: np.ndarray, at: int, others: Any) -> Any:
    return (
        _add_times(sums[0], panels, at, others),
        _add_times(sums[1], panels, at + 1, others),
        _add_times(sums[2], panels, at + 2, others),
        _add_times(sums[3], panels, at + 3, others),
    )


@inline
def _store_row(sums: Any, products: np.ndarray, at: int, lanes: int, n_panels: int) -> None:
    store(products, at, add(load(products, at, sums[0]), sums[0]))
    if n_panels > 1:
        store(products, at + lanes, add(load(products, at + lanes, sums[0]), sums[1]))
    if n_panels > 2:
        store(products, at + 2 * lanes, add(load(products, at + 2 * lanes, sums[0]), sums[2]))


@inline
def _store_four(sums: Any, products: np.ndarray, at: int, lanes: int, n_panels: int) -> None:
    _store_row(sums[0], products, at, lanes, n_panels)
    _store_row(sums[1], products, at + GROUP * lanes, lanes, n_panels)
    _store_row(sums[2], products, at + 2 * GROUP * lanes, lanes, n_panels)
    _store_row(sums[3], products, at + 3 * GROUP * lanes, lanes, n_panels)


@inline
def _add_tile(
    panels: np.ndarray, n_rows: int, i: int, j: int, n_panels: int, products: np.ndarray
) -> None:
    """``n_panels`` is a constant, so the compiler drops the sums that are never stored."""
    zero = register_of(panels)
    lanes = lanes_of(panels)
    step = panels.shape[1] * lanes
    own, first = i // lanes * step + i % lanes, j // lanes * step
    second, third = first + step * (n_panels > 1), first + 2 * step * (n_panels > 2)
    blank = (zero, zero, zero)
    upper = lower = (blank, blank, blank, blank)
    for row in range(0, n_rows * lanes, lanes):
        others = (
            load(panels, first + row, zero),
            load(panels, second + row, zero),
            load(panels, third + row, zero),
        )
        upper = _add_four(upper, panels, own + row, others)
        lower = _add_four(lower, panels, own + row + 4, others)
    at = i * GROUP * lanes
    _store_four(upper, products, at, lanes, n_panels)
    if _TILE_ROWS == 8:
        _store_four(lower, products, at + 4 * GROUP * lanes, lanes, n_panels)


@helper
def add_panel_products(
    panels: np.ndarray, n_rows: int, p: int, groups: Any, products: np.ndarray, X: Any, ahead: Any
) -> None:
    """Add to a range of groups of the lower triangle, held as (group, row, column in the group).

    Where ``products`` has room for one group only, that stands for whichever is asked for.
    The bytes of X at the offsets ``ahead`` are fetched meanwhile, so that no time goes on waiting.
    """
    lanes = panels.shape[2]
    wide = min((groups[1] - groups[0]) * GROUP * lanes, p)
    fetched, each = 0, len(ahead) * 2 * GROUP * lanes * _TILE_ROWS // (wide * (2 * p - wide)) + 1
    for j in range(groups[0] * GROUP * lanes, min(groups[1] * GROUP * lanes, p), GROUP * lanes):
        strip = products[j // (GROUP * lanes) % len(products)]
        for i in range(j, p, _TILE_ROWS):
            for offset in ahead[fetched : fetched + each]:
                prefetch(X, offset)
            fetched += each
            if i < j + lanes:  # beside the diagonal, fewer panels are needed
                _add_tile(panels, n_rows, i, j, 1, strip)
            elif i < j + 2 * lanes:
                _add_tile(panels, n_rows, i, j, 2, strip)
            else:
                _add_tile(panels, n_rows, i, j, GROUP, strip)


@kernel
def add_products(
    chunks: np.ndarray, n_rows: int, p: int, groups: Any, products: np.ndarray
) -> None:
    """The same for any number of rows, packed by :func:`pack_chunks`."""
    nothing = chunks.view(np.int64)[0, 0, 0, :0]
    for top in range(0, n_rows, DEPTH):
        panels = chunks[top // DEPTH]
        add_panel_products(panels, min(DEPTH, n_rows - top), p, groups, products, panels, nothing)


@kernel
def pack_chunks(
    B: np.ndarray, shifts: np.ndarray, first: int, start: int, stop: int, chunks: np.ndarray
) -> None:
    """Put rows ``start:stop`` of ``B[first:]``, each less its shift, in ``chunks`` of panels."""
    like, lanes = register_of(chunks), chunks.shape[3]
    height = DEPTH if B.strides[0] < B.strides[1] else 8
    for top in range(start, stop, height):
        panels = chunks[top // DEPTH]
        for j in range(0, B.shape[1], lanes):
            for i in range(top, min(top + height, stop)):
                if j + lanes <= B.shape[1]:
                    cells = load_row(B, first + i, j, like, None)
                else:
                    cells = load_row(B, first + i, j, like, 0.0)
                cells = convert(sub(cells, splat(item(shifts, first + i), like)), chunks.dtype)
                store(panels, j * (DEPTH + 1) + i % DEPTH * lanes, cells)


@kernel
def pack_and_add(B: np.ndarray, shifts: np.ndarray, chunks: np.ndarray, products: Any) -> None:
    """Both steps for all of B, a few chunks at a time. Threads then need not wait for the GIL."""
    for top in range(0, len(B), DEPTH * len(chunks)):
        count = min(DEPTH * len(chunks), len(B) - top)
        pack_chunks(B, shifts, top, np.intp(0), count, chunks)
        add_products(chunks, count, B.shape[1], (np.intp(0), len(products)), products)


@kernel
def mirror(lower: np.ndarray, less: np.ndarray, groups: Any, out: np.ndarray) -> None:
    """Write a range of the lower triangle's groups to both sides of ``out``, minus less less'."""
    p, width = len(out), lower.shape[2]
    for left in range(groups[0] * width, groups[1] * width, width):
        group, count = lower[left // width % len(lower)], min(width, p - left)
        theirs = less[left:]
        for top in range(left, p, 64):
            bottom = min(top + 64, p)
            for i in range(top, bottom):
                row = out[i, left : left + count]
                for j in range(count):
                    row[j] = group[i, j] - less[i] * theirs[j]
            for j in range(count):  # second, as it overwrites what lay above the diagonal
                first = max(top, left + j)
                source, row = group[first:bottom, j], out[left + j, first:bottom]
                ours = less[first:]
                for i in range(len(row)):
                    row[i] = source[i] - ours[i] * theirs[j]
