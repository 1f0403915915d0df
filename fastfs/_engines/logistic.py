"""The logistic loss, as the coordinate-descent engine needs it."""

import math
from typing import Any

import numpy as np

from fastfs._core.table import Table
from fastfs._core.threads import Workers
from fastfs._engines.descent import Loss, Penalty, Quadratic, Solution, spread_over
from fastfs._engines.moments import table_moments
from fastfs._engines.working_set import SparseColumns, gather
from fastfs._kernels.descent import penalty_gap
from fastfs._kernels.log_loss import LogLoss

_IDLE_STEPS = 5  # Newton steps in a row that gain nothing, after which rounding has won
_LEAST_JOINING = 24  # coordinates that may join the model in one step
_CELLS_PER_ROW = 5
_WORKING_CELLS = 1 << 19
# Far from the answer, a model on sparse columns gets two sweeps, for the first few steps.
_ROUGH_GAP, _ROUGH_SWEEPS, _ROUGH_STEPS = 0.1, 2, 6


def _penalty(w: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> float:
    return l1 @ abs(w) + l2 * w @ w / 2


class Logistic(Loss):
    """The weighted mean log loss: one output for two classes, else one for each class.

    Proximal Newton steps hand the loss's quadratic model, over all classes at once, to the same
    solver. The intercepts are free coordinates that come after the working set's.
    """

    widest_step = 0.1

    def __init__(
        self, table: Table, codes: np.ndarray, weights: Any, fit_intercept: bool, workers: Workers
    ) -> None:
        super().__init__(table.values, weights, fit_intercept, workers)
        found = table_moments(table, "diagonal", workers, None, weights)
        self.describe(found.means[0], found.within)
        # A column outside the model costs only its gradient, so the set can fill the cache.
        self.least_growth = min(max(_WORKING_CELLS // table.shape[0], 32), 128)
        self.least_joining = _LEAST_JOINING
        if table.is_sparse:
            # Every step costs some work for each row, beside which this many columns are cheap.
            cheap = _CELLS_PER_ROW * np.prod(table.shape, dtype=float) / (table.values.nnz + 1)
            self.least_growth = max(400, int(2 * cheap))
            self.most_share = 0.15  # their gradients cost less than solving again after a miss
        n_classes = codes.max() + 1
        self.n_outputs = 1 if n_classes == 2 else int(n_classes)
        if table.shape[1] * self.n_outputs <= self.least_growth:
            self.widest_step = 0.01  # with no working set to find, stones save few Newton steps
        self.codes = np.ascontiguousarray(codes, np.intp)
        priors = np.maximum(np.bincount(codes, self.weights), 1e-12)
        self.scale = max(float(priors @ (1 - priors)) / 2, 1e-12)
        logs = np.log(priors) * fit_intercept
        self.null_intercepts = logs[1:] - logs[0] if n_classes == 2 else logs - logs.mean()

    def focus(self, coordinates: np.ndarray, start: Solution, penalty: Penalty) -> None:
        K, m = self.n_outputs, len(coordinates)
        self.coordinates, (columns, classes) = coordinates, np.divmod(coordinates, K)
        n_intercepts = K * self.fit_intercept
        self.columns, taken = gather(self.Z, columns, n_intercepts)
        if isinstance(self.columns, SparseColumns):
            cheap = _CELLS_PER_ROW * self.columns.n_rows * m // (self.columns.arrays[0][m] + 1)
            self.least_joining = max(_LEAST_JOINING, cheap)
        self.classes = np.concatenate([classes, np.arange(n_intercepts)])
        self.belongs = self.classes == np.arange(K)[:, None]
        self.shift = self.belongs[:, :m] * taken
        self.positive = (np.arange(len(self.classes)) < m) & penalty.positive
        w = spread_over(start, coordinates)
        intercepts = (
            start.intercepts + self.shift @ w if len(start.intercepts) else self.null_intercepts
        )
        self.w = np.concatenate([w, intercepts[:n_intercepts]])
        self._residuals: dict[float, np.ndarray] = {}
        self.recent: list[tuple[float, np.ndarray]] = [(start.alpha, self.w)]
        self._move(self.w, self._evaluate(self.w))

    def _evaluate(self, w: np.ndarray) -> LogLoss:
        return LogLoss(self.columns.combine(self.belongs * w), self.codes, self.weights)

    def _move(self, w: np.ndarray, loss: LogLoss) -> None:
        self.w, self.loss = w, loss
        self.g, self.curvature = self.columns.slopes(self.classes, loss.residuals, loss.spread)

    def _gap(self, l1: np.ndarray, l2: np.ndarray) -> tuple[float, float]:
        """The duality gap and the objective."""
        gap, s, penalty = penalty_gap(self.w, self.g, self.curvature, l1, l2, self.positive)
        objective = self.loss.value + penalty
        # No objective is below zero.
        return min(max(gap + self.loss.divergence(s), 0.0), objective), objective

    def _active(self, l1: np.ndarray) -> np.ndarray:
        """The support, and what pulls hardest to join it. The gap would show an omission."""
        if len(l1) <= _LEAST_JOINING:
            return np.arange(len(l1))
        pulls = np.where(self.positive, self.g, abs(self.g)) / (l1 + 1e-300)
        kept = (self.w != 0) | (l1 == 0)
        pulls[kept] = np.inf
        active = (pulls >= 0.97).nonzero()[0]
        n_kept = int(np.count_nonzero(kept))
        room = n_kept + max(n_kept // 2, self.least_joining)
        if len(active) > room:
            active = np.sort(active[np.argpartition(-pulls[active], room)[:room]])
        return active

    def _newton_step(
        self, l1: np.ndarray, l2: np.ndarray, gap: float, tol: float, max_iter: int, early: bool
    ) -> np.ndarray:
        active, coupled, loss = self._active(l1), self.n_outputs > 1, self.loss
        rough = early and isinstance(self.columns, SparseColumns) and gap > _ROUGH_GAP * loss.value
        model = Quadratic(
            self.columns if len(active) == len(self.w) else self.columns.take(active),
            np.zeros(len(active)),
            self.positive[active],
            0.0,
            loss.shares * self.weights if coupled else loss.spread,
            self.curvature[active],
            classes=self.classes[active],
            shares=loss.shares if coupled else None,
            rough=rough,
        )
        start = self.w[active], self.g[active]
        if rough:
            model.solver.sweep_only(*start, l1[active], l2[active], _ROUGH_SWEEPS)
        else:
            model.solver.anchor(*start, 2 * loss.value + 1e-12)
            # On a matrix more digits are all but free. On columns each costs sweeps.
            slack = 1 if model.by_columns else 0.03
            wanted = max(min(0.03 * gap, slack * gap**2 / self.scale), min(3 * slack, 0.5) * tol)
            model.solve(l1[active], l2[active], wanted, max_iter)
        step = -self.w
        step[active] += model.solver.w
        return step

    def _predict(self, alpha: float, l1: np.ndarray, l2: np.ndarray) -> None:
        """Go on along the line through the last two solutions, which saves about a Newton step."""
        (far, before), (near, last) = self.recent[0], self.recent[-1]
        # Steps on sparse columns are cheap, and a long guess costs more than it saves.
        least = 0.85 * near if isinstance(self.columns, SparseColumns) else 0
        if np.inf > far > near > alpha > least:
            guess = last + (last - before) * min(math.log(alpha / near, near / far), 1)
            guess[(guess * last <= 0) & ((l1 > 0) | self.positive)] = 0
            loss = self._evaluate(guess)
            if loss.value + _penalty(guess, l1, l2) < self.loss.value + _penalty(last, l1, l2):
                self._move(guess, loss)

    def solve(
        self, alpha: float, l1: np.ndarray, l2: np.ndarray, tol: float, max_iter: int
    ) -> Solution:
        m = len(self.coordinates)
        free = np.zeros(len(self.w) - m)
        l1, l2, n_iter = np.concatenate([l1, free]), np.concatenate([l2, free]), 0
        self._predict(alpha, l1, l2)
        least_gap, least_objective, n_idle = np.inf, np.inf, 0
        while True:
            gap, before = self._gap(l1, l2)
            gained = gap < 0.9 * least_gap or before < (1 - 1e-13) * least_objective
            least_gap, least_objective = min(gap, least_gap), min(before, least_objective)
            n_idle = 0 if gained else n_idle + 1
            if gap <= tol or n_iter == max_iter or n_idle == _IDLE_STEPS:
                break
            n_iter += 1
            step = self._newton_step(l1, l2, gap, tol, max_iter, n_iter <= _ROUGH_STEPS)
            for _ in range(30):
                w = self.w + step
                loss = self._evaluate(w)
                if loss.value + _penalty(w, l1, l2) <= before * (1 + 1e-13):
                    self._move(w, loss)
                    break
                step /= 2
        self._residuals[alpha] = self.loss.residuals
        self.recent = [*self.recent[-1:], (alpha, self.w)]
        intercepts = (
            self.w[m:] - self.shift @ self.w[:m] if self.fit_intercept else np.zeros(self.n_outputs)
        )
        return Solution.of(alpha, self.coordinates, self.w[:m], intercepts, gap, n_iter)

    def gradients(self, solutions: list[Solution]) -> np.ndarray:
        residuals = np.concatenate([self._residuals[solution.alpha] for solution in solutions])
        products = self.correlate(residuals).reshape(len(solutions), self.n_outputs, -1)
        return products.transpose(0, 2, 1).reshape(len(solutions), -1)
