"""When to take quasi-Newton steps in place of a Hessian, and the guess that they start from."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._engines.sketch import Sketch
from fastfs._engines.working_set import DenseColumns, WorkingSet
from fastfs._kernels.hessian import curvatures
from fastfs._kernels.secants import Secants

_LEAST_MOVES = 30  # about what a solve takes with a ridge
_LASSO_MOVES, _ALIKE_MOVES = 60, 200  # and without one, on unlike and alike columns
_LATE = 60  # moves, after which even columns that seemed unlike get factors
_FAR = 0.1  # steps that leave a gap of this share of the loss get a third of their time
_RANK, _LARGEST = 24, 16
_STALE = 0.05  # a guess is renewed once the loss has changed by this share
_STEP_COST = 30  # nanoseconds for each coordinate


class Progress(NamedTuple):
    gap: float
    n_iter: int
    max_iter: int


def _hides_a_direction(working: WorkingSet) -> bool:
    """Whether the largest columns without an l1 penalty differ in a way that steps would miss.

    The gap trusts such a column's own curvature, and so would not show that they had.
    """
    places = (working.penalties[0] == 0).nonzero()[0]
    places = places[working.classes[places] == 0]
    if len(places) < 3 or not isinstance(working.columns, DenseColumns):
        return False
    places = places[(-working.variances[places]).argsort()[:_LARGEST]]
    cells = working.columns.cells[working.slots[places]]
    cells /= np.linalg.norm(cells, axis=1, keepdims=True) + 1e-300
    values = np.linalg.eigvalsh(cells @ cells.T)
    return bool(((values > 1e-13) & (values < 1e-6)).any())


class QuasiNewton:
    """Once ``beats`` says so, ``on_dense`` or ``on_sparse`` gives what the next step needs."""

    working: WorkingSet | None = None
    lacking = 0.0  # twice the moves that have proved too few

    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights

    def _take_up(self, working: WorkingSet, n_classes: int) -> None:
        if working is not self.working:
            self.secants = Secants(working.slots, working.classes, working.positive, n_classes)
            self.sketch: Sketch | None = None
            self.working, self.first_move, self.guessed_at = working, 0, 0.0
            self.alike = isinstance(working.columns, DenseColumns) and working.columns.are_alike()
            self.misled = _hides_a_direction(working)

    def beats(self, price: float, working: WorkingSet, loss: Any, progress: Progress) -> bool:
        """Whether to do without Hessians of this price, at this step of a solve."""
        budget = price / (loss.cost + _STEP_COST * len(working.ids))
        if budget < max(_LEAST_MOVES, self.lacking):
            return False
        self._take_up(working, len(loss.spread))
        if (
            budget < (_ALIKE_MOVES if self.alike else _LASSO_MOVES)
            and not working.penalties[1].any()
        ):
            return False
        if progress.n_iter == 1:
            self.first_move = self.secants.n_moves
        spent = self.secants.n_moves - self.first_move
        far = progress.gap > _FAR * loss.value
        used_up = spent > budget / (3 if far else 1) or progress.n_iter > progress.max_iter // 8
        if price < np.inf and (used_up or self.secants.stalled or self.misled):
            self.lacking = 2 * max(spent, budget)
            return False
        return True

    def on_dense(self, working: Any, loss: Any, n_iter: int) -> Secants:
        late = self.secants.n_moves - self.first_move > _LATE
        if self.sketch is None or (late and not self.alike):
            self.alike, self.guessed_at = late or self.alike, 0.0
            variances = np.empty(len(working.columns.cells))
            variances[working.slots] = working.variances
            rank = min(_RANK, len(variances) // 4) * self.alike
            self.sketch = Sketch(working.columns.cells, self.weights, variances, rank)
        if late or n_iter == 1 or abs(self.guessed_at - loss.value) >= _STALE * loss.value:
            sketch, self.guessed_at = self.sketch, loss.value
            if late:  # a column's large values may lie in rows that are already fitted
                places = working.slots, working.classes
                mean_spread = (
                    curvatures(working.columns.cells, *places, loss.spread) / working.variances
                )
            else:
                mean_spread = loss.spread.sum(axis=1)[working.classes]
            diagonal = sketch.own[working.slots] * mean_spread
            self.secants.guess(diagonal, sketch.loadings, sketch.inverses(loss.spread))
        return self.secants

    def on_sparse(self, loss: Any) -> Secants:
        self.secants.guess(np.array(loss.curvature), np.empty((0, 0)), np.empty((0, 0, 0)))
        return self.secants
