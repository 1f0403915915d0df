"""A sparse Cholesky factor by the multifrontal method (Duff and Reid 1983).

A front is a run of the factor's columns with the same rows, held as a dense panel by column. It
sums its own entries and its children's updates, is factorised, and leaves an update to its parent.
"""

import numpy as np

from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport dpotrf


def mirrored(
    const Py_ssize_t[::1] starts, const int[::1] ends, const double[::1] entries,
    const Py_ssize_t[::1] numbers,
):
    """The CSR arrays of a matrix's lower triangle and its mirror image, with i as ``numbers[i]``.

    The result is exactly symmetric, as the elimination needs, whatever rounding did to the input.
    """
    cdef Py_ssize_t[::1] cursors = np.zeros(len(starts), np.intp)
    cdef int[::1] new_ends
    cdef double[::1] new_entries
    cdef Py_ssize_t i, e, here, there
    for i in range(len(numbers)):
        for e in range(starts[i], starts[i + 1]):
            cursors[numbers[i]] += ends[e] <= i
            cursors[numbers[ends[e]]] += ends[e] < i
    cursors = np.cumsum(cursors)  # each row is filled from its end
    new_ends = np.empty(cursors[len(numbers)], np.intc)
    new_entries = np.empty(len(new_ends))
    for i in range(len(numbers)):
        for e in range(starts[i], starts[i + 1]):
            if ends[e] <= i:
                here, there = numbers[i], numbers[ends[e]]
                cursors[here] -= 1
                new_ends[cursors[here]], new_entries[cursors[here]] = there, entries[e]
                cursors[there] -= here != there
                new_ends[cursors[there]], new_entries[cursors[there]] = here, entries[e]
    return np.asarray(cursors), np.asarray(new_ends), np.asarray(new_entries)


cdef class Fronts:
    """Of a symmetric CSR matrix whose row ``order[j]`` is eliminated j-th.

    Front f has the columns from ``firsts[f]`` to ``firsts[f + 1]``, and comes before its parent.
    Its ``rows`` rise from ``row_starts[f]``, and begin with those columns.
    """

    cdef const Py_ssize_t[::1] starts, order, firsts, parents
    cdef const int[::1] ends
    cdef const double[::1] entries
    cdef int[::1] first_child, next_child
    cdef readonly Py_ssize_t[::1] row_starts
    cdef readonly int[::1] places, rows
    cdef double** updates
    cdef int n_fronts

    def __init__(self, starts, ends, entries, order, firsts, parents):
        cdef int front
        self.starts, self.ends, self.entries = starts, ends, entries
        self.order, self.firsts, self.parents = order, firsts, parents
        self.places = places = np.empty(len(order), np.intc)
        places[order] = np.arange(len(order))
        self.first_child, self.next_child = np.full((2, len(parents) + 1), -1, np.intc)
        for front in range(len(parents)):
            if self.parents[front] >= 0:
                self.next_child[front] = self.first_child[self.parents[front]]
                self.first_child[self.parents[front]] = front
        counts = np.zeros(len(firsts), np.intp)
        self.list_rows(counts[1:], False)
        self.row_starts = counts = counts.cumsum()
        self.rows = np.empty(counts[len(parents)], np.intc)
        self.list_rows(counts.copy(), True)
        self.updates = <double**> calloc(len(parents), sizeof(double*))
        if not self.updates:
            raise MemoryError
        self.n_fronts = len(parents)

    def __dealloc__(self):
        for front in range(self.n_fronts):
            free(self.updates[front])
        free(self.updates)

    cdef list_rows(self, Py_ssize_t[::1] cursors, bint write):
        """A row is in each front on the way up the tree from one of its entries to its own."""
        cdef int[::1] last_row = np.full(len(self.parents), -1, np.intc)
        cdef int[::1] front_of = np.intc(np.arange(len(last_row))).repeat(np.diff(self.firsts))
        cdef Py_ssize_t e, front, row, start
        with nogil:
            for row in range(len(self.order)):
                start = self.starts[self.order[row]]
                # The first turn stands for the diagonal, which need not be stored.
                for e in range(start - 1, self.starts[self.order[row] + 1]):
                    front = front_of[row if e < start else self.places[self.ends[e]]]
                    while front >= 0 and self.firsts[front] <= row and last_row[front] != row:
                        if write:
                            self.rows[cursors[front]] = row
                        cursors[front] += 1
                        last_row[front], front = row, self.parents[front]

    def factorise(
        self, const Py_ssize_t[::1] some, double shift, const Py_ssize_t[::1] panel_starts,
        double[::1] panels,
    ):
        """Fill these fronts' panels, for the matrix + shift I. False if that is not definite.

        Their children are among them, or done. Threads may take separate subtrees.
        """
        cdef int[::1] slots, moved
        cdef int at, failed = 0
        slots, moved = np.empty((2, len(self.order)), np.intc)
        with nogil:
            for at in range(len(some)):
                failed = failed or self.eliminate(
                    some[at], shift, &panels[panel_starts[some[at]]], &slots[0], &moved[0]
                )
        if failed < 0:
            raise MemoryError
        return not failed

    cdef int eliminate(
        self, int front, double shift, double* panel, int* slots, int* moved
    ) noexcept nogil:
        """Returns 0, or 1 for a pivot that is not positive, or -1 for want of memory."""
        cdef int first = self.firsts[front], width = self.firsts[front + 1] - first, j, row, failed
        cdef int height = self.row_starts[front + 1] - self.row_starts[front], size = height - width
        cdef double one = 1, minus = -1, zero = 0
        cdef double* column
        cdef double* update
        cdef Py_ssize_t e, node
        for j in range(height):
            slots[self.rows[self.row_starts[front] + j]] = j
        for j in range(width):
            column = panel + <Py_ssize_t> j * height
            memset(column + j, 0, (height - j) * sizeof(double))
            column[j], node = shift, self.order[first + j]
            for e in range(self.starts[node], self.starts[node + 1]):
                row = self.places[self.ends[e]]
                if row >= first + j:
                    column[slots[row]] += self.entries[e]
        self.add_updates(front, slots, moved, 0, width, panel, height)
        dpotrf("L", &width, panel, &height, &failed)
        if failed:
            return 1
        free(self.updates[front])  # an attempt that failed may have left one
        update = self.updates[front] = <double*> malloc(sizeof(double) * size * size + 1)
        if not update:
            return -1
        if size:
            dtrsm("R", "L", "T", "N", &size, &width, &one, panel, &height, panel + width, &height)
            dsyrk("L", "N", &size, &width, &minus, panel + width, &height, &zero, update, &size)
            self.add_updates(front, slots, moved, width, height, update, size)
        j = self.first_child[front]
        while j >= 0:
            free(self.updates[j])
            self.updates[j], j = NULL, self.next_child[j]
        return 0

    cdef void add_updates(
        self, int front, int* slots, int* moved, int low, int high, double* out, Py_ssize_t step
    ) noexcept nogil:
        """Add the children's parts of columns ``low:high``. ``out`` is the cell (low, low)."""
        cdef int child = self.first_child[front], i, j
        cdef Py_ssize_t below, size
        cdef double* source
        cdef double* target
        while child >= 0:
            below = self.row_starts[child] + self.firsts[child + 1] - self.firsts[child]
            size = self.row_starts[child + 1] - below
            for i in range(size):
                moved[i] = slots[self.rows[below + i]] - low
            for j in range(size):
                if 0 <= moved[j] < high - low:
                    source, target = self.updates[child] + j * size, out + moved[j] * step
                    for i in range(j, size):
                        target[moved[i]] += source[i]
            child = self.next_child[child]
