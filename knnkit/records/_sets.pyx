"""Turn Python collections, and rows of bits, into lists of item codes."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int32_t, int64_t, uint64_t

from knnkit._core cimport address

import numpy as np

from knnkit import limits


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t bits)


def code_items(list rows):
    """(codes, offsets, vocabulary). Codes rise by first appearance, and no row repeats one."""
    cdef Py_ssize_t capacity = count_items(rows), row, code, count = 0, n_codes = 0
    rows = rows[:]
    codes, offsets = np.empty(capacity, np.int32), np.zeros(len(rows) + 1, np.intp)
    # Items are often small whole numbers, whose codes (plus one) are quicker to find in an array.
    last_rows, by_number = np.empty(capacity, np.int32), np.zeros(capacity + 1, np.int32)
    cdef int32_t* coded = <int32_t*>address(codes)
    cdef Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef int32_t* last_row_of = <int32_t*>address(last_rows)
    cdef int32_t* code_of_number = <int32_t*>address(by_number)
    cdef int64_t number
    cdef int overflow
    cdef bint is_small
    cdef dict vocabulary = {}
    cdef object next_code = 0
    for row, items in enumerate(rows):
        for item in items:
            number = PyLong_AsLongLongAndOverflow(item, &overflow) if type(item) is int else -1
            is_small = 0 <= number <= capacity
            code = code_of_number[number] - 1 if is_small else -1
            if code < 0:
                code = vocabulary.setdefault(item, next_code)
                if is_small:
                    code_of_number[number] = <int32_t>(code + 1)
            if code == n_codes:
                n_codes += 1
                next_code = n_codes
            elif last_row_of[code] == row:
                continue
            if count == capacity:
                raise ValueError(f"A row of X, up to row {row}, has more items than its length.")
            last_row_of[code] = <int32_t>row
            coded[count] = <int32_t>code
            count += 1
        starts[row + 1] = count
    if n_codes != len(vocabulary):
        raise inconsistent()
    limits.check_distinct(n_codes)
    return codes if count == capacity else codes[:count].copy(), offsets, vocabulary


cdef Py_ssize_t count_items(list rows) except -1:
    cdef Py_ssize_t length, longest = 0, total = 0
    for items in rows:
        try:
            length = len(items)
        except OverflowError:
            raise ValueError("X has a record of more items than can be counted.") from None
        if length > longest:
            longest = length
            limits.check_length(longest, "items")
        total += length
    limits.require_room_for_copy(total, "items", 12)
    return total


def inconsistent():
    return ValueError("X has items whose equality is not consistent. Use strings or numbers.")


def list_bits(bits, offsets):
    """The columns of each row's set bits, given the offsets that their counts make."""
    codes = np.empty(offsets[len(bits)], np.int32)
    cdef const uint64_t* words = <uint64_t*>address(bits)
    cdef int32_t* coded = <int32_t*>address(codes)
    cdef Py_ssize_t n_rows = bits.shape[0], n_words = bits.shape[1], row, i, count = 0
    cdef uint64_t word
    with nogil:
        for row in range(n_rows):
            for i in range(n_words):
                word = words[row * n_words + i]
                while word:
                    coded[count] = <int32_t>(64 * i + lowest_bit(word))
                    count += 1
                    word &= word - 1
    return codes
