"""The scorer, collector and index interfaces, and the plain block scan."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free, malloc

from knnkit._rising cimport list_if_wanted, offer_rising

import weakref

import numpy as np

MAX_ROWS = INT32_MAX - BLOCK_ROWS

# The scan reads this many rows for every query of a batch while they are in the cache.
cdef Py_ssize_t SWEEP_ROWS = 16 * BLOCK_ROWS
# Or only so many, to see soon that it is abandoned, where pairs are slow or queries are huge.
cdef Py_ssize_t SLOW_SWEEP_ROWS = 4
cdef double SLOW_PAIR = 100_000  # Nanoseconds.
cdef double HUGE_RECORD = 200_000  # Bytes.

cdef enum:
    RISING_ROWS = 1024  # Rows are put in the order of their bounds so many at a time.

cdef dict aligned_copies = {}  # By the identity of the array, for as long as that lives.


cdef class Scorer:
    """Exact distances from a batch of queries to the stored rows, for use by one thread."""

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        """Make `query` the one that `score` measures from."""
        raise NotImplementedError

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        """Measure up to BLOCK_ROWS rows. Past the cutoff, any value past the cutoff will do."""
        raise NotImplementedError

    def fill(self, matrix, Py_ssize_t first_row=0):
        """Write the distances into a float64 matrix of queries by consecutive rows."""
        if matrix.dtype != np.float64 or matrix.ndim != 2 or not matrix.flags.carray:
            raise ValueError("Give a writable, C-contiguous float64 matrix to fill.")
        cdef double* distances = <double*>address(matrix)
        cdef Py_ssize_t n_queries = matrix.shape[0], n_rows = matrix.shape[1], query, start, count
        cdef row_t rows[BLOCK_ROWS]
        with nogil:
            for query in range(n_queries):
                self.prepare(query)
                start = 0
                while start < n_rows:
                    count = list_block(rows, first_row + start, first_row + n_rows)
                    self.score(rows, count, INFINITY, distances + query * n_rows + start)
                    start += count


cdef class Collector:
    """Keeps the wanted rows, none farther than `radius`, for each query of a batch."""

    def __init__(self, Py_ssize_t n_queries, double radius):
        self.limits = <Hit*>malloc(n_queries * sizeof(Hit) + 1)
        if self.limits == NULL:
            raise MemoryError
        self.n_queries = n_queries
        cdef Py_ssize_t query
        for query in range(n_queries):
            self.limits[query] = Hit(radius, INT32_MAX)

    def __dealloc__(self):
        free(self.limits)

    cdef void expect(self, Py_ssize_t query) noexcept nogil:
        """A hint, from an index that takes queries out of order, that this one's turn is near."""

    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil:
        """Keep a row that `wants` has accepted. Rows come in any order, each at most once."""
        raise NotImplementedError

    def offer_listed(self, Scorer scorer not None, offsets, rows):
        """For an index written in Python: score a ragged list of rows for each query."""
        offsets, rows = np.ascontiguousarray(offsets, np.intp), np.ascontiguousarray(rows, np.int32)
        bounds = np.concatenate([[0], offsets, [rows.size]])
        if len(offsets) != self.n_queries + 1 or (np.diff(bounds) < 0).any():
            raise ValueError("Give rising offsets into the rows: one for each query, and the end.")
        cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
        cdef const row_t* listed = <row_t*>address(rows)
        cdef Py_ssize_t query, start, count
        with nogil:
            for query in range(self.n_queries):
                scorer.prepare(query)
                start = starts[query]
                while start < starts[query + 1]:
                    count = min(starts[query + 1] - start, <Py_ssize_t>BLOCK_ROWS)
                    offer(scorer, self, query, listed + start, count)
                    start += count

    def offer_bounded(self, Scorer scorer not None, bounds):
        """For an index written in Python: score rows by a matrix of lower bounds."""
        bounds = np.ascontiguousarray(bounds, np.float64).reshape(self.n_queries, -1)
        cdef const double* lower = <double*>address(bounds)
        cdef Py_ssize_t n_rows = bounds.shape[1], query, row, count
        cdef Hit listed[RISING_ROWS]
        with nogil:
            for query in range(self.n_queries):
                count = 0
                for row in range(n_rows):
                    count = list_if_wanted(listed, count, <row_t>row, lower[row], self, query)
                    if count == RISING_ROWS or row == n_rows - 1:
                        offer_rising(listed, count, scorer, self, query)
                        count = 0
                lower += n_rows


