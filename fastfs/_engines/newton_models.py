"""The quadratic models that Newton's steps ask for: which coordinates, and which solver."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.arrays import find_in
from fastfs._engines.hessian import Hessian
from fastfs._engines.quadratic import SparseQuadratic, Terms
from fastfs._engines.working_set import MOST_GRAM, Columns, DenseColumns, SparseColumns
from fastfs._kernels.gram_solver import GramSolver

LEAST_JOINING = 24  # coordinates that may join the model in one step
# Far from the answer, a model on sparse columns gets two sweeps, for the first few steps.
_ROUGH_GAP, _ROUGH_SWEEPS, _ROUGH_STEPS = 0.1, 2, 6
_FEW = 64  # so many coordinates are all taken, as picking among them would cost more
# A coordinate joins when its gradient is this share of its l1 penalty. On a fine grid the lower
# shares take in what the next alphas will want.
_PULL, _DENSE_PULL, _SPARSE_PULL = 0.97, 0.9, 0.7
_MOST_GROWTH = 1.4  # a model that would grow more costs as much as a new one
_CALL_COST = 1e5  # nanoseconds, as all costs here


def _price(k: int, products: float) -> float:
    return _CALL_COST + products + k**3 / 80


@dataclass(frozen=True)
class WorkingSet:
    """Sparse columns come one for each coordinate. Dense ones come once, at ``slots``."""

    ids: np.ndarray  # rising, and the same in every working set
    columns: Columns
    slots: np.ndarray
    classes: np.ndarray
    positive: np.ndarray
    penalties: np.ndarray
    least_joining: int


class Model(NamedTuple):
    members: np.ndarray
    solver: Any
    price: float
    is_new: bool = True


class _Kept(NamedTuple):
    ids: np.ndarray
    hessian: Hessian
    H: np.ndarray
    solver: GramSolver


class Models:
    working: WorkingSet
    on_fine_grid = False

    def __init__(self, newton: Any, weights: np.ndarray, scale: float) -> None:
        self.newton, self.weights, self.scale = newton, weights, scale
        self.kept: _Kept | None = None

    def __call__(self, renew: bool, gap: float, tol: float, max_iter: int, n_iter: int) -> Model:
        columns = self.working.columns
        kept, self.kept = None if renew else self.kept, None
        if isinstance(columns, SparseColumns):
            active = self._active(
                _SPARSE_PULL if self.on_fine_grid and columns.suit_gram else _PULL
            )
            rough = n_iter <= _ROUGH_STEPS and gap > _ROUGH_GAP * self.newton.loss.value
            some = columns if len(active) == len(self.working.ids) else columns.take(active)
            curvature = np.asarray(self.newton.loss.curvature)[active]
            return self._on_sparse(some, active, curvature, rough, gap, tol, max_iter)
        active = self._active(_DENSE_PULL if self.on_fine_grid else _PULL)
        if len(active) <= MOST_GRAM:
            return self._on_dense(columns, active, kept)
        cells, loss = columns.cells[self.working.slots[active]], self.newton.loss
        some = SparseColumns(
            DenseColumns(cells, columns.workers).arrays, cells.shape[1], columns.workers
        )
        _, curvature = some.slopes(self.working.classes[active], loss.residuals, loss.spread)
        return self._on_sparse(some, active, curvature, False, gap, tol, max_iter)

    def _active(self, least_pull: float) -> np.ndarray:
        """The support, and what pulls hardest to join it. The gap would show an omission."""
        if len(self.working.ids) <= (_FEW if least_pull < _PULL else LEAST_JOINING):
            return np.arange(len(self.working.ids))
        w, g = self.newton.point, np.asarray(self.newton.loss.g)
        l1 = self.newton.alpha * self.working.penalties[0]
        pulls = np.where(self.working.positive, g, abs(g)) / (l1 + 1e-300)
        kept = (w != 0) | (l1 == 0)
        pulls[kept] = np.inf
        active = (pulls >= least_pull).nonzero()[0]
        n_kept = int(np.count_nonzero(kept))
        room = n_kept + max(n_kept // 2, self.working.least_joining)
        if len(active) > room:
            active = np.sort(active[np.argpartition(-pulls[active], room)[:room]])
        return active

    def _on_dense(self, columns: DenseColumns, active: np.ndarray, kept: _Kept | None) -> Model:
        working, n = self.working, len(self.weights)
        if kept and len(kept.ids) ** 2 * n > 30 * _CALL_COST:  # else a new one is as cheap
            staying, places = find_in(working.ids, kept.ids)
            joining = np.zeros(len(working.ids), bool)
            joining[active], joining[places] = True, False
            members = np.concatenate([places, joining.nonzero()[0]])
            if len(members) <= min(_MOST_GROWTH * len(staying), MOST_GRAM):
                return self._grown(columns, members, kept, staying)
        hessian = Hessian(self.newton.loss.spread, self.newton.loss.shares, self.weights)
        H = hessian.last_rows(columns, working.slots[active], working.classes[active], 0)
        return self._keep(active, hessian, H)

    def _grown(
        self, columns: DenseColumns, members: np.ndarray, kept: _Kept, staying: np.ndarray
    ) -> Model:
        """The members begin with those of the kept model that are ``staying``."""
        first, H = len(staying), np.empty((len(members), len(members)))
        H[:first, :first] = kept.H if first == len(kept.H) else kept.H[staying].take(staying, 1)
        if first < len(members):
            slots, classes = self.working.slots[members], self.working.classes[members]
            H[first:] = kept.hessian.last_rows(columns, slots, classes, first)
            H[:first, first:] = H[first:, :first].T
        model = self._keep(members, kept.hessian, H)
        model.solver.take_factor(kept.solver, staying)
        return model._replace(is_new=False)

    def _keep(self, members: np.ndarray, hessian: Hessian, H: np.ndarray) -> Model:
        working, k = self.working, len(members)
        positive = working.positive[members].view(np.uint8)
        solver = GramSolver(H, np.zeros(k), positive, working.penalties.take(members, axis=1), 0)
        self.kept = _Kept(working.ids[members], hessian, H, solver)
        return Model(members, solver, _price(k, k * len(self.weights) * (1 + k / 30)))

    def _on_sparse(
        self,
        columns: SparseColumns,
        active: np.ndarray,
        curvature: np.ndarray,
        rough: bool,
        gap: float,
        tol: float,
        max_iter: int,
    ) -> Model:
        loss, alpha = self.newton.loss, self.newton.alpha
        coupled = len(loss.shares) > 1
        terms = Terms(
            np.asarray(loss.g)[active],
            self.working.positive[active].view(np.uint8),
            self.working.penalties.take(active, axis=1),
            2 * loss.value + 1e-12,
            self.newton.point[active],
        )
        model = SparseQuadratic(
            columns,
            terms,
            loss.shares * self.weights if coupled else loss.spread,
            curvature,
            classes=self.working.classes[active],
            shares=loss.shares if coupled else None,
            rough=rough,
        )
        if not model.by_columns:
            k, n_cells = len(active), len(columns.arrays[2])
            products = n_cells * (10 + n_cells / columns.n_rows)
            return Model(active, model.solver, _price(k, products))
        if rough:
            model.solver.sweep_only(alpha, _ROUGH_SWEEPS)
        else:
            model.solve(alpha, max(min(0.03 * gap, gap**2 / self.scale), 0.5 * tol), max_iter)
        return Model(active, model.solver, 0)
