"""Ridge weights. The loss is a mean, and alpha is on its scale."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg

from fastfs._core.limits import require_memory
from fastfs._core.threads import serial_blas, threads_to_factorise
from fastfs._engines.centred import Centred
from fastfs._engines.origin import moved_to
from fastfs._engines.quadratic import plus_outer
from fastfs._engines.row_products import row_products
from fastfs._engines.squared import Squared

_SETTLED = {np.float32: 2e-6, np.float64: 1e-10}  # of the weights; the next step would be noise
_WEAKEST = 3e-5  # of the correlations' eigenvalues that a rough matrix can show
_BLURRED, _SINGULAR = 1e-6, 1e-11  # pivots that call for refining, and for an SVD
_UNLIKE = 1e4  # times the median variance
_ROUNDING = 1e-13  # of the first residual; steps on less could follow noise out of the rows' span

Solve = Callable[[np.ndarray], np.ndarray]


def solve_directly(loss: Squared, alpha: float) -> np.ndarray:
    """The weights, by a factor of the products along the table's short side."""
    products, roots, _ = (loss.gram, None, 0) if loss.whole else weighted_row_products(loss, loss.Z)
    solve, least = _solver(products, alpha)
    if least > _SINGULAR:
        if roots is not None:
            return loss.correlate((roots * solve(roots * loss.y))[None])[0]
        if least > _BLURRED or loss.table.is_lazy:
            return solve(loss.c)
        if (w := _refined(loss, alpha, solve, 1e-15 / least)) is not None:
            return w
    return SvdFit(loss, loss.weights, np.array([alpha])).coefs[0]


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


def weighted_row_products(loss: Squared, Z: Centred) -> tuple[np.ndarray, np.ndarray, float]:
    """With the weights' roots, and the large eigenvalue that the intercept's direction is given."""
    roots = np.sqrt(loss.weights)
    products = row_products(Z)
    products *= roots
    products *= roots[:, None]
    large = (products.trace() or 1) * loss.fit_intercept
    return plus_outer(products, roots, large), roots, large


def cholesky(A: np.ndarray, alpha: float) -> tuple[np.ndarray, int]:
    """The lower Cholesky factor of A + alpha I, and LAPACK's status."""
    shifted = A.copy()
    shifted.flat[:: len(A) + 1] += alpha
    return linalg.lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)


def _solver(A: np.ndarray, alpha: float) -> tuple[Solve, float]:
    """From b to (A + alpha I)^-1 b, and the least share of A's diagonal that its pivots keep."""
    with threads_to_factorise(len(A)):
        factor, failed = cholesky(A, alpha)
    pivots = factor.diagonal() ** 2
    least = 0 if failed else 1 / (A.diagonal() / pivots).max(initial=1)
    return lambda b: linalg.lapack.dpotrs(factor, b, lower=True)[0], least


class SvdFit:
    """The fit at each alpha from X itself, where its products would lose the answer."""

    def __init__(self, loss: Squared, weights: np.ndarray, alphas: np.ndarray) -> None:
        require_memory(
            32 * np.prod(loss.Z.shape, dtype=float),
            "Ridge on columns this unlike",
            "Standardise them, or raise alpha.",
        )
        self.roots, self.y = np.sqrt(weights), loss.y
        self.cells = cells = replace(loss.Z, centres=0 * loss.Z.centres).columns(slice(None))
        if loss.fit_intercept:
            # About a row first, or the means' rounding would pass for a direction.
            cells -= cells[weights.argmax()].copy()
            cells -= weights @ cells / weights.sum()
            self.y = loss.y - weights @ loss.y / weights.sum()
        U, singular, Vt = np.linalg.svd(cells * self.roots[:, None], full_matrices=False)
        real = singular > 1e-14 * singular[0]
        self.U, singular = U[:, real], singular[real, None]
        self.along = (self.roots * self.y @ self.U)[:, None]
        self.inverses = 1 / (singular**2 + alphas)
        self.coefs = (self.along * singular * self.inverses).T @ Vt[real]


def solve_by_gradients(loss: Squared, alpha: float, tol: float) -> tuple[np.ndarray, bool]:
    """The weights by conjugate gradients, and whether those ran out of steps."""
    n, p = loss.Z.shape
    curvatures = np.where(loss.variances > 0, loss.variances + alpha, np.inf)
    # Scaling the columns helps a tall table. On a wide one it leads out of the rows' span, which
    # is worth it only for the few in far larger units.
    varying = curvatures[curvatures < np.inf]
    least = _UNLIKE * np.median(varying) if n < p and len(varying) else 0
    scales, units = 1 / np.maximum(curvatures, least), 1 / curvatures
    w, Z = np.zeros(p), loss.Z
    if loss.table.is_sparse and not Z.mild:  # far from zero, so full: centring them fills nothing
        far = loss.means * (loss.means**2 > 1e3 * loss.variances)
        Z = replace(Z, X=moved_to(far, Z.X), centres=Z.centres - far)
    with serial_blas():
        residual = Z.normal_times(w, loss.weights * loss.y, plus=1)  # needs no transposed X
        direction = scales * residual
        # The test is in each column's own units, or one large column would answer for all.
        size, first = residual @ direction, residual @ (residual * units)
        for _ in range(10 * p):
            left = residual @ (residual * units)
            # Large columns that nearly agree leave a small residual far from the answer.
            # The residual's square over alpha bounds what is still to gain.
            if left <= tol**2 * first and (
                left <= _ROUNDING**2 * first
                or not alpha
                or residual**2 @ (units > 0) <= tol * alpha * loss.scale
            ):
                return w, False
            image = Z.normal_times(direction, loss.weights) + alpha * direction
            length = size / (direction @ image)
            w += length * direction
            residual -= length * image
            scaled = scales * residual
            before, size = size, residual @ scaled
            direction = scaled + size / before * direction
    return w, True
