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

H is given as a dense Gram matrix, which allows exact steps on the support, or as sparse columns,
where Anderson extrapolation takes their place.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, fabs, hypot, sqrt
from libc.string cimport memcpy, memmove
from scipy.linalg.cython_blas cimport daxpy, drot, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dposv, dpotrf

cdef enum:
    TOGETHER = 4  # new rows of the factor that repay a solve for several
    EXACT_SUPPORT = 128  # up to this size, exact steps are so cheap that they always finish the job
cdef double QUICK = 0.15  # while each sweep gains under this share of the last, they need no help
cdef double JITTER = 1e-12  # keeps the factor defined when the support's columns are dependent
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
        self.point, self.g, self.origin, self.l1, self.l2 = np.zeros((5, self.m))
        self.w, self.penalties, self.support = self.point, penalties, np.empty(self.m, np.intp)
        self.g[:] = self.c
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
        self.n_sweeps = 0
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
            if self.n_sweeps >= max_sweeps or (self.gap <= tol and (extra > 6 or not self.can_finish())):
                return 0
            self.improve(self.n_sweeps, self.gap <= tol)

    cdef void begin(self, double tol) noexcept nogil:
        pass

    cdef bint can_finish(self) noexcept nogil:
        return False


cdef class GramSolver(Solver):
    """H as a dense matrix, with the Cholesky factor of its block on the support kept up to date."""

    def __init__(self, H, c, positive, penalties, double yy, origin=None):
        self.prepare(c, np.array(H.diagonal()), positive, penalties, yy, origin)
        self.H, self.L = H, np.empty((self.m, self.m))
        self.rhs, self.step, self.trial, self.factored_l2 = np.zeros((4, self.m))
        self.earlier = np.zeros((2, self.m))
        self.order, self.place = np.full((2, self.m), -1, np.intp)

    def predict(self, double alpha):
        """Go on along the line through the last two solutions, if that lowers the objective.

        The gradient moves along a line too, so only weights that reach zero cost a row of H.
        """
        cdef Py_ssize_t j
        cdef double w, g, before, reach = 0
        if self.far > self.near > alpha:
            reach = min((self.near - alpha) / (self.far - self.near), 1)
        self.far, self.near = self.near, alpha
        with nogil:
            self.set_alpha(alpha)
            self.duality_gap(False)
            before = self.primal
            for j in range(self.m):
                w, g = self.w[j], self.g[j]
                self.w[j] += reach * (w - self.earlier[0, j])
                self.g[j] += reach * (g - self.earlier[1, j])
                self.earlier[0, j], self.earlier[1, j] = w, g
            for j in range(self.m):
                if self.w[j] != 0 and self.w[j] * self.earlier[0, j] <= 0:
                    self.move(j, -self.w[j])
                    self.w[j] = 0
            self.duality_gap(False)
            if not self.primal <= before:
                self.w[:], self.g[:] = self.earlier[0], self.earlier[1]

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
            self.size = other.size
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
        self.spent = 0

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

    cdef void improve(self, long sweep, bint finishing) noexcept nogil:
        cdef Py_ssize_t a, j, blocking, n_changes = self.size - self.k
        cdef double k = self.k, share, price
        cdef bint stale = False
        for a in range(self.k):
            j = self.support[a]
            n_changes += 2 * (self.place[j] < 0)
            stale |= self.place[j] >= 0 and self.factored_l2[j] != self.l2[j]
        stale |= n_changes > k / 12 + 4
        # Sweeps go on until they have cost as much as the exact step would.
        price = k * k * (k / 24 if stale else n_changes / 6.0)
        self.spent += k * self.m
        self.entering_only = False
        if self.k == 0 or (self.k > EXACT_SUPPORT and self.spent < price / 4):
            return
        self.spent = 0
        if not (stale and self.refactor()):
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
        for a in range(self.k):
            j = self.support[a]
            self.move(j, self.trial[j] - self.w[j])
            self.w[j] = self.trial[j]
        self.entering_only = self.size > EXACT_SUPPORT and sweep % 4 != 0  # a full one mends rounding


cdef struct Row:
    double fitted, h


