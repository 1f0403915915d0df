"""Sums and cross-products of rows, taken about a nearby point so that nothing cancels."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, inline, kernel, scalar
from fastfs._kernels.products import DEPTH, add_panel_products, mirror
from fastfs._kernels.simd import (
    WIDTH,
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

_STREAMS = 8  # long rows that are read side by side, with their sums in registers


class Source(NamedTuple):
    """Rows of X from ``first`` on. ``roots`` are those of the weights.

    ``extra`` is one more column, or empty.
    """

    X: np.ndarray
    first: int
    codes: np.ndarray
    weights: np.ndarray
    roots: np.ndarray
    extra: np.ndarray


class Running(NamedTuple):
    """Per class: its weight so far, a point near its mean, and sums about that point."""

    weights: np.ndarray
    shifts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


@kernel
def shift_by_heaviest(source: Source, heaviest: np.ndarray, shifts: np.ndarray) -> None:
    """A light row may be any distance from its class, at no cost in variance. The heaviest cannot.

    ``heaviest`` has a zero for each class.
    """
    X, first, codes, weights, _, extra = source
    for row in range(len(codes)):
        heaviest[codes[row]] = max(heaviest[codes[row]], weights[row])
    for row in range(len(codes)):
        code = codes[row]
        if weights[row] == heaviest[code]:
            heaviest[code] = -1
            for j in range(X.shape[1] + (len(extra) > 0)):
                shifts[code, j] = X[first + row, j] if j < X.shape[1] else extra[row]


@inline
def _shifted(source: Source, row: int, j: int, shift: Any, edge: bool) -> Any:
    """A register's width of a row, less the shift and times the root of its weight."""
    if edge:
        spare = item(source.extra, row) if len(source.extra) else 0.0
        cells = load_row(source.X, source.first + row, j, WIDTH, spare)
    else:
        cells = load_row(source.X, source.first + row, j, WIDTH, None)
    return mul(sub(cells, shift), splat(item(source.roots, row), WIDTH))


@inline
def _add_run(
    source: Source,
    rows: Any,
    start: int,
    count: int,
    j: int,
    running: Running,
    panels: Any,
    edge: bool,
) -> None:
    """For ``count`` rows of one class, and a register's width of columns."""
    at = item(source.codes, item(rows, start)) * running.sums.shape[1] + j
    shift, sums = load(running.shifts, at, WIDTH), load(running.sums, at, WIDTH)
    squares, lanes = splat(0.0, WIDTH), lanes_of(panels)
    top = j * (DEPTH + 1) - (j & (lanes - WIDTH)) * DEPTH  # a float32 panel takes two such runs
    for r in range(count):
        row = item(rows, start + r)
        cells = _shifted(source, row, j, shift, edge)
        sums = add(sums, mul(cells, splat(item(source.roots, row), WIDTH)))
        if len(running.squares):
            squares = add(squares, mul(cells, cells))
        else:
            store(panels, top + (start + r) * lanes, convert(cells, panels.dtype))
    store(running.sums, at, sums)
    if len(running.squares):
        store(running.squares, at, add(load(running.squares, at, WIDTH), squares))


@helper
def _add_chunk(source: Source, rows: np.ndarray, running: Running, panels: np.ndarray) -> None:
    """Add up to DEPTH rows to the sums, and then either to the squares or to the ``panels``."""
    X, first, codes, weights, _, extra = source
    p, one_class = X.shape[1], True
    for row in rows:
        running.weights[codes[row]] += weights[row]
        one_class &= codes[row] == codes[rows[0]]
    whole = p - p % WIDTH
    by_column = X.strides[0] < X.strides[1]
    if by_column or (one_class and len(rows) <= _STREAMS):
        for j in range(0, whole, WIDTH):
            if by_column:  # the hardware cannot guess the jump to the next columns
                for column in range(j + WIDTH, j + 2 * WIDTH):
                    ahead = column * X.strides[1] + (first + rows[0]) * X.strides[0]
                    for offset in range(0, len(rows) * X.itemsize, 64):
                        prefetch(X, ahead + offset)
            if one_class:
                _add_run(source, rows, 0, len(rows), j, running, panels, False)
            else:
                for r in range(len(rows)):
                    _add_run(source, rows, r, 1, j, running, panels, False)
    else:
        for r in range(len(rows)):
            for j in range(0, whole, WIDTH):
                _add_run(source, rows, r, 1, j, running, panels, False)
    if whole < p or len(extra):
        run = len(rows) if one_class else 1
        for r in range(0, len(rows), run):
            _add_run(source, rows, r, run, whole, running, panels, True)


