"""The Chernoff distance of two Gaussians, maximised over s, for every one-column change.

In a basis where the covariances are diagonal, with variances ``first`` and ``second`` and a mean
gap ``gap``, the matrix A(s) = (1 - s) C1 + s C2 is diagonal too, and the distance is
s (1 - s) / 2 * gap' A(s)^-1 gap + (ln det A(s) - (1 - s) ln det A(0) - s ln det A(1)) / 2.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, kernel

FLOOR = 1e-13
_STEPS = 30  # of golden-section search: s to 1e-6, and so the maximum to 1e-12


class Basis(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    gap: np.ndarray


@helper
def _terms(s: float, basis: Basis, u: Any, v: Any, own: Any, sign: int) -> tuple[float, float]:
    """The quadratic form and log determinant at s, with a column added (+1) or dropped (-1).

    To add, u and v are its covariances with the basis in each class, and ``own`` its variances
    and gap. To drop, u is its coefficient in each basis vector.
    """
    form = log_det = explained = explained_gap = 0.0
    product = 1.0
    for k in range(len(basis.gap)):
        variance = (1 - s) * basis.first[k] + s * basis.second[k]
        link = (1 - s) * u[k] + s * v[k]
        form += basis.gap[k] ** 2 / variance
        explained += link * link / variance
        explained_gap += link * basis.gap[k] / variance
        product *= variance
        if k & 15 == 15:  # one logarithm serves many factors
            log_det, product = log_det + np.log(product), 1.0
    if sign > 0:
        pivot = max((1 - s) * own[0] + s * own[1] - explained, FLOOR)
        form, product = form + (own[2] - explained_gap) ** 2 / pivot, product * pivot
    elif sign < 0:
        form, product = form - explained_gap**2 / explained, product * explained
    return form, log_det + np.log(product)


@kernel
def maximise(basis: Basis, U: Any, V: Any, own: Any, sign: int, out: Any) -> None:
    ratio = (np.sqrt(5.0) - 1) / 2
    for c in range(len(out)):
        at_zero = _terms(0.0, basis, U[c], V[c], own[c], sign)[1]
        at_one = _terms(1.0, basis, U[c], V[c], own[c], sign)[1]
        low, high, best_s, best = 0.0, 1.0, ratio, -np.inf
        for step in range(_STEPS):
            s = low + high - best_s if step else ratio
            form, log_det = _terms(s, basis, U[c], V[c], own[c], sign)
            value = (s * (1 - s) * form + log_det - (1 - s) * at_zero - s * at_one) / 2
            if value > best:
                best, best_s, s = value, s, best_s
            if step:
                low, high = (s, high) if s < best_s else (low, s)
        out[c] = max(best, 0.0)
