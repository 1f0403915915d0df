"""One step of block Lanczos. On a small matrix, its NumPy calls would cost more than its work."""

import numpy as np

from libc.math cimport fabs, sin, sqrt
from scipy.linalg.cython_blas cimport dgemm, dgemv
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

cdef int NARROW = 4  # rows in a block; dgemm would spend its time on packing so few
cdef int CACHED = 1 << 14  # cells
cdef double DRIFT = 3e-13  # the overlap with earlier rows that a block may keep


cdef void overlaps(
    double[:, ::1] rows, double[:, ::1] others, double[:, ::1] out
) noexcept nogil:
    """Put ``rows @ others.T`` in the first columns of ``out``."""
    cdef int m = others.shape[0], width = rows.shape[0], n = rows.shape[1], step = out.shape[1]
    cdef int height = max(CACHED // n // 4 * 4, 4), next = 1, top = 0, count, i
    cdef double one = 1, zero = 0
    if width > NARROW:
        dgemm(
            "T", "N", &m, &width, &n, &one, &others[0, 0], &n, &rows[0, 0], &n, &zero, &out[0, 0],
            &step,
        )
        return
    while top < m:
        count = min(height, m - top)
        for i in range(width):
            dgemv(
                "T", &n, &count, &one, &others[top, 0], &n, &rows[i, 0], &next, &zero,
                &out[i, top], &next,
            )
        top += count


cdef void combine(
    double factor, double[:, ::1] weights, double[:, ::1] rows, double keep, double[:, ::1] out
) noexcept nogil:
    """``out = keep * out + factor * weights @ rows``, from the first columns of ``weights``."""
    cdef int m = rows.shape[0], width = out.shape[0], n = rows.shape[1], step = weights.shape[1]
    cdef int height = max(CACHED // n // 4 * 4, 4), next = 1, top = 0, count, i
    if width > NARROW:
        dgemm(
            "N", "N", &n, &width, &m, &factor, &rows[0, 0], &n, &weights[0, 0], &step, &keep,
            &out[0, 0], &n,
        )
        return
    while top < m:
        count = min(height, m - top)
        for i in range(width):
            dgemv(
                "N", &n, &count, &factor, &rows[top, 0], &n, &weights[i, top], &next, &keep,
                &out[i, 0], &next,
            )
        top, keep = top + count, 1


cdef bint whitening(double[:, ::1] gram, double[::1] lengths) noexcept nogil:
    """Replace ``gram`` by the inverse of its Cholesky factor, unless the rows nearly depend."""
    cdef int width = gram.shape[0], step = gram.shape[1], failed, i, j
    for i in range(width):
        lengths[i] = sqrt(max(gram[i, i], 1e-300))
    for i in range(width):
        for j in range(width):
            gram[i, j] = gram[i, j] / (lengths[i] * lengths[j]) if j <= i else 0
    dpotrf("U", &width, &gram[0, 0], &step, &failed)
    for i in range(width):
        if failed or not gram[i, i] > 0.01:
            return False
    dtrtri("U", "N", &width, &gram[0, 0], &step, &failed)
    for i in range(width):
        for j in range(i + 1):
            gram[i, j] /= lengths[j]
    return True


cdef class Basis:
    """Orthonormal ``rows`` that grow by a block at a time, and the matrix ``projected`` on them.

    Only rounding joins a new block to any but the last two. A few random sums of the rows show
    when it has built up, which spares most passes over them all.
    """

    cdef double[:, ::1] rows, image, projected, weights, probes
    cdef int n_to_clean

    def __init__(self, rows, image, projected):
        self.rows, self.image, self.projected = rows, image, projected
        self.weights = np.empty((len(image), max(len(rows), 2 * len(image))))
        self.probes = np.empty((2 * len(image), image.shape[1]))  # the new block follows them

    def extend(self, int first, int size):
        """Take the image of the block that ends ``rows[:size]``, and put the next block after it.

        The image's parts along ``rows[first:size]`` move to the block's rows of ``projected``.
        False means that what is left nearly loses rank, and that the next block has not been made.
        """
        cdef bint made
        with nogil:
            self.add_to_probes(0 if first == 0 else size - self.image.shape[0], size)
            self.take_off(first, size)
            made = self.normalise(size)
            if not made:
                self.n_to_clean = 1
        return made

    cdef void add_to_probes(self, int first, int size) noexcept nogil:
        cdef int width = self.image.shape[0], i, j
        cdef double* probe
        cdef double* row
        cdef double factor
        if first == 0:
            self.probes[:, :] = 0
            self.n_to_clean = 2
        for i in range(first, size):
            probe, row = &self.probes[i % width, 0], &self.rows[i, 0]
            factor = 1 if sin((i + 1.0) * (i + 1.0)) > 0 else -1
            for j in range(self.rows.shape[1]):
                probe[j] += factor * row[j]

    cdef void take_off(self, int first, int size) noexcept nogil:
        cdef int width = self.image.shape[0], i, j
        overlaps(self.image, self.rows[first:size], self.weights)
        combine(-1, self.weights, self.rows[first:size], 1, self.image)
        for i in range(width):
            for j in range(size):
                self.projected[size - width + i, j] = self.weights[i, j - first] if j >= first else 0

    cdef bint normalise(self, int size) noexcept nogil:
        cdef int width = self.image.shape[0], i, j
        overlaps(self.image, self.image, self.weights)
        if not whitening(self.weights, self.probes[width]):
            return False
        combine(1, self.weights, self.image, 0, self.probes[width:])
        if not self.n_to_clean:
            overlaps(self.probes[width:], self.probes, self.weights)
            if is_unit(self.weights, 2 * width, DRIFT):
                self.rows[size : size + width] = self.probes[width:]
                return True
            self.n_to_clean = 2  # the next block would inherit the drift of the last
        self.n_to_clean -= 1
        overlaps(self.probes[width:], self.rows[:size], self.weights)
        combine(-1, self.weights, self.rows[:size], 1, self.probes[width:])
        overlaps(self.probes[width:], self.probes[width:], self.weights)
        if not is_unit(self.weights, width, 1e-8):
            return False
        for i in range(width):
            for j in range(width):  # gram^-1/2, to within rounding
                self.weights[i, j] = 1.5 * (i == j) - self.weights[i, j] / 2
        combine(1, self.weights, self.probes[width:], 0, self.rows[size : size + width])
        return True


cdef bint is_unit(double[:, ::1] A, int n_columns, double within) noexcept nogil:
    """Whether so many columns of A are zeros and then the identity."""
    cdef int i, j
    for i in range(A.shape[0]):
        for j in range(n_columns):
            if not fabs(A[i, j] - (j == i + n_columns - A.shape[0])) < within:
                return False
    return True
