"""The Chernoff distance of two Gaussians, maximised over s, for every one-column change.

In a basis where the covariances are diagonal, with variances ``first`` and ``second`` and a mean
gap ``gap``, the matrix A(s) = (1 - s) C1 + s C2 is diagonal too, and the distance is
s (1 - s) / 2 * gap' A(s)^-1 gap + (ln det A(s) - (1 - s) ln det A(0) - s ln det A(1)) / 2.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, inline, kernel

FLOOR = 1e-13
_NEAR = 5e-7  # s to within this gives the maximum to 1e-12
_STEPS, _GOLDEN = 60, 0.381966


class Basis(NamedTuple):
    """For one pair of classes, or with a row for each of several."""

    first: np.ndarray
    second: np.ndarray
    gap: np.ndarray


@inline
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


@inline
def _greatest(basis: Basis, u: Any, v: Any, own: Any, sign: int) -> float:
    """By parabolas through the three best points, or golden sections where those stall (Brent)."""
    at_zero = _terms(0.0, basis, u, v, own, sign)[1]
    at_one = _terms(1.0, basis, u, v, own, sign)[1]
    low, high, s, step, earlier = 0.0, 1.0, 0.5, 1.0, 1.0
    best, second, third = (0.0, 0.0), (1.0, 0.0), (1.0, 0.0)  # as (s, distance)
    for turn in range(_STEPS):
        form, log_det = _terms(s, basis, u, v, own, sign)
        point = s, (s * (1 - s) * form + log_det - (1 - s) * at_zero - s * at_one) / 2
        if point[1] >= best[1] or not turn:
            if turn:
                low, high = (best[0], high) if s > best[0] else (low, best[0])
            best, second, third = point, best, second
        else:
            low, high = (s, high) if s < best[0] else (low, s)
            second, third = (point, second) if point[1] >= second[1] else (second, point)
        if high - low < 4 * _NEAR:
            break
        a, b = best[0] - second[0], best[0] - third[0]
        p, q = a * (best[1] - third[1]), b * (best[1] - second[1])
        guess = (b * q - a * p) / (2 * (p - q))
        room = high - best[0] if 2 * best[0] < low + high else low - best[0]
        if abs(guess) < abs(earlier) / 2 and low + _NEAR < best[0] + guess < high - _NEAR:
            step, earlier = guess, step
        else:
            step, earlier = _GOLDEN * room, room
        s = best[0] + (step if abs(step) > _NEAR else np.copysign(_NEAR, room))
    return max(best[1], 0.0)


@helper
def _is_redundant(basis: Basis, u: Any, v: Any, own: Any) -> bool:
    """Whether the basis explains all of a new column's pooled variance and gap."""
    variance, gap = own[0] + own[1], own[2]
    for k in range(len(basis.gap)):
        weight = (u[k] + v[k]) / (basis.first[k] + basis.second[k])
        variance, gap = variance - weight * (u[k] + v[k]), gap - weight * basis.gap[k]
    return variance / 2 + gap * gap <= 1e-11


@kernel
def maximise(bases: Basis, U: Any, V: Any, own: Any, sign: int, out: Any) -> None:
    """Fill ``out[pair, candidate]``."""
    for pair in range(len(out)):
        basis = Basis(bases.first[pair], bases.second[pair], bases.gap[pair])
        for c in range(out.shape[1]):
            u, v, alone = U[pair, c], V[pair, c], own[pair, c]
            idle = sign > 0 and _is_redundant(basis, u, v, alone)
            out[pair, c] = _greatest(basis, u, v, alone, 0 if idle else sign)
