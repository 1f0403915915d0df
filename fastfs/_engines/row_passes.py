"""Thin products with a dense table, whose cells are centred as they are read."""

from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, pad_columns, read_only
from fastfs._core.threads import Workers, even_spans, shared_spans
from fastfs._kernels.projection import (
    add_normal_product,
    add_normal_product_by_columns,
    combine_centred,
    project_long_rows,
)
from fastfs._kernels.simd import WIDTH

_TASK_CELLS = 1 << 20


def _row_tasks(X: np.ndarray) -> list[slice]:
    return shared_spans(len(X), _TASK_CELLS / X.shape[1] + 64)


def dot_rows(X: Any, centre: Any, V: np.ndarray, dtype: Any, workers: Workers) -> np.ndarray:
    """(X - centre) @ V, for a row-major X with long rows."""
    (n, p), X = X.shape, read_only(X)
    out = np.empty((n, V.shape[1]), dtype)
    padded = aligned((V.shape[1] + 1, p + -p % WIDTH), float)
    padded[0, :p], padded[1:, :p] = centre, V.T
    workers.run(
        lambda some: project_long_rows(
            X, 4 * some.start, min(4 * some.stop, n), padded[0], padded[1:], out
        ),
        shared_spans(-(-n // 4), _TASK_CELLS / p / 4),
        X.size * (0.15 + X.itemsize / 30 + 0.03 * V.shape[1]),
    )
    return out


def combine_rows(X: Any, centres: Any, codes: Any, U: np.ndarray, workers: Workers) -> np.ndarray:
    """(X - centres[codes]).T @ U, for a row-major X."""
    (n, p), X = X.shape, read_only(X)
    centres = pad_columns(np.array(centres, float), WIDTH)
    codes = np.zeros(n, np.intp) if codes is None else codes.astype(np.intp)
    factors, width = pad_columns(np.array(U, float), 4), centres.shape[1]
    out = aligned((factors.shape[1], width), float)
    cost = X.size * (0.1 + X.itemsize / 40 + 0.03 * len(out))

    def of_columns(some: slice) -> None:
        combine_centred(X, WIDTH * some.start, WIDTH * some.stop, centres, codes, factors, out)

    def of_rows(rows: slice) -> np.ndarray:
        part = aligned(out.shape, float)
        combine_centred(X[rows], 0, width, centres, codes[rows], factors[rows], part)
        return part

    if n <= p:
        most = max(min(_TASK_CELLS / n, p / 2), 512) / WIDTH + 1
        workers.run(of_columns, even_spans(width // WIDTH, most), cost)
    else:
        workers.run(of_rows, _row_tasks(X), cost, fold=out.__iadd__)
    return out[: U.shape[1], :p].T


def normal_product(
    X: Any, centre: Any, v: np.ndarray, plus: Any, weights: np.ndarray, workers: Workers
) -> np.ndarray:
    """Z.T @ (weights * (Z @ v + plus)), with Z = X - centre, for X in either order."""
    X, centre, total = read_only(X), np.array(centre), np.zeros(len(v))
    plus = np.full(len(X), plus, float)

    def of_rows(rows: slice) -> np.ndarray:
        part = np.zeros(len(v))
        shared = centre, v, plus[rows], weights[rows], part
        if X.flags.c_contiguous:
            add_normal_product(X[rows], *shared)
        else:
            add_normal_product_by_columns(X.T, rows.start, *shared)
        return part

    workers.run(of_rows, _row_tasks(X), X.size / 4, fold=total.__iadd__)
    return total
