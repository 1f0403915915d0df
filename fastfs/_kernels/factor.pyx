"""The subset factor: Gram-Schmidt on columns that are known only by their covariances.

There are M covariance matrices A over the same p columns, each with right-hand sides B (p x r).
For the chosen columns S the factor keeps log det A[S, S] and |A[S, S]^(-1/2) B[S]|^2, and for
every other column what is left of its variance and of its row of B. Adding or dropping a column
costs O(k p) per matrix, and scoring every candidate O(p r).

Columns have unit total variance. One that has nothing left in any matrix is redundant and stays
out. One that has a right-hand side but no variance left gets the pivot FLOOR: a huge score.
"""

import numpy as np

from libc.math cimport copysign, log, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dgemv

cdef double NOTHING = 1e-11
cdef double FLOOR = 1e-13


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += a[i] * b[i]
    return total


cdef inline void axpy(double a, const double* x, double* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += a * x[i]


cdef int eliminate(
    double* work, Py_ssize_t n_matrices, Py_ssize_t g, Py_ssize_t r, double nothing, double floor,
    double* log_dets, double* norms,
) noexcept nogil:
    """Factorise M blocks [A | B] of g x (g + r) in place, add up their terms, return the rank."""
    cdef Py_ssize_t width = g + r, m, i, j
    cdef int rank = 0
    cdef double pivot
    cdef double* row
    cdef bint redundant
    for j in range(g):
        redundant = True
        for m in range(n_matrices):
            row = work + (m * g + j) * width
            if row[j] > nothing or row[j] + dot(row + g, row + g, r) > nothing:
                redundant = False
                break
        if redundant:
            continue
        rank += 1
        for m in range(n_matrices):
            row = work + (m * g + j) * width
            pivot = max(row[j], floor)
            log_dets[m] += log(pivot)
            norms[m] += dot(row + g, row + g, r) / pivot
            if pivot > floor:
                for i in range(j + 1, g):
                    axpy(-row[i] / pivot, row + i, row + (i - j) * width + i, width - i)
    return rank


def score_subsets(
    const double[:, :, ::1] A, const double[:, :, ::1] B, const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] starts,
):
    """Log determinants, norms and ranks of the subsets ``members[starts[s]:starts[s + 1]]``."""
    cdef Py_ssize_t n_subsets = len(starts) - 1, n_matrices = A.shape[0], r = B.shape[2]
    cdef Py_ssize_t largest = np.diff(starts).max(), s, m, i, j, g
    cdef double[:, ::1] log_dets = np.zeros((n_subsets, n_matrices)), norms = np.zeros((n_subsets, n_matrices))
    cdef double[::1] ranks = np.zeros(n_subsets), work = np.empty(n_matrices * largest * (largest + r) + 1)
    cdef const Py_ssize_t* chosen
    cdef double* row
    with nogil:
        for s in range(n_subsets):
            g = starts[s + 1] - starts[s]
            if g == 0:
                continue
            chosen = &members[starts[s]]
            for m in range(n_matrices):
                for i in range(g):
                    row = &work[(m * g + i) * (g + r)]
                    for j in range(i, g):
                        row[j] = A[m, chosen[i], chosen[j]]
                    memcpy(row + g, &B[m, chosen[i], 0], r * sizeof(double))
            ranks[s] = eliminate(&work[0], n_matrices, g, r, NOTHING, FLOOR, &log_dets[s, 0], &norms[s, 0])
    return np.asarray(log_dets), np.asarray(norms), np.asarray(ranks)


