"""Ridge regression, and its leave-one-out errors from one decomposition."""

from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.limits import require_memory
from fastfs._core.notices import warn
from fastfs._core.params import FLAG, LIST, number
from fastfs._core.table import Table
from fastfs._core.target import read_weights
from fastfs._core.threads import serial_blas, spans, threads_to_factorise
from fastfs._engines.squared import Squared
from fastfs.linear_model._base import Regressor
from fastfs.linear_model._problem import read_alphas

_MOST_FACTORS = 5  # Cholesky factors that cost less than one eigendecomposition
_MOST_DIRECT = 5000  # a longer short side makes conjugate gradients the cheaper route


class _Ridge(Regressor):
    fit_intercept: bool

    def _prepare(
        self, table: Table, y: Any, sample_weight: Any, direct: bool
    ) -> tuple[Squared, float]:
        """The centred problem, whose weights add up to 1, and what they added up to before."""
        n, p = table.shape
        y, weights = self._read_target(y, n).values, read_weights(sample_weight, n)
        loss = Squared(
            table, y, weights, self.fit_intercept, self._workers, whole=direct and p <= n
        )
        return loss, n if weights is None else weights.sum()

    def _store(self, table: Table, loss: Squared, w: np.ndarray) -> Self:
        self.coef_ = w.astype(table.float_dtype)
        self.intercept_ = float(loss.y_mean - loss.means @ w)
        return self


def _row_products(loss: Squared) -> tuple[np.ndarray, np.ndarray]:
    roots = np.sqrt(loss.weights)
    products = loss.Z.row_products()
    products *= roots
    products *= roots[:, None]
    return products, roots


def _factor(A: np.ndarray, alpha: float) -> tuple[np.ndarray, int]:
    """The lower Cholesky factor of A + alpha I, and LAPACK's status."""
    shifted = A.copy()
    shifted.flat[:: len(A) + 1] += alpha
    return linalg.lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)


def _solve(A: np.ndarray, b: np.ndarray, alpha: float) -> np.ndarray | None:
    """(A + alpha I)^-1 b, or None if that is too near singular."""
    with threads_to_factorise(len(A)):
        factor, failed = _factor(A, alpha)
        if failed or (factor.diagonal() ** 2 <= 1e-11 * A.diagonal()).any():
            return None
        return linalg.lapack.dpotrs(factor, b, lower=True)[0]


def _inverse_parts(A: np.ndarray, b: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, ...]:
    """(A + alpha I)^-1 b and that inverse's diagonal, with a column for each alpha."""
    if len(alphas) > _MOST_FACTORS:
        values, vectors = np.linalg.eigh(A)
        inverses = 1 / (values[:, None].clip(0) + alphas)
        return vectors @ ((b @ vectors)[:, None] * inverses), vectors**2 @ inverses
    solutions, diagonals = np.empty((2, len(b), len(alphas)))
    for place, alpha in enumerate(alphas):
        factor = _factor(A, alpha)[0]
        # NumPy's products would wake a second BLAS, whose threads then hold up SciPy's.
        solutions[:, place] = linalg.lapack.dpotrs(factor, b, lower=True)[0]
        root = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        diagonals[:, place] = np.einsum("ij,ij->j", root, root)
    return solutions, diagonals


def _by_svd(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any]:
    """Leave-one-out errors and weights from X itself, where its products would lose the answer."""
    require_memory(
        32 * np.prod(loss.Z.shape, dtype=float),
        "Ridge on columns this unlike",
        "Standardise them, or raise alpha.",
    )
    roots = np.sqrt(loss.weights)
    U, singular, Vt = np.linalg.svd(
        loss.Z.columns(slice(None)) * roots[:, None], full_matrices=False
    )
    real = singular > 1e-14 * singular[0]
    U, singular, Vt = U[:, real], singular[real, None], Vt[real]
    along, lost = (roots * loss.y @ U)[:, None], alphas / (singular**2 + alphas)
    residuals, unexplained = U @ (lost * along), U**2 @ lost
    if len(singular) + loss.fit_intercept < np.count_nonzero(
        roots
    ):  # else the rows are fitted whole
        residuals += (roots * loss.y)[:, None] - U @ along
        unexplained += (1 - (U**2).sum(axis=1) - loss.fit_intercept * loss.weights)[:, None]
    errors = ((residuals / np.maximum(unexplained, 1e-150)) ** 2)[roots > 0].sum(axis=0)
    return errors, lambda best: (along * singular / (singular**2 + alphas))[:, best] @ Vt


def _by_gradients(loss: Squared, alpha: float, tol: float) -> tuple[np.ndarray, bool]:
    """The weights by conjugate gradients, and whether those ran out of steps."""
    n, p = loss.Z.shape
    # Scaling the columns helps a tall table. On a wide one it would lead out of the rows' span.
    scales = 1 / np.where(loss.variances > 0, loss.variances + alpha, np.inf) if n >= p else 1.0
    w, residual = np.zeros(p), loss.c.copy()
    direction = scales * residual
    size, wanted = residual @ direction, tol**2 * (residual @ direction)
    with serial_blas():
        for _ in range(10 * p):
            if size <= wanted:
                return w, False
            image = loss.Z.normal_times(direction, loss.weights) + alpha * direction
            length = size / (direction @ image)
            w += length * direction
            residual -= length * image
            scaled = scales * residual
            before, size = size, residual @ scaled
            direction = scaled + size / before * direction
    return w, True


