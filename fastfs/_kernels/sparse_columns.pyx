"""Loops over a few columns of a sparse table, held as CSC's (starts, rows, values).

Column j acts on class ``classes[j]``, and quantities of rows come as (classes, n).
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t

ctypedef fused offset:
    int32_t
    int64_t

ctypedef fused index:
    int32_t
    int64_t


def copy_columns(const offset[::1] indptr, const index[::1] indices, const double[::1] data,
                 const Py_ssize_t[::1] columns, const double[::1] shifts, Py_ssize_t n, Py_ssize_t n_ones):
    """Some columns less their shifts, then columns of ones. A shifted column is stored in full."""
    cdef Py_ssize_t a, e, at, first, count, m = len(columns)
    cdef Py_ssize_t[::1] starts = np.zeros(m + n_ones + 1, np.intp)
    for a in range(m + n_ones):
        count = n if a >= m or shifts[a] else indptr[columns[a] + 1] - indptr[columns[a]]
        starts[a + 1] = starts[a] + count
    cdef int[::1] rows = np.empty(starts[m + n_ones], np.intc)
    cdef double[::1] values = np.empty(starts[m + n_ones])
    with nogil:
        for a in range(m + n_ones):
            at = starts[a]
            if a >= m or shifts[a]:
                for e in range(n):
                    rows[at + e], values[at + e] = e, -shifts[a] if a < m else 1
            if a >= m:
                continue
            first = indptr[columns[a]]
            count = indptr[columns[a] + 1] - first
            if shifts[a]:
                for e in range(first, first + count):
                    values[at + indices[e]] += data[e]
            else:
                for e in range(count):
                    rows[at + e], values[at + e] = indices[first + e], data[first + e]
    return starts.base, rows.base, values.base


def combine(const Py_ssize_t[::1] starts, const int[::1] rows, const double[::1] values,
            const double[:, ::1] W, Py_ssize_t n):
    """W @ X.T"""
    cdef Py_ssize_t k, j, e
    cdef double weight
    cdef double[:, ::1] out = np.zeros((len(W), n))
    with nogil:
        for j in range(W.shape[1]):
            for k in range(W.shape[0]):
                weight = W[k, j]
                if weight != 0:
                    for e in range(starts[j], starts[j + 1]):
                        out[k, rows[e]] += weight * values[e]
    return out.base


def slopes(const Py_ssize_t[::1] starts, const int[::1] rows, const double[::1] values,
           const Py_ssize_t[::1] classes, const double[:, :, ::1] pairs):
    """Each column's product with the first of its class's pairs, and its square's with the second."""
    cdef Py_ssize_t j, e, own
    cdef double first, second
    cdef double[:, ::1] out = np.empty((2, len(classes)))
    with nogil:
        for j in range(out.shape[1]):
            first, second, own = 0, 0, classes[j]
            for e in range(starts[j], starts[j + 1]):
                first += values[e] * pairs[own, rows[e], 0]
                second += values[e] * values[e] * pairs[own, rows[e], 1]
            out[0, j], out[1, j] = first, second
    return out.base


def weighted_products(const Py_ssize_t[::1] starts, const int[::1] rows, const double[::1] values,
                      const Py_ssize_t[::1] classes, const double[:, ::1] h,
                      const double[:, ::1] shares):
    """H[a, b] = sum over rows of x_a x_b h[class a] ([same class] - shares[class b]).

    Without ``shares`` the last factor is 1. Each column meets the earlier ones in its rows.
    """
    cdef Py_ssize_t a, b, e, f, row, own, n = h.shape[1], m = len(classes)
    cdef bint coupled = shares is not None
    cdef double factor
    cdef double* line
    cdef double[:, ::1] H = np.zeros((m, m))
    cdef Py_ssize_t[::1] firsts = np.zeros(n + 1, np.intp), ends = np.empty(n, np.intp)
    cdef int[::1] met = np.empty(len(rows), np.intc)
    cdef double[::1] cells = np.empty(len(rows))
    with nogil:
        for e in range(rows.shape[0]):
            firsts[rows[e] + 1] += 1
        for row in range(n):
            firsts[row + 1] += firsts[row]
            ends[row] = firsts[row]
        for a in range(m):
            own, line = classes[a], &H[a, 0]
            for e in range(starts[a], starts[a + 1]):
                row = rows[e]
                met[ends[row]], cells[ends[row]] = a, values[e]
                ends[row] += 1
                factor = values[e] * h[own, row]
                if coupled:
                    for f in range(firsts[row], ends[row]):
                        b = classes[met[f]]
                        line[met[f]] += factor * cells[f] * ((b == own) - shares[b, row])
                else:
                    for f in range(firsts[row], ends[row]):
                        line[met[f]] += factor * cells[f]
            for b in range(a):
                H[b, a] = line[b]
    return H.base
