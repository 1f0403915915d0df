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
    where,
)
from fastfs._kernels.simd import total as lane_sum

SPAN = 16  # cells of a row that are summed at once
_SIDE = 32  # of a tile, whose mirror image stays in the cache
_RUN = 64  # rows, whose terms stay in the cache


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


@kernel
def csr_times_vector(
    X: Any, start: int, stop: int, v: np.ndarray, left: np.ndarray, right: float, out: np.ndarray
) -> None:
    """``out[start:stop] = (X @ v - left * right)[start:stop]``"""
    for row in range(start, stop):
        total = _row_times(X, np.intp(item(X[0], row)), np.intp(item(X[0], row + 1)), v)
        out[row] = total - right * (item(left, row) if len(left) else 1.0)


@kernel
def middling_rows_times_vector(
    X: Any, start: int, stop: int, v: Any, left: Any, right: float, out: Any, terms: np.ndarray
) -> None:
    """The same where most rows fit in a SPAN, so that their lengths mispredict no branch.

    ``terms`` has room for the cells of these rows, and a SPAN more.
    """
    indptr, zero = X[0], splat(0.0, SPAN)
    for first in range(start, stop, _RUN):
        last, top = min(first + _RUN, stop), np.intp(item(indptr, first))
        _write_terms(X, top, np.intp(item(indptr, last)), v, terms)
        for row in range(first, last):
            at, end, sums = item(indptr, row) - top, item(indptr, row + 1) - top, zero
            while True:
                inside = less(lane_numbers(zero), splat(np.int32(end - at), zero))
                sums, at = add(sums, where(inside, load(terms, at, zero), zero)), at + SPAN
                if at >= end:
                    break
            out[np.uint64(row)] = lane_sum(sums) - right * (item(left, row) if len(left) else 1.0)


@scalar
def _write_terms(X: Any, first: int, end: int, v: np.ndarray, terms: np.ndarray) -> None:
    for e in range(first, end):
        terms[np.uint64(e - first)] = item(X[2], e) * item(v, item(X[1], e))


@kernel
def short_rows_times_vector(
    X: Any, start: int, stop: int, v: Any, left: Any, right: float, out: Any, openers: np.ndarray
) -> None:
    """The same cell by cell, so that no branch depends on a row's length.

    ``openers`` has a zero for each cell of these rows, and one more. A row marks its first cell
    there, and the next row overwrites the mark of an empty one.
    """
    indptr, indices, data = X
    top, owner = np.intp(item(indptr, start)), 0
    for row in range(start, stop):
        openers[np.uint64(item(indptr, row) - top)] = row
        out[np.uint64(row)] = -right * (item(left, row) if len(left) else 1.0)
    for e in range(top, top + len(openers) - 1):
        owner = max(owner, item(openers, e - top))
        out[np.uint64(owner)] += item(data, e) * item(v, item(indices, e))


@inline
def _times(
    X: Any, start: int, stop: int, V: Any, left: Any, right: Any, out: Any, lanes: Any, step: int
) -> None:
    indptr, indices, data = X
    width, k = V.shape[1], out.shape[1]
    for row in range(start, stop):
        share = splat(-item(left, row) if len(left) else -1.0, lanes)
        top, end = np.intp(item(indptr, row)), np.intp(item(indptr, row + 1))
        for first in range(0, width, step):
            total = mul(share, load(right, first, lanes))
            for e in range(top, end):
                value = splat(np.float64(item(data, e)), lanes)
                total = add(total, mul(value, load(V, item(indices, e) * width + first, lanes)))
            store_before(out, row * k + first, total, stop * k)


@kernel
def csr_times(
    X: Any, start: int, stop: int, V: np.ndarray, left: np.ndarray, right: Any, out: np.ndarray
) -> None:
    """The same for a V that is padded to 4 columns or a multiple of 8."""
    if V.shape[1] == 4:
        _times(X, start, stop, V, left, right, out, splat(0.0, 4), 4)
    elif V.shape[1] % 16:
        _times(X, start, stop, V, left, right, out, splat(0.0, 8), 8)
    else:
        _times(X, start, stop, V, left, right, out, splat(0.0, 16), 16)


@kernel
def short_rows_times(
    X: Any, start: int, stop: int, V: Any, left: Any, right: Any, out: Any, openers: np.ndarray
) -> None:
    """The same cell by cell, as for a vector. V has at most 8 columns, and ``right`` has 8."""
    indptr, indices, data = X
    top, owner, k = np.intp(item(indptr, start)), 0, out.shape[1]
    for row in range(start, stop):
        openers[np.uint64(item(indptr, row) - top)] = row
        share = splat(-item(left, row) if len(left) else -1.0, 8)
        store_before(out, row * k, mul(share, load(right, 0, 8)), stop * k)
    for e in range(top, top + len(openers) - 1):
        owner = max(owner, item(openers, e - top))
        _add_times(out[np.uint64(owner)], item(data, e), V[np.uint64(item(indices, e))])


