"""The weighted log loss on a working set, with its derivatives by row and by coordinate.

Coordinate j acts on class ``classes[j]``. Quantities of rows come as (outputs, n), and one output
is the log odds of class 1. ``g`` is minus the gradient.
"""

import numpy as np

from fastfs._kernels import row_losses

from libc.string cimport memset
from scipy.linalg.cython_blas cimport daxpy, ddot, dgemm, dgemv

from fastfs._kernels.descent cimport leans_on_curvature

cdef enum:
    BLOCK_CELLS = 1 << 17  # they stay in the cache from their scores to their gradient
    SHARED_COST = 400_000  # from here a move is cut into spans, for threads
    MATRIX_GAIN = 5  # how much quicker a multiply-add is in a matrix product than along a vector


cdef class LogLoss:
    """``move_to`` sets the value. ``differentiate`` then makes ``g`` and ``curvature`` hold.

    Without the penalties, it may leave the curvature as it was.
    """

    def __init__(self, rows, classes, Py_ssize_t K):
        """``rows`` is as in row_losses."""
        self.rows, self.classes, self.K, self.n, self.m = rows, classes, K, rows.shape[1] - row_losses.PAD, len(classes)
        self.add_kernel = <AddRows> <size_t> row_losses.add_rows().address
        self.divergence_kernel = <Divergence> <size_t> row_losses.divergence().address
        self.parts = parts = np.zeros(3 * K * self.n + row_losses.PAD)[:-row_losses.PAD].reshape(3 * K, -1)
        self.shares, self.residuals, self.spread = parts.reshape(3, K, -1)
        self.own = np.empty_like(rows)
        self.g, self.curvature = np.zeros((2, self.m))
        self.cost = self.n * (5 + 3 * K)

    cdef int move_to(self, const double* w) except -1 nogil:
        return 0

    cdef int differentiate(self, const double* l1, const double* l2) except -1 nogil:
        return 0

    cdef double add_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        return self.add_kernel(&self.parts[0, 0], &self.own[0, 0], &self.rows[0, 0], self.K, self.n, start, stop)

    cdef double divergence(self, double s) noexcept nogil:
        return self.divergence_kernel(&self.own[0, 0], &self.rows[0, 0], self.n, s) if s < 1 else 0


cdef class SparseLogLoss(LogLoss):
    """On ``SparseColumns``, one for each coordinate."""

    cdef object columns, owners, belongs
    cdef bint moved

    def __init__(self, rows, classes, Py_ssize_t K, columns):
        super().__init__(rows, classes, K)
        self.columns, self.owners, self.belongs = columns, classes, classes == np.arange(K)[:, None]
        self.cost += 2e4 + 3 * len(columns.arrays[2])

    cdef int move_to(self, const double* w) except -1 nogil:
        with gil:
            self.shares[:] = self.columns.combine(self.belongs * <double[:self.m]> <double*> w) if self.m else 0
        self.value, self.moved = self.add_rows(0, self.n), True
        return 0

    cdef int differentiate(self, const double* l1, const double* l2) except -1 nogil:
        if self.moved:
            with gil:
                self.g, self.curvature = self.columns.slopes(self.owners, self.residuals, self.spread)
        self.moved = False
        return 0


