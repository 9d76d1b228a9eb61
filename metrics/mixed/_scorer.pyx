"""The weighted mean of other scorers, whatever their kinds."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from knnkit._core cimport BLOCK_ROWS, Scorer, address, row_t

import numpy as np

cdef double SKIPPED = -1
cdef double MARGIN = 1e-9  # Of the total weight: far more than sums in another order differ by.

cdef struct Sum:
    double value
    double lost  # To rounding.


@cython.final
cdef class MixedScorer(Scorer):
    """Fields are scored in `order`, and a row is dropped once its sum passes the cutoff.

    Codes say which of a field's distinct values a record has, and are negative if it has none.
    """

    cdef object owners
    cdef Py_ssize_t n_fields, n_used
    cdef PyObject** scorers
    cdef const int32_t* query_codes
    cdef const int32_t* row_codes
    cdef const int32_t* query
    cdef const double* weights
    cdef const double* spans
    cdef const Py_ssize_t* order
    cdef bint skips_missing
    cdef double query_weight  # The most that the weights of a pair can add up to.
    cdef double* terms  # For each field, the distance of each row of a block.

    def __init__(self, list scorers, query_codes, row_codes, weights, spans, order, bint skips):
        self.n_fields, self.n_used, self.skips_missing = len(scorers), len(order), skips
        listed, terms = np.array(scorers, object), np.zeros((self.n_fields, BLOCK_ROWS))
        self.owners = listed, query_codes, row_codes, weights, spans, order, terms
        self.scorers, self.terms = <PyObject**>address(listed), <double*>address(terms)
        self.query_codes = <int32_t*>address(query_codes)
        self.row_codes = <int32_t*>address(row_codes)
        self.weights, self.spans = <double*>address(weights), <double*>address(spans)
        self.order = <Py_ssize_t*>address(order)

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        cdef Py_ssize_t field
        self.query, self.query_weight = self.query_codes + query * self.n_fields, 0
        for field in range(self.n_fields):
            if self.query[field] >= 0:
                (<Scorer>self.scorers[field]).prepare(self.query[field])
            if self.query[field] >= 0 or not self.skips_missing:
                self.query_weight += self.weights[field]
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        # No term is negative and no pair has more weight, so a sum above this ends past the cutoff.
        cdef double most = (min(cutoff, 1) + MARGIN) * self.query_weight
        cdef double sums[BLOCK_ROWS]
        cdef int32_t live[BLOCK_ROWS]
        cdef Py_ssize_t n_live = count, step, field, i, kept
        cdef const double* terms
        for i in range(count):
            live[i], sums[i], distances[i] = i, 0, INFINITY
        for step in range(self.n_used):
            field = self.order[step]
            self.score_field(field, rows, live, n_live)
            terms, kept = self.terms + field * BLOCK_ROWS, 0
            for i in range(n_live):
                sums[kept] = sums[i] + self.weights[field] * max(terms[live[i]], 0)
                live[kept] = live[i]
                kept += sums[kept] <= most
            n_live = kept
        for i in range(n_live):
            distances[live[i]] = self.mean(live[i])
        return 0

    cdef int score_field(
        self, Py_ssize_t field, const row_t* rows, const int32_t* live, Py_ssize_t n_live
    ) except -1 nogil:
        cdef double* terms = self.terms + field * BLOCK_ROWS
        cdef double span = self.spans[field]
        cdef row_t values[BLOCK_ROWS]
        cdef int32_t places[BLOCK_ROWS]
        cdef double measured[BLOCK_ROWS]
        cdef Py_ssize_t count = 0, i
        for i in range(n_live):
            terms[live[i]] = SKIPPED if self.skips_missing else 1
            values[count] = self.row_codes[rows[live[i]] * self.n_fields + field]
            places[count] = live[i]
            count += values[count] >= 0
        if count == 0 or self.query[field] < 0:
            return 0
        (<Scorer>self.scorers[field]).score(values, count, span, measured)
        for i in range(count):
            terms[places[i]] = measured[i] / span if measured[i] < span else measured[i] > 0
        return 0

    cdef inline double mean(self, Py_ssize_t place) noexcept nogil:
        """Sums carry their rounding errors along, so the order of the fields does not show."""
        cdef Sum total = Sum(0, 0), weight = Sum(0, 0)
        cdef double term
        cdef Py_ssize_t field
        for field in range(self.n_fields):
            term = self.terms[field * BLOCK_ROWS + place]
            if term != SKIPPED:
                add(&total, self.weights[field] * term)
                add(&weight, self.weights[field])
        return (total.value + total.lost) / (weight.value + weight.lost) if weight.value else 1


cdef inline void add(Sum* total, double term) noexcept nogil:
    cdef double value = total.value + term, taken = value - total.value
    total.lost += (total.value - (value - taken)) + (term - taken)
    total.value = value
