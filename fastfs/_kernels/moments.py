"""Sums and cross-products of rows, taken about a nearby point so that nothing cancels."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, kernel
from fastfs._kernels.simd import LANES, add, item, load, mul, prefetch, splat, store

WIDTH = LANES // 2  # float64 lanes; blocks are padded to a multiple of this


class Running(NamedTuple):
    """Per class: its weight so far, its first row, and sums about that row."""

    weights: np.ndarray
    shifts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


@helper
def _add_products(block: np.ndarray, n_rows: int, p: int, products: np.ndarray) -> None:
    """The lower triangle of ``products += block.T @ block``, four rows of it at a time."""
    stride = block.shape[1]
    for j in range(0, p, WIDTH):
        for i in range(j, p, 4):
            out = i * stride + j
            a, b = load(products, out, WIDTH), load(products, out + stride, WIDTH)
            c, d = load(products, out + 2 * stride, WIDTH), load(products, out + 3 * stride, WIDTH)
            for row in range(0, n_rows * stride, stride):
                others = load(block, row + j, WIDTH)
                a = add(a, mul(splat(item(block, row + i), WIDTH), others))
                b = add(b, mul(splat(item(block, row + i + 1), WIDTH), others))
                c = add(c, mul(splat(item(block, row + i + 2), WIDTH), others))
                d = add(d, mul(splat(item(block, row + i + 3), WIDTH), others))
            for total in (a, b, c, d):
                store(products, out, total)
                out += stride


@kernel
def add_rows(
    X: Any,
    rows: Any,
    first: int,
    codes: Any,
    weights: Any,
    running: Running,
    block: Any,
    products: Any,
) -> None:
    """Add some rows to the running sums, a block at a time, and to ``products`` if it has a size.

    ``rows`` count from row ``first`` of X, as ``codes`` and ``weights`` do. The last block is
    left in ``block``: shifted, and scaled by the roots of the weights.
    """
    p, height = X.shape[1], len(block)
    for start in range(0, len(rows), height):
        some = rows[start : start + height]
        for row in some:
            if running.weights[codes[row]] == 0:
                for j in range(p):
                    running.shifts[codes[row], j] = X[first + row, j]
            running.weights[codes[row]] += weights[row] if len(weights) else 1.0
        by_column = X.strides[0] < X.strides[1]
        if by_column:
            for j in range(p):
                column = X[first:, j]
                ahead = 3 * X.strides[1] + some[0] * X.itemsize  # the hardware cannot guess a jump
                for offset in range(0, len(some) * X.itemsize, 64):
                    prefetch(column, ahead + offset)
                for r in range(len(some)):
                    block[r, j] = column[np.uint64(some[r])]
        for r in range(len(some)):
            row, code = some[r], codes[some[r]]
            shift, sums, out = running.shifts[code], running.sums[code], block[r]
            weight = weights[row] if len(weights) else 1.0
            root = np.sqrt(weight)
            if by_column:
                for j in range(p):
                    out[j] = (out[j] - shift[j]) * root
            else:
                cells = X[first + row]
                for j in range(p):
                    out[j] = (cells[j] - shift[j]) * root
            for j in range(p):
                sums[j] += out[j] * root
            if len(running.squares):
                squares = running.squares[code]
                for j in range(p):
                    squares[j] += out[j] * out[j]
        if len(products):
            for top in range(0, len(some), 64):  # so many rows' lines stay in the first-level cache
                _add_products(block[top:], min(64, len(some) - top), p, products)


@kernel
def sparse_sums(X: Any, codes: Any, weights: Any, centres: Any, out: Any) -> None:
    """Per class and column, over the stored entries: weight, sum and squares about ``centres``.

    ``X`` is CSR's (indptr, indices, data), and ``out`` is (classes, p, 3).
    """
    indptr, indices, data = X
    for row in range(len(indptr) - 1):
        centre, totals = centres[codes[row]], out[codes[row]]
        weight = weights[row] if len(weights) else 1.0
        for e in range(indptr[row], indptr[row + 1]):
            j = np.uint64(indices[e])
            deviation = data[e] - centre[j]
            totals[j, 0] += weight
            totals[j, 1] += weight * deviation
            totals[j, 2] += weight * deviation * deviation


@kernel
def column_sums(columns: Any, weights: Any, sums: Any, squares: Any) -> None:
    """For one class whose columns each lie in one piece: weighted sums about a cell of weight."""
    anchor = 0
    while weights[anchor] == 0:
        anchor += 1
    for j in range(len(columns)):
        cells, shift, total, square = columns[j], np.float64(columns[j, anchor]), 0.0, 0.0
        for i in range(len(cells)):
            total += weights[i] * (cells[i] - shift)
            square += weights[i] * (cells[i] - shift) ** 2
        sums[j, 0], sums[j, 1], squares[j] = shift, total, square
