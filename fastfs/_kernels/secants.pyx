"""Quasi-Newton directions for a penalised loss, where its Hessian would cost too much.

The coordinates that are ``moving`` keep their signs, so the penalty is smooth on them. Their
inverse Hessian is that of limited-memory BFGS, built on a guess for each class: a diagonal plus
V M V', where V has a row of ``loadings`` for each column. Softmax ignores what the classes'
V'w share, and so does the guess. Woodbury's identity inverts it, through each class's ``capacity``:
inv(M) + V' inv(diagonal) V.
"""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport daxpy, ddot, dgemm, dsymv, dsyr
from scipy.linalg.cython_lapack cimport dpotrf, dpotri

cdef int ONE = 1


cdef inline double dot(int count, const double* x, const double* y) noexcept nogil:
    return ddot(&count, <double*> x, &ONE, <double*> y, &ONE)


cdef inline void add(int count, double factor, const double* x, double* y) noexcept nogil:
    daxpy(&count, &factor, <double*> x, &ONE, y, &ONE)


cdef inline void invert(double* A, int size) noexcept nogil:
    cdef int failed
    dpotrf("L", &size, A, &size, &failed)
    dpotri("L", &size, A, &size, &failed)


cdef class Secants:
    """Coordinate j has the column ``slots[j]``, and acts on class ``classes[j]`` of K."""

    def __init__(self, slots, classes, positive, int K):
        self.slots, self.classes, self.positive = slots, classes, positive.view(np.uint8)
        self.m, self.K = len(slots), K
        # Where the coordinates of a column begin, if it has one for each of several classes.
        self.whole = np.flatnonzero((slots[K - 1:] == slots[:max(self.m - K + 1, 0)]) & (K > 1))
        self.moving, self.changed = np.zeros(self.m, np.uint8), np.zeros(K, np.uint8)
        self.pull, self.direction, self.inverse, self.l2 = np.zeros((4, self.m))
        self.steps, self.changes = np.zeros((2, PAIRS + 1, self.m))

    def guess(self, diagonal, loadings, inverses):
        """Take up a guess at the loss's Hessian. ``inverses``, each class's M inverted, are used up."""
        self.diagonal, self.loadings, self.capacity = diagonal, loadings, inverses
        self.rank, self.changed[:] = loadings.shape[1], True
        self.inverted = np.empty((self.K + 1, self.rank, self.rank))
        self.sums, self.along = np.zeros((2, self.K + 1, self.rank))
        self.by_class = np.zeros((2, self.K, len(loadings) if self.rank else 0))
        self.moving[:], self.inverse[:] = False, 0

    cdef void set_ridge(self, const double* l2) noexcept nogil:
        """The pairs serve another alpha once they hold its ridge."""
        cdef Py_ssize_t j, t
        for j in range(self.m):
            if l2[j] != self.l2[j]:
                for t in range(PAIRS + 1):
                    self.changes[t, j] += (l2[j] - self.l2[j]) * self.steps[t, j]
                self.l2[j] = l2[j]

    cdef void set_moving(self, Py_ssize_t j, bint moving) noexcept nogil:
        cdef Py_ssize_t t, k = self.classes[j]
        cdef double inverse = 1 / (self.diagonal[j] + self.l2[j]) if moving else 0
        cdef double change = inverse - self.inverse[j]
        self.moving[j], self.inverse[j], self.changed[k] = moving, inverse, True
        if self.rank:
            dsyr("L", &self.rank, &change, <double*> &self.loadings[self.slots[j], 0], &ONE, &self.capacity[k, 0, 0], &self.rank)
        for t in range(0 if moving else PAIRS + 1):
            self.steps[t, j] = self.changes[t, j] = 0

    cdef double onto_factors(self) noexcept nogil:
        """Solve for ``along`` with V' times the first of ``by_class``. Returns the product of the two."""
        cdef Py_ssize_t k
        cdef int rank = self.rank, u = self.loadings.shape[0], K = self.K
        cdef double zero = 0, unit = 1, minus = -1
        cdef double* shared = &self.along[K, 0]
        dgemm("N", "N", &rank, &K, &u, &unit, <double*> &self.loadings[0, 0], &rank, &self.by_class[0, 0, 0], &u, &zero, &self.sums[0, 0], &rank)
        self.sums[K, :] = 0
        for k in range(K):
            dsymv("L", &rank, &unit, &self.inverted[k, 0, 0], &rank, &self.sums[k, 0], &ONE, &zero, &self.along[k, 0], &ONE)
            add(rank, 1, &self.along[k, 0], &self.sums[K, 0])
        if K > 1:
            dsymv("L", &rank, &unit, &self.inverted[K, 0, 0], &rank, &self.sums[K, 0], &ONE, &zero, shared, &ONE)
            for k in range(K):
                dsymv("L", &rank, &minus, &self.inverted[k, 0, 0], &rank, shared, &ONE, &unit, &self.along[k, 0], &ONE)
        return dot(K * rank, &self.sums[0, 0], &self.along[0, 0])

    cdef void invert(self) noexcept nogil:
        """Each class's capacity, and then the sum of those inverses."""
        cdef Py_ssize_t k
        cdef int size = self.rank * self.rank
        cdef bint some = False
        for k in range(self.K):
            if self.changed[k]:
                memcpy(&self.inverted[k, 0, 0], &self.capacity[k, 0, 0], size * sizeof(double))
                invert(&self.inverted[k, 0, 0], self.rank)
                self.changed[k], some = False, True
        if some and self.K > 1:
            self.inverted[self.K, :, :] = 0
            for k in range(self.K):
                add(size, 1, &self.inverted[k, 0, 0], &self.inverted[self.K, 0, 0])
            invert(&self.inverted[self.K, 0, 0], self.rank)

    cdef void onto_columns(self) noexcept nogil:
        """Set the second of ``by_class`` to V times ``along``."""
        cdef int rank = self.rank, u = self.loadings.shape[0]
        cdef double zero = 0, unit = 1
        dgemm("T", "N", &u, &self.K, &rank, &unit, <double*> &self.loadings[0, 0], &rank, &self.along[0, 0], &rank, &zero, &self.by_class[1, 0, 0], &u)

    cdef double precondition(self, double* x, bint length_only) noexcept nogil:
        """With B the guess, return x' inv(B) x, or else replace x by inv(B) x."""
        cdef Py_ssize_t j
        cdef double length = 0
        for j in range(self.m):
            length += x[j] * x[j] * self.inverse[j]
        if self.rank:
            for j in range(self.m):
                self.by_class[0, self.classes[j], self.slots[j]] = x[j] * self.inverse[j]
            length -= self.onto_factors()
        if length_only:
            return length
        if self.rank:
            self.onto_columns()
            for j in range(self.m):
                x[j] -= self.by_class[1, self.classes[j], self.slots[j]]
        for j in range(self.m):
            x[j] *= self.inverse[j]
        return length

    cdef void apply_inverse(self) noexcept nogil:
        """Turn the pull into the direction."""
        cdef double parts[PAIRS]
        cdef double curvatures[PAIRS]
        cdef double scale = 0
        cdef double* x = &self.direction[0]
        cdef int age, t, m = self.m
        cdef Py_ssize_t j
        if self.rank:
            self.invert()
        memcpy(x, &self.pull[0], m * sizeof(double))
        for age in range(self.n_pairs):
            t = (self.newest + PAIRS + 1 - age) % (PAIRS + 1)
            curvatures[age] = dot(m, &self.steps[t, 0], &self.changes[t, 0])
            if curvatures[age] > 0:
                parts[age] = dot(m, &self.steps[t, 0], x) / curvatures[age]
                add(m, -parts[age], &self.changes[t, 0], x)
                scale = scale or curvatures[age] / self.precondition(&self.changes[t, 0], True)
        self.precondition(x, False)
        for j in range(m if 0 < scale < INFINITY else 0):
            x[j] *= scale
        for age in range(self.n_pairs - 1, -1, -1):
            t = (self.newest + PAIRS + 1 - age) % (PAIRS + 1)
            if curvatures[age] > 0:
                add(m, parts[age] - dot(m, &self.changes[t, 0], x) / curvatures[age], &self.steps[t, 0], x)

    cdef double aim(self, const double* w, const double* g, const double* l1) noexcept nogil:
        """Find a direction at w, where ``g`` is minus the loss's gradient. Returns how fast the objective falls."""
        cdef Py_ssize_t j
        cdef double pull
        for j in range(self.m):
            if w[j] != 0:
                pull = g[j] - self.l2[j] * w[j] - copysign(l1[j], w[j])
            else:
                pull = max(g[j] - l1[j], 0) + (0 if self.positive[j] else min(g[j] + l1[j], 0))
            self.pull[j] = pull
            if self.moving[j] != (w[j] != 0 or pull != 0):
                self.set_moving(j, not self.moving[j])
        self.apply_inverse()
        return dot(self.m, &self.direction[0], &self.pull[0])

    cdef void go(self, const double* w, double share, const double* l1, double* out) noexcept nogil:
        """Take a share of the direction, with each weight stopped at zero."""
        cdef Py_ssize_t a, j
        for j in range(self.m):
            out[j] = w[j] + share * self.direction[j]
            if (l1[j] > 0 or self.positive[j]) and out[j] * (w[j] or self.pull[j]) <= 0:
                out[j] = 0
        for a in range(self.whole.shape[0]):
            j = self.whole[a]
            self.shift(out + j, l1[j], self.l2[j], self.positive[j])

    cdef void shift(self, double* w, double l1, double l2, bint positive) noexcept nogil:
        """Softmax ignores what all of a column's weights share, so take off what eases their penalty.

        The shift stops at the first weight that reaches zero.
        """
        cdef Py_ssize_t k
        cdef double slope = 0, low = -INFINITY, high = INFINITY, best
        for k in range(self.K):
            if w[k] == 0 and (l1 > 0 or positive):
                return
            slope += copysign(l1, w[k]) + l2 * w[k]
            if l1 > 0 or positive:
                low, high = max(low, w[k]) if w[k] < 0 else low, min(high, w[k]) if w[k] > 0 else high
        if fabs(slope) > 1e-9 * l1:
            best = min(max(slope / (self.K * l2), low), high)
            for k in range(self.K):
                w[k] -= best

    cdef void open_pair(self, const double* w, const double* g) noexcept nogil:
        """Note the point before a step, in the spare row."""
        cdef int t = (self.newest + 1) % (PAIRS + 1)
        memcpy(&self.steps[t, 0], w, self.m * sizeof(double))
        memcpy(&self.changes[t, 0], g, self.m * sizeof(double))

    cdef void close_pair(self, const double* w, const double* g) noexcept nogil:
        cdef Py_ssize_t j
        cdef int t = (self.newest + 1) % (PAIRS + 1)
        for j in range(self.m):
            self.steps[t, j] = w[j] - self.steps[t, j]
            self.changes[t, j] = self.moving[j] * (self.changes[t, j] - g[j] + self.l2[j] * self.steps[t, j])
        self.newest, self.n_pairs = t, min(self.n_pairs + 1, PAIRS)
