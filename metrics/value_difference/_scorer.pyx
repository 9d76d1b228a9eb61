"""Sum, over the columns, the Manhattan distance between two categories' class profiles."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t

from knnkit._core cimport Collector, Scorer, address, offer, offer_range, row_t, wants


@cython.final
cdef class ProfileScorer(Scorer):
    """Slots number the stored categories of all columns. Left-out queries have own profiles."""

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
        cdef Py_ssize_t n = self.n_columns, n_classes = self.n_classes, i, column, cell, label
        cdef const int32_t* slots
        cdef const double* ours
        cdef const double* theirs
        cdef double total, gap
        for i in range(count):
            slots, total = self.row_slots + rows[i] * n, 0
            for column in range(n):
                cell = self.query * n + column
                ours = self.profiles + self.query_slots[cell] * n_classes
                if self.query_profiles:
                    ours = self.query_profiles + cell * n_classes
                theirs, gap = self.profiles + slots[column] * n_classes, 0
                for label in range(n_classes):
                    gap += fabs(ours[label] - theirs[label])
                # In leave-one-out a category's profile differs from its stored one.
                total += gap * (slots[column] != self.query_slots[cell])
                if total > cutoff:
                    break
            distances[i] = total
        return 0


def offer_from(candidates, floors, Py_ssize_t n_rows, Scorer scorer, Collector collector):
    """Offer each query's sorted candidates, and the other rows unless its floor rules them out."""
    cdef const row_t* rows = <row_t*>address(candidates)
    cdef const double* floor = <double*>address(floors)
    cdef Py_ssize_t count = candidates.shape[1], query, start, i
    with nogil:
        for query in range(collector.n_queries):
            scorer.prepare(query)
            for i in range(count):
                offer(scorer, collector, query, rows + i, 1)
            if wants(collector, query, 0, floor[query]):
                start = 0
                for i in range(count):
                    offer_range(scorer, collector, query, start, rows[i])
                    start = rows[i] + 1
                offer_range(scorer, collector, query, start, n_rows)
            rows += count
