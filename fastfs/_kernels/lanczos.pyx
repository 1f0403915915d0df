"""One step of block Lanczos. On a small matrix, its NumPy calls would cost more than its work."""

from libc.math cimport fabs, sqrt
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri


cdef void overlaps(
    double[:, ::1] rows, double[:, ::1] others, double[:, ::1] out
) noexcept nogil:
    """Put ``rows @ others.T`` in the first columns of ``out``."""
    cdef int m = others.shape[0], width = rows.shape[0], n = rows.shape[1], step = out.shape[1]
    cdef double one = 1, zero = 0
    dgemm(
        "T", "N", &m, &width, &n, &one, &others[0, 0], &n, &rows[0, 0], &n, &zero, &out[0, 0], &step
    )


cdef void combine(
    double factor, double[:, ::1] weights, double[:, ::1] rows, double keep, double[:, ::1] out
) noexcept nogil:
    """``out = keep * out + factor * weights @ rows``, from the first columns of ``weights``."""
    cdef int m = rows.shape[0], width = out.shape[0], n = rows.shape[1], step = weights.shape[1]
    dgemm(
        "N", "N", &n, &width, &m, &factor, &rows[0, 0], &n, &weights[0, 0], &step, &keep,
        &out[0, 0], &n,
    )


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


def extend(
    double[:, ::1] basis, double[:, ::1] image, double[:, ::1] projected, int first, int size,
    double[:, ::1] work,
):
    """Take the image of the block that ends ``basis[:size]``, and put the next block after it.

    The image's parts along ``basis[first:size]`` move to the block's rows of ``projected``. Only
    rounding joins it to earlier rows. False means that what is left nearly loses rank, and that
    the next block has not been made.
    """
    cdef int width = image.shape[0], i, j
    cdef double[:, ::1] fresh = basis[size : size + width], spare = work[:width]
    cdef double[:, ::1] weights = work[width : 2 * width]
    with nogil:
        overlaps(image, basis[first:size], weights)
        combine(-1, weights, basis[first:size], 1, image)
        for i in range(width):
            for j in range(size):
                projected[size - width + i, j] = weights[i, j - first] if j >= first else 0
        overlaps(image, image, weights)
        if not whitening(weights, spare[0]):
            with gil:
                return False
        combine(1, weights, image, 0, spare)
        overlaps(spare, basis[:size], weights)
        combine(-1, weights, basis[:size], 1, spare)
        overlaps(spare, spare, weights)
        for i in range(width):
            for j in range(width):
                if not fabs(weights[i, j] - (i == j)) < 1e-8:
                    with gil:
                        return False
                weights[i, j] = 1.5 * (i == j) - weights[i, j] / 2  # gram^-1/2, to within rounding
        combine(1, weights, spare, 0, fresh)
    return True
