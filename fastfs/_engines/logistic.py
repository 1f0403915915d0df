"""The logistic loss, as the coordinate-descent engine needs it."""

import math
from typing import Any

import numpy as np

from fastfs._core.table import Table
from fastfs._core.threads import Workers
from fastfs._engines.descent import Loss, Solution
from fastfs._engines.moments import table_moments
from fastfs._engines.newton_models import LEAST_JOINING, Models
from fastfs._engines.working_set import SparseColumns, WorkingSet, gather, sweep_cost
from fastfs._kernels.log_loss import DenseLogLoss, SparseLogLoss
from fastfs._kernels.newton import Newton
from fastfs._kernels.row_losses import PAD

_CELLS_PER_ROW = 5
_WORKING_CELLS = 1 << 19
_FEW_COORDINATES, _FEW_CELLS = 512, 60_000  # which cost less than a second working set


class Logistic(Loss):
    """The weighted mean log loss: one output for two classes, else one for each class.

    Proximal Newton steps hand the loss's quadratic model, over all classes at once, to the same
    solver. The intercepts are free coordinates that come after the working set's.
    """

    widest_step = 0.1
    dear_digits = True

    def __init__(
        self, table: Table, codes: np.ndarray, weights: Any, fit_intercept: bool, workers: Workers
    ) -> None:
        super().__init__(table.values, weights, fit_intercept, workers)
        found = table_moments(table, "diagonal", workers, None, weights)
        self.describe(found.means[0], found.within)
        # A column outside the model costs only its gradient, so the set can fill the cache.
        self.least_growth = min(max(_WORKING_CELLS // table.shape[0], 32), 128)
        if table.is_sparse:
            # Every step costs some work for each row, beside which this many columns are cheap.
            cheap = _CELLS_PER_ROW * np.prod(table.shape, dtype=float) / (table.values.nnz + 1)
            self.least_growth = max(400, int(2 * cheap))
            self.most_share = 0.15  # their gradients cost less than solving again after a miss
        n_classes = codes.max() + 1
        self.n_outputs = 1 if n_classes == 2 else int(n_classes)
        m = table.shape[1] * self.n_outputs
        if table.is_sparse:
            small = self.n_outputs * sweep_cost(table.values, table.shape[1]) <= _FEW_CELLS / 2
        else:
            small = m <= _FEW_COORDINATES and m * table.shape[0] <= _FEW_CELLS
        if small:
            self.least_growth = max(self.least_growth, m)
        if m <= self.least_growth:
            self.widest_step = 0.01  # with no working set to find, stones save few Newton steps
        self.rows = np.zeros((2, len(codes) + PAD))
        self.rows[:, :-PAD] = codes, self.weights
        priors = np.maximum(np.bincount(codes, self.weights), 1e-12)
        self.scale = max(float(priors @ (1 - priors)) / 2, 1e-12)
        logs = np.log(priors) * fit_intercept
        self.null_intercepts = logs[1:] - logs[0] if n_classes == 2 else logs - logs.mean()
        self.null_loss = -float(priors @ np.log(priors)) if fit_intercept else math.log(n_classes)
        self.newton = Newton(self.scale)
        self.models = Models(self.newton, self.weights, self.scale)
        self.recent: list[Solution] = []

    def focus(
        self, coordinates: np.ndarray, start: Solution, penalties: np.ndarray, positive: bool
    ) -> None:
        K, m, p = self.n_outputs, len(coordinates), len(self.means)
        self.coordinates = coordinates
        ids = np.concatenate([coordinates, p * K + np.arange(K * self.fit_intercept)])
        owners, classes = np.divmod(ids, K)
        enters = owners > np.concatenate([[-1], owners])[:-1]
        used, slots = owners[enters], enters.cumsum() - 1
        columns, taken = gather(self.Z, used[used < p], int(self.fit_intercept))
        self.shift = (classes[:m] == np.arange(K)[:, None]) * taken[slots[:m]]
        rows, joining = (self.rows, classes, K), LEAST_JOINING
        bounds = np.concatenate([self.variances[owners[:m]], np.ones(len(ids) - m)])
        if isinstance(columns, SparseColumns):
            columns = columns.take(slots) if K > 1 else columns
            joining = max(
                joining, _CELLS_PER_ROW * columns.n_rows * m // (columns.arrays[0][m] + 1)
            )
            self.loss = SparseLogLoss(*rows, columns)
        else:
            self.loss = DenseLogLoss(*rows, columns, slots, bounds)
        one_sided = (owners < p) & positive
        penalties = np.concatenate([penalties, np.zeros((2, len(ids) - m))], axis=1)
        self.note_loudness(bounds[:m], penalties[:, :m])
        self.models.working = WorkingSet(
            ids, columns, slots, classes, one_sided, penalties, joining, bounds
        )
        self.newton.focus(self.loss, w := self._point(start), one_sided, penalties)
        self._residuals: dict[float, np.ndarray] = {}
        # The solutions that lead up to the start predict those after it.
        earlier = [solution for solution in self.recent if solution.alpha > start.alpha]
        self.recent = [earlier[-1] if earlier else start, start]
        self.before, self.w = self._point(earlier[-1]) if earlier else w, w

    def is_hopeless(self, start: Solution) -> bool:
        return not self.loss.value <= self.null_loss  # confident errors leave no curvature

    def _point(self, solution: Solution) -> np.ndarray:
        """A solution's weights on the working set, and its intercepts for the centred columns."""
        w = solution.on(self.coordinates)
        if not self.fit_intercept:
            return w
        if not len(solution.intercepts):
            return np.concatenate([w, self.null_intercepts])
        return np.concatenate([w, solution.intercepts + self.shift @ w])

    def solve(self, alpha: float, tol: float, max_iter: int) -> Solution:
        newton, m = self.newton, len(self.coordinates)
        far, near = self.recent[-2].alpha, self.recent[-1].alpha
        # Steps on sparse columns are cheap, and a long guess costs more than it saves.
        least = 0.85 * near if isinstance(self.loss, SparseLogLoss) else 0
        guessing = np.inf > far > near > alpha > least
        reach = min(math.log(alpha / near, near / far), 1) if guessing else 0
        self.models.on_fine_grid = near > alpha > 0.7 * near
        self.models.one_alpha = self.one_alpha
        newton.solve(alpha, tol, max_iter, self.before, reach, self.models)
        self.before, self.w = self.w, newton.point.copy()
        if m == len(self.means) * self.n_outputs:  # no others to check, or to take up
            self._residuals.clear()
            del self.recent[:-1]
        self._residuals[alpha] = self.loss.residuals.copy()
        w = self.w[:m]
        intercepts = self.w[m:] - self.shift @ w if self.fit_intercept else np.zeros(self.n_outputs)
        solution = Solution.of(alpha, self.coordinates, w, intercepts, newton.gap, newton.n_iter)
        self.recent.append(solution)
        return solution

    def has_gradients(self, solution: Solution) -> bool:
        return solution.alpha in self._residuals

    def gradients(self, solutions: list[Solution]) -> np.ndarray:
        residuals = np.concatenate([self._residuals[solution.alpha] for solution in solutions])
        products = self.correlate(residuals).reshape(len(solutions), self.n_outputs, -1)
        return products.transpose(0, 2, 1).reshape(len(solutions), -1)
