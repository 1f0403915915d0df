"""Rows of any dtype, centred and multiplied by a few columns in one pass."""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import (
    WIDTH,
    add,
    item,
    load,
    load_row,
    mul,
    splat,
    store,
    sub,
    total,
)

_SIDE_BY_SIDE = 16  # long rows that are read at once


@inline
def add_times_four(sums: Any, cells: Any, factors: Any) -> Any:
    return (
        add(sums[0], mul(cells, factors[0])),
        add(sums[1], mul(cells, factors[1])),
        add(sums[2], mul(cells, factors[2])),
        add(sums[3], mul(cells, factors[3])),
    )


@inline
def _step(X: Any, rows: Any, j: int, spare: Any, centre: Any, VT: Any, at: Any, sums: Any) -> Any:
    shift = load(centre, j, WIDTH)
    factors = (
        load(VT, at[0] + j, WIDTH),
        load(VT, at[1] + j, WIDTH),
        load(VT, at[2] + j, WIDTH),
        load(VT, at[3] + j, WIDTH),
    )
    return (
        add_times_four(sums[0], sub(load_row(X, rows[0], j, WIDTH, spare), shift), factors),
        add_times_four(sums[1], sub(load_row(X, rows[1], j, WIDTH, spare), shift), factors),
        add_times_four(sums[2], sub(load_row(X, rows[2], j, WIDTH, spare), shift), factors),
        add_times_four(sums[3], sub(load_row(X, rows[3], j, WIDTH, spare), shift), factors),
    )


@inline
def _four_rows(X: Any, rows: Any, centre: Any, VT: Any, k: int, several: bool, out: Any) -> None:
    """Outputs from k on: four if ``several``, a constant, so that unused sums are dropped."""
    p, last, zero = X.shape[1], len(VT) - 1, splat(0.0, WIDTH)
    outputs = k, min(k + 1, last), min(k + 2, last), min(k + 3, last)
    at = (
        k * len(centre),
        outputs[1] * len(centre),
        outputs[2] * len(centre),
        outputs[3] * len(centre),
    )
    blank = zero, zero, zero, zero
    sums = blank, blank, blank, blank
    for j in range(0, p - WIDTH + 1, WIDTH):
        sums = _step(X, rows, j, None, centre, VT, at, sums)
    if p % WIDTH:
        sums = _step(X, rows, p - p % WIDTH, 0.0, centre, VT, at, sums)
    for r in range(4):
        out[rows[r], k] = total(sums[r][0])
        if several:
            for c in range(1, 4):
                out[rows[r], outputs[c]] = total(sums[r][c])


@kernel
def project_long_rows(
    X: np.ndarray, start: int, stop: int, centre: np.ndarray, VT: np.ndarray, out: np.ndarray
) -> None:
    """``out = (X - centre) @ V``, for some rows. ``centre`` and V.T are padded to registers."""
    for i in range(start, stop, 4):
        rows = i, min(i + 1, stop - 1), min(i + 2, stop - 1), min(i + 3, stop - 1)
        for k in range(0, len(VT) - 1, 4):
            _four_rows(X, rows, centre, VT, k, True, out)
        if len(VT) % 4 == 1:
            _four_rows(X, rows, centre, VT, len(VT) - 1, False, out)


@kernel
def combine_centred(
    X: Any, start: int, stop: int, centres: Any, codes: Any, U: Any, out: Any
) -> None:
    """Add ``U.T @ (X - centres[codes])`` to ``out``, for a range of the columns of a row-major X.

    U has a multiple of 4 columns. ``centres`` and ``out`` are padded to whole registers.
    """
    step, zero = out.shape[1], splat(0.0, WIDTH)
    for top in range(0, len(X), _SIDE_BY_SIDE):
        for j in range(start, stop, WIDTH):
            whole = j + WIDTH <= X.shape[1]
            for k in range(0, len(out), 4):
                a = b = c = d = zero
                for i in range(top, min(top + _SIDE_BY_SIDE, len(X))):
                    centre = load(centres, item(codes, i) * step + j, zero)
                    cells = load_row(X, i, j, zero, None) if whole else load_row(X, i, j, zero, 0.0)
                    cells, at = sub(cells, centre), i * len(out) + k
                    a = add(a, mul(cells, splat(item(U, at), zero)))
                    b = add(b, mul(cells, splat(item(U, at + 1), zero)))
                    c = add(c, mul(cells, splat(item(U, at + 2), zero)))
                    d = add(d, mul(cells, splat(item(U, at + 3), zero)))
                at = k * step + j
                for sums in (a, b, c, d):
                    store(out, at, add(load(out, at, zero), sums))
                    at += step


@kernel
def add_normal_product(X: Any, centre: Any, v: Any, plus: Any, weights: Any, out: Any) -> None:
    """Add ``Z.T @ (weights * (Z @ v + plus))`` to ``out``, with Z = X - centre, in one pass.

    Each row is read from memory while the one before it is added from the cache.
    """
    factor = 0.0
    for i in range(len(X) + 1):
        row, last, along = X[min(i, len(X) - 1)], X[max(i - 1, 0)], 0.0
        for j in range(len(v)):
            along += (row[j] - centre[j]) * v[j]
            out[j] += (last[j] - centre[j]) * factor
        if i < len(X):
            factor = weights[i] * (along + plus[i])


@kernel
def add_normal_product_by_columns(
    columns: Any, first: int, centre: Any, v: Any, plus: Any, weights: Any, out: Any
) -> None:
    """The same for the rows from ``first`` on of a column-major X. It uses up ``plus``."""
    for j in range(len(v)):
        cells, shift, factor = columns[j, first:], centre[j], v[j]
        for i in range(len(plus)):
            plus[i] += (cells[i] - shift) * factor
    for i in range(len(plus)):
        plus[i] *= weights[i]
    for j in range(len(v) - 1, -1, -1):  # the last are still in the cache
        cells, shift, along = columns[j, first:], centre[j], 0.0
        for i in range(len(plus)):
            along += (cells[i] - shift) * plus[i]
        out[j] += along
