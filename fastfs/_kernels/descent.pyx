"""Coordinate descent on a working set.

The problem is  min  w' H w / 2 - c' w + sum_j (l1_j |w_j| + l2_j w_j^2 / 2),  with w_j >= 0 where
``positive``. For least squares H = X'X and c = X'y; for a Newton step they are the loss's model.

Let g = c - H w - l2 w, R2 = y'y - w' (c + g), and s = min(1, min_j l1_j / |g_j|), which rescales
the residual into a dual point. The duality gap is then

    R2 (1 - s)^2 / 2 + sum_j (l1_j |w_j| - s w_j g_j),

and a solve ends when it is at most ``tol``. A coordinate with next to no l1 penalty adds its
squared gradient over its curvature instead.

A problem may have an origin other than zero. Then c is minus the gradient there, y'y is R2 there,
and H and R2 take w less the origin.

Subclasses hold H as a dense Gram matrix, or as dense or sparse columns.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, fabs
from scipy.linalg.cython_lapack cimport dposv

cdef double FREE_SAFETY = 1e4  # a diagonal understates how far correlated free columns can move


cdef bint is_free(double l1, double curvature, double yy) noexcept nogil:
    """Whether rounding in g is too large beside l1 to scale by."""
    return l1 * l1 <= 1e-18 * curvature * yy


cdef bint leans_on_curvature(double l1, double l2, double curvature) noexcept nogil:
    """Whether a coordinate's share of the gap could change if its curvature were less."""
    return is_free(l1, curvature, 1) and l2 * FREE_SAFETY < curvature


cdef void tally(Tally* t, double w, double g, double l1, double l2, double curvature, bint positive, double yy) noexcept nogil:
    """Add one coordinate's share of the duality gap. ``g`` includes the ridge's pull."""
    cdef double excess, pull = g if positive else fabs(g)
    t.penalty += l1 * fabs(w)
    if not is_free(l1, curvature, yy):
        t.along += w * g
        if pull * t.s > l1:
            t.s = l1 / pull
    elif pull > l1 or w != 0:
        t.along += l1 * fabs(w)
        excess = g - copysign(l1, w) if w != 0 else pull - l1
        t.free += excess * excess / (max(l2, curvature / FREE_SAFETY) + 1e-300) / 2


cdef bint cancelling_mix(double* products, int size, double* mix) noexcept nogil:
    """Anderson's weights: of those that add up to 1, the ones that give the shortest sum of steps.

    ``products`` has the steps' inner products, as a column-major lower triangle.
    """
    cdef int t, one = 1, failed
    cdef double total = 0
    for t in range(size):
        mix[t] = 1
        products[t * size + t] *= 1 + 1e-10
    dposv("L", &size, &one, products, &size, mix, &size, &failed)
    for t in range(size):
        total += mix[t]
    for t in range(size):
        mix[t] /= total
    return not failed