@scalar
def _add_times(total: np.ndarray, factor: float, cells: np.ndarray) -> None:
    for c in range(np.uint64(len(total))):
        total[c] += factor * cells[c]


@kernel
def add_csr_times_csr(A: Any, B: Any, out: np.ndarray) -> None:
    """``out += A @ B``"""
    for i in range(len(out)):
        row = out[i]
        for e in range(A[0][i], A[0][i + 1]):
            inner, value = item(A[1], e), item(A[2], e)
            _add_cells(row, B, item(B[0], inner), item(B[0], inner + 1), value)


@kernel
def add_row_squares(X: Any, by_row: bool, out: np.ndarray) -> None:
    """Add each row's squared norm to ``out``. Unless ``by_row``, X is CSC."""
    indptr, indices, data = X
    if by_row:
        for row in range(len(out)):
            total = 0.0
            for e in range(indptr[row], indptr[row + 1]):
                total += item(data, e) * item(data, e)
            out[row] += total
    else:
        for e in range(indptr[-1]):
            out[np.uint64(item(indices, e))] += item(data, e) * item(data, e)


@kernel
def grouped_grams(X: Any, line: np.ndarray, out: np.ndarray) -> None:
    """``out[i] = G @ G.T``, where G is X's i-th run of k rows. ``line`` is a row of zeros."""
    indptr, k = X[0], out.shape[1]
    for i in range(len(out)):
        ends = indptr[i * k :]
        for a in range(k):
            _add_cells(line, X, np.intp(ends[a]), np.intp(ends[a + 1]), 1.0)
            for b in range(a + 1):
                product = _row_times(X, np.intp(ends[b]), np.intp(ends[b + 1]), line)
                out[i, a, b] = out[i, b, a] = product
            for e in range(ends[a], ends[a + 1]):
                line[np.uint64(item(X[1], e))] = 0.0


@kernel
def add_row_products(
    X: Any, bounds: Any, codes: Any, weights: Any, extra: Any, halves: Any, sums: Any
) -> None:
    """Add weighted rows to their classes' ``sums``, and their outer products to ``halves``.

    That has a matrix for each class, or one for all, and the products are it plus its transpose.
    Unless ``extra`` is empty, it is a last column. ``bounds`` are those of the rows, and then of
    the columns whose sums and lines of ``halves`` are written.
    """
    (indptr, indices, data), last = X, sums.shape[1] - 1
    start, stop, left, right = bounds
    for row in range(start, stop):
        code, weight, first = codes[row], weights[row], np.intp(item(indptr, row))
        half, own = halves[min(code, len(halves) - 1)], sums[code]
        for e in range(first, item(indptr, row + 1)):
            if np.uint64(item(indices, e) - left) >= np.uint64(right - left):
                continue
            j, cell = np.uint64(item(indices, e)), weight * item(data, e)
            line = half[j]
            own[j] += cell
            line[j] += cell * item(data, e) / 2
            _add_cells(line, X, first, e, cell)
            if len(extra):
                line[last] += cell * extra[row]
        if len(extra) and right > last:
            own[last] += weight * extra[row]
            half[last, last] += weight * extra[row] * extra[row] / 2


@kernel
def join_halves(half: np.ndarray, factor: np.ndarray, start: int, stop: int) -> None:
    """Make ``half + half.T - factor @ factor.T`` in these rows' lower triangle, and mirror it."""
    for left in range(0, stop, _SIDE):
        for i in range(start, stop):
            for j in range(left, min(left + _SIDE, i + 1)):
                u, v = np.uint64(i), np.uint64(j)
                less = 0.0
                for c in range(factor.shape[1]):
                    less += factor[u, c] * factor[v, c]
                half[u, v] = half[v, u] = half[u, v] + half[v, u] - less


@scalar
def _add_cells(line: np.ndarray, X: Any, first: int, end: int, factor: float) -> None:
    for e in range(first, end):
        line[np.uint64(item(X[1], e))] += factor * item(X[2], e)


@kernel
def add_normal_product(
    X: Any, start: int, stop: int, v: np.ndarray, shift: float, weights: np.ndarray, out: np.ndarray
) -> None:
    """With u = weights * (X @ v - shift) on these rows, add X.T @ u and then sum(u) to ``out``."""
    indptr, total = X[0], 0.0
    for row in range(start, stop):
        first, end = np.intp(item(indptr, row)), np.intp(item(indptr, row + 1))
        u = item(weights, row) * (_row_times(X, first, end, v) - shift)
        total += u
        _add_cells(out, X, first, end, u)
    out[-1] += total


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
