"""Exact distances between sparse vectors, bit for bit those of their dense forms.

A column where both vectors are zero adds nothing to a distance. So each pair is squeezed into two
short dense vectors for a dense scorer, in a layout that keeps that scorer's order of summation:
a column stays with the same one of the eight running totals, and the columns left over come last.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memset

from knnkit._core cimport Scorer, address, row_t

import numpy as np

cdef enum:
    LANES = 8

cdef struct Matrix:
    const void* values
    const void* columns
    const Py_ssize_t* starts
    bint has_float32, has_int32

cdef struct Cursor:
    const Matrix* matrix
    Py_ssize_t entry, end


@cython.final
cdef class SparseScorer(Scorer):
    """`dense_scorer(query, row, scales)` gives a scorer of two one-line matrices, which change."""

    cdef object owners, dense_scorer, pair
    cdef Matrix queries, rows
    cdef Py_ssize_t query
    cdef int64_t width
    cdef const double* scales  # NULL if there are none.
    cdef double* short_query
    cdef double* short_row
    cdef double* short_scales
    cdef PyObject* scorers[64]  # Number n is for lanes that are 2 ** n deep; made on first need.

    def __init__(self, queries, rows, scales, dense_scorer):
        self.owners, self.dense_scorer = [queries, rows, scales], dense_scorer
        self.queries, self.rows, self.width = matrix_of(queries), matrix_of(rows), rows.width
        self.scales = <double*>address(scales)
        deepest = min(queries.longest + rows.longest, rows.width // LANES)
        self.pair = np.zeros((3, LANES * (2 * deepest + 2)))
        self.pair[2] = 1
        self.short_query = <double*>address(self.pair[0])
        self.short_row = <double*>address(self.pair[1])
        self.short_scales = <double*>address(self.pair[2])

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = query
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef row_t only_row = 0
        cdef Py_ssize_t i, size
        cdef int level
        for i in range(count):
            level = self.squeeze(rows[i])
            size = (<Py_ssize_t>LANES << level) + self.width % LANES
            if self.scorers[level] == NULL:
                with gil:
                    self.make_scorer(level, size)
            (<Scorer>self.scorers[level]).prepare(0)
            (<Scorer>self.scorers[level]).score(&only_row, 1, cutoff, distances + i)
            memset(self.short_query, 0, size * sizeof(double))
            memset(self.short_row, 0, size * sizeof(double))
        return 0

    cdef int make_scorer(self, int level, Py_ssize_t size) except -1:
        query, row, scales = self.pair[:, :size]
        cdef Scorer scorer = self.dense_scorer(
            query[None], row[None], scales if self.scales else None
        )
        self.owners.append(scorer)
        self.scorers[level] = <PyObject*>scorer
        return 0

    cdef int squeeze(self, row_t number) noexcept nogil:
        """Lay out the query and this row, and return the level of the scorer that fits them."""
        cdef Cursor query = cursor_at(&self.queries, self.query)
        cdef Cursor row = cursor_at(&self.rows, number)
        cdef Py_ssize_t next_place[LANES]
        cdef Py_ssize_t lane, place, last = 0
        cdef int64_t column, in_lanes = self.width - self.width % LANES
        cdef int level = 0
        for lane in range(LANES):
            next_place[lane] = lane
        while (column := min(column_at(&query), column_at(&row))) < in_lanes:
            place = next_place[column & LANES - 1]
            next_place[column & LANES - 1] += LANES
            last |= place
            self.move(&query, &row, column, place)
        while last >= <Py_ssize_t>LANES << level:
            level += 1
        while (column := min(column_at(&query), column_at(&row))) < self.width:
            self.move(&query, &row, column, (<Py_ssize_t>LANES << level) + column - in_lanes)
        return level

    cdef inline void move(
        self, Cursor* query, Cursor* row, int64_t column, Py_ssize_t place
    ) noexcept nogil:
        self.short_query[place], self.short_row[place] = take(query, column), take(row, column)
        if self.scales:
            self.short_scales[place] = self.scales[column]


cdef Matrix matrix_of(vectors) except *:
    return Matrix(
        address(vectors.values),
        address(vectors.columns),
        <Py_ssize_t*>address(vectors.offsets),
        vectors.values.itemsize == 4,
        vectors.columns.itemsize == 4,
    )


cdef inline Cursor cursor_at(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    return Cursor(matrix, matrix.starts[row], matrix.starts[row + 1])


cdef inline int64_t column_at(const Cursor* cursor) noexcept nogil:
    if cursor.entry == cursor.end:
        return INT64_MAX
    if cursor.matrix.has_int32:
        return (<int32_t*>cursor.matrix.columns)[cursor.entry]
    return (<int64_t*>cursor.matrix.columns)[cursor.entry]


cdef inline double take(Cursor* cursor, int64_t column) noexcept nogil:
    """The value in this column, which is at or before the cursor, and a step past it."""
    if column_at(cursor) != column:
        return 0
    cursor.entry += 1
    if cursor.matrix.has_float32:
        return (<float*>cursor.matrix.values)[cursor.entry - 1]
    return (<double*>cursor.matrix.values)[cursor.entry - 1]
