"""Proximal Newton steps on a log loss, with a quadratic model that outlives the step.

A model's Hessian can cost as much as dozens of gradients. So it is kept, from step to step and from
one alpha to the next, and Anderson's extrapolation makes up for its age. It is renewed once the
steps that it has added have cost as much as a new one.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs

from fastfs._kernels.descent cimport HISTORY, Solver, Tally, cancelling_mix, tally
from fastfs._kernels.gram_solver cimport GramSolver
from fastfs._kernels.log_loss cimport LogLoss
from fastfs._kernels.secants cimport Secants

cdef enum:
    IDLE_STEPS = 5  # steps in a row that gain nothing, after which rounding has won
    DUE_STEPS = 2  # what an alpha takes with a new model at every step
    FAR_STEPS = 12  # what an old model loses in one step that is far from the answer
    HALVINGS = 30
    SECANT_STEPS = 6  # they count as one step, and share a guess at the Hessian
cdef double FAR = 0.1  # a gap over this share of the objective makes a model age quickly


cdef class Newton:
    """``remodel(renew, gap, tol, max_iter, n_iter)`` returns a model: the coordinates that it has, its
    solver, its price in nanoseconds, and whether it is new. One with no price comes solved, and
    serves once. Unless ``renew`` is set, it may be the last model with more coordinates.
    It may also return ``Secants``, whose steps then take the model's place.
    """

    cdef readonly LogLoss loss
    cdef readonly object point  # w, as an array
    cdef readonly double alpha, gap
    cdef readonly long n_iter
    cdef double[::1] w, trial, l1, l2  # with a spare cell, so that none is empty
    cdef const double[:, ::1] penalties  # l1 and l2 at an alpha of 1
    cdef const unsigned char[::1] positive
    cdef unsigned char[::1] modelled
    cdef const Py_ssize_t[::1] members
    cdef Solver solver
    cdef Secants secants
    cdef object remodel
    cdef double scale, objective, price, waste, work
    cdef bint worn
    cdef double[:, :, ::1] history  # for each step: where it aimed, the step, and H times the step
    cdef long n_recorded

    def __init__(self, double scale):
        self.scale, self.worn = scale, True

    def focus(self, LogLoss loss, w, positive, penalties):
        """Take up a working set, at ``w``."""
        self.loss, self.positive, self.penalties = loss, positive.view(np.uint8), penalties
        self.w, self.trial, self.l1, self.l2 = vectors = np.zeros((4, len(w) + 1))
        self.point, self.modelled, self.solver = vectors[0, :len(w)], np.zeros(len(w), np.uint8), None
        self.point[:] = w
        with nogil:
            loss.move_to(&self.w[0])

    cdef double penalty(self, const double* w) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.loss.m):
            total += self.l1[j] * fabs(w[j]) + self.l2[j] * w[j] * w[j] / 2
        return total

    cdef int accepts(self, double bar) except -1 nogil:
        """Move to the trial point, and stay there if its objective is no more than ``bar``."""
        self.loss.move_to(&self.trial[0])
        self.work += self.loss.cost
        if not self.loss.value + self.penalty(&self.trial[0]) <= bar:
            return False
        self.w[:] = self.trial
        return True

    cdef int measure(self, double tol) except -1 nogil:
        self.loss.differentiate(&self.l1[0], &self.l2[0])
        self.add_up(tol)
        return 0

    cdef void add_up(self, double tol) noexcept nogil:
        """Set the objective and the duality gap. A gap over ``tol`` may lack a small part."""
        cdef Tally t = Tally(1, 0, 0, 0)
        cdef double w, ridge = 0
        cdef Py_ssize_t j
        for j in range(self.loss.m):
            w = self.w[j]
            tally(&t, w, self.loss.g[j] - self.l2[j] * w, self.l1[j], self.l2[j], self.loss.curvature[j], self.positive[j], 1)
            ridge += self.l2[j] * w * w / 2
        self.objective = self.loss.value + t.penalty + ridge
        self.gap = t.penalty - t.s * t.along + (1 - t.s) * (1 - t.s) * ridge + t.free
        if self.gap <= tol or t.s < 0.99:
            self.gap += self.loss.divergence(t.s)
        self.gap = min(max(self.gap, 0), self.objective)  # no objective is below zero

    cdef bint model_serves(self) noexcept nogil:
        cdef Py_ssize_t j
        if self.worn or self.solver is None:
            return False
        for j in range(self.loss.m):
            if not self.modelled[j] and (self.loss.g[j] if self.positive[j] else fabs(self.loss.g[j])) > self.l1[j]:
                return False
        return True

    cdef int take_model(self, double tol, long max_iter) except -1:
        cdef Py_ssize_t a
        model = self.remodel(self.worn, self.gap, tol, max_iter, self.n_iter)
        if isinstance(model, Secants):
            self.secants, self.solver = model, None
            return 0
        self.members, self.solver, self.price, is_new = model
        self.modelled[:] = False
        for a in range(self.members.shape[0]):
            self.modelled[self.members[a]] = True
        if is_new:
            self.waste, self.worn = 0, False
        self.history, self.n_recorded = np.empty((3, HISTORY, self.members.shape[0])), 0
        return 0

    cdef int solve_model(self, double tol, long max_iter) except -1 nogil:
        cdef Py_ssize_t a, j, row = self.n_recorded % HISTORY
        for a in range(self.solver.m):
            j = self.members[a]
            (<GramSolver> self.solver).anchor(a, self.w[j], self.loss.g[j])
        self.solver.set_alpha(self.alpha)
        self.solver.yy = 2 * self.loss.value + 1e-12
        # On a matrix more digits are all but free.
        self.solver.descend(max(0.03 * self.gap * min(1, self.gap / self.scale), 0.09 * tol), max_iter)
        for a in range(self.solver.m):
            self.history[0, row, a] = self.solver.w[a]
            self.history[1, row, a] = self.solver.w[a] - self.solver.origin[a]
            self.history[2, row, a] = self.solver.c[a] - self.solver.g[a]
        self.n_recorded += 1
        return 0

    cdef bint extrapolate(self) noexcept nogil:
        """Make the trial point the mix of the recent aims whose steps cancel best."""
        cdef double products[HISTORY * HISTORY]
        cdef double mix[HISTORY]
        cdef double total
        cdef Py_ssize_t a, j, s, t, size = min(self.n_recorded, HISTORY)
        for t in range(size):
            for s in range(t + 1):
                total = 0
                for a in range(self.solver.m):
                    total += self.history[1, t, a] * self.history[2, s, a]
                products[s * size + t] = total
        if size < 2 or not cancelling_mix(products, size, mix):
            return False
        for a in range(self.solver.m):
            j, total = self.members[a], 0
            for t in range(size):
                total += mix[t] * self.history[0, t, a]
            self.trial[j] = total if total * self.solver.w[a] > 0 or not (self.l1[j] > 0 or self.positive[j]) else 0
        return True

    cdef int step(self, double tol, long max_iter) except -1 nogil:
        cdef Py_ssize_t a, j, halvings
        cdef double bar = self.objective * (1 + 1e-13)
        if not self.model_serves():
            with gil:
                self.take_model(tol, max_iter)
        if self.solver is None:
            return self.follow_secants(tol)
        self.trial[:] = 0
        if self.price > 0:
            self.solve_model(tol, max_iter)
            if self.extrapolate() and self.accepts(bar):
                return 0
        for a in range(self.solver.m):
            self.trial[self.members[a]] = self.solver.w[a]
        for halvings in range(HALVINGS):
            if self.accepts(bar):
                return 0
            self.worn = True
            for j in range(self.loss.m):
                self.trial[j] = (self.trial[j] + self.w[j]) / 2
        return self.loss.move_to(&self.w[0])

    cdef int follow_secants(self, double tol) except -1 nogil:
        cdef double share, fall, rise, before = self.objective, gap = self.gap
        cdef Py_ssize_t _, cuts
        self.secants.set_ridge(&self.l2[0])
        for _ in range(SECANT_STEPS):
            share, fall = 1, self.secants.aim(&self.w[0], &self.loss.g[0], &self.l1[0])
            self.secants.open_pair(&self.w[0], &self.loss.g[0])
            for cuts in range(HALVINGS):
                self.secants.go(&self.w[0], share, &self.l1[0], &self.trial[0])
                self.secants.n_moves += 1
                if self.accepts(self.objective * (1 + 1e-13)):
                    break
                rise = self.loss.value + self.penalty(&self.trial[0]) - self.objective
                share *= min(max(0.1, share * fall / (2 * (rise + share * fall))), 0.5)  # a parabola's low point
            else:
                self.secants.stalled, self.secants.n_pairs = True, 0
                return self.loss.move_to(&self.w[0])
            self.loss.differentiate(NULL, NULL)
            self.secants.close_pair(&self.w[0], &self.loss.g[0])
            self.add_up(tol)
            if self.gap <= tol:
                return 0
        self.secants.stalled |= self.gap >= gap and self.objective >= (1 - 1e-13) * before
        return 0

    cdef int predict(self, const double[::1] before, double reach) except -1 nogil:
        """Go on along the line from the solution ``before``, which saves about a step."""
        cdef Py_ssize_t j
        cdef double guess
        for j in range(self.loss.m):
            guess = self.w[j] + (self.w[j] - before[j]) * reach
            self.trial[j] = guess if guess * self.w[j] > 0 or not (self.l1[j] > 0 or self.positive[j]) else 0
        if not self.accepts(self.loss.value + self.penalty(&self.w[0])):
            self.loss.move_to(&self.w[0])
        return 0

    def solve(self, double alpha, double tol, long max_iter, const double[::1] before, double reach, remodel):
        """A ``reach`` above 0 starts from a guess, as ``predict`` makes it."""
        cdef double cost, least_gap = INFINITY, least_objective = INFINITY
        cdef long n_idle = 0
        cdef Py_ssize_t j
        for j in range(self.loss.m):
            self.l1[j], self.l2[j] = alpha * self.penalties[0, j], alpha * self.penalties[1, j]
        self.alpha, self.n_iter, self.n_recorded, self.remodel = alpha, 0, 0, remodel
        with nogil:
            if reach > 0:
                self.predict(before, reach)
            while True:
                self.measure(tol)
                n_idle = 0 if self.gap < 0.9 * least_gap or self.objective < (1 - 1e-13) * least_objective else n_idle + 1
                least_gap, least_objective = min(self.gap, least_gap), min(self.objective, least_objective)
                if self.gap <= tol or self.n_iter == max_iter or n_idle == IDLE_STEPS:
                    break
                self.n_iter += 1
                cost = self.loss.cost + (0 if self.solver is None else self.solver.m * self.solver.m)
                if self.gap > FAR * self.objective:
                    self.waste += FAR_STEPS * cost
                elif self.n_iter > DUE_STEPS:
                    self.waste += cost
                self.worn |= n_idle > 1 or self.waste + cost > self.price
                self.step(tol, max_iter)
                if self.work > 1e8:
                    self.work = 0
                    with gil:
                        PyErr_CheckSignals()
            if self.gap > tol:
                self.measure(INFINITY)
        self.remodel = None
