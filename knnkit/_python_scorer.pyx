"""The scorers of metrics that are written in Python: by the pair, and by the block."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from libc.string cimport memcpy

from knnkit._core cimport Collector, Index, address, row_t, wants
from knnkit.kernel cimport Kernel

import numpy as np

from knnkit.records.cells import show

cdef enum:
    KEPT_ROWS = 4096  # As many as the scan reads for every query before it moves on.
    # `pairwise` is likely to make temporaries of queries x rows x columns. These fit the cache.
    BLOCK_CELLS = 1 << 17
    LEAST_BLOCK_PAIRS = 1 << 10


@cython.final
cdef class FunctionScorer(Kernel):
    """Calls a function on two records."""

    cdef object function, query_items, row_items
    cdef list views  # Taking a row of a matrix costs as much as calling a short function.
    cdef row_t viewed[KEPT_ROWS]

    def __init__(self, metric, queries, rows, function):
        super().__init__(metric, queries, rows)
        self.function = function
        self.query_items, self.row_items = queries.to_python(), rows.to_python()
        if type(self.row_items) is not list:
            self.views = [None] * min(len(rows), KEPT_ROWS)

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        with gil:
            return self.call(rows, count, distances)

    cdef int call(self, const row_t* rows, Py_ssize_t count, double* distances) except -1:
        function, query = self.function, self.query_items[self.query]
        cdef Py_ssize_t i
        for i in range(count):
            if i % 8 == 0:  # A compiled function runs no bytecode that would see Ctrl-C.
                PyErr_CheckSignals()
            result = function(query, self.record(rows[i]))
            if PyFloat_Check(result):
                distances[i] = PyFloat_AS_DOUBLE(result)
            else:
                distances[i] = as_number(self, result, self.query, rows[i])
        return self.check(rows, count, distances)

    cdef inline object record(self, row_t row):
        if self.views is None:
            return (<list>self.row_items)[row]
        cdef Py_ssize_t slot = row % KEPT_ROWS
        if self.viewed[slot] != row + 1:
            self.views[slot] = self.row_items[row]
            self.viewed[slot] = row + 1
        return self.views[slot]


@cython.final
cdef class BlockScorer(Kernel):
    """Calls the metric's `pairwise` on blocks of records."""

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        with gil:
            return self.score_listed(rows, count, distances)

    cdef int score_listed(self, const row_t* rows, Py_ssize_t count, double* distances) except -1:
        if count:
            listed = np.empty(count, np.int32)
            memcpy(address(listed), rows, count * sizeof(row_t))
            measured = self.measure(slice(self.query, self.query + 1), listed)
            memcpy(distances, address(measured), count * sizeof(double))
        return 0

    def fill(self, matrix, Py_ssize_t first_row=0):
        for queries, rows in self.blocks(len(matrix), first_row, first_row + matrix.shape[1]):
            columns = slice(rows.start - first_row, rows.stop - first_row)
            matrix[queries, columns] = self.measure(queries, rows)

    def blocks(self, Py_ssize_t n_queries, Py_ssize_t start, Py_ssize_t stop):
        """Slices of the queries and of the rows. Blocks are wide, as NumPy prefers."""
        pairs = max(BLOCK_CELLS // max(self.rows.n_columns or 1, 2), LEAST_BLOCK_PAIRS)
        width = max(min(stop - start, pairs // max(min(n_queries, 16), 1)), 1)
        height = pairs // width
        return (
            (slice(query, min(query + height, n_queries)), slice(row, min(row + width, stop)))
            for row in range(start, stop, width)
            for query in range(0, n_queries, height)
        )

    cdef object measure(self, slice queries, rows):
        """A checked, C-contiguous float64 matrix."""
        left, right = self.queries.take(queries).to_python(), self.rows.take(rows).to_python()
        shape = len(left), len(right)
        result = self.metric.pairwise(left, right)
        if np.ma.is_masked(result):  # What a mask hides is no distance.
            result = result.astype(np.float64).filled(np.nan)
        try:
            matrix = np.asarray(result)
        except ValueError:
            matrix = np.empty(0)
        if matrix.shape != shape:
            found = f"the shape {matrix.shape}" if matrix.ndim and matrix.size else show(result)
            raise ValueError(
                f"The metric {self.metric.name} returned {found} for {shape[0]} queries and "
                f"{shape[1]} rows, starting with {self.show_pair(queries.start, nth(rows, 0))}. "
                f"Return an array of the shape {shape}."
            )
        if matrix.dtype.kind not in "biuf":
            matrix = np.array([
                [as_number(self, cell, query, nth(rows, j)) for j, cell in enumerate(line)]
                for query, line in enumerate(np.asarray(result, object), queries.start)
            ])
        matrix = np.add(matrix, 0.0, dtype=np.float64, order="C")  # Turns -0.0 into 0.0.
        if not matrix.min() >= 0:
            i, j = np.argwhere(~(matrix >= 0))[0]
            raise self.refusal(ValueError, matrix[i, j], queries.start + i, nth(rows, j))
        return matrix


@cython.final
cdef class BlockScan(Index):
    """Scores every row, in blocks of several queries."""

    def search(self, queries, BlockScorer scorer, Collector collector, int part, int n_parts):
        start, stop = self.n_rows * part // n_parts, self.n_rows * (part + 1) // n_parts
        cdef const double* distance
        cdef Py_ssize_t query, row, first_row, end_row
        for some, rows in scorer.blocks(collector.n_queries, start, stop):
            matrix = scorer.measure(some, rows)
            collector.n_scored += matrix.size
            distance, first_row, end_row = <double*>address(matrix), rows.start, rows.stop
            for query in range(some.start, some.stop):
                for row in range(first_row, end_row):
                    if wants(collector, query, row, distance[0]):
                        collector.add(query, row, distance[0])
                    distance += 1


cdef object nth(rows, Py_ssize_t place):
    return rows.start + place if isinstance(rows, slice) else rows[place]


cdef double as_number(Kernel scorer, result, Py_ssize_t query, Py_ssize_t row) except? -1:
    """`float` alone would read text, and drop an imaginary part or the shape of an array."""
    if type(result) is int or (
        hasattr(result, "__float__")
        and not getattr(result, "ndim", 0)
        and not isinstance(result, (str, bytes, np.complexfloating))
    ):
        try:
            return <double>result
        except (OverflowError, TypeError, ValueError):
            pass
    raise scorer.refusal(TypeError, result, query, row)
