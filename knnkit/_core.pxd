# The three interfaces of a search: an Index picks rows, a Scorer measures them, and a Collector
# keeps the ones it wants. Queries are numbered within one batch, which one thread searches.

from libc.stdint cimport int32_t

ctypedef int32_t row_t

cdef enum:
    BLOCK_ROWS = 256  # The most rows that a scorer is given at once.

cdef struct Hit:
    double distance
    row_t row


cdef class Scorer:
    cdef int prepare(self, Py_ssize_t query) except -1 nogil
    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil


cdef class Collector:
    cdef readonly Py_ssize_t n_queries
    cdef public Py_ssize_t n_scored
    cdef public bint is_abandoned  # Set from another thread to end the search at the next offer.
    cdef Hit* limits  # For each query, the last (distance, row) that is still wanted.
    cdef void expect(self, Py_ssize_t query) noexcept nogil
    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil


cdef class Index:
    cdef readonly Py_ssize_t n_rows
    cdef public double cost
    cdef public Py_ssize_t batch_size
    cdef public bint splits_rows


cdef void* address(array) except? NULL

cdef int offer(
    Scorer scorer, Collector collector, Py_ssize_t query, const row_t* rows, Py_ssize_t count
) except -1 nogil

cdef int offer_range(
    Scorer scorer, Collector collector, Py_ssize_t query, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil


cdef inline double bound(Collector collector, Py_ssize_t query) noexcept nogil:
    """Rows farther than this from the query are not wanted. It never rises."""
    return collector.limits[query].distance


cdef inline bint wants(
    Collector collector, Py_ssize_t query, row_t row, double distance
) noexcept nogil:
    """Whether the row would be kept at this distance. If not, it is unwanted at any greater."""
    cdef Hit* limit = &collector.limits[query]
    return distance < limit.distance or (distance == limit.distance and row <= limit.row)
