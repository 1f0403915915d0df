from fastfs._kernels.descent cimport Solver


cdef class GramSolver(Solver):
    cdef const double[:, ::1] H
    cdef double[:, ::1] L  # column-major lower triangle: L[a, b] is entry (b, a)
    cdef double[::1] rhs, step, trial, factored_l2
    cdef Py_ssize_t[::1] order, place
    cdef Py_ssize_t size
    cdef double spent
    cdef double[:, ::1] gradients  # g, beside each row of the history
    cdef int n_recorded

    cdef bint keep_if_better(self, double before, double[::1] w, double[::1] g) noexcept nogil
    cdef void extrapolate(self) noexcept nogil
    cdef void anchor(self, Py_ssize_t j, double w, double g) noexcept nogil
    cdef void solve_triangle(self, char* transposed, double* x) noexcept nogil
    cdef double diagonal(self, Py_ssize_t j) noexcept nogil
    cdef void complete(self) noexcept nogil
    cdef void remove(self, Py_ssize_t at) noexcept nogil
    cdef bint refactor(self) noexcept nogil
    cdef void take_trial(self) noexcept nogil
    cdef double changes(self) noexcept nogil
    cdef void step_exactly(self) noexcept nogil