cdef class ColumnSolver(Solver):
    """H = X' diag(h) X - means means' - (coupling between classes), from sparse columns.

    Coordinate j has the CSC column j, and acts on class ``classes[j]``. ``h`` and the fitted
    changes are (classes, n). With ``shares``, the softmax's probabilities, classes are coupled.
    """

    cdef const Py_ssize_t[::1] starts, classes
    cdef const int[::1] rows
    cdef const double[::1] values, means
    cdef const double[:, ::1] shares
    cdef double[:, :, ::1] by_row  # h beside the fitted change, so that one cache line serves both
    cdef double[:, ::1] history
    cdef double[::1] mixed
    cdef double mean_fitted, tol, last_gain
    cdef bint coupled

    def __init__(self, starts, rows, values, classes, h, shares, means, curvature, c, positive, penalties, double yy, origin):
        self.prepare(c, curvature, positive, penalties, yy, origin)
        self.starts, self.rows, self.values, self.classes, self.means = starts, rows, values, classes, means
        self.coupled, self.shares = shares is not None, h if shares is None else shares
        by_row = np.zeros((*h.shape, 2))
        by_row[:, :, 1] = h
        self.by_row, self.mixed, self.history = by_row, np.zeros(h.shape[1] * self.coupled), np.empty((HISTORY + 1, self.m))

    cdef double gradient(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t e
        cdef const Row* state = <Row*> &self.by_row[self.classes[j], 0, 0]
        cdef double total = 0
        if self.coupled:
            for e in range(self.starts[j], self.starts[j + 1]):
                total += self.values[e] * (state[self.rows[e]].fitted - state[self.rows[e]].h * self.mixed[self.rows[e]])
        else:
            for e in range(self.starts[j], self.starts[j + 1]):
                total += self.values[e] * state[self.rows[e]].fitted
        self.work += 2 * (self.starts[j + 1] - self.starts[j])
        return self.c[j] - total + self.means[j] * self.mean_fitted

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        cdef Py_ssize_t e
        cdef Row* state = <Row*> &self.by_row[self.classes[j], 0, 0]
        for e in range(self.starts[j], self.starts[j + 1]):
            state[self.rows[e]].fitted += step * self.values[e] * state[self.rows[e]].h
        if self.coupled:
            for e in range(self.starts[j], self.starts[j + 1]):
                self.mixed[self.rows[e]] += step * self.values[e] * self.shares[self.classes[j], self.rows[e]]
        self.mean_fitted += step * self.means[j]

    cdef void begin(self, double tol) noexcept nogil:
        self.tol, self.last_gain = tol, INFINITY

    cdef void jump(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t a, j
        for a in range(self.k):
            j = self.support[a]
            self.move(j, self.history[row, a] - self.w[j])
            self.w[j] = self.history[row, a]

    cdef void improve(self, long sweep, bint finishing) noexcept nogil:
        """Sweep the support alone, then try the mix of those sweeps whose changes cancel best."""
        cdef double products[HISTORY * HISTORY]
        cdef double mix[HISTORY]
        cdef double total, before, value
        cdef Py_ssize_t a, s, t
        cdef int rounds
        before, self.last_gain = self.last_gain, self.gain
        if self.gain < QUICK * before:
            return
        for rounds in range(min(sweep, 4)):
            for t in range(HISTORY + 1):
                if t:
                    self.sweep(True)
                for a in range(self.k):
                    self.history[t, a] = self.w[self.support[a]]
            if self.duality_gap(True) <= 0.3 * self.tol:
                return
            before = self.primal
            for t in range(HISTORY):
                for s in range(t + 1):
                    total = 0
                    for a in range(self.k):
                        total += (self.history[t + 1, a] - self.history[t, a]) * (self.history[s + 1, a] - self.history[s, a]) * self.curvature[self.support[a]]
                    products[s * HISTORY + t] = total
            if not cancelling_mix(products, HISTORY, mix):
                return
            for a in range(self.k):
                value = 0
                for t in range(HISTORY):
                    value += mix[t] * self.history[t + 1, a]
                self.history[0, a] = value if value * self.history[HISTORY, a] > 0 else 0
            self.jump(0)
            self.duality_gap(True)
            if not self.primal <= before:
                self.jump(HISTORY)