cdef class DenseLogLoss(LogLoss):
    """On the rows of ``cells``, of which coordinate j has ``slots[j]``.

    ``curvature`` is the upper bound ``bounds``, except where the duality gap depends on it.
    """

    cdef const double[:, ::1] cells
    cdef const Py_ssize_t[::1] slots
    cdef const double[::1] bounds
    cdef double[:, ::1] by_class  # the weights
    cdef double[:, :, ::1] gradients  # by class, for each span of rows
    cdef double[::1] values
    cdef const double* w
    cdef Py_ssize_t n_used, height, span
    cdef object workers

    def __init__(self, rows, classes, Py_ssize_t K, columns, slots, bounds):
        super().__init__(rows, classes, K)
        self.cells, self.workers, self.slots, self.bounds = columns.cells, columns.workers, slots, bounds
        u, pad = len(self.cells), row_losses.PAD  # every cut falls on a multiple of it
        self.cost = max(self.cost + 0.3 * self.n * min(self.m, max(2 * K / <double> MATRIX_GAIN, 1) * u), 3e3)
        count = 1 if self.cost < SHARED_COST else 2 * min(1 + int(self.cost / (8 * SHARED_COST)), 16)
        self.span = pad * ((self.n - 1) // (pad * count) + 1)
        self.height = pad * (min(max(BLOCK_CELLS // (u + 3 * K), 256), 1024) // pad)
        self.values = np.empty((self.n - 1) // self.span + 1)
        self.by_class, self.gradients = np.zeros((K, u)), np.empty((len(self.values), K, u))

    cdef int move_to(self, const double* w) except -1 nogil:
        cdef Py_ssize_t j, span
        self.w, self.n_used, self.value = w, 0, 0
        for j in range(self.m):
            self.n_used += w[j] != 0
            self.by_class[self.classes[j], self.slots[j]], self.g[j] = w[j], 0
        if self.values.shape[0] == 1:
            self.take_span(0)
        else:
            with gil:
                self.workers.run(self.work_on, range(len(self.values)), self.cost)
        for span in range(self.values.shape[0]):
            self.value += self.values[span]
            for j in range(self.m):
                self.g[j] += self.gradients[span, self.classes[j], self.slots[j]]
        return 0

    def work_on(self, Py_ssize_t span):
        with nogil:
            self.take_span(span)

    cdef void take_span(self, Py_ssize_t span) noexcept nogil:
        cdef Py_ssize_t start = span * self.span, stop = min(start + self.span, self.n), count
        self.values[span] = 0
        self.gradients[span, :, :] = 0
        while start < stop:
            count = min(self.height, stop - start)
            self.score(start, count)
            self.values[span] += self.add_rows(start, start + count)
            self.correlate(start, count, span)
            start += count

    cdef bint suits_matrix(self, Py_ssize_t n_coordinates) noexcept nogil:
        return self.cells.shape[0] * self.K < (MATRIX_GAIN if self.K > 1 else 1.5) * n_coordinates

    cdef void score(self, Py_ssize_t start, int count) noexcept nogil:
        cdef int K = self.K, n = self.n, u = self.cells.shape[0], one = 1
        cdef Py_ssize_t j
        cdef double zero = 0, unit = 1
        cdef double* out = &self.parts[0, start]
        if not self.suits_matrix(self.n_used):
            for j in range(K):
                memset(out + j * n, 0, count * sizeof(double))
            for j in range(self.m):
                if self.w[j] != 0:
                    daxpy(&count, <double*> &self.w[j], <double*> &self.cells[self.slots[j], start], &one, out + self.classes[j] * n, &one)
        elif K == 1:
            dgemv("N", &count, &u, &unit, <double*> &self.cells[0, start], &n, &self.by_class[0, 0], &one, &zero, out, &one)
        else:
            dgemm("N", "N", &count, &K, &u, &unit, <double*> &self.cells[0, start], &n, &self.by_class[0, 0], &u, &zero, out, &n)

    cdef void correlate(self, Py_ssize_t start, int count, Py_ssize_t span) noexcept nogil:
        cdef int K = self.K, n = self.n, u = self.cells.shape[0], one = 1
        cdef Py_ssize_t j
        cdef double unit = 1
        cdef double* residuals = &self.parts[K, start]
        if not self.suits_matrix(self.m):
            for j in range(self.m):
                self.gradients[span, self.classes[j], self.slots[j]] += ddot(&count, <double*> &self.cells[self.slots[j], start], &one, residuals + self.classes[j] * n, &one)
        elif K == 1:
            dgemv("T", &count, &u, &unit, <double*> &self.cells[0, start], &n, residuals, &one, &unit, &self.gradients[span, 0, 0], &one)
        else:
            dgemm("T", "N", &u, &K, &count, &unit, <double*> &self.cells[0, start], &n, residuals, &n, &unit, &self.gradients[span, 0, 0], &u)

    cdef int differentiate(self, const double* l1, const double* l2) except -1 nogil:
        cdef Py_ssize_t j
        for j in range(self.m if l1 else 0):
            self.curvature[j] = self.bounds[j]
            if leans_on_curvature(l1[j], l2[j], self.bounds[j]):
                self.curvature[j] = weighted_square(&self.cells[self.slots[j], 0], &self.parts[2 * self.K + self.classes[j], 0], self.n)
        return 0


cdef double weighted_square(const double* x, const double* h, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, lane, whole = n - n % 8
    cdef double sums[8]  # several, so that they run on vectors
    cdef double total = 0
    memset(sums, 0, sizeof(sums))
    for i in range(0, whole, 8):
        for lane in range(8):
            sums[lane] += x[i + lane] * x[i + lane] * h[i + lane]
    for i in range(whole, n):
        total += x[i] * x[i] * h[i]
    for lane in range(8):
        total += sums[lane]
    return total
