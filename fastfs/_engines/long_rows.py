"""Euclidean distances among a few long rows, which would not repay packing into pair tiles."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.limits import SquaresOverflow
from fastfs._core.threads import Workers, even_spans, shared_spans, spans
from fastfs._engines.centred import Centred
from fastfs._engines.columns import row_major
from fastfs._engines.compressed_rows import CompressedRows
from fastfs._engines.origin import central_row, nine_rows
from fastfs._engines.row_products import row_products
from fastfs._kernels.pair_metrics import TIE
from fastfs._kernels.symmetric import distances_from_products, measure_pairs

_CLOSE = 1e-3  # of the squared norms; a larger square keeps 12 digits
_STRIP, _CLUSTER = 256, 16


def are_few_and_long(X: Any) -> bool:
    if not isinstance(X, np.ndarray) or X.shape[1] < 512 or len(X) > min(X.shape[1], 1024):
        return False
    # The tiles choose a unit of their own, which extreme values need.
    return X.dtype != np.float64 or bool(1e-100 < abs(X[:: len(X) // 2 + 1]).max() < 1e100)


def squares_between(Q: Any, X: np.ndarray, workers: Workers) -> np.ndarray:
    """Squared distances from the rows of Q to those of X, by products about a central row."""
    if sparse.issparse(Q):
        return _from_sparse(sparse.csr_array(Q, dtype=np.float64), X, workers)
    centre = central_row(sample := nine_rows(X))
    if Q is X:
        squares = row_products(Centred(X, centre[None], workers))
        left = right = squares.diagonal().copy()
    else:
        as_they_lie = _suits_blas(Q) and _suits_blas(X) and _is_near_origin(sample, centre)
        squares, left, right = _products(Q, X, None if as_they_lie else centre, workers)
    if not np.isfinite(left.max() + right.max()):
        raise SquaresOverflow
    distances_from_products(squares, left, right, 1.0)
    close = squares < np.add.outer(_CLOSE * left, _CLOSE * right)
    if Q is X:
        squares.flat[:: len(X) + 1] = close.flat[:: len(X) + 1] = 0
    if close.any():
        _mend(squares, close, Q, X, workers)
    return squares


def _mend(squares: np.ndarray, close: np.ndarray, Q: Any, X: Any, workers: Workers) -> None:
    """Redo the squares that products lost: a cluster's about its own centre, the rest singly."""
    own, counts = Q is X, close.sum(axis=1)
    X = row_major(X, workers)
    Q = X if own else row_major(Q, workers)
    while counts.max() >= _CLUSTER:
        first = counts.argmax()
        theirs = np.flatnonzero(close[first] | (np.arange(len(X)) == first) & own)
        ours = theirs if own else np.flatnonzero(close[:, theirs[0]])
        counts[ours] = 0
        if len(ours) >= _CLUSTER and len(theirs) < len(X):
            block, members = np.ix_(ours, theirs), X[theirs]
            squares[block] = squares_between(members if own else Q[ours], members, workers)
            close[block] = False
    i, j = np.divmod(np.flatnonzero(np.triu(close) if own else close), len(X))
    found = np.empty(len(i))
    workers.run(
        lambda some: measure_pairs(Q, X, i[some], j[some], found[some]),
        spans(len(i), 1e7 / X.shape[1]),
        len(i) * X.shape[1] / 4,
    )
    squares[i, j] = found
    if own:
        squares[j, i] = found


def _from_sparse(Q: Any, X: np.ndarray, workers: Workers) -> np.ndarray:
    """About the origin, which keeps Q sparse. Rows that lose digits so are done again, as dense."""
    X = X.astype(np.float64, copy=False)
    squares = np.ascontiguousarray(CompressedRows(Q).times(X.T, workers))
    left, right = Q.power(2).sum(axis=1), np.einsum("ij,ij->i", X, X)
    distances_from_products(squares, left, right, 1.0)
    close = np.flatnonzero(~(squares > _CLOSE * (left[:, None] + right)).all(axis=1))
    for some in spans(len(close), 256):
        squares[close[some]] = squares_between(Q[close[some]].toarray(), X, workers)
    return squares


def _suits_blas(X: np.ndarray) -> bool:
    return X.dtype == np.float64 and X.flags.c_contiguous


def _is_near_origin(sample: np.ndarray, centre: np.ndarray) -> bool:
    """Whether products about the origin lose less than a digit more than about the centre."""
    return bool(centre @ centre < 9 * np.median(((sample - centre) ** 2).sum(axis=1)))


def _products(Q: Any, X: Any, centre: Any, workers: Workers) -> tuple[np.ndarray, ...]:
    """The rows' products and both sides' squared norms. A centre comes off in the cache."""
    totals = np.zeros((len(Q), len(X))), np.zeros(len(Q)), np.zeros(len(X))

    def multiply(task: tuple[slice, slice]) -> tuple[Any, ...]:
        rows, columns = task
        products = left = right = 0
        for strip in strips[columns]:
            A, B = Q[rows, strip], X[:, strip]
            if centre is not None:
                A, B = A - centre[strip], B - centre[strip]
            products += A @ B.T
            left += np.vecdot(A, A)
            right += np.vecdot(B, B) if rows.start == 0 else 0
        return rows, products, left, right

    def fold(part: tuple[Any, ...]) -> None:
        for total, place, addend in zip(totals, (part[0], part[0], ...), part[1:], strict=True):
            total[place] += addend

    width = 16 * _STRIP if centre is None else max(_STRIP, (1 << 15) // len(X))
    strips = shared_spans(X.shape[1], width)
    shares = even_spans(len(strips), min(len(strips) / 2 + 0.5, 32))
    tasks = [(rows, columns) for rows in even_spans(len(Q), 512) for columns in shares]
    workers.run(multiply, tasks, Q.size * (1 + 0.02 * len(X)) + X.size, fold=fold, blas=True)
    return totals


def least_in_rows(values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of each row's k least, rising. Ties go to the lower place."""
    kth = np.partition(values, k - 1, axis=1)[:, k - 1, None]
    chosen = values <= kth * (1 + TIE)
    if np.count_nonzero(chosen) > k * len(values):
        tied = chosen & (values >= kth * (1 - TIE))
        room = k - np.count_nonzero(chosen & ~tied, axis=1, keepdims=True)
        chosen &= ~tied | (tied.cumsum(axis=1) <= room)
    cells = np.flatnonzero(chosen).reshape(-1, k)
    cells = np.take_along_axis(cells, values.take(cells).argsort(axis=1, kind="stable"), 1)
    return cells % values.shape[1], values.take(cells)
