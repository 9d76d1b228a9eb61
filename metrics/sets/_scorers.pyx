"""Exact distances between sets. Every sum is of whole numbers, so its order does not matter."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from knnkit._core cimport Index, Scorer, address, row_t
from knnkit.simd.bits cimport U64_LANES, u64v_count_bits, u64v_sum
from knnkit.simd.integers cimport count_bits, lowest_bit, u64v, u64v_load, u64v_splat

import numpy as np
from scipy.sparse import csr_array


cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"


cdef class SetScorer(Scorer):
    """Marks the query's items with a bit each. Rows are lists of codes, or else bits too."""

    cdef object owners
    cdef void* queries
    cdef const Py_ssize_t* query_starts  # NULL if the queries are bits, and so their own marks.
    cdef const int32_t* query
    cdef Py_ssize_t prepared, query_size
    cdef const void* members
    cdef const Py_ssize_t* starts  # NULL if the rows are bits.
    cdef Py_ssize_t n_items, n_words
    cdef uint64_t* marks

    def __init__(self, queries, rows):
        self.n_items = len(rows.vocabulary)
        self.n_words = (self.n_items + 63) // 64
        marks = np.zeros(self.n_words, np.uint64)
        self.owners = queries, rows, marks
        self.queries = address(queries.members)
        self.query_starts = <Py_ssize_t*>address(queries.offsets)
        self.members, self.starts = address(rows.members), <Py_ssize_t*>address(rows.offsets)
        self.marks, self.prepared = <uint64_t*>address(marks), -1

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        cdef Py_ssize_t i, size = 0
        if query == self.prepared:
            return 0
        self.prepared = query
        if self.query_starts:
            self.flip_marks()
            self.query = <int32_t*>self.queries + self.query_starts[query]
            self.query_size = self.query_starts[query + 1] - self.query_starts[query]
            self.flip_marks()
        else:
            self.marks = <uint64_t*>self.queries + query * self.n_words
            for i in range(self.n_words):
                size += count_bits(self.marks[i])
            self.query_size = size
        return 0

    cdef void flip_marks(self) noexcept nogil:
        cdef int32_t code
        for code in self.query[:self.query_size]:
            if code < self.n_items:
                self.marks[code >> 6] ^= 1ULL << (code & 63)


@cython.final
cdef class CountScorer(SetScorer):
    """The share of the items that are in only one set, where one in both counts `shared_weight`."""

    cdef Py_ssize_t shared_weight

    def __init__(self, queries, rows, Py_ssize_t shared_weight):
        super().__init__(queries, rows)
        self.shared_weight = shared_weight

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t i
        cdef Overlap overlap
        for i in range(count):
            overlap = count_overlap(self, rows[i])
            distances[i] = count_ratio(
                overlap.shared, self.query_size + overlap.size, self.shared_weight
            )
        return 0


cdef inline double count_ratio(double shared, double sizes, double shared_weight) noexcept nogil:
    cdef double unshared = sizes - 2 * shared, total = unshared + shared_weight * shared
    return unshared / (total + (total == 0))


cdef struct Overlap:
    Py_ssize_t size
    Py_ssize_t shared


cdef inline Overlap count_overlap(SetScorer self, Py_ssize_t row) noexcept nogil:
    cdef Overlap overlap = Overlap(0, 0)
    cdef int32_t code
    if self.starts:
        overlap.size = self.starts[row + 1] - self.starts[row]
        for code in (<int32_t*>self.members)[self.starts[row]:self.starts[row + 1]]:
            overlap.shared += is_marked(self.marks, code)
        return overlap
    cdef const uint64_t* words = <uint64_t*>self.members + row * self.n_words
    cdef Py_ssize_t i, n_vectors = self.n_words // U64_LANES
    cdef u64v bits, sizes = u64v_splat(0), shared = u64v_splat(0)
    cdef uint64_t both
    if n_vectors:
        for i in range(n_vectors):
            bits = u64v_load(words + i * U64_LANES)
            sizes += u64v_count_bits(bits)
            shared += u64v_count_bits(bits & u64v_load(self.marks + i * U64_LANES))
        both = u64v_sum(sizes << 32 | shared)
        overlap = Overlap(both >> 32, both & 0xFFFFFFFFULL)
    for i in range(n_vectors * U64_LANES, self.n_words):
        overlap.size += count_bits(words[i])
        overlap.shared += count_bits(words[i] & self.marks[i])
    return overlap


@cython.final
cdef class TfidfScorer(SetScorer):
    """The cosine distance, from each item's squared weight as a uint64; the last is for unseen."""

    cdef object weights_owner
    cdef const uint64_t* weights
    cdef uint128 query_weight

    def __init__(self, queries, rows, weights):
        super().__init__(queries.listed, rows)
        if len(weights) != self.n_items + 1:
            raise ValueError("The metric was fitted on other rows. Fit it on these.")
        self.weights_owner, self.weights = weights, <uint64_t*>address(weights)

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        if query == self.prepared:
            return 0
        SetScorer.prepare(self, query)
        self.query_weight = 0
        cdef int32_t code
        for code in self.query[:self.query_size]:
            self.query_weight += self.weights[min(code, self.n_items)]
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(count):
            distances[i] = self.score_row(rows[i])
        return 0

    cdef inline double score_row(self, Py_ssize_t row) noexcept nogil:
        cdef uint128 total = 0, shared = 0
        cdef uint64_t word
        cdef Py_ssize_t code, i
        if self.starts:
            for code in (<int32_t*>self.members)[self.starts[row]:self.starts[row + 1]]:
                total += self.weights[code]
                shared += self.weights[code] * is_marked(self.marks, code)
        else:
            for i in range(self.n_words):
                word = (<uint64_t*>self.members)[row * self.n_words + i]
                while word:
                    code = 64 * i + lowest_bit(word)
                    total += self.weights[code]
                    shared += self.weights[code] * is_marked(self.marks, code)
                    word &= word - 1
        return cosine_distance(shared, self.query_weight - shared, total - shared)


cdef inline double cosine_distance(double both, double first, double second) noexcept nogil:
    """From the squared weights of the items in both sets, and in only the first or the second."""
    # 1 - b / n = (n² - b²) / (n (n + b)), and n² - b² expands into terms that cannot cancel.
    cdef double norms = sqrt((both + first) * (both + second))
    cdef double ratio = (both * (first + second) + first * second) / (norms * (norms + both))
    return ratio if both else first + second != 0


cdef inline uint64_t is_marked(const uint64_t* marks, Py_ssize_t code) noexcept nogil:
    return marks[code >> 6] >> (code & 63) & 1


include "_filler.pxi"
