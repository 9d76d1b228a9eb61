"""Turn Python collections, and rows of bits, into lists of item codes."""

from libc.stdint cimport int32_t, uint64_t

from knnkit._core cimport address

import numpy as np


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t bits)


def code_items(list rows):
    """(codes, offsets, vocabulary). Codes rise by first appearance, and no row repeats one."""
    cdef Py_ssize_t capacity = sum(map(len, rows)), row, code, count = 0, n_codes = 0
    codes, offsets = np.empty(capacity, np.int32), np.zeros(len(rows) + 1, np.intp)
    last_rows = np.empty(capacity, np.intp)
    cdef int32_t* coded = <int32_t*>address(codes)
    cdef Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t* last_row_of = <Py_ssize_t*>address(last_rows)
    cdef dict vocabulary = {}
    for row, items in enumerate(rows[:]):
        for item in items:
            known = vocabulary.get(item)
            if known is None:
                code = vocabulary[item] = n_codes
                n_codes += 1
            else:
                code = known
                if last_row_of[code] == row:
                    continue
            if count == capacity:
                raise ValueError(f"A row of X, up to row {row}, has more items than its length.")
            last_row_of[code] = row
            coded[count] = <int32_t>code
            count += 1
        starts[row + 1] = count
    if n_codes != len(vocabulary):
        raise inconsistent()
    return codes if count == capacity else codes[:count].copy(), offsets, vocabulary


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
