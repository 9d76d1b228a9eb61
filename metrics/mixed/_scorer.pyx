"""The weighted mean of other scorers, whatever their kinds."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from knnkit._core cimport BLOCK_ROWS, Scorer, address, row_t
from knnkit.simd.floats cimport (
    F64_LANES,
    f64v,
    f64v_load,
    f64v_max,
    f64v_min,
    f64v_splat,
    f64v_store,
)

import numpy as np

cdef double SKIPPED = -1
cdef double MARGIN = 1e-9  # Of the total weight: far more than sums in another order differ by.

cdef struct Sum:
    f64v value
    f64v lost  # To rounding.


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
    cdef readonly double missing  # The term of a missing value.
    cdef double query_weight  # The most that the weights of a pair can add up to.
    cdef double* terms  # For each field, the distance of each row of a block.

    def __init__(self, list scorers, query_codes, row_codes, weights, spans, order, bint skips):
        self.n_fields, self.n_used = len(scorers), len(order)
        self.missing = SKIPPED if skips else 1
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
            if self.query[field] >= 0 or self.missing != SKIPPED:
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
            if i == 0 or live[i] // F64_LANES != live[i - 1] // F64_LANES:
                self.average(live[i] // F64_LANES * F64_LANES, sums)
            distances[live[i]] = sums[live[i]]
        return 0

    def fill_from_tables(self, list tables, query_codes, columns, matrix):
        """Write what `fill` would, given each field's table of terms, or None if it has none.

        A table has a line for each code of the queries, and ends each with a missing value's term.
        `columns` has the rows' codes, a field to a line.
        """
        starts = np.array([<size_t>address(table) for table in tables], np.uintp)
        widths = np.array([0 if table is None else table.shape[1] for table in tables], np.intp)
        cdef const double** table_of = <const double**>address(starts)
        cdef const Py_ssize_t* width = <Py_ssize_t*>address(widths)
        cdef const int32_t* asked = <int32_t*>address(query_codes)
        cdef const int32_t* stored = <int32_t*>address(columns)
        cdef double* line = <double*>address(matrix)
        cdef double means[BLOCK_ROWS]
        cdef Py_ssize_t n_queries = matrix.shape[0], n_rows = matrix.shape[1]
        cdef Py_ssize_t start, count, field, i
        with nogil:
            for _ in range(n_queries):
                start = 0
                while start < n_rows:
                    count = min(n_rows - start, <Py_ssize_t>BLOCK_ROWS)
                    for field in range(self.n_fields):
                        self.look_up(
                            field,
                            table_of[field] + asked[field] * width[field]
                            if table_of[field] != NULL and asked[field] >= 0 else NULL,
                            width[field],
                            stored + field * n_rows + start,
                            count,
                        )
                    for i in range((count + F64_LANES - 1) // F64_LANES):
                        self.average(i * F64_LANES, means)
                    memcpy(line + start, means, count * sizeof(double))
                    start += count
                asked, line = asked + self.n_fields, line + n_rows

    cdef inline void look_up(
        self,
        Py_ssize_t field,
        const double* table,
        uint32_t width,
        const int32_t* codes,
        Py_ssize_t count,
    ) noexcept nogil:
        cdef double* terms = self.terms + field * BLOCK_ROWS
        cdef double missing = self.missing
        cdef Py_ssize_t i
        for i in range(count):  # As an unsigned number, a missing value's code is the largest.
            terms[i] = missing if table == NULL else table[min(<uint32_t>codes[i], width - 1)]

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
            terms[live[i]] = self.missing
            values[count] = self.row_codes[rows[live[i]] * self.n_fields + field]
            places[count] = live[i]
            count += values[count] >= 0
        if count == 0 or self.query[field] < 0:
            return 0
        (<Scorer>self.scorers[field]).score(values, count, span, measured)
        for i in range(count):
            terms[places[i]] = measured[i] / span if measured[i] < span else measured[i] > 0
        return 0

    cdef inline void average(self, Py_ssize_t first, double* means) noexcept nogil:
        """The means at a vector's worth of places, from the first.

        Sums carry their rounding errors along, so the order of the fields does not show.
        """
        cdef f64v zero = f64v_splat(0), term, weight
        cdef Sum total, weights
        cdef double divisors[F64_LANES]
        cdef Py_ssize_t field, i
        total.value = total.lost = weights.value = weights.lost = zero
        for field in range(self.n_fields):
            term = f64v_load(self.terms + field * BLOCK_ROWS + first)
            weight = f64v_splat(self.weights[field])
            add(&total, weight * f64v_max(term, zero))
            add(&weights, weight + weight * f64v_min(term, zero))  # 0 if it is skipped.
        f64v_store(divisors, weights.value + weights.lost)
        f64v_store(means + first, (total.value + total.lost) / f64v_load(divisors))
        for i in range(F64_LANES):
            if divisors[i] == 0:
                means[first + i] = 1


cdef inline void add(Sum* total, f64v term) noexcept nogil:
    cdef f64v value = total.value + term, taken = value - total.value
    total.lost = total.lost + ((total.value - (value - taken)) + (term - taken))
    total.value = value
