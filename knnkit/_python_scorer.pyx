"""The scorer of a metric that is written in Python."""

from libc.string cimport memcpy

from knnkit._core cimport Scorer, address, row_t

import numpy as np


cdef class PythonScorer(Scorer):
    """Calls `measure(queries, rows)` on records, for a checked float64 matrix."""

    cdef object measure, queries, rows
    cdef Py_ssize_t query

    def __init__(self, measure, queries, rows):
        self.measure, self.queries, self.rows = measure, queries, rows

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = query
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        with gil:
            self.score_listed(rows, count, distances)
        return 0

    cdef int score_listed(self, const row_t* rows, Py_ssize_t count, double* distances) except -1:
        listed = np.empty(count, np.int32)
        memcpy(address(listed), rows, count * sizeof(row_t))
        query = self.queries.take(slice(self.query, self.query + 1))
        measured = self.measure(query, self.rows.take(listed))
        memcpy(distances, address(measured), count * sizeof(double))
        return 0
