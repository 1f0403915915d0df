"""Ridge weights and leave-one-out errors. The loss is a mean, and alpha is on its scale."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from fastfs._core.limits import require_memory
from fastfs._core.threads import serial_blas, spans, threads_to_factorise
from fastfs._engines.quadratic import plus_outer
from fastfs._engines.row_products import row_products
from fastfs._engines.squared import Squared

_MOST_FACTORS = 5  # Cholesky factors that cost less than one eigendecomposition
_SETTLED = {np.float32: 2e-6, np.float64: 1e-10}  # of the weights; the next step would be noise
_WEAKEST = 3e-5  # of the correlations' eigenvalues that a rough matrix can show
_MOST_INFLATION = 1e9  # of rounding, by columns that depend on one another or lie far from zero
_BLURRED, _SINGULAR = 1e-6, 1e-11  # pivots that call for refining, and for an SVD
_UNLIKE = 1e4  # times the median variance

Solve = Callable[[np.ndarray], np.ndarray]


def solve_directly(loss: Squared, alpha: float) -> np.ndarray:
    """The weights, by a factor of the products along the table's short side."""
    products, roots, _ = (loss.gram, None, 0) if loss.whole else _row_products(loss)
    solve, least = _solver(products, alpha)
    if least > _SINGULAR:
        if roots is not None:
            return loss.correlate((roots * solve(roots * loss.y))[None])[0]
        if least > _BLURRED or loss.table.is_lazy:
            return solve(loss.c)
        if (w := _refined(loss, alpha, solve, 1e-15 / least)) is not None:
            return w
    return _by_svd(loss, np.array([alpha]))[1](0)


def _refined(loss: Squared, alpha: float, solve: Solve, settled: float) -> np.ndarray | None:
    """Step until a step is this share of the weights. None if steps shrink too slowly."""
    w, spreads, last_size = solve(loss.c), np.sqrt(loss.variances + alpha), np.inf
    while True:
        step = -solve(_gradient(loss, alpha, w))
        w += step
        size, whole = abs(step * spreads).max(), abs(w * spreads).max()
        if size <= settled * whole:
            return w
        if not size < 0.03 * min(last_size, whole):
            return None
        last_size = size


def _gradient(loss: Squared, alpha: float, w: np.ndarray) -> np.ndarray:
    """From X itself, which has the digits that its products lost."""
    if loss.table.is_sparse:
        residuals = loss.Z.times(w[:, None])[:, 0] - loss.y
        gradient = loss.correlate((loss.weights * residuals)[None])[0] + alpha * w
    else:
        gradient = loss.Z.normal_times(w, loss.weights, -loss.y) + alpha * w
    gradient[loss.flat] = 0  # a large constant leaves rounding behind
    return gradient


def solve_by_refining(loss: Squared, alpha: float) -> np.ndarray | None:
    """The same where the Gram matrix is rough, and so only guides. None if it guides too poorly."""
    solve, least = _solver(loss.gram, alpha)
    if least <= _SINGULAR:
        return None
    with serial_blas():
        # Rounding can pass a null direction off as a weak one, and no gradient would show it.
        spreads = np.sqrt(loss.variances + alpha)
        once = spreads * solve(spreads * np.random.default_rng(0).standard_normal(len(spreads)))
        if np.linalg.norm(once) < _WEAKEST * np.linalg.norm(spreads * solve(spreads * once)):
            return None
        return _refined(loss, alpha, solve, _SETTLED[loss.table.float_dtype])


def leave_one_out(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any]:
    """The error at each falling alpha, and a function from an alpha's place to its weights."""
    found = (_errors_by_columns if loss.whole else _errors_by_rows)(loss, alphas)
    return _by_svd(loss, alphas) if found is None else found


def _is_reliable(loss: Squared, least: float) -> bool:
    """Eigenvalues of products are good to 1e-16 of the largest, which the least must far exceed."""
    return bool(least > 1e-11 * loss.variances.sum())


