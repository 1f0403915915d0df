"""An order of elimination that keeps a sparse Cholesky factor thin, and its tree of fronts.

It is approximate minimum degree (Amestoy, Davis and Duff 1996). Eliminating a node joins all its
neighbours to each other. Those links are never written out: the node lives on as a clique that
lists the neighbours, until the clique of a later node takes it in and so becomes its parent.
"""

import numpy as np

cdef double CROWDED = 0.6  # once each node meets this share of the rest, they are all one front


cdef class Elimination:
    """Of a graph in CSR form, which lists each link once at each end.

    Once no nodes are ``left``, following ``leader`` from any node leads to its front. A front
    eliminates ``width`` nodes, which meet ``size`` later ones. ``pivots`` has it before its parent.
    """

    cdef const Py_ssize_t[::1] starts
    cdef readonly int[::1] leader, parent
    cdef readonly int left
    cdef int[::1] pivots, width, size
    cdef int n_pivots, least
    # A node's list holds its cliques, and then the nodes that it meets outside them.
    cdef int[::1] lists, n_cliques, n_listed
    cdef int[::1] weight  # nodes that meet the same others go on as one; 0 once it is gone
    cdef int[::1] degree, head, after, before  # the nodes of each degree, in a linked list
    cdef int[::1] members  # of all the cliques, one after another
    cdef Py_ssize_t[::1] members_from, members_to
    cdef Py_ssize_t n_members
    cdef int[::1] inside  # the last pivot whose clique a node joined
    cdef int[::1] outside, measured  # a clique's weight outside the clique of that pivot
    cdef int[::1] hashed, first_hashed, next_hashed  # to find equal lists
    cdef Py_ssize_t[::1] tagged
    cdef Py_ssize_t tag

    def __init__(self, starts, ends):
        n = len(starts) - 1
        self.starts, self.lists, self.left = starts, ends.astype(np.intc), n
        self.n_listed, self.degree = np.diff(starts).astype(np.intc)[None].repeat(2, axis=0)
        self.leader, self.weight = np.arange(n, dtype=np.intc), np.ones(n, np.intc)
        self.members = np.empty(len(ends) + n, np.intc)
        self.members_from, self.members_to, self.tagged = np.zeros((3, n), np.intp)
        self.pivots, self.width, self.size, self.n_cliques = np.zeros((4, n), np.intc)
        self.outside, self.hashed, self.next_hashed = np.zeros((3, n), np.intc)
        self.head, self.after, self.before, self.first_hashed = np.full((4, n + 1), -1, np.intc)
        self.parent, self.inside, self.measured = np.full((3, n), -1, np.intc)
        for node in range(n):
            self.enqueue(node)

    def advance(self):
        """Eliminate some more nodes: few enough that Ctrl-C need not wait."""
        cdef int pivot, last = self.n_pivots + 2000
        cdef Py_ssize_t room
        if self.n_members + self.left > len(self.members):
            self.members = np.concatenate([self.members, self.members])
        room = len(self.members) - self.left
        with nogil:
            while self.left and self.n_members <= room and self.n_pivots < last:
                while self.head[self.least] < 0:
                    self.least += 1
                pivot = self.pivots[self.n_pivots] = self.head[self.least]
                self.n_pivots += 1
                if self.least > CROWDED * self.left:
                    self.eliminate_all(pivot)
                else:
                    self.eliminate(pivot)

    cdef inline void enqueue(self, int node) noexcept nogil:
        cdef int degree = min(self.degree[node], self.left)
        cdef int following = self.head[degree]
        self.degree[node], self.least = degree, min(self.least, degree)
        self.head[degree], self.before[node], self.after[node] = node, -1, following
        if following >= 0:
            self.before[following] = node

    cdef inline void enlist(self, int node, int pivot) noexcept nogil:
        """Move a node from the queue to the pivot's clique, unless it is there or gone."""
        if self.inside[node] == pivot or not self.weight[node]:
            return
        self.inside[node], self.members[self.n_members] = pivot, node
        self.n_members += 1
        if self.before[node] >= 0:
            self.after[self.before[node]] = self.after[node]
        else:
            self.head[self.degree[node]] = self.after[node]
        if self.after[node] >= 0:
            self.before[self.after[node]] = self.before[node]

    cdef void eliminate_all(self, int pivot) noexcept nogil:
        cdef int node
        for node in range(len(self.leader)):
            if self.weight[node]:
                self.width[pivot] += self.weight[node]
                self.leader[node] = pivot
            elif self.size[node] and self.parent[node] < 0:
                self.parent[node] = pivot
        self.left = 0

    cdef void eliminate(self, int pivot) noexcept nogil:
        cdef Py_ssize_t at, e, first = self.n_members + 1, own = self.starts[pivot]
        cdef int node, clique, size = 0
        self.enlist(pivot, pivot)
        self.width[pivot], self.weight[pivot] = self.weight[pivot], 0
        for at in range(own, own + self.n_cliques[pivot]):
            clique = self.lists[at]
            self.parent[clique] = pivot
            for e in range(self.members_from[clique], self.members_to[clique]):
                self.enlist(self.members[e], pivot)
        for at in range(own + self.n_cliques[pivot], own + self.n_listed[pivot]):
            self.enlist(self.lists[at], pivot)
        for e in range(first, self.n_members):  # how much of each other clique lies outside
            node = self.members[e]
            for at in range(self.starts[node], self.starts[node] + self.n_cliques[node]):
                clique = self.lists[at]
                if self.measured[clique] != pivot:
                    self.measured[clique], self.outside[clique] = pivot, self.size[clique]
                self.outside[clique] -= self.weight[node]
        for e in range(first, self.n_members):
            self.relist(self.members[e], pivot)
        for e in range(first, self.n_members):
            self.merge_twins(self.members[e])
        self.left -= self.width[pivot]
        at = first
        for e in range(first, self.n_members):
            node = self.members[at] = self.members[e]
            size += self.weight[node]
            at += self.weight[node] > 0
        self.members_from[pivot], self.members_to[pivot], self.n_members = first, at, at
        self.size[pivot] = size
        for e in range(first, at):
            node = self.members[e]
            self.degree[node] += size - self.weight[node]
            self.enqueue(node)

    cdef inline void relist(self, int node, int pivot) noexcept nogil:
        """Put the pivot's clique in a member's list, in place of all that it covers."""
        cdef int* entries = &self.lists[self.starts[node]]
        cdef int at, other, n_cliques, kept = 0, live
        cdef Py_ssize_t beyond = 0
        cdef unsigned int total = 0
        for at in range(self.n_cliques[node]):
            other = entries[at]
            if self.parent[other] < 0 and self.outside[other]:
                entries[kept], kept = other, kept + 1
                beyond += self.outside[other]
                total += other
            else:
                self.parent[other] = pivot
        n_cliques = kept
        for at in range(self.n_cliques[node], self.n_listed[node]):
            other = entries[kept] = entries[at]
            live = (self.inside[other] != pivot) & (self.weight[other] > 0)
            beyond += live * self.weight[other]
            total += live * other
            kept += live
        if not kept:  # it meets the clique alone, so it can go now at no cost
            self.width[pivot] += self.weight[node]
            self.leader[node], self.weight[node] = pivot, 0
            return
        entries[kept] = entries[n_cliques]  # there is room, as the link to the pivot has gone
        entries[n_cliques] = pivot
        self.n_cliques[node], self.n_listed[node] = n_cliques + 1, kept + 1
        self.degree[node] = min(self.degree[node], beyond)
        at = self.hashed[node] = total % <unsigned int> len(self.leader)
        self.next_hashed[node], self.first_hashed[at] = self.first_hashed[at], node

    cdef inline void merge_twins(self, int member) noexcept nogil:
        """Among the nodes whose lists hash as this one's does, make one of any with equal lists."""
        cdef int node = self.first_hashed[self.hashed[member]], other, count
        cdef Py_ssize_t at
        self.first_hashed[self.hashed[member]] = -1
        while node >= 0 and self.next_hashed[node] >= 0:
            other, count, self.tag = self.next_hashed[node], self.n_listed[node], self.tag + 1
            if self.weight[node]:
                for at in range(self.starts[node], self.starts[node] + count):
                    self.tagged[self.lists[at]] = self.tag
                while other >= 0:
                    if self.weight[other] and self.has_tagged_list(other, count):
                        self.weight[node] += self.weight[other]
                        self.leader[other], self.weight[other] = node, 0
                    other = self.next_hashed[other]
            node = self.next_hashed[node]

    cdef inline bint has_tagged_list(self, int node, int count) noexcept nogil:
        cdef Py_ssize_t at
        if self.n_listed[node] != count:
            return False
        for at in range(self.starts[node], self.starts[node] + self.n_listed[node]):
            if self.tagged[self.lists[at]] != self.tag:
                return False
        return True

    def lay_out(self):
        """Merge fronts where that pays, and return each one's first place in the final order.

        A subtree is then one run of places, and its root's are the last of them.
        """
        cdef int[::1] below, room, firsts
        cdef double[::1] padding = np.zeros(len(self.leader))
        cdef int at, front, up, top = len(self.leader)
        cdef double zeros, height, size
        below, room, firsts = np.zeros((3, len(self.leader)), np.intc)
        for at in range(self.n_pivots):
            front = self.pivots[at]
            up, size = self.parent[front], self.size[front]
            below[front] += self.width[front]
            if up < 0:
                continue
            height = self.width[up] + self.size[up]
            zeros = padding[front] + self.width[front] * (height - size)
            below[up] += below[front]
            # In nanoseconds: work on the zeros, against calls and the passing on of an update.
            if zeros * (8 + height / 20) < 1500 + 0.75 * size * size:
                self.leader[front] = up
                padding[up] += zeros
                self.width[up] += self.width[front]
                below[up] -= self.width[front]
        for at in reversed(range(self.n_pivots)):
            front = self.pivots[at]
            up = self.parent[front]
            if up >= 0:
                up = self.parent[front] = self.leader[up]
            if self.leader[front] != front:
                self.leader[front] = up
            elif up < 0:
                room[front] = firsts[front] = top - self.width[front]
                top -= below[front]
            else:
                room[front] = firsts[front] = room[up] - self.width[front]
                room[up] -= below[front]
        return np.asarray(firsts)
