"""The principal axes of a centred table, by the cheapest route for its shape."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.threads import Workers
from fastfs._engines.axes_route import choose_route, seems_weak
from fastfs._engines.block_moments import outer_products
from fastfs._engines.centred import Centred
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.drowned import (
    RELIABLE,
    Search,
    are_drowned,
    redo_columns,
    redo_drowned,
    search_by_products,
    search_rows,
)
from fastfs._engines.eigen import (
    top_by_either_block,
    top_by_few_products,
    top_by_products,
    top_eigenpairs,
)
from fastfs._engines.lanczos import complete_basis
from fastfs._engines.moments import Moments, moments
from fastfs._engines.normal_products import NormalProducts, suits_fusing
from fastfs._engines.row_products import row_products

_ROUGH, _CHECKED = 3e-7, 1e-6  # residuals: sought with float32 products, and then required
# Shares of the largest eigenvalue, below which mending float32's answer costs what it saved, and
# more than starting again.
_WEAK, _TOO_WEAK = 3e-3, 6e-4
_LEAKED = 1e-20  # long sums of equal fractions can be off by 1e-11, which tilts the axes as much


def axes_of_products(
    products: np.ndarray, k: int, Z: Centred | None, workers: Workers, rough: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The top k eigenpairs of ``products`` = Z.T @ Z. Z is read only if they lost small ones."""
    values, axes = top_eigenpairs(products, k, _ROUGH if rough else 1e-10, workers, RELIABLE)
    n_varying = int(np.count_nonzero(products.diagonal()))
    if values[max(min(k, n_varying), 1) - 1] >= RELIABLE * values[0]:
        values[n_varying:] = 0
        return values, axes
    return redo_columns(products, values, axes, Z, workers)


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
    n = Z.shape[0]
    pooled = known if known is not None and known.kind == "pooled" else None
    route = "columns" if pooled else choose_route(Z.X, k)
    if route == "columns":
        found = pooled or moments(Z.X, "pooled", Z.workers, Z.codes)
        offsets = (found.means - Z.centres) * np.sqrt(found.weights)[:, None]
        products = outer_products("pooled", offsets)
        products += found.squares
        return axes_of_products(products, k, Z if refine else None, Z.workers)
    fits_float32 = 1e-20 < trace < 1e30
    if route == "iterative":
        return _axes_by_products(Z, k, fits_float32)
    # float32 finds the rows' subspace at twice the speed.
    few = n >= 500 and n > (16 if Z.X.dtype == np.float32 else 20) * k
    if few and fits_float32 and not seems_weak(Z.X, k, _WEAK):
        values, guess = top_eigenpairs(row_products(Z, np.float32), k + 2, _ROUGH, Z.workers)
        if values[k - 1] > _TOO_WEAK * values[0]:
            return _axes_near(guess, Z, k, of_rows=True)
    return axes_from_rows(Z, *top_eigenpairs(row_products(Z), k, 1e-10, Z.workers, RELIABLE))


def _axes_by_products(Z: Centred, k: int, fits_float32: bool) -> tuple[np.ndarray, np.ndarray]:
    """Without forming either matrix."""
    (n, p), single = Z.shape, Z.X.dtype == np.float32
    of_rows = p > n
    if suits_fusing(Z.X) and Z.codes is None and Z.scale is None:
        rough = single and fits_float32 and not seems_weak(Z.X, k, _TOO_WEAK)
        fused = NormalProducts(Z, np.dtype(np.float32 if rough else np.float64))
        tol, floor = _ROUGH if single else 1e-8, 0 if rough else RELIABLE
        found = top_by_few_products(fused, fused.size, k, tol, fused.cost, floor=floor)
        if found and rough:
            return _axes_near(found[1], Z, k, fused.of_rows)
        if found:
            return _finish(Z, *found, fused.of_rows, partial(search_by_products, fused, fused.cost))
    multiply = Z.through_columns if of_rows else Z.through_rows
    pairs = top_by_either_block(multiply, min(n, p), k, 1e-8, Z.narrow_cost, RELIABLE)
    return _finish(Z, *pairs, of_rows)


def _axes_near(
    guess: np.ndarray, Z: Centred, k: int, of_rows: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Settle and check in float64 what float32 found."""
    passes: list[Any] = []

    def through_columns(U: np.ndarray) -> np.ndarray:
        images = Z.transposed_times(U)
        passes.append(None if passes else (U.copy(), images))
        return Z.times(images)

    multiply = through_columns if of_rows else Z.through_rows
    size, width = guess.shape
    values, vectors = top_by_products(multiply, size, k, _CHECKED, width - k, guess)
    if len(passes) != 1 or are_drowned(values).any():
        return _finish(Z, values, vectors, of_rows)
    U, images = passes[0]  # the vectors lie in U's span, which spares a pass
    return _settle(Z, values, images @ (U.T @ vectors))


def _finish(
    Z: Centred, values: Any, vectors: Any, of_rows: bool, search: Search | None = None
) -> tuple[np.ndarray, np.ndarray]:
    multiply = Z.through_columns if of_rows else Z.through_rows
    search = search or partial(search_by_products, multiply, Z.narrow_cost)
    values, vectors = redo_drowned(values, vectors, multiply, search)
    return _settle(Z, values, Z.transposed_times(vectors) if of_rows else vectors)


def axes_from_rows(
    Z: Centred, values: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Carry eigenpairs of Z @ Z.T over to Z.T @ Z."""
    return _finish(
        Z, values, vectors, True, None if sparse.issparse(Z.X) else partial(search_rows, Z)
    )


def _settle(Z: Centred, values: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make the axes orthonormal, and measure the small ones without squaring."""
    n_sure = int(np.count_nonzero(~are_drowned(values)))
    axes[:, :n_sure] /= np.sqrt(np.einsum("jk,jk->k", axes[:, :n_sure], axes[:, :n_sure]))
    if n_sure < len(values):
        rest = complete_basis(axes[:, n_sure:].T, axes[:, :n_sure].T).T
        _, singular, turn = np.linalg.svd(Z.times(rest), full_matrices=False)
        values[n_sure:], axes[:, n_sure:] = singular**2, rest @ turn.T
    return values, fix_signs(axes)
