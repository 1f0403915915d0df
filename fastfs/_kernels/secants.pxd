cdef enum:
    PAIRS = 8  # past steps that a direction draws on


cdef class Secants:
    cdef public bint stalled
    cdef readonly long n_moves  # of the loss, which the caller counts
    cdef int m, K, rank, n_pairs, newest
    cdef const Py_ssize_t[::1] slots, classes, whole
    cdef const unsigned char[::1] positive
    cdef unsigned char[::1] moving, changed
    cdef double[::1] pull, direction, inverse, l2
    cdef double[:, ::1] steps, changes  # of w, and of the smooth part's gradient
    cdef const double[::1] diagonal
    cdef const double[:, ::1] loadings
    cdef double[:, :, ::1] capacity, inverted, by_class
    cdef double[:, ::1] sums, along

    cdef void set_ridge(self, const double* l2) noexcept nogil
    cdef void set_moving(self, Py_ssize_t j, bint moving) noexcept nogil
    cdef double onto_factors(self) noexcept nogil
    cdef void invert(self) noexcept nogil
    cdef void onto_columns(self) noexcept nogil
    cdef double precondition(self, double* x, bint length_only) noexcept nogil
    cdef void apply_inverse(self) noexcept nogil
    cdef double aim(self, const double* w, const double* g, const double* l1) noexcept nogil
    cdef void go(self, const double* w, double share, const double* l1, double* out) noexcept nogil
    cdef void shift(self, double* w, double l1, double l2, bint positive) noexcept nogil
    cdef void open_pair(self, const double* w, const double* g) noexcept nogil
    cdef void close_pair(self, const double* w, const double* g) noexcept nogil
