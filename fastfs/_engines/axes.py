"""The principal axes of a centred table, by the cheapest route for its shape."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.chunks import is_lazy
from fastfs._core.threads import Workers, spans
from fastfs._engines.block_moments import outer_products
from fastfs._engines.centred import Centred
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.eigen import complete_basis, top_by_products, top_eigenpairs
from fastfs._engines.moments import Moments, moments
from fastfs._engines.row_products import row_products
from fastfs._engines.symmetric import top_by_tiles

_RELIABLE = 1e-7  # an eigenvalue below this share of the largest has lost digits to squaring
_STEP = 1e-4  # once that happens, each such span of the spectrum is measured on its own
_ROUNDING = 1e-26  # below this share, an eigenvalue is only the rounding of the data
_LEAKED = 1e-20  # long sums of equal fractions can be off by 1e-11, which tilts the axes as much


def choose_route(X: Any, k: int | None) -> str:
    """Eigenvectors of the products of "columns" or of "rows", or "iterative" with neither."""
    n, p = X.shape
    short = min(n, p)
    if is_lazy(X) and p <= n:  # each pass is dear, and one is enough
        return "columns"
    if k is not None and short > 20 * k:
        cells = 10 * X.nnz if sparse.issparse(X) else n * p
        if short * n * p > 250 * (k + 6) * cells:
            return "iterative"
    return "columns" if p <= n else "rows"


def axes_of_products(
    products: np.ndarray, k: int, Z: Centred | None, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """The top k eigenpairs of ``products`` = Z.T @ Z.

    Small ones are redone from Z. Without it they are redone from the products, which is enough
    where only the columns' units made them small.
    """
    values, axes = top_by_tiles(products, k, 1e-10, workers)
    n_flat = int(np.count_nonzero(products.diagonal() == 0))
    if values[max(min(k, len(products) - n_flat), 1) - 1] >= _RELIABLE * values[0]:
        return np.maximum(values, 0), axes
    if k < len(products):
        values, axes = top_eigenpairs(products, len(products))
    first = 0
    while values[first] > _ROUNDING * values[0] and values[-1] < _STEP * values[first]:
        first = int(np.argmax(values < _STEP * values[first]))
        small = np.ascontiguousarray(axes[:, first:])
        inner = small.T @ products @ small if Z is None else Z.projected_products(small)
        values[first:], turn = top_eigenpairs(inner, len(inner))
        axes[:, first:] = small @ turn
    return np.maximum(values[:k], 0), fix_signs(axes[:, :k])


def rounding_along(axes: np.ndarray, found: Moments, dtype: Any, share: float = 0) -> Any:
    """The variance that rounding alone can give each axis: that of the cells, and of the sums.

    The sums' is at least this ``share`` of the variance of the columns that the axis combines.
    """
    spread = found.variances + (found.between_factor**2).sum(axis=0)
    of_cells = np.finfo(dtype).eps ** 2 * (found.mean**2 + spread) @ axes**2
    return of_cells + max(share, _LEAKED) * (np.sqrt(spread) @ abs(axes)) ** 2


def principal_axes(
    Z: Centred, k: int, trace: float, known: Moments | None = None, refine: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The top k eigenvalues of Z.T @ Z and their vectors as columns, with no p x p if p > n.

    ``trace`` tells whether float32 can hold the products. ``known`` moments of X spare a pass.
    """
    n, p = Z.shape
    pooled = known if known is not None and known.kind == "pooled" else None
    route = "columns" if pooled else choose_route(Z.X, k)
    if route == "columns":
        found = pooled or moments(Z.X, "pooled", Z.workers, Z.codes)
        offsets = (found.means - Z.centres) * np.sqrt(found.weights)[:, None]
        products = outer_products("pooled", offsets)
        products += found.squares
        return axes_of_products(products, k, Z if refine else None, Z.workers)
    if route == "iterative" and p <= n:
        multiply = partial(_through_rows, Z)
        return _settle(Z, *_redo_small(multiply, *top_by_products(multiply, p, k, 1e-8)))
    if route == "iterative":
        return axes_from_rows(Z, *top_by_products(partial(_through_columns, Z), n, k, 1e-8))
    if n >= 500 and n > 20 * k and 1e-20 < trace < 1e30:
        return _axes_by_way_of_float32(Z, k)
    return axes_from_rows(Z, *top_by_tiles(row_products(Z), k, 1e-10, Z.workers))


def _axes_by_way_of_float32(Z: Centred, k: int) -> tuple[np.ndarray, np.ndarray]:
    """float32 finds the rows' subspace at twice the speed; float64 then settles and checks it."""
    _, guess = top_by_tiles(row_products(Z, np.float32), k + 2, 3e-7, Z.workers)
    passes: list[Any] = []

    def multiply(U: np.ndarray) -> np.ndarray:
        images = Z.transposed_times(U)
        passes.append(None if passes else (U.copy(), images))
        return Z.times(images)

    values, vectors = top_by_products(multiply, len(guess), k, 1e-6, spare=2, start=guess)
    if len(passes) > 1 or _drowned(values).any():
        return axes_from_rows(Z, values, vectors)
    U, images = passes[0]  # the vectors lie in U's span, which spares a pass
    return _settle(Z, values, images @ (U.T @ vectors))


def axes_from_rows(
    Z: Centred, values: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Carry eigenpairs of Z @ Z.T over to Z.T @ Z."""
    values, vectors = _redo_small(partial(_through_columns, Z), values, vectors)
    return _settle(Z, values, Z.transposed_times(vectors))


def _through_rows(Z: Centred, V: np.ndarray) -> np.ndarray:
    return Z.transposed_times(Z.times(V))


def _through_columns(Z: Centred, U: np.ndarray) -> np.ndarray:
    return Z.times(Z.transposed_times(U))


def _redo_small(
    multiply: Callable[[np.ndarray], np.ndarray], values: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Search again for eigenpairs that larger ones drowned, with those projected out.

    One column in large units is enough to drown all the others.
    """
    (size, k), first = vectors.shape, 0

    def deflated(V: np.ndarray) -> np.ndarray:
        large = vectors[:, :first]
        V = V - large @ (large.T @ V)
        images = np.hstack([multiply(V[:, some]) for some in spans(V.shape[1], 64)])
        return images - large @ (large.T @ images)

    # With every vector at hand, nothing can have been missed.
    while k < size and values[first] > _ROUNDING * values[0] and _drowned(values[first:]).any():
        found = slice(first, int(np.argmax(values < _STEP * values[first])))
        # One more product sharpens these, or what they missed would outweigh the rest.
        vectors[:, found] = np.linalg.qr(deflated(vectors[:, found]))[0]
        first = found.stop
        values[first:], vectors[:, first:] = top_by_products(deflated, size, k - first, 1e-8)
    return values, vectors


def _drowned(values: np.ndarray) -> np.ndarray:
    return values <= _RELIABLE * values[0]


def _settle(Z: Centred, values: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make the axes orthonormal, and measure the small ones without squaring."""
    n_sure = int(np.count_nonzero(~_drowned(values)))
    axes[:, :n_sure] /= np.sqrt(np.einsum("jk,jk->k", axes[:, :n_sure], axes[:, :n_sure]))
    if n_sure < len(values):
        rest = complete_basis(axes[:, n_sure:].T, axes[:, :n_sure].T).T
        _, singular, turn = np.linalg.svd(Z.times(rest), full_matrices=False)
        values[n_sure:], axes[:, n_sure:] = singular**2, rest @ turn.T
    return values, fix_signs(axes)
