"""The weighted log loss on a working set, with its derivatives by row and by coordinate.

Coordinate j acts on class ``classes[j]``. Quantities of rows come as (outputs, n), and one output
is the log odds of class 1. ``g`` is minus the gradient.
"""

import numpy as np

from libc.math cimport exp, fabs, log
from libc.string cimport memset
from scipy.linalg.cython_blas cimport daxpy, ddot, dgemm

from fastfs._kernels.descent cimport leans_on_curvature

cdef double LEAST_SPREAD = 1e-12  # keeps a Newton step finite where every row is certain
cdef enum:
    BLOCK = 1024  # rows that stay in the cache from their scores to their gradient
    MATRIX_GAIN = 5  # how much quicker a multiply-add is in a matrix product than along a vector


cdef class LogLoss:
    """``move_to`` sets the value. ``differentiate`` then makes ``g`` and ``curvature`` hold."""

    def __init__(self, codes, weights, classes, Py_ssize_t K):
        self.codes, self.weights, self.classes = codes, weights, classes
        self.K, self.n, self.m = K, len(codes), len(classes)
        self.parts = parts = np.empty((3 * K, self.n))
        self.shares, self.residuals, self.spread = parts.reshape(3, K, -1)
        self.own = np.zeros((self.n, 2))
        self.g, self.curvature = np.zeros((2, self.m))
        self.cost = self.n * (10 + 10 * K)

    cdef int move_to(self, const double* w) except -1 nogil:
        return 0

    cdef int differentiate(self, const double* l1, const double* l2) except -1 nogil:
        return 0

    cdef void add_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Add some rows' losses. Their scores stand where their shares will."""
        cdef Py_ssize_t i, k, code, K = self.K
        cdef double[:, ::1] out = self.parts
        cdef double weight, top, total, share, sign, margin, small, loss, others, value = 0
        for i in range(start, stop):
            weight, code = self.weights[i], self.codes[i]
            if weight == 0:
                for k in range(3 * K):
                    out[k, i] = 0
                continue
            if K == 1:
                sign = 2 * code - 1
                margin = sign * out[0, i]
                small = exp(-fabs(margin))
                share = small / (1 + small)
                # The middle term is what log1p, which is slower, would keep.
                loss = log(1 + small) + (small - ((1 + small) - 1)) * (1 - share) + (fabs(margin) - margin) / 2
                others = share if margin > 0 else 1 - share
                out[1, i] = weight * sign * others
                out[2, i] = weight * (share * (1 - share) + LEAST_SPREAD)
            else:
                top, total, margin = out[0, i], 0, out[code, i]
                for k in range(K):
                    top = max(top, out[k, i])
                for k in range(K):
                    out[k, i] = exp(out[k, i] - top)
                    total += out[k, i]
                loss, total = top - margin + log(total), 1 / total
                for k in range(K):
                    out[k, i] = share = out[k, i] * total
                    out[K + k, i] = weight * ((k == code) - share)
                    out[2 * K + k, i] = weight * (share * (1 - share) + LEAST_SPREAD)
                others = 1 - out[code, i]
            self.own[i, 0], self.own[i, 1] = loss, others
            value += weight * loss
        self.value = value + (self.value if start else 0)

    cdef double divergence(self, double s) noexcept nogil:
        """The loss's part of the duality gap, when the dual point is the residual times s.

        It is the KL divergence of Y + s (P - Y) from P, where P are the shares.
        """
        cdef Py_ssize_t i
        cdef double elsewhere, total = 0, log_s = log(s)
        for i in range(self.n if s < 1 else 0):
            elsewhere = s * self.own[i, 1]
            total += self.weights[i] * ((1 - elsewhere) * (log(1 - elsewhere) + self.own[i, 0]) + elsewhere * log_s)
        return total


cdef class SparseLogLoss(LogLoss):
    """On ``SparseColumns``, one for each coordinate."""

    cdef object columns, owners, belongs
    cdef bint moved

    def __init__(self, codes, weights, classes, Py_ssize_t K, columns):
        super().__init__(codes, weights, classes, K)
        self.columns, self.owners, self.belongs = columns, classes, classes == np.arange(K)[:, None]
        self.cost += 2e4 + 3 * len(columns.arrays[2])

    cdef int move_to(self, const double* w) except -1 nogil:
        with gil:
            self.shares[:] = self.columns.combine(self.belongs * <double[:self.m]> <double*> w) if self.m else 0
        self.add_rows(0, self.n)
        self.moved = True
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
    cdef double[:, ::1] by_class

    def __init__(self, codes, weights, classes, Py_ssize_t K, cells, slots, bounds):
        super().__init__(codes, weights, classes, K)
        self.cells, self.slots, self.bounds, self.by_class = cells, slots, bounds, np.empty((K, len(cells)))
        self.cost += 2e3 + 0.3 * self.n * min(self.m, 2 * K * len(cells) / MATRIX_GAIN)

    cdef int move_to(self, const double* w) except -1 nogil:
        cdef int K = self.K, n = self.n, u = self.cells.shape[0], count, one = 1
        cdef Py_ssize_t j, k, start = 0, n_used = 0
        cdef double zero = 0, unit = 1
        cdef double* cells
        for j in range(self.m):
            n_used += w[j] != 0
            self.g[j] = 0
        while start < n:
            count, cells = min(BLOCK, n - start), <double*> &self.cells[0, start] if u else NULL
            if K > 1 and u * K < MATRIX_GAIN * n_used:
                memset(&self.by_class[0, 0], 0, K * u * sizeof(double))
                for j in range(self.m):
                    self.by_class[self.classes[j], self.slots[j]] = w[j]
                dgemm("N", "N", &count, &K, &u, &unit, cells, &n, &self.by_class[0, 0], &u, &zero, &self.parts[0, start], &n)
            else:
                for k in range(K):
                    memset(&self.parts[k, start], 0, count * sizeof(double))
                for j in range(self.m):
                    if w[j] != 0:
                        daxpy(&count, <double*> &w[j], cells + self.slots[j] * n, &one, &self.parts[self.classes[j], start], &one)
            self.add_rows(start, start + count)
            if K > 1 and u * K < MATRIX_GAIN * self.m:
                dgemm("T", "N", &u, &K, &count, &unit, cells, &n, &self.parts[K, start], &n, &zero, &self.by_class[0, 0], &u)
                for j in range(self.m):
                    self.g[j] += self.by_class[self.classes[j], self.slots[j]]
            else:
                for j in range(self.m):
                    self.g[j] += ddot(&count, cells + self.slots[j] * n, &one, &self.parts[K + self.classes[j], start], &one)
            start += count
        return 0

    cdef int differentiate(self, const double* l1, const double* l2) except -1 nogil:
        cdef Py_ssize_t j
        for j in range(self.m):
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
