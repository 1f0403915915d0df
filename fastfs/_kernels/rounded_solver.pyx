"""Coordinate descent on rounded columns, which carry only the step from an anchor.

The gradient at the anchor is exact. So rounding costs further anchors, and no digits of the answer.
"""

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._kernels import rounded

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from scipy.linalg.cython_blas cimport ddot, sdot

from fastfs._kernels.descent cimport HISTORY, Solver, cancelling_mix

ctypedef float (*Dot)(const short*, const short*, const float*, Py_ssize_t) noexcept nogil
ctypedef void (*AddMultiple)(const short*, float*, Py_ssize_t, float) noexcept nogil

cdef double NEAR = 0.95  # a pull of this share of its penalty keeps a coordinate on the list
cdef double FALL = 0.03  # of a full sweep's gain: below it, another is due
cdef double BLUR = 3e-10  # the gain that rounding accounts for, by coordinate, over the squares
cdef double NOISE = 1e-7  # in the squares


cdef class RoundedSolver(Solver):
    """Column j is about ``lengths[j] * cells[j]``."""

    cdef const short[:, ::1] cells
    cdef const double[::1] lengths, anchored
    cdef float[::1] fitted  # by the step from the anchor, over ``unit``
    cdef float[:, ::1] fits  # beside each row of the history
    cdef double[:, ::1] steps
    cdef Py_ssize_t[::1] following  # the next on the list, which is fetched early
    cdef double products[HISTORY][HISTORY]
    cdef double unit
    cdef int n
    cdef bint moved
    cdef double visits  # to a column
    cdef Dot dot
    cdef AddMultiple add_multiple

    def __init__(self, cells, lengths, curvature, c, positive, penalties, double yy):
        self.prepare(c, curvature, positive, penalties, yy, None)
        self.cells, self.lengths, self.unit, self.n = cells, lengths, sqrt(yy), cells.shape[1]
        fits = aligned((HISTORY + 1, self.n), np.float32)
        self.fits, self.fitted, self.steps = fits, fits[HISTORY], np.empty((HISTORY, self.m))
        self.anchored, self.following = c, np.arange(self.m)
        self.dot = <Dot> <size_t> rounded.dot().address
        self.add_multiple = <AddMultiple> <size_t> rounded.add_multiple().address

    cdef double gradient(self, Py_ssize_t j) noexcept nogil:
        if self.moved:
            self.visits += 1
            self.g[j] = self.anchored[j] - self.unit * self.lengths[j] * self.dot(&self.cells[j, 0], &self.cells[self.following[j], 0], &self.fitted[0], self.n)
        return self.g[j]

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        self.moved = True
        self.visits += 1
        self.add_multiple(&self.cells[j, 0], &self.fitted[0], self.n, step * self.lengths[j] / self.unit)

    def anchor(self, double alpha, const double[::1] gradient):
        """Given the exact gradient at w, return the gap there."""
        self.anchored, self.moved = gradient, False
        self.g[:], self.fitted[:] = gradient, 0
        self.set_alpha(alpha)
        return self.duality_gap(False)

    cdef double squares(self) noexcept nogil:
        cdef int one = 1
        return self.unit * self.unit * sdot(&self.n, &self.fitted[0], &one, &self.fitted[0], &one)

    cdef void list_near(self) noexcept nogil:
        """The support, and the coordinates that pulled nearly hard enough to join it."""
        cdef Py_ssize_t j
        self.k = 0
        for j in range(self.m):
            self.support[self.k] = j
            self.k += self.w[j] != 0 or (fabs(self.g[j]) > NEAR * self.l1[j] and self.curvature[j] > 0)
        for j in range(self.k - 1):
            self.following[self.support[j]] = self.support[j + 1]

    cdef void sweep_and_leap(self, int count) noexcept nogil:
        """Sweep the list, then try the mix of its last few sweeps whose steps cancel best."""
        cdef double mix[HISTORY]
        cdef double products[HISTORY * HISTORY]
        cdef int k = self.k, one = 1, s, t, row = count % HISTORY, size = min(count + 1, HISTORY)
        cdef Py_ssize_t a, j
        cdef double rise, old, new
        cdef float share
        cdef double* mixed = &self.history[HISTORY, 0]
        for a in range(k):
            self.steps[row, a] = self.w[self.support[a]]
        self.sweep(True)
        self.n_sweeps += 1
        for a in range(k):
            j = self.support[a]
            self.history[row, a] = mixed[a] = self.w[j]
            self.steps[row, a] = (self.w[j] - self.steps[row, a]) * self.lengths[j]
        self.fits[row] = self.fitted
        for t in range(size):
            self.products[row][t] = self.products[t][row] = ddot(&k, &self.steps[row, 0], &one, &self.steps[t, 0], &one)
        for t in range(size):
            for s in range(size):
                products[t * size + s] = self.products[t][s]
        if size < 2 or not cancelling_mix(products, size, mix):
            return
        rise = -self.squares() / 2
        for t in range(size):
            if t != row:
                share = mix[t]
                for a in range(k):
                    mixed[a] += mix[t] * (self.history[t, a] - self.history[row, a])
                for a in range(self.n):
                    self.fitted[a] += share * (self.fits[t, a] - self.fits[row, a])
        for a in range(k):
            j, old, new = self.support[a], self.history[row, a], mixed[a]
            if new != 0 and new * old <= 0:
                self.move(j, -new)
                mixed[a] = new = 0
            rise += self.l1[j] * (fabs(new) - fabs(old)) + (new - old) * (self.l2[j] * (new + old) / 2 - self.anchored[j])
        if rise + (0.5 - NOISE) * self.squares() <= 0:
            for a in range(k):
                self.w[self.support[a]] = mixed[a]
        else:
            self.fitted[:] = self.fits[row]

    cdef bint is_spent(self) noexcept nogil:
        return self.visits >= self.allowance or self.n_sweeps >= self.max_sweeps

    cdef bint goes_on(self, double aim) noexcept nogil:
        return self.gain > max(aim, BLUR * self.k * self.squares()) and not self.is_spent()

    def approach(self, double alpha, double share, long max_sweeps, bint whole):
        """Sweep until the steps are this share of the first, or rounding blurs them.

        Unless ``whole``, only the coordinates that the anchor shows to be near can enter. Returns
        whether any of the ``allowance`` of visits, and of the sweeps, is left.
        """
        cdef double aim = -1, first
        cdef int count
        self.set_alpha(alpha)
        self.max_sweeps = max_sweeps
        while aim < 0 or self.goes_on(aim):
            PyErr_CheckSignals()
            with nogil:
                if whole:
                    self.sweep(False)
                self.list_near()
                if not whole:
                    self.sweep(True)
                self.n_sweeps += 1
                first, count = self.gain, 0
                aim = first * share * share if aim < 0 else aim
                while self.goes_on(aim) and not (whole and self.gain < FALL * first):
                    self.sweep_and_leap(count)
                    count += 1
        return not self.is_spent()
