"""Coordinate descent on the columns themselves, with Anderson's extrapolation."""

import numpy as np

from libc.math cimport INFINITY
from scipy.linalg.cython_blas cimport daxpy, ddot

from fastfs._kernels.descent cimport HISTORY, Solver

cdef double QUICK = 0.15  # while each sweep gains under this share of the last, they need no help


cdef class ColumnSolver(Solver):
    cdef double tol, last_gain

    cdef void begin(self, double tol) noexcept nogil:
        self.tol, self.last_gain = tol, INFINITY

    cdef void jump(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t a, j
        for a in range(self.k):
            j = self.support[a]
            self.move(j, self.history[row, j] - self.w[j])
            self.w[j] = self.history[row, j]

    cdef void improve(self, long sweep, bint finishing) noexcept nogil:
        """Sweep the support alone, then try the mix of those sweeps whose changes cancel best."""
        cdef double mix[HISTORY]
        cdef double before, value
        cdef Py_ssize_t a, j, t
        cdef int rounds
        before, self.last_gain = self.last_gain, self.gain
        if self.gain < QUICK * before:
            return
        for rounds in range(min(sweep, 4)):
            for t in range(HISTORY + 1):
                if t:
                    self.sweep(True)
                for a in range(self.k):
                    self.history[t, self.support[a]] = self.w[self.support[a]]
            if self.duality_gap(True) <= 0.3 * self.tol:
                return
            before = self.primal
            if not self.mix_history(mix):
                return
            for a in range(self.k):
                j, value = self.support[a], 0
                for t in range(HISTORY):
                    value += mix[t] * self.history[t + 1, j]
                self.history[0, j] = value if value * self.history[HISTORY, j] > 0 else 0
            self.jump(0)
            self.duality_gap(True)
            if not self.primal <= before:
                self.jump(HISTORY)


cdef class DenseSolver(ColumnSolver):
    """H = h cells @ cells.T. It gives up after an ``allowance`` of visits to a column."""

    cdef const double[:, ::1] cells
    cdef double[::1] fitted
    cdef double h

    def __init__(self, cells, double h, curvature, c, positive, penalties, double yy, origin):
        self.prepare(c, curvature, positive, penalties, yy, origin)
        self.cells, self.h, self.fitted = cells, h, np.zeros(cells.shape[1])

    cdef double gradient(self, Py_ssize_t j) noexcept nogil:
        cdef int n = self.cells.shape[1], one = 1
        self.work += 2 * n
        self.allowance -= 1
        return self.c[j] - ddot(&n, <double*> &self.cells[j, 0], &one, &self.fitted[0], &one)

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        cdef int n = self.cells.shape[1], one = 1
        step *= self.h
        daxpy(&n, &step, <double*> &self.cells[j, 0], &one, &self.fitted[0], &one)


cdef struct Row:
    double fitted, h


cdef class SparseSolver(ColumnSolver):
    """H = X' diag(h) X - means means' - (coupling between classes), from sparse columns.

    Coordinate j has the CSC column j, and acts on class ``classes[j]``. ``h`` and the fitted
    changes are (classes, n). With ``shares``, the softmax's probabilities, classes are coupled.
    """

    cdef const Py_ssize_t[::1] starts, classes
    cdef const int[::1] rows
    cdef const double[::1] values, means
    cdef const double[:, ::1] shares
    cdef double[:, :, ::1] by_row  # h beside the fitted change, so that one cache line serves both
    cdef double[::1] mixed
    cdef double mean_fitted
    cdef bint coupled

    def __init__(self, starts, rows, values, classes, h, shares, means, curvature, c, positive, penalties, double yy, origin):
        self.prepare(c, curvature, positive, penalties, yy, origin)
        self.starts, self.rows, self.values, self.classes, self.means = starts, rows, values, classes, means
        self.coupled, self.shares = shares is not None, h if shares is None else shares
        by_row = np.zeros((*h.shape, 2))
        by_row[:, :, 1] = h
        self.by_row, self.mixed = by_row, np.zeros(h.shape[1] * self.coupled)

    cdef double gradient(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t e, first = self.starts[j], end = self.starts[j + 1]
        cdef const Row* state = <Row*> &self.by_row[self.classes[j], 0, 0]
        cdef double total = 0, other = 0
        self.work += 2 * (end - first)
        if self.coupled:
            for e in range(first, end):
                total += self.values[e] * (state[self.rows[e]].fitted - state[self.rows[e]].h * self.mixed[self.rows[e]])
        else:
            while end - first >= 16:  # one running sum would wait on each addition
                for e in range(first, first + 16, 4):
                    total += self.values[e] * state[self.rows[e]].fitted + self.values[e + 1] * state[self.rows[e + 1]].fitted
                    other += self.values[e + 2] * state[self.rows[e + 2]].fitted + self.values[e + 3] * state[self.rows[e + 3]].fitted
                first += 16
            for e in range(first, end):
                total += self.values[e] * state[self.rows[e]].fitted
        return self.c[j] - (total + other) + self.means[j] * self.mean_fitted

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        cdef Py_ssize_t e
        cdef Row* state = <Row*> &self.by_row[self.classes[j], 0, 0]
        for e in range(self.starts[j], self.starts[j + 1]):
            state[self.rows[e]].fitted += step * self.values[e] * state[self.rows[e]].h
        if self.coupled:
            for e in range(self.starts[j], self.starts[j + 1]):
                self.mixed[self.rows[e]] += step * self.values[e] * self.shares[self.classes[j], self.rows[e]]
        self.mean_fitted += step * self.means[j]
