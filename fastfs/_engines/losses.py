"""The squared and logistic losses, as the coordinate-descent engine needs them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from fastfs._core.table import Table
from fastfs._core.threads import Workers
from fastfs._engines.covariances import is_very_tall
from fastfs._engines.descent import Loss, Penalty, Quadratic, Solution, spread_over
from fastfs._engines.moments import table_moments
from fastfs._engines.points import dense
from fastfs._kernels.descent import ColumnSolver

_WHOLE_COLUMNS = 500
_FREE_SAFETY = 1e4  # as in the kernel
_NEWTON_STEPS = 100


def _solution(
    alpha: float, coordinates: Any, w: Any, intercepts: Any, gap: float, n_iter: int
) -> Solution:
    support = w.nonzero()[0]
    return Solution(alpha, coordinates[support], w[support], intercepts, gap, n_iter)


class Squared(Loss):
    """Half the weighted mean of the squared residuals."""

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        weights: Any,
        fit_intercept: bool,
        workers: Workers,
        whole: bool | None = None,
    ) -> None:
        super().__init__(table.values, weights, fit_intercept, workers)
        n, p = table.shape
        cheap = p <= 64 or (not table.is_sparse and p <= min(n, _WHOLE_COLUMNS))
        cheap = cheap or table.is_lazy or is_very_tall(table.values)
        self.whole = cheap if whole is None else whole
        anchor = y[self.weights.argmax()]  # keeps a constant y's mean exact
        # A dot product would wake BLAS's threads, which then spin on the pool's cores.
        self.y_mean = anchor + (self.weights * (y - anchor)).sum() if fit_intercept else 0.0
        self.y = y - self.y_mean
        self.scale = float((self.weights * self.y**2).sum())
        if self.whole:
            found = table_moments(table, "pooled", workers, None, weights, extra=self.y)
            means, products = found.means[0], found.within
            self.describe(means[:p], products.diagonal()[:p].copy())
            if not fit_intercept:
                products += np.outer(means, means)
            self.gram, self.c = products[:p, :p], products[p, :p]
        else:
            found = table_moments(table, "diagonal", workers, None, weights)
            self.describe(found.means[0], found.within)

    @cached_property
    def c(self) -> np.ndarray:
        """Each column's weighted product with y."""
        return self.correlate((self.weights * self.y)[None])[0]

    def focus(self, coordinates: np.ndarray, start: Solution, penalty: Penalty) -> None:
        self.coordinates, self.shift = coordinates, self.means[coordinates]
        self.recent: list[tuple[float, np.ndarray]] = []
        if not len(coordinates):
            return
        columns = None
        if not self.whole:
            self.columns, taken = self.gather(coordinates)
            self.left = self.shift - taken  # the part of each mean that comes off implicitly
            if Quadratic.suits_columns(self.columns):
                one_class = np.zeros(len(coordinates), np.intp), self.weights[None], None
                columns = (
                    *Quadratic.arrays(sparse.csc_array(self.columns)),
                    *one_class,
                    self.left,
                    self.variances[coordinates],
                )
        positive = np.full(len(coordinates), penalty.positive)
        self.quadratic = Quadratic(self._gram, columns, self.c[coordinates], positive, self.scale)
        self.quadratic.solver.start_from(spread_over(start, coordinates))

    def _gram(self) -> np.ndarray:
        if self.whole:
            return self.gram[self.coordinates[:, None], self.coordinates]
        rooted = self.columns * np.sqrt(self.weights)[:, None]
        gram = dense(rooted.T @ rooted)
        return gram - np.outer(self.left, self.left) if self.left.any() else gram

    def solve(
        self, alpha: float, l1: np.ndarray, l2: np.ndarray, tol: float, max_iter: int
    ) -> Solution:
        if len(self.recent) == 2:
            # The path is straight between its knots, so the last two points predict the next.
            (far, before), (near, last) = self.recent
            guess = last + (last - before) * min((near - alpha) / (far - near), 1)
            self.quadratic.solver.start_from(np.where(guess * last > 0, guess, 0))
        w, gap, n_iter = self.quadratic.solve(l1, l2, tol, max_iter) if len(l1) else (l1, 0.0, 0)
        if len(l1) and isinstance(self.quadratic.solver, ColumnSolver):
            self.recent = [*(point for point in self.recent[-1:] if point[0] > alpha), (alpha, w)]
        return _solution(
            alpha, self.coordinates, w, np.array([self.y_mean - self.shift @ w]), gap, n_iter
        )

    def gradients(self, solutions: list[Solution]) -> np.ndarray:
        if not len(self.coordinates):
            return np.tile(self.c, (len(solutions), 1))
        W = np.array([spread_over(solution, self.coordinates) for solution in solutions])
        if self.whole:
            return self.c - W @ self.gram[self.coordinates]
        fitted = W @ self.columns.T - (W @ self.left)[:, None]
        return self.correlate((self.y - fitted) * self.weights)


