cdef double weighted_square(const double* x, const double* h, Py_ssize_t n) noexcept nogil


cdef class LogLoss:
    cdef readonly double value
    cdef readonly object shares, residuals, spread
    cdef double[:, ::1] parts  # those three, one above the other
    cdef double[:, ::1] own  # for each row: its loss, and the probability of the other classes
    cdef readonly double[::1] g, curvature
    cdef const Py_ssize_t[::1] codes, classes
    cdef const double[::1] weights
    cdef Py_ssize_t K, n, m
    cdef double cost  # of a move, in nanoseconds

    cdef int move_to(self, const double* w) except -1 nogil
    cdef int differentiate(self, const double* l1, const double* l2) except -1 nogil
    cdef void add_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef double divergence(self, double s) noexcept nogil
