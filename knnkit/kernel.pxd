# The base class of a metric written in Cython. See docs/plugins.md.

from knnkit._core cimport Scorer, row_t


cdef class Kernel(Scorer):
    cdef readonly object metric, queries, rows
    cdef Py_ssize_t query

    cdef double distance(self, Py_ssize_t query, Py_ssize_t row, double cutoff) except? -1 nogil
    cdef int check(self, const row_t* rows, Py_ssize_t count, double* distances) except -1 nogil