class Logistic(Loss):
    """The weighted mean log loss: one output for two classes, else one for each class.

    Proximal Newton steps hand the loss's quadratic model, over all classes at once, to the same
    solver. The intercepts are free coordinates that come after the working set's.
    """

    def __init__(
        self, table: Table, codes: np.ndarray, weights: Any, fit_intercept: bool, workers: Workers
    ) -> None:
        super().__init__(table.values, weights, fit_intercept, workers)
        found = table_moments(table, "diagonal", workers, None, weights)
        self.describe(found.means[0], found.within)
        n_classes = codes.max() + 1
        self.n_outputs = 1 if n_classes == 2 else int(n_classes)
        self.Y = (codes == np.arange(n_classes)[-self.n_outputs :, None]).astype(np.float64)
        priors = np.maximum(np.bincount(codes, self.weights), 1e-12)
        self.scale = max(float(priors @ (1 - priors)) / 2, 1e-12)
        logs = np.log(priors) * fit_intercept
        self.null_intercepts = np.diff(logs) if n_classes == 2 else logs - logs.mean()

    def focus(self, coordinates: np.ndarray, start: Solution, penalty: Penalty) -> None:
        K, n = self.Y.shape
        self.coordinates, (columns, classes) = coordinates, np.divmod(coordinates, K)
        n_intercepts = K * self.fit_intercept
        (gathered, taken), ones = self.gather(columns), np.ones((n, n_intercepts))
        self.shift = np.zeros((K, len(coordinates)))
        if sparse.issparse(gathered):
            self.columns = sparse.hstack([gathered, sparse.csc_array(ones)], format="csc")
        else:
            self.columns = np.vstack([gathered.T, ones.T]).T  # each column in one piece
        self.shift[classes, np.arange(len(columns))] = taken
        # The Gram matrix would be new at each step, so sparse columns pay sooner here.
        thin = sparse.issparse(gathered) and gathered.nnz < 0.2 * n * len(columns)
        self.by_columns = thin or Quadratic.suits_columns(self.columns)
        if self.by_columns:
            self.columns = sparse.csc_array(self.columns)
        self.classes = np.append(classes, np.arange(n_intercepts))
        self.belongs = (self.classes == np.arange(K)[:, None]).astype(np.float64)
        self.squares, self.transposed = (self.columns**2).T, self.columns.T
        self.positive = (np.arange(len(self.classes)) < len(columns)) & penalty.positive
        w = spread_over(start, coordinates)
        intercepts = (
            start.intercepts + self.shift @ w if len(start.intercepts) else self.null_intercepts
        )
        self.w = np.append(w, intercepts[:n_intercepts])
        self._residuals: dict[float, np.ndarray] = {}
        self._state = self._evaluate(self.w)

    def _evaluate(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and the probabilities."""
        scores = (self.columns @ (self.belongs * w).T).T
        if self.n_outputs == 1:
            log_totals = np.maximum(scores[0], 0) + np.log1p(np.exp(-abs(scores[0])))
        else:
            top = scores.max(axis=0)
            log_totals = top + np.log(np.exp(scores - top).sum(axis=0))
        loss = self.weights @ (log_totals - np.einsum("kn,kn->n", self.Y, scores))
        return float(loss), np.exp(scores - log_totals, order="C")

    def _own_class(self, transposed: Any, rows: np.ndarray) -> np.ndarray:
        return (transposed @ rows.T)[np.arange(len(self.classes)), self.classes]

    def _gap(
        self, P: np.ndarray, g: np.ndarray, l1: np.ndarray, l2: np.ndarray, curvature: np.ndarray
    ) -> float:
        """With the residual scaled by s as the dual point, the loss's part is a KL divergence."""
        w, g, bounded = self.w, g - l2 * self.w, l1 > 0
        pulls = np.where(self.positive, g, abs(g))
        s = 1 / max((pulls[bounded] / l1[bounded]).max(initial=1), 1)
        gap = l1 @ abs(w) - s * (w[bounded] @ g[bounded]) + (1 - s) ** 2 * (l2 @ w**2) / 2
        free = ~bounded & ((pulls > 0) | (w != 0))
        gap += (
            np.sum(g[free] ** 2 / np.maximum(l2[free], curvature[free] / _FREE_SAFETY + 1e-300)) / 2
        )
        if s < 1:
            Q = self.Y + s * (P - self.Y)
            if self.n_outputs == 1:
                P, Q = np.vstack([P, 1 - P]), np.vstack([Q, 1 - Q])
            gap += special.rel_entr(Q, np.maximum(P, 1e-300)).sum(axis=0) @ self.weights
        return max(float(gap), 0.0)

    def _hessian(self, P: np.ndarray, h: np.ndarray, active: np.ndarray) -> np.ndarray:
        columns = self.columns[:, active]
        if self.n_outputs == 1:
            rooted = columns * np.sqrt(h.T)
            return dense(rooted.T @ rooted)
        columns = dense(columns) * np.sqrt(self.weights)[:, None]
        weighted = columns * P[self.classes[active]].T
        H = -(weighted.T @ weighted)
        rounding = -1e-13 * H.diagonal()
        for members in map(np.flatnonzero, self.belongs[:, active]):
            H[members[:, None], members] += weighted[:, members].T @ columns[:, members]
        H.flat[:: len(H) + 1] = (
            np.maximum(H.diagonal(), 0) * (1 + 1e-9) + rounding + 1e-300
        )  # softmax is flat along one direction
        return H

    def solve(
        self, alpha: float, l1: np.ndarray, l2: np.ndarray, tol: float, max_iter: int
    ) -> Solution:
        m = len(self.coordinates)
        l1, l2 = (np.append(part, np.zeros(len(self.w) - m)) for part in (l1, l2))
        n_iter = 0
        while True:
            loss, P = self._state
            residuals, spread = (self.Y - P) * self.weights, (P * (1 - P) + 1e-12) * self.weights
            g = self._own_class(self.transposed, residuals)
            curvature = self._own_class(self.squares, spread)
            before = loss + l1 @ abs(self.w) + l2 @ self.w**2 / 2
            gap = min(self._gap(P, g, l1, l2, curvature), before)  # no objective is below zero
            if gap <= tol or n_iter == min(max_iter, _NEWTON_STEPS):
                break
            n_iter += 1
            h, columns = spread if self.n_outputs == 1 else P * self.weights, None
            # The dense model leaves out what is far from entering; the gap would show a mistake.
            active = np.flatnonzero(self.by_columns | (self.w != 0) | (abs(g) >= 0.97 * l1))
            if self.by_columns:
                shares = P if self.n_outputs > 1 else None
                columns = (
                    *Quadratic.arrays(self.columns),
                    self.classes,
                    h,
                    shares,
                    np.zeros(len(g)),
                    curvature,
                )
            model = Quadratic(
                lambda: self._hessian(P, h, active), columns, g[active], self.positive[active], 0.0
            )
            model.solver.anchor(self.w[active], 2 * loss + 1e-12)
            wanted, step = max(min(gap, gap**2 / self.scale) * 0.03, 0.1 * tol), -self.w
            step[active] += model.solve(l1[active], l2[active], wanted, max_iter)[0]
            for _ in range(30):
                w = self.w + step
                state = self._evaluate(w)
                if state[0] + l1 @ abs(w) + l2 @ w**2 / 2 <= before * (1 + 1e-13):
                    self.w, self._state = w, state
                    break
                step /= 2
        self._residuals[alpha] = residuals
        intercepts = (
            self.w[m:] - self.shift @ self.w[:m] if self.fit_intercept else np.zeros(self.n_outputs)
        )
        return _solution(alpha, self.coordinates, self.w[:m], intercepts, gap, n_iter)

    def gradients(self, solutions: list[Solution]) -> np.ndarray:
        residuals = np.vstack([self._residuals[solution.alpha] for solution in solutions])
        products = self.correlate(residuals).reshape(len(solutions), self.n_outputs, -1)
        return products.transpose(0, 2, 1).reshape(len(solutions), -1)
