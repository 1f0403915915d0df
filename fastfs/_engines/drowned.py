"""Eigenpairs of a table's products that far larger ones drowned, found again without those.

One column in large units is enough to drown all the others.
"""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from scipy import sparse

from fastfs._core.threads import Workers, serial_blas, spans
from fastfs._engines.centred import Centred, project_out
from fastfs._engines.dense_eigen import dense_eigenpairs, fix_signs
from fastfs._engines.eigen import top_by_either_block, top_eigenpairs
from fastfs._engines.lanczos import Multiply
from fastfs._engines.row_products import row_products

RELIABLE = 1e-7  # an eigenvalue below this share of the largest has lost digits to squaring
_STEP = 1e-4  # once that happens, each such span of the spectrum is measured on its own
_ROUNDING = 1e-26  # below this share, an eigenvalue is only the rounding of the data

Pairs = tuple[np.ndarray, np.ndarray]
Search = Callable[[np.ndarray, int], Pairs]  # so many top pairs, orthogonal to the given vectors


def are_drowned(values: np.ndarray) -> np.ndarray:
    return values <= RELIABLE * values[0]


def redo_drowned(
    values: np.ndarray, vectors: np.ndarray, multiply: Multiply, search: Search
) -> Pairs:
    """Mend the top eigenpairs in place, one span of the spectrum at a time."""
    (size, k), first = vectors.shape, 0
    # With every vector at hand, nothing can have been missed.
    while k < size and values[first] > _ROUNDING * values[0] and are_drowned(values[first:]).any():
        stop = first + int(np.argmax(values[first:] < _STEP * values[first]))
        # One more product sharpens these, or what they missed would outweigh the rest.
        with serial_blas():
            vectors[:, first:stop] = _deflated(multiply, vectors[:, :first])(vectors[:, first:stop])
        _orthonormalise(vectors[:, :stop], first)
        first = stop
        values[first:], vectors[:, first:] = search(vectors[:, :first].copy(), k - first)
        _orthonormalise(vectors, first)  # to a search, the large ones seem to have no variance
    return values, vectors


def _orthonormalise(vectors: np.ndarray, first: int) -> None:
    """In place and in order, from the ``first`` column on."""
    with serial_blas():
        vectors[:, first:] = np.linalg.qr(vectors)[0][:, first:]


def _deflated(multiply: Multiply, large: np.ndarray) -> Multiply:
    def product(V: np.ndarray) -> np.ndarray:
        V = project_out(large, V.copy())
        images = np.hstack([multiply(V[:, some]) for some in spans(V.shape[1], 64)])
        return project_out(large, images)

    return product


def search_by_products(multiply: Multiply, cost: float | None, large: np.ndarray, k: int) -> Pairs:
    return top_by_either_block(_deflated(multiply, large), len(large), k, 1e-8, cost)


def search_rows(Z: Centred, large: np.ndarray, k: int) -> Pairs:
    """A large column spoils every product of two rows, so they are formed again."""
    return _top_beside(row_products(Z, without=large), large, k, Z.workers)


def redo_columns(
    products: np.ndarray, values: np.ndarray, axes: np.ndarray, Z: Centred | None, workers: Workers
) -> Pairs:
    """Mend the top eigenpairs of ``products`` = Z.T @ Z, from Z if it is there and is needed."""
    p, k = axes.shape
    if 4 * k > p:
        values, axes = (values, axes) if k == p else dense_eigenpairs(products, p)
        return _redo_all(products, values, axes, Z, k)

    multiply: Multiply = products.__matmul__  # by whatever gave the latest vectors

    def search(large: np.ndarray, count: int) -> Pairs:
        nonlocal multiply
        rest = _projected(products, large)
        if Z is not None and not _suffice(products, 1 - np.vecdot(large, large), rest):
            if sparse.issparse(Z.X):
                multiply = Z.through_rows
                return search_by_products(multiply, Z.narrow_cost, large, count)
            rest = _projected(Z.products_without(large), large)
        multiply = rest.__matmul__
        return _top_beside(rest, large, count, workers)

    values, axes = redo_drowned(values, axes, lambda V: multiply(V), search)
    return np.maximum(values, 0), fix_signs(axes)


def _redo_all(
    products: np.ndarray, values: np.ndarray, axes: np.ndarray, Z: Centred | None, k: int
) -> Pairs:
    """With all the axes at hand, the small ones need only be turned among themselves."""
    first = 0
    while values[first] > _ROUNDING * values[0] and values[-1] < _STEP * values[first]:
        first = int(np.argmax(values < _STEP * values[first]))
        small = np.ascontiguousarray(axes[:, first:])
        with serial_blas() if len(axes) < 500 else nullcontext():
            inner = small.T @ products @ small
        if Z is not None and not _suffice(products, np.vecdot(small, small), inner):
            inner = Z.projected_products(small)
        values[first:], turn = dense_eigenpairs(inner, len(inner))
        axes[:, first:] = small @ turn
    return np.maximum(values[:k], 0), fix_signs(axes[:, :k])


def _suffice(products: np.ndarray, shares: np.ndarray, rest: np.ndarray) -> bool:
    """Whether the ``rest`` of the products, which has these shares of the columns, kept its digits.

    A product's rounding goes with its own two columns, so it does if only units made it small.
    """
    rounding = ((abs(shares) + 1e-15) * products.diagonal()).max()
    return bool(RELIABLE * rounding <= _STEP * rest.diagonal().max())


def _projected(A: np.ndarray, large: np.ndarray) -> np.ndarray:
    """A with the large directions taken out of each side: twice, as once leaves rounding."""
    A = A.copy()
    with serial_blas():
        for _ in range(4):
            A = project_out(large, A).T
    return A


def _top_beside(rest: np.ndarray, large: np.ndarray, k: int, workers: Workers) -> Pairs:
    """The large directions are sent below zero, or they would mix with those of no variance."""
    with serial_blas():
        rest = rest - (abs(rest).sum(axis=0).max() * 2 or 1) * large @ large.T
    return top_eigenpairs(np.ascontiguousarray(rest), k, 1e-10, workers)