@helper
def _cache_lines(X: np.ndarray, first: int, rows: np.ndarray, out: np.ndarray) -> int:
    """List the offsets in X of these rows' cache lines, while ``out`` has room, and count them."""
    down, across, count = X.strides[0], X.strides[1], 0
    if len(rows):
        by_column = down < across
        length = (rows[-1] - rows[0]) * down if by_column else (X.shape[1] - 1) * across
        for run in range(X.shape[1] if by_column else len(rows)):
            start = (
                (first + rows[0]) * down + run * across if by_column else (first + rows[run]) * down
            )
            lines = out[count : count + max(length, 0) // 64 + 1]
            for line in range(len(lines)):
                lines[line] = start + 64 * line
            count += len(lines)
    return count


@kernel
def add_rows(source: Source, rows: np.ndarray, running: Running, chunks: np.ndarray) -> None:
    """Add rows to the running sums. Unless it keeps squares, they are left packed in ``chunks``."""
    X = source.X
    long_rows = len(running.squares) > 0 and X.strides[0] > X.strides[1] and X.shape[1] >= 512
    height = _STREAMS if long_rows else DEPTH
    for top in range(0, len(rows), height):
        panels = chunks[0 if len(running.squares) else top // DEPTH]
        _add_chunk(source, rows[top : top + height], running, panels)


@kernel
def write_products(
    source: Source,
    running: Running,
    panels: Any,
    places: Any,
    lines: Any,
    lower: Any,
    offset: Any,
    first: int,
    out: Any,
) -> None:
    """Add rows to the running sums, and put their products in ``out``.

    It has a matrix for each class from ``first`` on, taken about the class's mean. If ``first``
    is -1, it has one for all classes, taken about their shifts. ``lower`` starts as zeros.
    """
    n, p = len(source.codes), out.shape[1]
    blank = register_of(lower)
    for code in range(first, first + len(out)):
        count = np.uint64(0)
        for row in range(n):
            places[count] = row
            count += np.uint64((code < 0) | (item(source.codes, row) == code))
        for at in range(0, lower.size if code > first else 0, lanes_of(lower)):
            store(lower, at, blank)
        rows = places[:count]
        for top in range(0, len(rows), DEPTH):
            some, ahead = rows[top : top + DEPTH], rows[top + DEPTH : top + 2 * DEPTH]
            _add_chunk(source, some, running, panels)
            n_lines = _cache_lines(source.X, source.first, ahead, lines)
            add_panel_products(panels, len(some), p, (0, p), lower, source.X, lines[:n_lines])
        weight = running.weights[code]
        for j in range(p):
            offset[j] = running.sums[code, j] / np.sqrt(weight) if code >= 0 and weight else 0.0
        mirror(lower, offset, (0, len(lower)), out[code - first])


@kernel
def add_leading_products(
    source: Source, rows: Any, running: Running, panels: Any, lines: Any, swaps: Any, lower: Any
) -> None:
    """Add rows to the running sums, and their products to as many groups as ``lower`` has.

    Packed column j first changes places with column ``swaps[j]``, for each j in turn.
    """
    p = source.X.shape[1] + (len(source.extra) > 0)
    for top in range(0, len(rows), DEPTH):
        some, ahead = rows[top : top + DEPTH], rows[top + DEPTH : top + 2 * DEPTH]
        _add_chunk(source, some, running, panels)
        for j in range(len(swaps)):
            here, there = panels[j // WIDTH], panels[swaps[j] // WIDTH]
            a, b = j % WIDTH, swaps[j] % WIDTH
            for r in range(len(some)):
                here[r, a], there[r, b] = there[r, b], here[r, a]
        n_lines = _cache_lines(source.X, source.first, ahead, lines)
        groups = 0, len(lower)
        add_panel_products(panels, len(some), p, groups, lower, source.X, lines[:n_lines])


@kernel
def settle(running: Running, means: Any, offsets: Any, squares: Any) -> float:
    """Write the means, and their offsets from the shifts times the root of the weight.

    ``squares`` is given the variances' sums, if they were kept, and else holds flat matrices.
    Return the sum of all the squares, which no product exceeds.
    """
    p, total = means.shape[1], 0.0
    for code in range(len(means)):
        weight = running.weights[code] or 1.0
        for j in range(p):
            step = running.sums[code, j] / weight
            means[code, j] = running.shifts[code, j] + step
            offsets[code, j] = step * np.sqrt(weight)
            if len(running.squares):
                squares[code, j] = running.squares[code, j] - offsets[code, j] ** 2
    for code in range(len(squares)):
        for j in range(p):
            total += squares[code, j if len(running.squares) else j * (p + 1)]
    return total


@kernel
def sparse_sums(X: Any, by_row: bool, codes: Any, weights: Any, centres: Any, out: Any) -> None:
    """Per class and column, over the stored entries: weight, sum and squares about ``centres``.

    ``X`` is the (indptr, indices, data) of CSR or CSC, and ``out`` is (classes * p, 3).
    """
    indptr, indices, data = X
    p = centres.shape[1]
    for line in range(len(indptr) - 1):
        if by_row or len(centres) > 1:
            for e in range(indptr[line], indptr[line + 1]):
                row, j = (
                    (line, np.intp(item(indices, e)))
                    if by_row
                    else (np.intp(item(indices, e)), line)
                )
                at, weight = np.uint64(item(codes, row) * p + j), item(weights, row)
                deviation = item(data, e) - item(centres, at)
                out[at, 0] += weight
                out[at, 1] += weight * deviation
                out[at, 2] += weight * deviation * deviation
            continue
        out[line, 0], out[line, 1], out[line, 2] = _column_sums(X, line, weights, centres[0, line])


@scalar
def _column_sums(X: Any, j: int, weights: Any, centre: float) -> tuple[float, float, float]:
    """In the rows' order, so that a full column's weight equals the class's to the bit."""
    indptr, indices, data = X
    count = total = square = 0.0
    for e in range(indptr[j], indptr[j + 1]):
        weight, deviation = item(weights, item(indices, e)), item(data, e) - centre
        count += weight
        total += weight * deviation
        square += weight * deviation * deviation
    return count, total, square


@kernel
def column_sums(columns: Any, weights: Any, anchor: int, sums: Any, squares: Any) -> None:
    """For one class whose columns each lie in one piece: weighted sums about the ``anchor`` row."""
    for j in range(len(columns)):
        cells, shift, total, square = columns[j], np.float64(columns[j, anchor]), 0.0, 0.0
        for i in range(len(cells)):
            total += weights[i] * (cells[i] - shift)
            square += weights[i] * (cells[i] - shift) ** 2
        sums[j, 0], sums[j, 1], squares[j] = shift, total, square
