"""Sum, over the columns, the Manhattan distance between two categories' class profiles."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t

from knnkit._core cimport Scorer, address, row_t


@cython.final
cdef class ProfileScorer(Scorer):
    """Slots number the stored categories of all columns. Each query brings its own profiles."""

    cdef object owners
    cdef Py_ssize_t n_columns, n_classes, query
    cdef const int32_t* query_slots
    cdef const int32_t* row_slots
    cdef const double* query_profiles
    cdef const double* profiles

    def __init__(self, query_slots, query_profiles, row_slots, profiles):
        self.owners = query_slots, query_profiles, row_slots, profiles
        self.n_columns, self.n_classes = row_slots.shape[1], profiles.shape[1]
        self.query_slots = <int32_t*>address(query_slots)
        self.row_slots = <int32_t*>address(row_slots)
        self.query_profiles = <double*>address(query_profiles)
        self.profiles = <double*>address(profiles)

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = query
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t n = self.n_columns, n_classes = self.n_classes, i, column, label
        cdef const int32_t* slots
        cdef const double* ours
        cdef const double* theirs
        cdef double total, gap
        for i in range(count):
            slots, total = self.row_slots + rows[i] * n, 0
            for column in range(n):
                ours = self.query_profiles + (self.query * n + column) * n_classes
                theirs, gap = self.profiles + slots[column] * n_classes, 0
                for label in range(n_classes):
                    gap += fabs(ours[label] - theirs[label])
                # In leave-one-out a category's profile differs from its stored one.
                total += gap * (slots[column] != self.query_slots[self.query * n + column])
                if total > cutoff:
                    break
            distances[i] = total
        return 0