cdef class Index:
    """Chooses which rows to score. This one chooses them all; subclasses skip what they can.

    `cost` is a rough time for one query in nanoseconds, from which threads and batches are
    planned. `batch_size` is the most queries that `search` should get at once, and
    `splits_rows` says whether threads may share one query.
    """

    def __init__(self, Py_ssize_t n_rows, double cost):
        self.n_rows = n_rows
        self.cost = cost
        self.batch_size = 1024
        self.splits_rows = True

    def route(self, job):
        """The index to search for this job: this one, or one built and kept for such jobs."""
        return self

    def bound_all(self, queries, matrix):
        """Fill the start of each line of a float32 matrix with lower bounds, if that is quick."""
        return False

    def fill(self, queries, Scorer scorer, matrix):
        """Write what the scorer would, bit for bit, into a float64 matrix of queries by rows."""
        scorer.fill(matrix)

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        """Feed the collector with the rows in share number `part` of `n_parts`."""
        cdef Py_ssize_t start = self.n_rows * part // n_parts
        cdef Py_ssize_t end = self.n_rows * (part + 1) // n_parts, stop, query
        is_slow = self.cost > SLOW_PAIR * self.n_rows or queries.nbytes > HUGE_RECORD * len(queries)
        cdef Py_ssize_t sweep = SLOW_SWEEP_ROWS if is_slow else SWEEP_ROWS
        with nogil:
            while start < end:
                stop = min(start + sweep, end)
                for query in range(collector.n_queries):
                    scorer.prepare(query)
                    offer_range(scorer, collector, query, start, stop)
                start = stop


cdef void* address(array) except? NULL:
    """Where a C-contiguous array's data lie, or NULL for None. The caller keeps it alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    cdef bint is_aligned = <size_t>data % min(view.itemsize, 8) == 0 or not view.len
    PyBuffer_Release(&view)
    if is_aligned:
        return data
    # Dask unpickles arrays wherever they lie in a message. Those are only ever read.
    if id(array) not in aligned_copies:
        weakref.finalize(array, aligned_copies.pop, id(array), None)
        aligned_copies.setdefault(id(array), array.copy())
    return address(aligned_copies[id(array)])


cdef int offer(
    Scorer scorer, Collector collector, Py_ssize_t query, const row_t* rows, Py_ssize_t count
) except -1 nogil:
    """Score up to BLOCK_ROWS rows against the prepared query, and collect the wanted ones."""
    cdef double distances[BLOCK_ROWS]
    cdef Py_ssize_t i
    if collector.is_abandoned:
        raise InterruptedError
    scorer.score(rows, count, bound(collector, query), distances)
    collector.n_scored += count
    for i in range(count):
        if wants(collector, query, rows[i], distances[i]):
            collector.add(query, rows[i], distances[i])
    return 0


cdef int offer_range(
    Scorer scorer, Collector collector, Py_ssize_t query, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    """Offer every row from `start` up to `stop`."""
    cdef row_t rows[BLOCK_ROWS]
    cdef Py_ssize_t count
    while start < stop:
        count = list_block(rows, start, stop)
        offer(scorer, collector, query, rows, count)
        start += count
    return 0


cdef inline Py_ssize_t list_block(row_t* rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t count = min(stop - start, <Py_ssize_t>BLOCK_ROWS), i
    for i in range(count):
        rows[i] = <row_t>(start + i)
    return count
