"""Ridge's leave-one-out errors. The loss is a mean, and alpha is on its scale."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from fastfs._core.threads import spans, threads_to_factorise
from fastfs._engines.ridge import SvdFit, cholesky, weighted_row_products
from fastfs._engines.squared import Squared

_MOST_FACTORS = 5  # Cholesky factors that cost less than one eigendecomposition
_MOST_INFLATION = 1e9  # of rounding, by columns that depend on one another or lie far from zero
_MOST_APART, _MOST_REFITS = 64, 8
_DWARFING = 1e4  # times the variance of all the other columns


def leave_one_out(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any]:
    """The error at each falling alpha, and a function from an alpha's place to its weights."""
    found = (_errors_by_columns if loss.whole else _errors_by_rows)(loss, alphas)
    return _by_svd(loss, alphas) if found is None else found


def _is_reliable(variances: np.ndarray, least: float) -> bool:
    """Eigenvalues of products are good to 1e-16 of the largest, which the least must far exceed."""
    return bool(least > 1e-11 * variances.sum())


def _inverse_of(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of a Cholesky factor, which it uses up, and the diagonal of its matrix's."""
    root = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root, np.einsum("ij,ij->j", root, root)


def _inverse_parts(A: np.ndarray, B: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, ...]:
    """(A + alpha I)^-1 B and that inverse's diagonal, with a first axis for the alphas."""
    if len(alphas) > _MOST_FACTORS:
        values, vectors = np.linalg.eigh(A)
        inverses = 1 / (values.clip(0) + alphas[:, None])
        along = (B.T @ vectors * inverses[:, None]).reshape(-1, len(A))
        return (along @ vectors.T).reshape(len(alphas), -1, len(A)).mT, inverses @ vectors.T**2
    solutions, diagonals = np.zeros((len(alphas), *B.shape)), np.empty((len(alphas), len(A)))
    for place, alpha in enumerate(alphas):
        factor, failed = cholesky(A, alpha)
        if failed:
            return solutions, np.full_like(diagonals, np.inf)
        # NumPy's products would wake a second BLAS, whose threads then hold up SciPy's.
        solutions[place] = linalg.lapack.dpotrs(factor, B, lower=True)[0]
        diagonals[place] = _inverse_of(factor)[1]
    return solutions, diagonals


def _shared_axes(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """V and d, such that (G + alpha I)^-1 = V diag(d) V', with a column of d for each alpha.

    Then how near to 1 a leverage may come before their rounding spoils that row's error.
    """
    if _is_reliable(loss.variances, alphas[-1]):
        values, axes = np.linalg.eigh(loss.gram)
        return axes, 1 / (values[:, None].clip(0) + alphas), -np.inf
    # Unlike eigenvalues, a factor owes nothing to the columns' units. Its inverse has the small
    # eigenvalues, which are those that alpha moves, as its large ones.
    factor, failed = cholesky(loss.gram, alphas[-1])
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
    """A few columns in large units would drown the rest. They join by Woodbury's identity."""
    Z, apart = loss.Z, dwarfing(loss, alphas[-1])
    if n_apart := np.count_nonzero(apart):
        Z = replace(Z, X=Z.raw_columns(~apart), centres=Z.centres[:, ~apart])
    products, roots, large = weighted_row_products(loss, Z)
    B = roots[:, None] * np.column_stack([loss.y, *(loss.Z.columns(apart).T if n_apart else ())])
    with threads_to_factorise(len(roots)), np.errstate(all="ignore"):
        solved, diagonals = _inverse_parts(products, B, alphas)
    # The inverse's trace bounds its largest eigenvalue.
    if not _is_reliable(loss.variances[~apart], max(alphas[-1], 1 / diagonals[-1].sum())):
        return None
    diagonals -= loss.fit_intercept * loss.weights / (large + alphas[:, None])  # its small share
    duals, own = solved[..., 0], np.empty((len(alphas), 0))
    if n_apart:
        columns, joint = solved[..., 1:], B[:, 1:].T @ solved
        joint[..., 1:] += np.eye(n_apart)
        try:
            inverse = np.linalg.inv(joint[..., 1:])
        except np.linalg.LinAlgError:  # copies
            return None
        own, taken = np.matvec(inverse, joint[..., 0]), np.vecdot(columns @ inverse, columns)
        inflation = abs(inverse * joint[..., 1:]).max()
        if not (inflation * taken < 1e7 * (diagonals - taken)).all(where=roots > 0):
            return None
        duals, diagonals = duals - np.matvec(columns, own), diagonals - taken

    def weights_at(best: int) -> np.ndarray:
        w = loss.correlate((roots * duals[best])[None])[0]
        w[apart] = own[best]
        return w

    return ((duals / diagonals) ** 2).sum(axis=1), weights_at


def dwarfing(loss: Squared, least: float) -> np.ndarray:
    """Which few columns have far more variance than all the others together, if that matters."""
    # A sparse column's mean comes off after its products, and costs digits as its spread does.
    variances = loss.variances + loss.table.is_sparse * (loss.variances > 0) * loss.means**2
    most = min(len(loss.y) // 4, _MOST_APART)
    if _is_reliable(variances, 1e-2 * least):
        return np.zeros(len(variances), bool)
    return variances > _DWARFING * np.sort(variances)[: len(variances) - most].sum()


def _by_svd(loss: Squared, alphas: np.ndarray) -> tuple[np.ndarray, Any]:
    fit = SvdFit(loss, loss.weights, alphas)
    U, roots = fit.U, fit.roots
    residuals, unexplained = U @ (fit.inverses * fit.along), U**2 @ fit.inverses
    # Both carry a factor alpha, which cancels in the rows that least squares fits exactly.
    outside = 1 - (U**2).sum(axis=1) - loss.fit_intercept * loss.weights
    shared = outside > 1e-12
    # A row with a huge cell to itself is fitted so closely that both are rounding.
    usual = np.median(fit.inverses[:, 0]) if U.size else 0
    lone = (unexplained[:, 0] < 1e-6 * usual) & (outside < 1e-6) & (roots > 0)
    residuals[shared] = (alphas * residuals + (roots * fit.y)[:, None] - U @ fit.along)[shared]
    unexplained[shared] = (alphas * unexplained + outside[:, None])[shared]
    misses = residuals / np.maximum(unexplained, 1e-300)
    rows = lone.nonzero()[0]
    for row in rows[abs(misses[rows, 0]).argsort()[:_MOST_REFITS]]:
        others = SvdFit(loss, loss.weights * (np.arange(len(roots)) != row), alphas)
        misses[row] = roots[row] * (others.y[row] - others.coefs @ others.cells[row])
    return (misses[roots > 0] ** 2).sum(axis=0), fit.coefs.__getitem__
