"""Coordinate descent on a dense Gram matrix, with exact steps on the support."""

import numpy as np

from libc.math cimport INFINITY, hypot, sqrt
from libc.string cimport memcpy, memmove
from scipy.linalg.cython_blas cimport daxpy, drot, dsymv, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from fastfs._kernels.descent cimport HISTORY, Solver

cdef enum:
    TOGETHER = 4  # new rows of the factor that repay a solve for several
    SOLVE_SWEEPS = 4  # what a solve costs even with a factor
    EXACT_SUPPORT = 128  # up to this size, exact steps are so cheap that they always finish the job
cdef double JITTER = 1e-12  # keeps the factor defined when the support's columns are dependent


cdef class GramSolver(Solver):
    """H as a dense matrix, with the Cholesky factor of its block on the support kept up to date."""

    def __init__(self, H, c, positive, penalties, double yy, origin=None):
        self.prepare(c, np.array(H.diagonal()), positive, penalties, yy, origin)
        self.H, self.L = H, np.empty((self.m, self.m))
        self.gradients = np.empty((HISTORY + 1, self.m))
        self.rhs, self.step, self.trial, self.factored_l2 = np.zeros((4, self.m))
        self.order, self.place = np.full((2, self.m), -1, np.intp)

    cdef bint go_on(self, double reach) noexcept nogil:
        """The gradient moves along a line too, so only weights that reach zero cost a row of H.

        That makes it cheap to undo a step that raises the objective.
        """
        cdef Py_ssize_t j
        cdef double w, g, before
        self.duality_gap(False)
        before = self.primal
        for j in range(self.m):
            w, g = self.w[j], self.g[j]
            self.w[j] += reach * (w - self.earlier[0, j])
            self.g[j] += reach * (g - self.earlier[1, j])
            self.earlier[0, j], self.earlier[1, j] = w, g
        return self.keep_if_better(before, self.earlier[0], self.earlier[1])

    cdef bint keep_if_better(self, double before, double[::1] w, double[::1] g) noexcept nogil:
        """After a leap from w and g, stop each weight at zero. Go back if the objective rose."""
        cdef Py_ssize_t j
        for j in range(self.m):
            if self.w[j] != 0 and self.w[j] * w[j] <= 0:
                self.move(j, -self.w[j])
                self.w[j] = 0
        self.duality_gap(False)
        if not self.primal <= before:
            self.w[:], self.g[:] = w, g
            return False
        return True

    cdef void extrapolate(self) noexcept nogil:
        """Record a sweep. After a few, leap to the mix of them whose steps cancel best."""
        cdef double mix[HISTORY]
        cdef Py_ssize_t j, t
        cdef Py_ssize_t row = self.n_recorded
        self.history[row], self.gradients[row], self.n_recorded = self.w, self.g, row + 1
        if row < HISTORY:
            return
        if self.mix_history(mix):
            self.duality_gap(False)
            for t in range(HISTORY - 1):  # as differences, since the weights can be large
                for j in range(self.m):
                    self.w[j] += mix[t] * (self.history[t + 1, j] - self.history[HISTORY, j])
                    self.g[j] += mix[t] * (self.gradients[t + 1, j] - self.gradients[HISTORY, j])
            self.keep_if_better(self.primal, self.history[HISTORY], self.gradients[HISTORY])
        self.history[0], self.gradients[0], self.n_recorded = self.w, self.g, 1

    cdef void settle(self) noexcept nogil:
        cdef Py_ssize_t j
        self.k = 0
        for j in range(self.m):
            self.support[self.k] = j
            self.k += self.w[j] != 0
        if self.k > EXACT_SUPPORT // 2:
            self.step_exactly()
            self.entering_only = True

    def take_factor(self, GramSolver other, const Py_ssize_t[::1] staying):
        """Use up the factor of a solver whose coordinates ``staying`` are the first ones here."""
        cdef Py_ssize_t a, j
        cdef Py_ssize_t[::1] here = np.full(other.m, -1, np.intp)
        with nogil:
            for a in range(staying.shape[0]):
                here[staying[a]] = a
            for a in range(other.size - 1, -1, -1):
                if here[other.order[a]] < 0:
                    other.remove(a)
            self.size, self.spent = other.size, other.spent
            for a in range(self.size):
                j = here[other.order[a]]
                self.order[a], self.place[j], self.factored_l2[j] = j, a, other.factored_l2[other.order[a]]
                memcpy(&self.L[a, a], &other.L[a, a], (self.size - a) * sizeof(double))

    cdef void anchor(self, Py_ssize_t j, double w, double g) noexcept nogil:
        """State one coordinate of a new problem on the same matrix, whose origin is w."""
        self.origin[j] = self.w[j] = w
        self.c[j] = self.g[j] = g

    cdef double gradient(self, Py_ssize_t j) noexcept nogil:
        return self.g[j]

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        cdef int m = self.m, one = 1
        step = -step
        daxpy(&m, &step, <double*>&self.H[j, 0], &one, &self.g[0], &one)
        self.work += m

    cdef void begin(self, double tol) noexcept nogil:
        # Sweeps that earlier solves took for want of a factor count toward its price.
        self.spent, self.n_recorded = max(self.spent - SOLVE_SWEEPS * self.k * self.m, 0), 0

    cdef bint can_finish(self) noexcept nogil:
        return self.k <= EXACT_SUPPORT and self.gap > 1e-14 * self.yy

    cdef void solve_triangle(self, char* transposed, double* x) noexcept nogil:
        cdef int k = self.size, stride = self.m, one = 1
        if k:
            dtrsv("L", transposed, "N", &k, &self.L[0, 0], &stride, x, &one)
        self.work += k * k / 2

    cdef double diagonal(self, Py_ssize_t j) noexcept nogil:
        self.factored_l2[j] = self.l2[j]
        return self.curvature[j] * (1 + JITTER) + self.l2[j]

    cdef void complete(self) noexcept nogil:
        """Add what the factor lacks of the support: all at once, so that it is read once."""
        cdef Py_ssize_t a, b, j
        cdef int old = self.size, new, stride = self.m, count, one = 1
        cdef double unit = 1, minus = -1, factor
        for a in range(self.k):
            j = self.support[a]
            if self.place[j] < 0:
                self.order[self.size], self.place[j], self.size = j, self.size, self.size + 1
        new = self.size - old
        for b in range(old, self.size):
            for a in range(b):
                self.L[a, b] = self.H[self.order[b], self.order[a]]
            self.L[b, b] = self.diagonal(self.order[b])
            if old and new < TOGETHER:
                dtrsv("L", "N", "N", &old, &self.L[0, 0], &stride, &self.L[0, b], &stride)
        if old and new >= TOGETHER:
            dtrsm("R", "L", "T", "N", &new, &old, &unit, &self.L[0, 0], &stride, &self.L[0, old], &stride)
        if old and new:
            dsyrk("L", "N", &new, &old, &minus, &self.L[0, old], &stride, &unit, &self.L[old, old], &stride)
        for a in range(old, self.size):
            self.L[a, a] = sqrt(max(self.L[a, a], JITTER * self.curvature[self.order[a]]))
            for b in range(a + 1, self.size):
                self.L[a, b] /= self.L[a, a]
            for b in range(a + 1, self.size):
                count, factor = self.size - b, -self.L[a, b]
                daxpy(&count, &factor, &self.L[a, b], &one, &self.L[b, b], &one)
        self.work += <double> new * self.size * self.size / 2

    cdef void remove(self, Py_ssize_t at) noexcept nogil:
        """Delete a row and column: rotate its column into those after it, and close the gap."""
        cdef Py_ssize_t a, k = self.size
        cdef int count, one = 1
        cdef double radius, cosine, sine
        memcpy(&self.step[at], &self.L[at, at], (k - at) * sizeof(double))
        self.place[self.order[at]] = -1
        for a in range(at + 1, k):
            radius, count = hypot(self.L[a, a], self.step[a]), k - a
            cosine, sine = self.L[a, a] / radius, self.step[a] / radius
            drot(&count, &self.L[a, a], &one, &self.step[a], &one, &cosine, &sine)
            memcpy(&self.L[a - 1, a - 1], &self.L[a, a], count * sizeof(double))
            self.order[a - 1], self.rhs[a - 1] = self.order[a], self.rhs[a]
            self.place[self.order[a]] = a - 1
        if at + 1 < k:
            for a in range(at):
                memmove(&self.L[a, at], &self.L[a, at + 1], (k - at - 1) * sizeof(double))
        self.size -= 1

    cdef bint refactor(self) noexcept nogil:
        cdef Py_ssize_t a, b
        cdef int k = self.k, stride = self.m, failed = 0
        for a in range(self.size):
            self.place[self.order[a]] = -1
        for a in range(k):
            self.L[a, a] = self.diagonal(self.support[a])
            for b in range(a + 1, k):
                self.L[a, b] = self.H[self.support[a], self.support[b]]
        dpotrf("L", &k, &self.L[0, 0], &stride, &failed)
        self.size = 0 if failed else k
        for a in range(self.size):
            self.order[a], self.place[self.support[a]] = self.support[a], a
        return not failed

    cdef void take_trial(self) noexcept nogil:
        """Move the support to the trial point. If that is most of H, one triangle is less to read."""
        cdef Py_ssize_t a, j
        cdef int m = self.m, one = 1
        cdef double unit = 1, minus = -1
        cdef bint at_once = self.k > max(0.6 * m, EXACT_SUPPORT)
        if at_once:
            self.step[:] = 0
        for a in range(self.k):
            j = self.support[a]
            self.step[j], self.w[j] = self.trial[j] - self.w[j], self.trial[j]
            if not at_once:
                self.move(j, self.step[j])
        if at_once:
            dsymv("L", &m, &minus, <double*>&self.H[0, 0], &m, &self.step[0], &one, &unit, &self.g[0], &one)
            self.work += m * m

    cdef double changes(self) noexcept nogil:
        """The rows that the factor must gain or lose, or infinity if it is better made anew."""
        cdef Py_ssize_t a, j, count = self.size - self.k
        for a in range(self.k):
            j = self.support[a]
            count += 2 * (self.place[j] < 0)
            if self.place[j] >= 0 and self.factored_l2[j] != self.l2[j]:
                return INFINITY
        return INFINITY if count > self.k / 12.0 + 4 else count

    cdef void improve(self, long sweep, bint finishing) noexcept nogil:
        # Sweeps go on until they have cost as much as the exact step would. A first factor is
        # followed by many changes, as the signs are still unsettled.
        cdef double k = self.k, n_changes = self.changes()
        cdef double fresh = k / (12 if not self.size and sweep < self.max_sweeps // 8 else 96)
        cdef double price = k * k * (fresh if n_changes == INFINITY else n_changes / 24)
        self.spent += k * self.m
        self.entering_only = False
        if self.k > EXACT_SUPPORT and self.spent < price:
            self.extrapolate()
            return
        if self.k == 0:
            return
        self.step_exactly()
        self.entering_only = self.size > EXACT_SUPPORT and sweep % 4 != 0  # a full one mends rounding

    cdef void step_exactly(self) noexcept nogil:
        cdef Py_ssize_t a, j, blocking
        cdef double share
        self.spent, self.n_recorded = 0, 0
        if not (self.changes() == INFINITY and self.refactor()):
            for a in range(self.size - 1, -1, -1):
                if self.w[self.order[a]] == 0:
                    self.remove(a)
            self.complete()

        # Head for the optimum with these signs. A weight that reaches zero on the way leaves.
        for a in range(self.size):
            j = self.order[a]
            self.trial[j] = self.w[j]
            self.rhs[a] = self.g[j] - self.l2[j] * self.w[j] - (self.l1[j] if self.w[j] > 0 else -self.l1[j])
        while self.size:
            memcpy(&self.step[0], &self.rhs[0], self.size * sizeof(double))
            self.solve_triangle("N", &self.step[0])
            self.solve_triangle("T", &self.step[0])
            share, blocking = 1, -1
            for a in range(self.size):
                j = self.order[a]
                if (self.l1[j] > 0 or self.positive[j]) and self.w[j] * (self.trial[j] + share * self.step[a]) < 0:
                    share, blocking = max(-self.trial[j] / self.step[a], 0), a
            for a in range(self.size):
                self.trial[self.order[a]] += share * self.step[a]
                self.rhs[a] *= 1 - share
            if blocking < 0:
                break
            self.trial[self.order[blocking]] = 0
            self.remove(blocking)
        self.take_trial()
