"""Solves with a Cholesky factor that is held as fronts, for SIDES right-hand sides at once."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import add, item, load, mul, prefetch, splat, store, sub

SIDES = 4
_BLOCK = 4  # columns that go down a panel together
_LEAD = 4096  # bytes; the columns are too short for the hardware to follow


class Panels(NamedTuple):
    """As ``Fronts`` has them. Front f's panel starts at ``cells[starts[f]]``."""

    firsts: np.ndarray
    row_starts: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    cells: np.ndarray


@inline
def _row(x: Any, row: int) -> Any:
    return load(x, SIDES * row, SIDES)


@inline
def _times(cells: Any, at: int, sides: Any) -> Any:
    return mul(splat(item(cells, at), SIDES), sides)


@inline
def _block(factor: Panels, front: int, j: int) -> Any:
    """From the front's column j: its first row, its count of columns, the rows from there down,
    and where each column's cells for those rows start. Missing columns repeat the last.
    """
    first, top = factor.firsts[front] + j, factor.row_starts[front]
    height = factor.row_starts[front + 1] - top
    count = min(factor.firsts[front + 1] - first, _BLOCK)
    at = factor.starts[front] + j * height + j
    last = at + (count - 1) * height
    columns = at, min(at + height, last), min(at + 2 * height, last), last
    return first, count, top + j, height - j, columns


@inline
def _forward(factor: Panels, front: int, j: int, x: Any) -> None:
    (first, count, top, height, columns), cells = _block(factor, front, j), factor.cells
    for k in range(count):
        solved = mul(_row(x, first + k), splat(1 / cells[columns[k] + k], SIDES))
        store(x, SIDES * (first + k), solved)
        for i in range(k + 1, count):
            rest = sub(_row(x, first + i), _times(cells, columns[k] + i, solved))
            store(x, SIDES * (first + i), rest)
    a, zero = _row(x, first), splat(0.0, SIDES)
    b = _row(x, first + 1) if count > 1 else zero
    c = _row(x, first + 2) if count > 2 else zero
    d = _row(x, first + 3) if count > 3 else zero
    for i in range(count, height):
        prefetch(cells, 8 * (columns[3] + height + _BLOCK * i) + _LEAD)
        row = item(factor.rows, top + i)
        rest = sub(_row(x, row), _times(cells, columns[0] + i, a))
        rest = sub(sub(rest, _times(cells, columns[1] + i, b)), _times(cells, columns[2] + i, c))
        store(x, SIDES * row, sub(rest, _times(cells, columns[3] + i, d)))


@inline
def _backward(factor: Panels, front: int, j: int, x: Any) -> None:
    (first, count, top, height, columns), cells = _block(factor, front, j), factor.cells
    a = b = c = d = splat(0.0, SIDES)
    for i in range(count, height):
        prefetch(cells, 8 * (columns[0] - _BLOCK * (height - i)) - _LEAD)
        known = _row(x, item(factor.rows, top + i))
        a = add(a, _times(cells, columns[0] + i, known))
        b = add(b, _times(cells, columns[1] + i, known))
        c = add(c, _times(cells, columns[2] + i, known))
        d = add(d, _times(cells, columns[3] + i, known))
    for k in range(count - 1, -1, -1):
        rest = sub(_row(x, first + k), (a, b, c, d)[k])
        for i in range(k + 1, count):
            rest = sub(rest, _times(cells, columns[k] + i, _row(x, first + i)))
        store(x, SIDES * (first + k), mul(rest, splat(1 / cells[columns[k] + k], SIDES)))


@kernel
def substitute(factor: Panels, places: Any, sides: Any, x: Any, out: Any) -> None:
    """Solve for each row of ``sides``, whose cell i belongs to the factor's row ``places[i]``.

    ``x`` is room of shape (n, SIDES), and starts as zeros.
    """
    for i in range(len(places)):
        for side in range(len(sides)):
            x[places[i], side] = sides[side, i]
    n_fronts = len(factor.firsts) - 1
    for front in range(n_fronts):
        for j in range(0, factor.firsts[front + 1] - factor.firsts[front], _BLOCK):
            _forward(factor, front, j, x)
    for front in range(n_fronts - 1, -1, -1):
        last = factor.firsts[front + 1] - factor.firsts[front] - 1
        for j in range(last - last % _BLOCK, -1, -_BLOCK):
            _backward(factor, front, j, x)
    for i in range(len(places)):
        for side in range(len(sides)):
            out[side, i] = x[places[i], side]