class Ridge(_Ridge):
    """Minimise |y - Xw - b|^2 + alpha |w|^2. It shrinks the weights, but sets none to zero.

    Time is O(np min(n, p)) and memory O(min(n, p)^2). Large or sparse tables take conjugate
    gradients, each step a pass over X.

    Parameters
    ----------
    alpha : float, default=1.0
    fit_intercept : bool, default=True
    tol : float, default=1e-9
        The relative residual at which conjugate gradients stop.
    n_jobs : int, optional

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float

    Examples
    --------
    >>> Ridge(2).fit([[0], [1], [2]], [0, 1, 2]).coef_.round(6).tolist()
    [0.5]
    """

    _rules = {"alpha": number(0), "fit_intercept": FLAG}
    _takes_chunks = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        tol: float = 1e-9,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix."""
        table = self._start_fit(X, 1)
        direct = table.is_lazy or min(table.shape) <= (200 if table.is_sparse else _MOST_DIRECT)
        loss, total = self._prepare(table, y, sample_weight, direct)
        alpha = self.alpha / total
        if direct:
            if loss.whole:
                w = _solve(loss.gram, loss.c, alpha)
            else:
                products, roots = _row_products(loss)
                dual = _solve(products, roots * loss.y, alpha)
                w = None if dual is None else loss.correlate((roots * dual)[None])[0]
            return self._store(
                table, loss, _by_svd(loss, np.array([alpha]))[1](0) if w is None else w
            )

        w, unfinished = _by_gradients(loss, alpha, self.tol)
        if unfinished:
            warn(
                "Conjugate gradients did not converge. Raise alpha.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self._store(table, loss, w)


class RidgeCV(_Ridge):
    """:class:`Ridge` at the alpha of least leave-one-out error.

    Nothing is refitted: a left-out row's error is its residual over one minus its leverage.
    Time is O(np min(n, p)), and memory O(min(n, p)^2).

    Parameters
    ----------
    alphas : list of float, default=(0.1, 1.0, 10.0)
    fit_intercept : bool, default=True
    n_jobs : int, optional

    Attributes
    ----------
    alpha_ : float
    alphas_, mse_path_ : ndarray of shape (n_alphas,)
        The alphas, largest first, and their mean squared leave-one-out errors.
    best_score_ : float
        Minus the least of those.
    coef_, intercept_
        As in :class:`Ridge`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> RidgeCV([0.001, 0.01, 0.1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    _rules = {"alphas": LIST, "fit_intercept": FLAG}

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix."""
        table = self._start_fit(X)
        alphas = read_alphas(self.alphas)
        loss, total = self._prepare(table, y, sample_weight, True)
        # Eigenvalues of products are good to 1e-16 of the largest, which alpha must far exceed.
        safe = alphas[-1] / total > 1e-11 * loss.variances.sum()
        route = _by_svd if not safe else self._tall if loss.whole else self._wide
        errors, weights_at = route(loss, alphas / total)
        best = int(np.nanargmin(errors))
        self.alphas_, self.mse_path_ = alphas, errors
        self.alpha_, self.best_score_ = float(alphas[best]), -float(errors[best])
        return self._store(table, loss, weights_at(best))

    def _tall(self, loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any]:
        n, p = loss.Z.shape
        with threads_to_factorise(p):
            values, axes = np.linalg.eigh(loss.gram)
        inverses = 1 / (values[:, None].clip(0) + alphas)
        solutions = (loss.c @ axes)[:, None] * inverses

        def errors_of(rows: slice) -> np.ndarray:
            scores, weights = loss.Z.block(rows, slice(None)) @ axes, loss.weights[rows]
            leverages = weights[:, None] * (scores**2 @ inverses + self.fit_intercept)
            return (
                weights
                @ ((loss.y[rows, None] - scores @ solutions) / np.maximum(1 - leverages, 1e-15))
                ** 2
            )

        errors = self._workers.map(
            errors_of, spans(n, max((1 << 16) // p, 512)), 0.02 * n * p * p, blas=n > 512
        )
        return np.sum(errors, axis=0), lambda best: axes @ solutions[:, best]

    def _wide(self, loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any]:
        products, roots = _row_products(loss)
        # The intercept's direction gets a large eigenvalue, whose small share then comes off.
        large = (products.trace() or 1) * self.fit_intercept
        products += np.outer(large * roots, roots)
        with threads_to_factorise(len(roots)):
            duals, diagonals = _inverse_parts(products, roots * loss.y, alphas)
        diagonals -= self.fit_intercept * loss.weights[:, None] / (large + alphas)
        errors = ((duals / diagonals) ** 2).sum(axis=0)
        return errors, lambda best: loss.correlate((roots * duals[:, best])[None])[0]