cdef class Solver:
    """What both forms of H share. ``w`` persists, so each solve starts from the last."""

    cdef prepare(self, c, curvature, positive, penalties, double yy, origin):
        self.m, self.yy, self.c, self.curvature, self.positive = len(c), yy, c, curvature, positive
        self.allowance = INFINITY
        self.point, self.g, self.origin, self.l1, self.l2 = np.zeros((5, self.m))
        self.w, self.penalties, self.support = self.point, penalties, np.empty(self.m, np.intp)
        self.g[:], self.earlier, self.history = self.c, np.zeros((2, self.m)), np.empty((HISTORY + 1, self.m))
        if origin is not None:
            self.point[:] = origin
            self.origin[:] = self.w

    cdef void set_alpha(self, double alpha) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.m):
            self.l1[j], self.l2[j] = alpha * self.penalties[0, j], alpha * self.penalties[1, j]

    cdef double gradient(self, Py_ssize_t j) noexcept nogil:
        """(c - H w)[j]"""
        return 0

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        """w[j] += step"""

    cdef void improve(self, long sweep, bint finishing) noexcept nogil:
        """Do better on the support than one more sweep would."""

    cdef bint mix_history(self, double* mix) noexcept nogil:
        """The weights of the last HISTORY sweeps with which their steps on the support cancel best."""
        cdef double products[HISTORY * HISTORY]
        cdef double total
        cdef Py_ssize_t a, j, s, t
        for t in range(HISTORY):
            for s in range(t + 1):
                total = 0
                for a in range(self.k):
                    j = self.support[a]
                    total += (self.history[t + 1, j] - self.history[t, j]) * (self.history[s + 1, j] - self.history[s, j]) * self.curvature[j]
                products[s * HISTORY + t] = total
        return cancelling_mix(products, HISTORY, mix)

    cdef void sweep(self, bint support_only) noexcept nogil:
        cdef Py_ssize_t e, j, count = self.k if support_only else self.m
        cdef double pull, new
        self.k, self.gain = 0, 0
        for e in range(count):
            j = self.support[e] if support_only else e
            if self.entering_only and self.w[j] != 0:
                self.support[self.k] = j
                self.k += 1
                continue
            pull, new = self.gradient(j) + self.curvature[j] * self.w[j], 0
            if self.curvature[j] > 0 and pull > self.l1[j]:
                new = (pull - self.l1[j]) / (self.curvature[j] + self.l2[j])
            elif self.curvature[j] > 0 and pull < -self.l1[j] and not self.positive[j]:
                new = (pull + self.l1[j]) / (self.curvature[j] + self.l2[j])
            if new != self.w[j]:
                self.gain += self.curvature[j] * (new - self.w[j]) * (new - self.w[j]) / 2
                self.move(j, new - self.w[j])
                self.w[j] = new
            if new != 0 or support_only:
                self.support[self.k] = j
                self.k += 1

    cdef double duality_gap(self, bint support_only) noexcept nogil:
        cdef Py_ssize_t e, j
        cdef double g, squares = self.yy
        cdef Tally t = Tally(1, 0, 0, 0)
        for e in range(self.k if support_only else self.m):
            j = self.support[e] if support_only else e
            if self.curvature[j] <= 0:
                continue
            g = self.gradient(j)
            squares += self.l2[j] * self.w[j] * self.w[j] - (self.w[j] - self.origin[j]) * (self.c[j] + g)
            g -= self.l2[j] * self.w[j]
            tally(&t, self.w[j], g, self.l1[j], self.l2[j], self.curvature[j], self.positive[j], self.yy)
        squares = max(squares, 0)
        self.primal = squares / 2 + t.penalty
        return max(squares * (1 - t.s) * (1 - t.s) / 2 + t.penalty - t.s * t.along, 0) + t.free

    def start_from(self, const double[::1] w):
        cdef Py_ssize_t j
        with nogil:
            for j in range(self.m):
                if w[j] != self.w[j]:
                    self.move(j, w[j] - self.w[j])
                    self.w[j] = w[j]

    def predict(self, double alpha, bint solved):
        """Start from the line through the last two solutions: a path is straight between knots.

        ``solved`` says that w is the solution at a larger alpha.
        """
        cdef double reach = 0
        if self.far > self.near > alpha:
            reach = min((self.near - alpha) / (self.far - self.near), 1)
        self.far, self.near = self.near, alpha
        with nogil:
            self.set_alpha(alpha)
            if not (self.go_on(reach) and reach > 0) and solved:
                self.settle()

    cdef void settle(self) noexcept nogil:
        """Take the support to the new alpha before any sweep, which would let too many in."""

    cdef bint go_on(self, double reach) noexcept nogil:
        """Add ``reach`` times the step from the ``earlier`` solution, but stop each weight at zero."""
        cdef Py_ssize_t j
        cdef double guess
        for j in range(self.m):
            guess = self.w[j] + reach * (self.w[j] - self.earlier[0, j])
            self.earlier[0, j] = self.w[j]
            guess = guess if guess * self.w[j] > 0 else 0
            if guess != self.w[j]:
                self.move(j, guess - self.w[j])
                self.w[j] = guess
        return True

    def sweep_only(self, double alpha, int count):
        """A few sweeps, which give no certificate."""
        self.set_alpha(alpha)
        with nogil:
            for _ in range(count):
                self.sweep(False)

    def solve(self, double alpha, double tol, long max_sweeps):
        """Return True if the gap reached ``tol``."""
        self.set_alpha(alpha)
        with nogil:
            self.descend(tol, max_sweeps)
        return self.gap <= tol

    cdef int descend(self, double tol, long max_sweeps) except -1 nogil:
        cdef long extra = 0
        cdef bint far
        self.n_sweeps, self.max_sweeps = 0, max_sweeps
        self.begin(tol)
        while True:
            if self.work > 2e8:
                self.work = 0
                with gil:
                    PyErr_CheckSignals()
            self.sweep(False)
            self.n_sweeps += 1
            # While sweeps gain this much the gap is still wide, and not worth a pass.
            far = self.gain > tol and self.n_sweeps < max_sweeps
            self.gap = INFINITY if far else self.duality_gap(False)
            extra += self.gap <= tol
            if self.gap <= tol and (extra > 6 or not self.can_finish()):
                return 0
            if self.n_sweeps >= max_sweeps or self.allowance < 0:
                return 0
            self.improve(self.n_sweeps, self.gap <= tol)

    cdef void begin(self, double tol) noexcept nogil:
        pass

    cdef bint can_finish(self) noexcept nogil:
        return False