def _row_products(loss: Squared) -> tuple[np.ndarray, np.ndarray, float]:
    """With the weights' roots, and the large eigenvalue that the intercept's direction is given."""
    roots = np.sqrt(loss.weights)
    products = row_products(loss.Z)
    products *= roots
    products *= roots[:, None]
    large = (products.trace() or 1) * loss.fit_intercept
    return plus_outer(products, roots, large), roots, large


def _factor(A: np.ndarray, alpha: float) -> tuple[np.ndarray, int]:
    """The lower Cholesky factor of A + alpha I, and LAPACK's status."""
    shifted = A.copy()
    shifted.flat[:: len(A) + 1] += alpha
    return linalg.lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)


def _inverse_of(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of a Cholesky factor, which it uses up, and the diagonal of its matrix's."""
    root = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root, np.einsum("ij,ij->j", root, root)


def _solver(A: np.ndarray, alpha: float) -> tuple[Solve, float]:
    """From b to (A + alpha I)^-1 b, and the least share of A's diagonal that its pivots keep."""
    with threads_to_factorise(len(A)):
        factor, failed = _factor(A, alpha)
    pivots = factor.diagonal() ** 2
    least = 0 if failed else 1 / (A.diagonal() / pivots).max(initial=1)
    return lambda b: linalg.lapack.dpotrs(factor, b, lower=True)[0], least


def _inverse_parts(A: np.ndarray, b: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, ...]:
    """(A + alpha I)^-1 b and that inverse's diagonal, with a column for each alpha."""
    if len(alphas) > _MOST_FACTORS:
        values, vectors = np.linalg.eigh(A)
        inverses = 1 / (values[:, None].clip(0) + alphas)
        return vectors @ ((b @ vectors)[:, None] * inverses), vectors**2 @ inverses
    solutions, diagonals = np.empty((2, len(b), len(alphas)))
    for place, alpha in enumerate(alphas):
        factor, failed = _factor(A, alpha)
        if failed:
            return solutions, np.full_like(diagonals, np.inf)
        # NumPy's products would wake a second BLAS, whose threads then hold up SciPy's.
        solutions[:, place] = linalg.lapack.dpotrs(factor, b, lower=True)[0]
        diagonals[:, place] = _inverse_of(factor)[1]
    return solutions, diagonals


def _by_svd(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any]:
    """Leave-one-out errors and weights from X itself, where its products would lose the answer."""
    require_memory(
        32 * np.prod(loss.Z.shape, dtype=float),
        "Ridge on columns this unlike",
        "Standardise them, or raise alpha.",
    )
    roots = np.sqrt(loss.weights)
    cells = loss.Z.columns(slice(None))
    if loss.fit_intercept:  # the means' rounding would pass for a direction
        cells -= loss.weights @ cells
    cells *= roots[:, None]
    U, singular, Vt = np.linalg.svd(cells, full_matrices=False)
    real = singular > 1e-14 * singular[0]
    U, singular, Vt = U[:, real], singular[real, None], Vt[real]
    along, inverses = (roots * loss.y @ U)[:, None], 1 / (singular**2 + alphas)
    residuals, unexplained = U @ (inverses * along), U**2 @ inverses
    # Both carry a factor alpha, which cancels in the rows that least squares fits exactly.
    outside = 1 - (U**2).sum(axis=1) - loss.fit_intercept * loss.weights
    shared = outside > 1e-12
    residuals[shared] = (alphas * residuals + (roots * loss.y)[:, None] - U @ along)[shared]
    unexplained[shared] = (alphas * unexplained + outside[:, None])[shared]
    errors = ((residuals / np.maximum(unexplained, 1e-300)) ** 2)[roots > 0].sum(axis=0)
    return errors, lambda best: (along * singular * inverses)[:, best] @ Vt


def solve_by_gradients(loss: Squared, alpha: float, tol: float) -> tuple[np.ndarray, bool]:
    """The weights by conjugate gradients, and whether those ran out of steps."""
    n, p = loss.Z.shape
    curvatures = np.where(loss.variances > 0, loss.variances + alpha, np.inf)
    # Scaling the columns helps a tall table. On a wide one it leads out of the rows' span, which
    # is worth it only for the few in far larger units.
    varying = curvatures[curvatures < np.inf]
    least = _UNLIKE * np.median(varying) if n < p and len(varying) else 0
    scales, units = 1 / np.maximum(curvatures, least), 1 / curvatures
    w = np.zeros(p)
    with serial_blas():
        residual = loss.Z.normal_times(w, loss.weights * loss.y, plus=1)  # needs no transposed X
        direction = scales * residual
        # The test is in each column's own units, or one large column would answer for all.
        size, wanted = residual @ direction, tol**2 * (residual @ (residual * units))
        for _ in range(10 * p):
            if residual @ (residual * units) <= wanted:
                return w, False
            image = loss.Z.normal_times(direction, loss.weights) + alpha * direction
            length = size / (direction @ image)
            w += length * direction
            residual -= length * image
            scaled = scales * residual
            before, size = size, residual @ scaled
            direction = scaled + size / before * direction
    return w, True


def _shared_axes(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """V and d, such that (G + alpha I)^-1 = V diag(d) V', with a column of d for each alpha.

    Then how near to 1 a leverage may come before their rounding spoils that row's error.
    """
    if _is_reliable(loss, alphas[-1]):
        values, axes = np.linalg.eigh(loss.gram)
        return axes, 1 / (values[:, None].clip(0) + alphas), -np.inf
    # Unlike eigenvalues, a factor owes nothing to the columns' units. Its inverse has the small
    # eigenvalues, which are those that alpha moves, as its large ones.
    factor, failed = _factor(loss.gram, alphas[-1])
    if failed:
        return None
    with np.errstate(over="ignore"):
        root, diagonal = _inverse_of(factor)
        offset = np.sqrt(diagonal) @ abs(loss.means)  # its rounding shifts every residual too
        inflation = diagonal @ (loss.variances + alphas[0]) + 1e3 * offset
    if not inflation < _MOST_INFLATION:
        return None
    values, turn = linalg.eigh(linalg.blas.dsyrk(1, root), lower=False, driver="evd")
    axes = linalg.blas.dtrmm(1, root, turn, lower=True, trans_a=True)
    return (
        axes,
        1 / (1 + np.outer(values.clip(0), alphas - alphas[-1])),
        inflation / _MOST_INFLATION,
    )


def _errors_by_columns(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any] | None:
    n, p = loss.Z.shape
    with threads_to_factorise(p):
        found = _shared_axes(loss, alphas)
    if found is None:
        return None
    axes, inverses, margin = found
    solutions = (loss.c @ axes)[:, None] * inverses

    is_sparse = loss.table.is_sparse
    Z = replace(loss.Z, X=loss.Z.X.tocsr()) if is_sparse else loss.Z

    def errors_of(rows: slice) -> np.ndarray:
        part = replace(Z, X=Z.X[rows])
        scores = part.times(axes) if is_sparse else part.block(slice(None), slice(None)) @ axes
        weights = loss.weights[rows]
        leverages = weights[:, None] * (scores**2 @ inverses + loss.fit_intercept)
        if (1 - leverages < margin).any():
            return np.full(len(alphas), np.nan)
        return (
            weights
            @ ((loss.y[rows, None] - scores @ solutions) / np.maximum(1 - leverages, 1e-15)) ** 2
        )

    errors = loss.workers.map(
        errors_of, spans(n, max((1 << 16) // p, 512)), 0.02 * n * p * p, blas=n > 512
    )
    if np.isnan(total := np.sum(errors, axis=0)).any():
        return None
    return total, lambda best: axes @ solutions[:, best]


def _errors_by_rows(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any] | None:
    products, roots, large = _row_products(loss)
    with threads_to_factorise(len(roots)), np.errstate(all="ignore"):
        duals, diagonals = _inverse_parts(products, roots * loss.y, alphas)
    # The inverse's trace bounds its largest eigenvalue.
    if not (_is_reliable(loss, alphas[-1]) or _is_reliable(loss, 1 / diagonals[:, -1].sum())):
        return None
    diagonals -= loss.fit_intercept * loss.weights[:, None] / (large + alphas)  # its small share
    errors = ((duals / diagonals) ** 2).sum(axis=0)
    return errors, lambda best: loss.correlate((roots * duals[:, best])[None])[0]