cdef class Factor:
    """Row a of ``basis[m]`` describes one orthonormal combination q of the chosen columns.

    It holds q's covariance with every column, then its r right-hand sides, then its coefficient
    on the column in each slot. Slots fill from 0; dropping one moves the last into its place.
    """

    cdef readonly double[:, :, ::1] basis, sides
    cdef readonly double[:, ::1] variances
    cdef readonly double[::1] log_dets
    cdef readonly Py_ssize_t size
    cdef readonly bint floored
    cdef double[::1] weights, combined
    cdef Py_ssize_t n_matrices, p, r

    def __init__(self, diagonals, B):
        self.variances = np.array(diagonals, dtype=np.float64, order="C")
        self.sides = np.array(B, dtype=np.float64, order="C")
        self.n_matrices, self.p, self.r = B.shape
        self.log_dets = np.zeros(self.n_matrices)
        self.basis = np.zeros((self.n_matrices, 0, self.p + self.r))

    def reserve(self, Py_ssize_t capacity):
        grown = np.zeros((self.n_matrices, capacity, self.p + self.r + capacity))
        grown[:, : self.basis.shape[1], : self.basis.shape[2]] = self.basis
        self.basis, self.weights, self.combined = grown, np.empty(capacity), np.empty(grown.shape[2])

    cpdef bint is_redundant(self, Py_ssize_t j) noexcept:
        cdef Py_ssize_t m
        for m in range(self.n_matrices):
            if self.variances[m, j] + dot(&self.sides[m, j, 0], &self.sides[m, j, 0], self.r) > NOTHING:
                return False
        return True

    cdef void combine(self, Py_ssize_t m, double* out) noexcept nogil:
        # out += weights @ basis[m, :size]
        cdef int width = self.p + self.r + self.size, k = self.size, stride = self.basis.shape[2], step = 1
        cdef double one = 1
        cdef Py_ssize_t a
        if width * <double>k > 20000:
            dgemv("N", &width, &k, &one, &self.basis[m, 0, 0], &stride, &self.weights[0], &step, &one, out, &step)
        else:
            for a in range(k):
                axpy(self.weights[a], &self.basis[m, a, 0], out, width)

    cdef void project(self, Py_ssize_t m, const double* row, double sign) noexcept nogil:
        """Take a basis row's share out of what is left of every column, or give it back."""
        cdef Py_ssize_t j
        for j in range(self.p):
            self.variances[m, j] += sign * row[j] * row[j]
            axpy(sign * row[j], row + self.p, &self.sides[m, j, 0], self.r)

    def add(self, Py_ssize_t j, const double[:, ::1] covariances):
        """Put column j, whose covariances with all columns are given, into the next slot."""
        cdef Py_ssize_t m, a, k = self.size, p = self.p, r = self.r
        cdef double pivot, scale
        cdef double* row
        with nogil:
            for m in range(self.n_matrices):
                row, pivot = &self.basis[m, k, 0], max(self.variances[m, j], FLOOR)
                memset(row, 0, self.basis.shape[2] * sizeof(double))
                memcpy(row, &covariances[m, 0], p * sizeof(double))
                for a in range(k):
                    self.weights[a] = -self.basis[m, a, j]
                self.combine(m, row)
                if pivot == FLOOR:  # with no variance left, its covariances are rounding error
                    memset(row, 0, p * sizeof(double))
                    self.floored = True
                memcpy(row + p, &self.sides[m, j, 0], r * sizeof(double))
                row[j], row[p + r + k], scale = pivot, 1, 1 / sqrt(pivot)
                for a in range(p + r + k + 1):
                    row[a] *= scale
                self.project(m, row, -1)
                self.log_dets[m] += log(pivot)
        self.size += 1

    def drop(self, Py_ssize_t slot):
        """Reflect the basis so that only its last row uses the slot, and remove that row."""
        cdef Py_ssize_t m, a, last = self.size - 1, first = self.p + self.r
        cdef Py_ssize_t width = first + self.size
        cdef double length, scale
        with nogil:
            for m in range(self.n_matrices):
                for a in range(self.size):
                    self.weights[a] = self.basis[m, a, first + slot]
                length = sqrt(dot(&self.weights[0], &self.weights[0], self.size))
                self.weights[last] += copysign(length, self.weights[last])
                scale = -2 / dot(&self.weights[0], &self.weights[0], self.size)
                memset(&self.combined[0], 0, width * sizeof(double))
                self.combine(m, &self.combined[0])
                for a in range(self.size):
                    axpy(scale * self.weights[a], &self.combined[0], &self.basis[m, a, 0], width)
                    self.basis[m, a, first + slot] = self.basis[m, a, first + last]
                    self.basis[m, a, first + last] = 0
                self.project(m, &self.basis[m, last, 0], 1)
                self.log_dets[m] += 2 * log(length)
        self.size -= 1

    cdef tuple current(self, Py_ssize_t n_copies):
        """The log determinants, norms and rank of the chosen columns, repeated."""
        log_dets_out, norms_out = np.empty((n_copies, self.n_matrices)), np.empty((n_copies, self.n_matrices))
        ranks_out = np.empty(n_copies)
        cdef double[:, ::1] log_dets = log_dets_out, norms = norms_out
        cdef double[::1] ranks = ranks_out
        cdef Py_ssize_t m, a, c
        cdef double norm
        for m in range(self.n_matrices):
            norm = 0
            for a in range(self.size):
                norm += dot(&self.basis[m, a, self.p], &self.basis[m, a, self.p], self.r)
            for c in range(n_copies):
                log_dets[c, m], norms[c, m], ranks[c] = self.log_dets[m], norm, self.size
        return log_dets_out, norms_out, ranks_out

    def score(self):
        return self.current(1)

    def score_additions(self, const Py_ssize_t[::1] members, const Py_ssize_t[::1] starts, const double[::1] blocks):
        """The terms with each group of columns added.

        ``blocks`` holds, end to end, the (M, g, g) covariances of each group of several columns.
        """
        cdef Py_ssize_t n_groups = len(starts) - 1, r = self.r, largest = 1, at = 0, c, g, m, i, j, a
        for c in range(n_groups):
            largest = max(largest, starts[c + 1] - starts[c])
        terms = self.current(n_groups)
        cdef double[:, ::1] log_dets = terms[0], norms = terms[1]
        cdef double[::1] ranks = terms[2], work = np.empty(self.n_matrices * largest * (largest + r))
        cdef double* row
        with nogil:
            for c in range(n_groups):
                g = starts[c + 1] - starts[c]
                for m in range(self.n_matrices):
                    for i in range(g):
                        row = &work[(m * g + i) * (g + r)]
                        row[i] = self.variances[m, members[starts[c] + i]]
                        for j in range(i + 1, g):
                            row[j] = blocks[at + (m * g + i) * g + j]
                            for a in range(self.size):
                                row[j] -= self.basis[m, a, members[starts[c] + i]] * self.basis[m, a, members[starts[c] + j]]
                        memcpy(row + g, &self.sides[m, members[starts[c] + i], 0], r * sizeof(double))
                at += self.n_matrices * g * g if g > 1 else 0
                ranks[c] += eliminate(&work[0], self.n_matrices, g, r, NOTHING, FLOOR, &log_dets[c, 0], &norms[c, 0])
        return terms

    def score_removals(self, const Py_ssize_t[::1] slots, const Py_ssize_t[::1] starts):
        """The terms with each group of slots dropped, from its block of the inverse of A."""
        cdef Py_ssize_t n_groups = len(starts) - 1, r = self.r, first = self.p + r, largest = 1, c, g, m, i, j, a
        for c in range(n_groups):
            largest = max(largest, starts[c + 1] - starts[c])
        terms = self.current(n_groups)
        cdef double[:, ::1] log_dets = terms[0], norms = terms[1]
        cdef double[::1] ranks = terms[2], work = np.empty(largest * (largest + r))
        cdef double coefficient, lost
        cdef double* row
        with nogil:
            for c in range(n_groups):
                g = starts[c + 1] - starts[c]
                ranks[c] -= g
                for m in range(self.n_matrices):
                    memset(&work[0], 0, g * (g + r) * sizeof(double))
                    for a in range(self.size):
                        for i in range(g):
                            row = &work[i * (g + r)]
                            coefficient = self.basis[m, a, first + slots[starts[c] + i]]
                            for j in range(i, g):
                                row[j] += coefficient * self.basis[m, a, first + slots[starts[c] + j]]
                            axpy(coefficient, &self.basis[m, a, self.p], row + g, r)
                    lost = 0
                    eliminate(&work[0], 1, g, r, -1, FLOOR, &log_dets[c, m], &lost)
                    norms[c, m] = max(norms[c, m] - lost, 0)
        return terms
