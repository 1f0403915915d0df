"""The largest eigenvalues of a tridiagonal matrix. LAPACK waits for each division in turn."""

from libc.math cimport copysign

cdef enum:
    LANES = 8
    HALVINGS = 56


def bisect_top(const double[::1] diagonal, const double[::1] squares, double[::1] out):
    """Fill ``out`` in rising order. ``squares`` are those of the entries beside the diagonal.

    No entry is above 1 in size, and no square is 0. Eight searches go on side by side.
    """
    cdef Py_ssize_t n = len(diagonal), k = len(out), group, first, lane, i, turn
    cdef double[LANES] middle, pivot, signs
    cdef double reach, entry, square
    with nogil:
        for group in range((k + LANES - 1) // LANES):
            first, reach = group * LANES, 2
            for lane in range(LANES):
                middle[lane] = 0
            for turn in range(HALVINGS):
                for lane in range(LANES):
                    pivot[lane] = diagonal[0] - middle[lane]
                    signs[lane] = copysign(1, pivot[lane])
                for i in range(1, n):
                    entry, square = diagonal[i], squares[i - 1]
                    for lane in range(LANES):  # a zero pivot makes the next infinite, as it should
                        pivot[lane] = entry - middle[lane] - square / pivot[lane]
                        signs[lane] += copysign(1, pivot[lane])
                for lane in range(LANES):  # each positive pivot is an eigenvalue above the middle
                    middle[lane] += reach if n + signs[lane] >= 2 * (k - first - lane) else -reach
                reach /= 2
            for lane in range(min(LANES, k - first)):
                out[first + lane] = middle[lane]
