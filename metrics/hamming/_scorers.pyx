"""Exact Hamming distances between packed strings, and between rows of bits."""

cimport cython
from libc.stdint cimport uint8_t, uint64_t

from knnkit._core cimport Scorer, address, row_t
from knnkit.records._letters cimport Packed, Text, letter_at, packed, text_at
from knnkit.simd.bits cimport U64_LANES, u64v_count_bits, u64v_sum
from knnkit.simd.integers cimport (
    VECTOR_BYTES,
    count_bits,
    u8v_load,
    u8v_unequal_bits,
    u64v,
    u64v_load,
    u64v_splat,
)

import numpy as np


@cython.final
cdef class LetterScorer(Scorer):
    cdef object owners
    cdef Packed queries, rows
    cdef const uint8_t* queries_end
    cdef const uint8_t* rows_end
    cdef Text query
    cdef bint normalize

    def __init__(self, queries, rows, bint normalize):
        self.owners = queries, rows
        self.queries, self.rows, self.normalize = packed(queries), packed(rows), normalize
        self.queries_end = <uint8_t*>self.queries.letters + <Py_ssize_t>queries.letters.nbytes
        self.rows_end = <uint8_t*>self.rows.letters + <Py_ssize_t>rows.letters.nbytes

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = text_at(&self.queries, query)
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t i, shorter, longer
        cdef Text row
        for i in range(count):
            row = text_at(&self.rows, rows[i])
            shorter, longer = min(row.length, self.query.length), max(row.length, self.query.length)
            distances[i] = longer - shorter + self.count_differences(row, shorter)
            if self.normalize and longer:
                distances[i] /= longer
        return 0

    cdef inline Py_ssize_t count_differences(self, Text row, Py_ssize_t length) noexcept nogil:
        cdef const uint8_t* a = <uint8_t*>self.query.letters
        cdef const uint8_t* b = <uint8_t*>row.letters
        cdef Py_ssize_t n_bytes = length * row.width, count = 0, start = 0, i
        cdef uint64_t bits
        # The last load may run on into later strings, but not past the end of them all.
        if self.query.width == row.width and (
            min(self.queries_end - a, self.rows_end - b) >= n_bytes + VECTOR_BYTES
        ):
            while True:
                bits = u8v_unequal_bits(u8v_load(a + start), u8v_load(b + start))
                if row.width > 1:  # Keep a bit for each letter.
                    bits = (bits | bits >> 1) & 0x5555555555555555ULL
                if row.width > 2:
                    bits = (bits | bits >> 2) & 0x1111111111111111ULL
                if n_bytes - start < VECTOR_BYTES:
                    return count + count_bits(bits & (1ULL << n_bytes - start) - 1)
                count, start = count + count_bits(bits), start + VECTOR_BYTES
        for i in range(length):
            count += letter_at(self.query, i) != letter_at(row, i)
        return count


@cython.final
cdef class FlagScorer(Scorer):
    cdef object owners
    cdef const uint64_t* queries
    cdef const uint64_t* others
    cdef const uint64_t* rows
    cdef Py_ssize_t n_words, query
    cdef double divisor

    def __init__(self, queries, rows, bint normalize):
        others = np.zeros_like(queries.members) if queries.others is None else queries.others
        self.owners = queries, others, rows
        self.queries, self.others = <uint64_t*>address(queries.members), <uint64_t*>address(others)
        self.rows, self.n_words = <uint64_t*>address(rows.members), rows.members.shape[1]
        self.divisor = len(rows.vocabulary) if normalize else 1

    cdef int prepare(self, Py_ssize_t query) except -1 nogil:
        self.query = query
        return 0

    cdef int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t n = self.n_words, whole = n - n % U64_LANES, total, i, j
        cdef const uint64_t* query = self.queries + self.query * n
        cdef const uint64_t* others = self.others + self.query * n
        cdef const uint64_t* row
        cdef u64v totals
        for i in range(count):
            row, totals, j = self.rows + rows[i] * n, u64v_splat(0), 0
            while j < whole:
                totals += u64v_count_bits(
                    u64v_load(query + j) ^ u64v_load(row + j) | u64v_load(others + j)
                )
                j += U64_LANES
            total = u64v_sum(totals) if whole else 0
            for j in range(whole, n):
                total += count_bits(query[j] ^ row[j] | others[j])
            distances[i] = total / self.divisor
        return 0
