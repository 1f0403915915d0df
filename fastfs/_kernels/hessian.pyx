"""Parts of a loss's Hessian on dense columns.

Coordinate j is the row ``slots[j]`` of the cells, and acts on class ``classes[j]``.
"""

import numpy as np

from scipy.linalg.cython_blas cimport dgemm

from fastfs._kernels.log_loss cimport weighted_square


cdef inline void multiply(const double* x, const double* factors, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = x[i] * factors[i]


def curvatures(const double[:, ::1] cells, const Py_ssize_t[::1] slots, const Py_ssize_t[::1] classes, const double[:, ::1] spread):
    """The Hessian's diagonal."""
    cdef Py_ssize_t j
    cdef double[::1] out = np.empty(len(slots))
    with nogil:
        for j in range(slots.shape[0]):
            out[j] = weighted_square(&cells[slots[j], 0], &spread[classes[j], 0], cells.shape[1])
    return np.asarray(out)


def weigh(const double[:, ::1] cells, const Py_ssize_t[::1] slots, const Py_ssize_t[::1] classes, const double[:, ::1] factors, Py_ssize_t start, Py_ssize_t stop):
    """Each coordinate's cells from ``start`` to ``stop``, times its class's factors."""
    cdef Py_ssize_t j
    cdef double[:, ::1] out = np.empty((len(slots), stop - start))
    with nogil:
        for j in range(slots.shape[0]):
            multiply(&cells[slots[j], start], &factors[classes[j], start], stop - start, &out[j, 0])
    return np.asarray(out)


def subtract_within_classes(const double[:, ::1] cells, const Py_ssize_t[::1] slots, classes, const double[:, ::1] factors, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] H):
    """From H, the last rows of a matrix, take the products of weighed coordinates that share a class."""
    sizes = np.bincount(classes)
    cdef const Py_ssize_t[::1] order = classes.argsort(kind="stable"), counts = sizes
    cdef Py_ssize_t a, b, code, at = 0, first = len(slots) - len(H), most = sizes.max()
    cdef double[:, ::1] weighed = np.empty((most, stop - start)), products = np.empty((most, most))
    cdef int size, n_old, n_new, stride = most, count = stop - start
    cdef double zero = 0, one = 1
    with nogil:
        for code in range(counts.shape[0]):
            size, n_old = counts[code], 0
            for a in range(size):
                n_old += order[at + a] < first
            if n_old < size:
                n_new = size - n_old
                for a in range(size):
                    multiply(&cells[slots[order[at + a]], start], &factors[code, start], count, &weighed[a, 0])
                dgemm("T", "N", &size, &n_new, &count, &one, &weighed[0, 0], &count, &weighed[n_old, 0], &count, &zero, &products[0, 0], &stride)
                for a in range(n_new):
                    for b in range(size):
                        H[order[at + n_old + a] - first, order[at + b]] -= products[a, b]
            at += size
