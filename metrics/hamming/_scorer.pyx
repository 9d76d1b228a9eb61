"""Exact Hamming distances between packed strings."""

cimport cython
from libc.stdint cimport uint8_t

from knnkit._core cimport Scorer, row_t
from knnkit.records._letters cimport Packed, Text, letter_at, packed, text_at
from knnkit.simd.integers cimport VECTOR_BYTES, count_bits, u8v_load, u8v_unequal_bits


@cython.final
cdef class HammingScorer(Scorer):
    cdef object owners
    cdef Packed queries, rows
    cdef Text query
    cdef bint normalize

    def __init__(self, queries, rows, bint normalize):
        self.owners = queries, rows
        self.queries, self.rows, self.normalize = packed(queries), packed(rows), normalize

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
            distances[i] = longer - shorter + count_differences(self.query, row, shorter)
            if self.normalize and longer:
                distances[i] /= longer
        return 0


cdef inline Py_ssize_t count_differences(Text a, Text b, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t count = 0, start = 0, i
    if a.width == b.width == 1:
        while start + VECTOR_BYTES <= length:
            count += count_bits(u8v_unequal_bits(
                u8v_load(<uint8_t*>a.letters + start), u8v_load(<uint8_t*>b.letters + start)
            ))
            start += VECTOR_BYTES
        return count + count_in_tail(a.letters + start, b.letters + start, length - start)
    for i in range(length):
        count += letter_at(a, i) != letter_at(b, i)
    return count


cdef inline uint8_t count_in_tail(const char* a, const char* b, Py_ssize_t length) noexcept nogil:
    cdef uint8_t count = 0  # A byte, so that the compiler can use narrower vectors.
    cdef Py_ssize_t i
    for i in range(length):
        count += a[i] != b[i]
    return count
