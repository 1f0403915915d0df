"""Solving with the within-class scatter, however singular, and the discriminant directions."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, special

from fastfs._core.threads import threads_to_factorise
from fastfs._engines.centred import Centred
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.drowned import are_drowned
from fastfs._engines.eigen import top_eigenpairs
from fastfs._engines.moments import Moments
from fastfs._engines.row_products import row_products
from fastfs.extraction._unshrunk import FLAT, SINGULAR, solve_unshrunk

_ROWS_PER_COLUMN = 3  # with fewer, Sw is too poorly estimated to invert as it is
_LEAST_SHRINKAGE = 1e-8
_LOST = 1e-13  # of the largest eigenvalue
_LEAST_RATIO = 1e-6  # of between to within; a larger one counts beside any other


def _unit_scale(found: Moments, total: np.ndarray, doubting: bool) -> np.ndarray:
    """Factors to unit spread inside the classes, and 0 for a constant.

    A column that is constant inside every class is given a share of its ``total`` variance there.
    """
    spread = found.variances.copy()
    flat = np.flatnonzero((spread <= SINGULAR * total) & (total > 0))
    if len(flat):
        spread[flat] = total[flat] * (_doubted_shares(found, total, flat) if doubting else FLAT)
    return np.divide(1, np.sqrt(spread), out=np.zeros(len(spread)), where=spread > 0)


def _doubted_shares(found: Moments, total: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Up to one stray row's share, for a column that may match so few rows' classes by chance."""
    counts, means = found.weights, found.means[:, flat]
    differ = ((means - means[counts.argmax()]) ** 2 > FLAT * total[flat]) & (counts > 0)[:, None]
    n, n_classes = counts.sum(), int(np.count_nonzero(counts))
    # Of the ways to draw as many rows as differ, about so many take whole classes.
    log_chance = _log_choose(n_classes, differ.sum(axis=0)) - _log_choose(n, counts @ differ)
    by_chance = np.count_nonzero(total) * np.exp(log_chance)
    return np.maximum(np.minimum(by_chance, 1) / max(n - n_classes, 1), FLAT)


def _log_choose(n: float, k: np.ndarray) -> np.ndarray:
    return -np.log1p(n) - special.betaln(k + 1, n - k + 1)


def _oracle_shrinkage(trace: float, squares: float, p: int, dof: float) -> float:
    """The oracle approximating shrinkage of Chen et al. (2010), from tr(R) and tr(R^2)."""
    excess = (dof + 1) * (squares - trace**2 / p)
    return min((squares + trace**2) / excess, 1.0) if excess > 0 else 1.0


def solve_within(
    found: Moments, B: np.ndarray, shrinkage: Any, Z: Centred | None
) -> tuple[np.ndarray, float]:
    """Return Sw^-1 @ B.T and the shrinkage used, which pulls Sw toward its own diagonal.

    With pooled moments Sw is factorised. With diagonal ones the work is done in the span of
    the rows of Z, the table centred on its class means.
    """
    within = found.variances
    total = within + (found.between_factor**2).sum(axis=0)
    n, p = found.weights.sum(), max(int(np.count_nonzero(total)), 1)
    dof = n - np.count_nonzero(found.weights)
    if shrinkage == "auto" and dof >= _ROWS_PER_COLUMN * p:
        shrinkage = 0.0
    scale = _unit_scale(found, total, doubting=bool(shrinkage))
    right = (B * scale).T
    if found.kind == "pooled":
        R = found.within * scale * scale[:, None]
        if not shrinkage and dof >= p:  # with fewer rows, no direction is surely flat
            np.fill_diagonal(R, scale > 0)  # each column has the spread that its scale assumes
            blur = 2.0**-52 * abs(found.means).max(axis=0) * scale
            Z = None if Z is None else replace(Z, scale=scale)
            return solve_unshrunk(R, right, blur, Z) * scale[:, None], 0.0
        np.fill_diagonal(R, within * scale**2)
    else:
        assert Z is not None
        Z = Centred(Z.X, Z.centres, Z.workers, Z.codes, scale)
        R = row_products(Z) / n  # it has the same non-zero eigenvalues as the p x p matrix

    if shrinkage == "auto":
        # The oracle aims at Sw itself. Its inverse needs more, and is served well by 0.35 to 0.5.
        least = 0.35 * min(p / max(dof, 1), 1) ** 2
        shrinkage = np.clip(_oracle_shrinkage(R.trace(), np.vdot(R, R), p, dof), least, 0.5)
    shrinkage = max(shrinkage or 0.0, _LEAST_SHRINKAGE)
    R *= 1 - shrinkage
    R.flat[:: len(R) + 1] += shrinkage
    factor = linalg.cho_factor(R.T, overwrite_a=True, check_finite=False)
    if Z is None or found.kind == "pooled":
        solved = linalg.cho_solve(factor, right, check_finite=False)
    else:  # Woodbury's identity
        inner = linalg.cho_solve(factor, Z.times(right), check_finite=False)
        solved = (right - (1 - shrinkage) / n * Z.transposed_times(inner)) / shrinkage
    return solved * scale[:, None], float(shrinkage)


def discriminants(found: Moments, priors: np.ndarray, shrinkage: Any, Z: Centred | None) -> Any:
    """Solve Sb w = lambda Sw w, with w' Sw w = 1.

    Returns the overall mean, Sw^-1 (m_c - m) as columns, the eigenvalues and the directions, and
    the shrinkage used. Where the class means span fewer directions, the rest are zero.
    """
    mean = found.mean + priors @ (found.means - found.mean)
    gaps = found.means - mean
    gaps[found.weights == 0] = 0  # a class that is listed, but not yet seen
    with threads_to_factorise(min(int(found.weights.sum()), len(mean))):
        solved, used = solve_within(found, gaps, shrinkage, Z)
    roots = np.sqrt(priors)
    k = min(len(priors) - 1, len(mean))
    values, directions = _top_directions(gaps * roots[:, None], solved * roots, k)
    real = values > max(min(_LOST * values[0], _LEAST_RATIO), _LOST**2 * values[0], 0)
    lengths = np.sqrt(values, out=np.full(k, np.inf), where=real)
    return mean, solved, np.where(real, values, 0), fix_signs(directions / lengths), used


def _top_directions(gaps: np.ndarray, solved: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The top eigenvalues of ``solved @ gaps``, and their vectors."""
    inner = gaps @ solved
    values, turn = top_eigenpairs((inner + inner.T) / 2, k)
    n_sure = int(np.count_nonzero(~are_drowned(values)))
    if n_sure == k or not _LOST * values[0] > _LEAST_RATIO:
        return values, solved @ turn
    # Directions that part some classes all but perfectly would drown the others.
    turn, rest = turn[:, :n_sure], linalg.null_space(turn[:, :n_sure].T)
    values[n_sure:], weak = _top_directions(rest.T @ gaps, solved @ rest, k - n_sure)
    strong = solved @ turn
    weak -= strong @ (turn.T @ gaps @ weak / values[:n_sure, None])
    return values, np.hstack([strong, weak])
