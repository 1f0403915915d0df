"""Z.T @ (Z @ V) for four vectors, in one read of Z and in V's precision."""

from typing import Any

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import (
    REGISTER_BYTES,
    add,
    convert,
    item,
    lanes_of,
    load,
    mul,
    prefetch,
    register_of,
    splat,
    store,
    sub,
    total,
)

BAND = 12  # lines, which stay in the cache from one product to the other
_STRIP_BYTES = 3072  # of a line; that much of V stays in the nearest cache
_PACE = 3 * REGISTER_BYTES // 2  # each of the two products fetches half of the next band


@inline
def _cells(lines: Any, centre: Any, i: int, j: int, like: Any) -> Any:
    shift = load(centre, j, like) if centre.ndim == 1 else splat(item(centre, i), like)
    return sub(convert(load(lines, i * lines.shape[1] + j, like), centre.dtype), shift)


@inline
def _add_times(sums: Any, cells: Any, factor: Any) -> Any:
    return (
        add(sums[0], mul(cells[0], factor)),
        add(sums[1], mul(cells[1], factor)),
        add(sums[2], mul(cells[2], factor)),
    )


@inline
def _add_times_four(sums: Any, cells: Any, factors: Any) -> Any:
    return (
        _add_times(sums[0], cells, factors[0]),
        _add_times(sums[1], cells, factors[1]),
        _add_times(sums[2], cells, factors[2]),
        _add_times(sums[3], cells, factors[3]),
    )


@inline
def _project(lines: Any, centre: Any, top: int, VT: Any, along: Any, ahead: int) -> int:
    """``along`` becomes the band's products with V."""
    zero, lanes, step = register_of(VT), lanes_of(VT), VT.shape[1]
    blank, strip = (zero, zero, zero), _STRIP_BYTES // REGISTER_BYTES * lanes
    for at in range(0, along.size, lanes):
        store(along, at, zero)
    for left in range(0, lines.shape[1], strip):
        for r in range(0, BAND, 3):
            i, sums = top + r, (blank, blank, blank, blank)
            for j in range(left, min(left + strip, lines.shape[1]), lanes):
                prefetch(lines, ahead)
                prefetch(lines, ahead + _PACE // 2)
                ahead += _PACE
                cells = (
                    _cells(lines, centre, i, j, zero),
                    _cells(lines, centre, i + 1, j, zero),
                    _cells(lines, centre, i + 2, j, zero),
                )
                factors = (
                    load(VT, j, zero),
                    load(VT, step + j, zero),
                    load(VT, 2 * step + j, zero),
                    load(VT, 3 * step + j, zero),
                )
                sums = _add_times_four(sums, cells, factors)
            for c in range(4):
                for down in range(3):
                    along[r + down, c] += total(sums[c][down])
    return ahead


@inline
def _combine(lines: Any, centre: Any, top: int, along: Any, out: Any, ahead: int) -> None:
    zero, lanes = register_of(out), lanes_of(out)
    blank = zero, zero, zero
    for j in range(0, lines.shape[1], 3 * lanes):
        sums = blank, blank, blank, blank
        for r in range(len(along)):
            prefetch(lines, ahead)
            prefetch(lines, ahead + _PACE // 2)
            ahead += _PACE
            cells = (
                _cells(lines, centre, top + r, j, zero),
                _cells(lines, centre, top + r, j + lanes, zero),
                _cells(lines, centre, top + r, j + 2 * lanes, zero),
            )
            factors = (
                splat(item(along, 4 * r), zero),
                splat(item(along, 4 * r + 1), zero),
                splat(item(along, 4 * r + 2), zero),
                splat(item(along, 4 * r + 3), zero),
            )
            sums = _add_times_four(sums, cells, factors)
        for c in range(4):
            for across in range(3):
                at = c * out.shape[1] + j + across * lanes
                store(out, at, add(load(out, at, zero), sums[c][across]))


@kernel
def add_normal_products(
    lines: Any, centre: Any, start: int, stop: int, VT: Any, along: Any, out: Any
) -> None:
    """Add ``VT @ Z.T @ Z`` to ``out``, where Z is whole bands of ``lines - centre``.

    ``centre`` is a row or a column, and ``along`` is (BAND, 4) of room. VT, ``out`` and such a row
    are padded with zeros to a multiple of three registers. So much is read past a line's end.
    """
    for top in range(start, stop, BAND):
        ahead = _project(lines, centre, top, VT, along, (top + BAND) * lines.strides[0])
        _combine(lines, centre, top, along, out, ahead)
