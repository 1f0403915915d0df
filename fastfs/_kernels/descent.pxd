cdef enum:
    HISTORY = 5  # steps that one extrapolation mixes


cdef struct Tally:
    double s, penalty, along, free


cdef bint leans_on_curvature(double l1, double l2, double curvature) noexcept nogil
cdef void tally(Tally* t, double w, double g, double l1, double l2, double curvature, bint positive, double yy) noexcept nogil
cdef bint cancelling_mix(double* products, int size, double* mix) noexcept nogil


cdef class Solver:
    cdef readonly object point  # w, as an array
    cdef double[::1] w, origin, c, g, curvature, l1, l2
    cdef const double[:, ::1] penalties  # l1 and l2 at an alpha of 1
    cdef unsigned char[::1] positive
    cdef Py_ssize_t[::1] support
    cdef Py_ssize_t m, k
    cdef double yy
    cdef double primal
    cdef bint entering_only  # exact steps see to the support, so a sweep may pass over it
    cdef double gain  # the least by which the last sweep lowered the objective
    cdef readonly double gap
    cdef readonly long n_sweeps
    cdef long max_sweeps
    cdef public double allowance  # a subclass may use it up, which ends a solve
    cdef double work  # multiply-adds since the last look for Ctrl-C
    cdef double far, near  # the alphas of the last two solutions
    cdef double[:, ::1] earlier  # w and g at the first of them
    cdef double[:, ::1] history  # w after successive sweeps

    cdef prepare(self, c, curvature, positive, penalties, double yy, origin)
    cdef void set_alpha(self, double alpha) noexcept nogil
    cdef double gradient(self, Py_ssize_t j) noexcept nogil
    cdef void move(self, Py_ssize_t j, double step) noexcept nogil
    cdef void improve(self, long sweep, bint finishing) noexcept nogil
    cdef bint go_on(self, double reach) noexcept nogil
    cdef bint mix_history(self, double* mix) noexcept nogil
    cdef void settle(self) noexcept nogil
    cdef void sweep(self, bint support_only) noexcept nogil
    cdef double duality_gap(self, bint support_only) noexcept nogil
    cdef int descend(self, double tol, long max_sweeps) except -1 nogil
    cdef void begin(self, double tol) noexcept nogil
    cdef bint can_finish(self) noexcept nogil
