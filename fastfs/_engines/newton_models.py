"""The quadratic models that Newton's steps ask for: which coordinates, and which solver."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.arrays import find_in
from fastfs._engines.hessian import Hessian
from fastfs._engines.quadratic import SparseQuadratic, Terms
from fastfs._engines.quasi_newton import Progress, QuasiNewton
from fastfs._engines.working_set import MOST_GRAM, DenseColumns, SparseColumns, WorkingSet
from fastfs._kernels.gram_solver import GramSolver

LEAST_JOINING = 24  # coordinates that may join the model in one step
# Far from the answer, a model on sparse columns gets two sweeps, for the first few steps.
_ROUGH_GAP, _ROUGH_SWEEPS, _ROUGH_STEPS = 0.1, 2, 6
_FEW = 64  # so many coordinates are all taken, as picking among them would cost more
# A coordinate joins when its gradient is this share of its l1 penalty. On a fine grid the lower
# shares take in what the next alphas will want.
_PULL, _DENSE_PULL, _SPARSE_PULL = 0.97, 0.9, 0.7
_MOST_GROWTH = 1.4  # a model that would grow more costs as much as a new one
_HESSIANS, _PATH_HESSIANS = 0.7, 0.2  # for each solve, of one alpha and on a path
_RIDGE_TIMES = 6  # with no l1 penalty there are no stones, so each solve starts far off
_SWEPT_MOVES = 400  # what sweeps over sparse columns cost, in moves of the loss
_CALL_COST = 1e5  # nanoseconds, as all costs here


def _price(k: int, products: float) -> float:
    # With this floor and the loss's, a tiny table takes the same steps weighted as repeated.
    return _CALL_COST + max(products, 1e4) + k**3 / 80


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
    on_fine_grid = one_alpha = False

    def __init__(self, newton: Any, weights: np.ndarray, scale: float) -> None:
        self.newton, self.weights, self.scale = newton, weights, scale
        self.kept: _Kept | None = None
        self.quasi = QuasiNewton(weights)

    def __call__(self, renew: bool, gap: float, tol: float, max_iter: int, n_iter: int) -> Any:
        columns, loss = self.working.columns, self.newton.loss
        kept, self.kept = None if renew else self.kept, None
        progress = Progress(gap, n_iter, max_iter)
        selects = self.working.penalties[0].any()
        if isinstance(columns, SparseColumns):
            active = self._active(
                _SPARSE_PULL if self.on_fine_grid and columns.suit_gram else _PULL
            )
            # Sweeps take the classes one at a time. That pays only where most weights are zero.
            price = _SWEPT_MOVES * loss.cost * (len(loss.shares) > 1 and not selects)
            if self.quasi.beats(price, self.working, loss, progress):
                return self.quasi.on_sparse(loss)
            rough = n_iter <= _ROUGH_STEPS and gap > _ROUGH_GAP * loss.value
            some = columns if len(active) == len(self.working.ids) else columns.take(active)
            curvature = np.asarray(loss.curvature)[active]
            return self._on_sparse(some, active, curvature, rough, gap, tol, max_iter)
        active = self._active(_DENSE_PULL if self.on_fine_grid else _PULL)
        if grown := kept and self._grown(columns, active, kept):
            return grown
        count = (_HESSIANS if self.one_alpha else _PATH_HESSIANS) * (1 if selects else _RIDGE_TIMES)
        if self.quasi.beats(count * self._dense_price(len(active)), self.working, loss, progress):
            return self.quasi.on_dense(self.working, loss, n_iter)
        hessian = Hessian(loss.spread, loss.shares, self.weights)
        H = hessian.last_rows(columns, self.working.slots[active], self.working.classes[active], 0)
        return self._keep(active, hessian, H)

    def _dense_price(self, k: int) -> float:
        return _price(k, k * len(self.weights) * (1 + k / 30)) if k <= MOST_GRAM else np.inf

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

    def _grown(self, columns: DenseColumns, active: np.ndarray, kept: _Kept) -> Model | None:
        """The kept model and then the other active coordinates, unless a new one is as cheap."""
        if len(kept.ids) ** 2 * len(self.weights) <= 30 * _CALL_COST:
            return None
        staying, places = find_in(self.working.ids, kept.ids)
        joining = np.zeros(len(self.working.ids), bool)
        joining[active], joining[places] = True, False
        members = np.concatenate([places, joining.nonzero()[0]])
        if len(members) > min(_MOST_GROWTH * len(staying), MOST_GRAM):
            return None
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
        return Model(members, solver, self._dense_price(k))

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
