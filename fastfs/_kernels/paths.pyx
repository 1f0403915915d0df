"""Shortest paths in an undirected graph."""

import numpy as np


cdef inline void sift_up(double* keys, int* nodes, int* places, int at, double key, int node) noexcept nogil:
    cdef int parent
    while at:
        parent = (at - 1) >> 2
        if keys[parent] <= key:
            break
        keys[at], nodes[at] = keys[parent], nodes[parent]
        places[nodes[at]], at = at, parent
    keys[at], nodes[at], places[node] = key, node, at


cdef inline void sift_down(double* keys, int* nodes, int* places, int size, double key, int node) noexcept nogil:
    cdef int at = 0, child, least
    while 4 * at + 1 < size:
        least = 4 * at + 1
        for child in range(least + 1, min(least + 4, size)):
            least = child if keys[child] < keys[least] else least
        if keys[least] >= key:
            break
        keys[at], nodes[at] = keys[least], nodes[least]
        places[nodes[at]], at = at, least
    keys[at], nodes[at], places[node] = key, node, at


def search_from(const Py_ssize_t[::1] starts, const int[::1] ends, const double[::1] lengths, int source):
    """The distances from a node, by Dijkstra's search on a 4-ary heap."""
    cdef int n = len(starts) - 1, size = 1, node, other
    cdef double[::1] keys = np.empty(n + 1), distances = np.full(n, np.inf)
    cdef int[::1] nodes = np.empty(n + 1, np.intc), places = np.full(n, -1, np.intc)
    cdef Py_ssize_t e
    cdef double key, through
    with nogil:
        distances[source], keys[0], nodes[0] = 0, 0, source
        while size:
            key, node, size = keys[0], nodes[0], size - 1
            if size:
                sift_down(&keys[0], &nodes[0], &places[0], size, keys[size], nodes[size])
            places[node] = -1
            for e in range(starts[node], starts[node + 1]):
                other, through = ends[e], key + lengths[e]
                if through < distances[other]:
                    distances[other] = through
                    if places[other] < 0:
                        places[other], size = size, size + 1
                    sift_up(&keys[0], &nodes[0], &places[0], places[other], through, other)
    return distances.base
