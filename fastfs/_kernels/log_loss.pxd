ctypedef double (*AddRows)(double*, double*, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil
ctypedef double (*Divergence)(const double*, const double*, Py_ssize_t, double) noexcept nogil

cdef double weighted_square(const double* x, const double* h, Py_ssize_t n) noexcept nogil


cdef class LogLoss:
    cdef readonly double value
    cdef readonly object shares, residuals, spread
    cdef double[:, ::1] parts  # those three, one above the other
    cdef double[:, ::1] own  # as in row_losses
    cdef readonly double[::1] g, curvature
    cdef const Py_ssize_t[::1] classes
    cdef const double[:, ::1] rows
    cdef AddRows add_kernel
    cdef Divergence divergence_kernel
    cdef Py_ssize_t K, n, m
    cdef readonly double cost  # of a move, in nanoseconds

    cdef int move_to(self, const double* w) except -1 nogil
    cdef int differentiate(self, const double* l1, const double* l2) except -1 nogil
    cdef double add_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef double divergence(self, double s) noexcept nogil
