"""A sparse matrix, as CSR's (indptr, indices, data), times a vector or a block of them.

Each product is of X less the rank-one matrix ``outer(left, right)``, which centres it.
An empty ``left`` stands for ones.
"""

from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel, scalar
from fastfs._kernels.simd import (
    add,
    item,
    lane_numbers,
    less,
    load,
    mul,
    splat,
    store_before,
    total,
    where,
)

_SHORT, _ROWS = 8, 256
TERMS = 5 * _ROWS + _SHORT


@scalar
def _row_times(X: Any, first: int, end: int, v: np.ndarray) -> float:
    _, indices, data = X
    a = b = c = d = 0.0
    e, last = first, end - 1
    while e + 3 < end:
        a += item(data, e) * item(v, item(indices, e))
        b += item(data, e + 1) * item(v, item(indices, e + 1))
        c += item(data, e + 2) * item(v, item(indices, e + 2))
        d += item(data, e + 3) * item(v, item(indices, e + 3))
        e += 4
    if end:  # cells past the row's end weigh 0, as a branch for them would be mispredicted
        i, j, k = min(e, last), min(e + 1, last), min(e + 2, last)
        a += item(data, i) * item(v, item(indices, i)) * (e < end)
        b += item(data, j) * item(v, item(indices, j)) * (e + 1 < end)
        c += item(data, k) * item(v, item(indices, k)) * (e + 2 < end)
    return (a + b) + (c + d)


@scalar
def _short_rows_times(X: Any, start: int, stop: int, v: Any, terms: Any, out: Any) -> None:
    """Every cell's term first, so that a row is one masked load, whatever its length."""
    indptr, indices, data = X
    top, zero = np.intp(item(indptr, start)), splat(0.0, _SHORT)
    for e in range(np.intp(item(indptr, stop)) - top):
        terms[e] = item(data, top + e) * item(v, item(indices, top + e))
    first = 0
    for row in range(start, stop):
        end = np.intp(item(indptr, row + 1)) - top
        inside = less(lane_numbers(zero), splat(np.int32(end - first), zero))
        found = total(where(inside, load(terms, first, zero), zero))
        if end - first > _SHORT:  # keeps the loop's set-up out of the common path
            for e in range(first + _SHORT, end):
                found += item(terms, e)
        out[np.uint64(row)], first = found, end


@kernel
def csr_times_vector(
    X: Any, start: int, stop: int, v: Any, left: Any, right: float, out: Any, terms: np.ndarray
) -> None:
    """``out[start:stop] = (X @ v - left * right)[start:stop]``, with TERMS cells of scratch."""
    for top in range(start, stop, _ROWS):
        bottom = min(top + _ROWS, stop)
        if item(X[0], bottom) - item(X[0], top) <= 5 * (bottom - top):
            _short_rows_times(X, top, bottom, v, terms, out)
        else:
            for row in range(top, bottom):
                out[row] = _row_times(X, np.intp(item(X[0], row)), np.intp(item(X[0], row + 1)), v)
        for row in range(np.uint64(top), np.uint64(bottom)):
            out[row] -= right * (left[row] if len(left) else 1.0)


@inline
def _times(
    X: Any, start: int, stop: int, V: Any, left: Any, right: Any, out: Any, lanes: Any
) -> None:
    indptr, indices, data = X
    width, k = V.shape[1], out.shape[1]
    for row in range(start, stop):
        share = splat(-item(left, row) if len(left) else -1.0, lanes)
        top, end = np.intp(item(indptr, row)), np.intp(item(indptr, row + 1))
        for first in range(0, width, 16 if width % 16 == 0 else 8):
            sums = mul(share, load(right, first, lanes))
            if end:  # as in _row_times, so that the shortest rows need no branch
                for e in (top, top + 1):
                    at = min(e, end - 1)
                    value = splat(np.float64(item(data, at)) * (e < end), lanes)
                    cells = load(V, item(indices, at) * width + first, lanes)
                    sums = add(sums, mul(value, cells))
            for e in range(top + 2, end):
                value = splat(np.float64(item(data, e)), lanes)
                sums = add(sums, mul(value, load(V, item(indices, e) * width + first, lanes)))
            store_before(out, row * k + first, sums, stop * k)


@kernel
def csr_times(
    X: Any, start: int, stop: int, V: np.ndarray, left: np.ndarray, right: Any, out: np.ndarray
) -> None:
    """The same for a V that is padded to 4 columns or a multiple of 8."""
    if V.shape[1] == 4:
        _times(X, start, stop, V, left, right, out, splat(0.0, 4))
    elif V.shape[1] % 16:
        _times(X, start, stop, V, left, right, out, splat(0.0, 8))
    else:
        _times(X, start, stop, V, left, right, out, splat(0.0, 16))


@kernel
def add_csr_times_csr(A: Any, B: Any, out: np.ndarray) -> None:
    """``out += A @ B``"""
    for i in range(len(out)):
        row = out[i]
        for e in range(A[0][i], A[0][i + 1]):
            inner, value = item(A[1], e), item(A[2], e)
            for f in range(item(B[0], inner), item(B[0], inner + 1)):
                row[np.uint64(item(B[1], f))] += value * item(B[2], f)


@kernel
def add_normal_product(
    X: Any, start: int, stop: int, v: np.ndarray, shift: float, weights: np.ndarray, out: np.ndarray
) -> None:
    """With u = weights * (X @ v - shift) on these rows, add X.T @ u and then sum(u) to ``out``."""
    indptr, indices, data = X
    sums = 0.0
    for row in range(start, stop):
        first, end = np.intp(item(indptr, row)), np.intp(item(indptr, row + 1))
        u = item(weights, row) * (_row_times(X, first, end, v) - shift)
        sums += u
        for e in range(first, end):
            out[np.uint64(item(indices, e))] += u * item(data, e)
    out[-1] += sums


@kernel
def count_columns(X: Any, start: int, stop: int, counts: np.ndarray) -> None:
    """Add the number of cells that these rows hold in each column."""
    for e in range(item(X[0], start), item(X[0], stop)):
        counts[np.uint64(item(X[1], e))] += 1


@kernel
def deal_to_columns(
    X: Any, start: int, stop: int, places: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> None:
    """Copy each cell of these rows to its column's next place."""
    indptr, indices, data = X
    for row in range(start, stop):
        for e in range(item(indptr, row), item(indptr, row + 1)):
            column = np.uint64(item(indices, e))
            place = np.uint64(places[column])
            places[column] += 1
            rows[place], values[place] = row, item(data, e)
