"""The squared loss by QR factors of the columns in use, where their products lose the answer.

That happens when columns agree in their first five digits or more, and what counts is the rest:
under one row of sentinels, say, or in the start and end times of short events.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from fastfs._core.chunks import is_lazy
from fastfs._core.limits import fits_in_memory
from fastfs._engines.descent import Loss, Penalty, Solution
from fastfs._engines.logistic import Logistic
from fastfs._engines.squared import Squared

_MOST_CANCELLED = 3e4  # spreads of y, in the terms of a fit; squared, more would cost the tolerance
_SURELY_LOST = 1e6  # the same for chunks, where all that can follow is a warning
_LOUD = 1e9  # times its penalty, above which the duality gap trusts a column's curvature
_ALIKE, _EQUAL = 1e-5, 1e-13  # of their spreads, by which columns differ
_SAMPLED, _MOST_COLUMNS = 32, 2000


class Mender:
    """Passes a path's solutions on, but for those that rounding may have spoiled.

    One that it can neither trust nor solve again has no certificate, and so an infinite gap.
    """

    def __init__(self, loss: Loss, penalty: Penalty, weights: np.ndarray) -> None:
        self.loss, self.penalty, self.weights = loss, penalty, weights[:: loss.n_outputs]
        self.tried, self.alike = np.empty(0, np.intp), False  # the last suspects, and the verdict
        self.spent = 0  # on factors, as the squares of their widths

    def __call__(self, solution: Solution) -> Solution:
        loss, alpha, ratio = self.loss, solution.alpha, self.penalty.l1_ratio
        if alpha * 2 * _MOST_CANCELLED * max(ratio, 1e-3) >= loss.loudness:
            return solution  # its penalty keeps a fit's terms small
        converged = solution.gap <= self.penalty.tol * loss.scale
        if converged and _LOUD * alpha * ratio > loss.loudness:
            size = abs(solution.values).dot(self.weights[solution.coordinates // loss.n_outputs])
            if size * loss.loudness <= _MOST_CANCELLED * loss.scale:
                return solution  # they did stay small, and the gap trusts no column's curvature
        weights = np.where(self.weights < np.inf, self.weights, 0)
        l1, l2 = alpha * ratio * weights, alpha * (1 - ratio) * weights
        if not self._is_doubtful(solution, converged, l1, l2):
            return solution
        if (
            isinstance(loss, Squared)
            and not is_lazy(loss.X)
            and (mended := self._solve(loss, solution, converged, l1, l2))
        ):
            return mended
        return solution._replace(gap=np.inf) if converged else solution

    def _is_doubtful(
        self, solution: Solution, converged: bool, l1: np.ndarray, l2: np.ndarray
    ) -> bool:
        loss, of_y = self.loss, np.sqrt(self.loss.scale)
        if isinstance(loss, Squared):
            working = loss.coordinates
            spreads = np.sqrt(loss.variances_at(working))
            most = _SURELY_LOST if is_lazy(loss.X) else _MOST_CANCELLED
            if abs(solution.on(working)) @ spreads > most * of_y:
                return True
        else:  # Newton's steps settle the free columns
            working = (l1 + l2).nonzero()[0]
            spreads = np.sqrt(loss.variances[working])
        # Or the solver stopped before its terms grew so large.
        suspect = (spreads * of_y >= _LOUD * l1[working]) & (spreads**2 > _LOUD * l2[working])
        suspect |= isinstance(loss, Squared) and not converged
        columns = np.sort(working[suspect][(-spreads[suspect]).argsort()[:_SAMPLED]])
        if not (is_lazy(loss.X) or np.array_equal(columns, self.tried)):
            self.tried, self.alike = columns, len(columns) > 1 and _nearly_depend(loss, columns)
        if self.alike and isinstance(loss, Logistic):
            return self._gain(loss, solution, l1, l2) > 10 * self.penalty.tol * loss.scale
        return self.alike

    def _gain(self, loss: Logistic, solution: Solution, l1: np.ndarray, l2: np.ndarray) -> float:
        """About the least that a step in the suspects' weights for one class would gain."""
        if not loss.has_gradients(solution):
            return 0.0
        columns, K, gains = self.tried, loss.n_outputs, [0.0]
        gradients = loss.gradients([solution]).reshape(-1, K)[columns]
        l1, l2, R = l1[columns], l2[columns], np.linalg.qr(_weighted(loss, columns), "r")
        stacked = np.vstack(
            [R / 2, np.diag(np.sqrt(l2) + _EQUAL * np.sqrt(loss.variances[columns]))]
        )
        for output, gradient in enumerate(gradients.T):
            w = solution.on(K * columns + output)
            moves = (w != 0) | ((gradient if self.penalty.positive else abs(gradient)) > l1)
            excess = gradient - l2 * w - l1 * np.sign(np.where(w, w, gradient))
            if moves.any():
                root = np.linalg.qr(stacked[:, moves], "r")
                gains.append(
                    np.sum(linalg.solve_triangular(root, excess[moves], trans="T") ** 2) / 2
                )
        return max(gains)

    def _solve(
        self, loss: Squared, start: Solution, converged: bool, l1: np.ndarray, l2: np.ndarray
    ) -> Solution | None:
        """An active-set method. Each round settles the columns in use, and lets more in."""
        positive, every, objective = self.penalty.positive, np.arange(len(l1)), np.inf
        w = start.on(every)
        roots, spreads = np.sqrt(loss.weights), np.sqrt(loss.variances)
        y, signs, before = roots * loss.y, np.sign(w), np.empty(0)
        bar = l1 * (1 + 1e-9) + 1e-14 * spreads * np.sqrt(loss.scale)
        bar[self.weights == np.inf] = np.inf
        terms = np.array([l1, np.sqrt(l2) + _EQUAL * spreads, spreads])
        for count in range(1, self.penalty.max_iter + 1):
            used = signs.nonzero()[0]
            if len(used) > _MOST_COLUMNS or not fits_in_memory(32 * len(y) * len(used)):
                break
            Q, R = self._factors(used)
            along, bound = y @ Q, signs * ((l1 > 0) | positive)
            w[used], left = _descend(R, along, w[used], bound[used], *terms[:, used])
            # X @ w would cancel, and leave only rounding along the large direction.
            residual = y + Q @ (left - along)
            gradient = loss.correlate((roots * residual)[None])[0]
            pulls, signs = (gradient if positive else abs(gradient)) * (w == 0), np.sign(w)
            wanting = (pulls > bar).nonzero()[0]
            if not len(wanting) or np.array_equal(signs, before):  # then only rounding pulls
                return loss.solution(start.alpha, every, w, 0.0, start.n_iter + count)
            # With a column for each row, rounds only trade columns, and there may be hundreds.
            lower = residual @ residual / 2 + (l1 + l2 * abs(w) / 2) @ abs(w)
            stalled, objective = objective - lower < self.penalty.tol * loss.scale, lower
            if stalled and converged and len(used) > len(y):
                return loss.solution(start.alpha, every, w, start.gap, start.n_iter + count)
            wanting = wanting[(bar[wanting] / pulls[wanting]).argsort()[: max(len(used) // 2, 8)]]
            before, signs[wanting] = signs.copy(), np.sign(gradient[wanting])
        return None

    def _factors(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q and R of these columns. Once that has cost as much, one Q serves the whole table."""
        X, (n, p) = self.loss.X, self.loss.X.shape
        self.spent += len(used) ** 2
        if self.spent < p * p or p > n or sparse.issparse(X) or not fits_in_memory(32 * n * p):
            return np.linalg.qr(_weighted(self.loss, used))
        Q, R = self._whole_factors
        return Q, R[:, used]

    @cached_property
    def _whole_factors(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.qr(_weighted(self.loss, slice(None)))


def _nearly_depend(loss: Loss, columns: np.ndarray) -> bool:
    """Whether the columns have a combination that is tiny, yet more than rounding."""
    spreads = np.sqrt(loss.variances[columns])
    means, n = loss.means[columns], len(loss.weights)
    few = loss.Z.block(slice(None, None, n // (2 * _SAMPLED) + 1), columns)
    rounding = _EQUAL * (1 + abs(means / spreads).max())
    if loss.X.dtype == np.float32:  # that of the usual cell, which a sentinel does not raise
        rounding += 1e-6 * (np.median(abs(few + means), axis=0) / spreads).max()

    def has_tiny(cells: np.ndarray) -> bool:
        singular = np.linalg.svd(cells / spreads, compute_uv=False)
        return bool(((singular > rounding) & (singular < _ALIKE)).any())

    # What is tiny in all the rows is tiny in a few.
    return has_tiny(few / np.sqrt(len(few))) and has_tiny(_weighted(loss, columns))


def _weighted(loss: Loss, columns: Any) -> np.ndarray:
    return loss.Z.columns(columns) * np.sqrt(loss.weights)[:, None]


def _descend(
    R: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
    signs: np.ndarray,
    l1: np.ndarray,
    ridge: np.ndarray,
    spreads: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The best weights that keep their signs (0 for either) or leave, and their residual."""
    kept, stacked = np.arange(len(w)), np.vstack([R, np.diag(ridge)])
    y = np.append(y, np.zeros(len(w)))
    Q, T = np.linalg.qr(stacked)
    while len(kept):
        fitted = y @ Q - linalg.solve_triangular(T, (l1 * signs)[kept], trans="T")
        best, now = linalg.solve_triangular(T, fitted), w[kept]
        crossing = (signs[kept] * best < 0).nonzero()[0]
        idle = (abs(T.diagonal()) < 4 * _EQUAL * spreads[kept]) & (signs[kept] == 0)
        if len(crossing):
            shares = now[crossing] / (now - best)[crossing]
            leaving = crossing[shares.argmin()]
            w[kept] += max(shares.min(), 0) * (best - now)
        elif idle.any():  # a free copy would get a weight from rounding alone
            leaving = idle.argmax()
        else:
            w[kept] = best
            return w, (y - Q @ fitted)[: len(R)]
        w[kept[leaving]], kept = 0, np.delete(kept, leaving)
        Q, T = linalg.qr_delete(Q, T, leaving, which="col") if len(kept) else (Q, T)
    return w, y[: len(R)]
