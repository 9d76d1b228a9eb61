# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Dynamic time warping, without the GIL."""

from libc.math cimport INFINITY, fabs

from knnkit.kernel cimport Kernel

import numpy as np


cdef class Warping(Kernel):
    cdef const double[::1] query_values, row_values
    cdef const Py_ssize_t[::1] query_offsets, row_offsets
    cdef double[::1] costs  # One line of the table: the best path to each place in the query.
    cdef double penalty

    def __init__(self, metric, queries, rows):
        super().__init__(metric, queries, rows)
        self.query_values, self.query_offsets = queries.values, queries.offsets
        self.row_values, self.row_offsets = rows.values, rows.offsets
        self.costs = np.empty(np.diff(queries.offsets).max(initial=0) + 1)
        self.penalty = metric.penalty

    cdef double distance(self, Py_ssize_t query, Py_ssize_t row, double cutoff) except? -1 nogil:
        cdef Py_ssize_t start = self.query_offsets[query], i, j
        cdef Py_ssize_t length = self.query_offsets[query + 1] - start
        cdef double* costs = &self.costs[0]
        cdef double diagonal, step, least
        costs[0] = 0
        for j in range(length):
            costs[j + 1] = INFINITY
        for i in range(self.row_offsets[row], self.row_offsets[row + 1]):
            diagonal, costs[0], least = costs[0], INFINITY, INFINITY
            for j in range(length):
                step = min(diagonal, min(costs[j], costs[j + 1]) + self.penalty)
                diagonal = costs[j + 1]
                costs[j + 1] = step + fabs(self.query_values[start + j] - self.row_values[i])
                least = min(least, costs[j + 1])
            if least > cutoff:  # Every path crosses this line, and never gets cheaper.
                return least
        return costs[length]
