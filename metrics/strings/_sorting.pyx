"""Put the words of packed strings in order."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.stdlib cimport qsort

from knnkit._core cimport address

import numpy as np


cdef extern from "Python.h" nogil:
    bint is_space "Py_UNICODE_ISSPACE"(uint32_t letter)

ctypedef fused letter_t:
    uint8_t
    uint16_t
    uint32_t

cdef struct Word:
    const uint32_t* letters
    Py_ssize_t length

cdef enum:
    FEW_WORDS = 32  # So many are sorted sooner by insertion.


def sort_words(letters, offsets, bint as_set):
    """New letters and offsets, with the words of each string in order and one space between them.

    A set has no word twice, and a space after its last word too.
    """
    cdef Py_ssize_t longest = np.diff(offsets).max(initial=0)
    result, starts = np.empty(len(letters) + len(offsets), letters.dtype), np.zeros_like(offsets)
    room = np.empty(longest, np.uint32), np.empty((longest // 2 + 1) * sizeof(Word), np.uint8)
    if letters.itemsize == 1:
        sort_all(<uint8_t*>address(letters), offsets, address(result), starts, room, as_set)
    elif letters.itemsize == 2:
        sort_all(<uint16_t*>address(letters), offsets, address(result), starts, room, as_set)
    else:
        sort_all(<uint32_t*>address(letters), offsets, address(result), starts, room, as_set)
    return result[:starts[len(starts) - 1]], starts


cdef int sort_all(
    letter_t* letters, offsets, void* result, new_offsets, room, bint as_set
) except -1:
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t* new_starts = <Py_ssize_t*>address(new_offsets)
    cdef uint32_t* text = <uint32_t*>address(room[0])
    cdef Word* words = <Word*>address(room[1])
    cdef letter_t* written = <letter_t*>result
    cdef Py_ssize_t n_rows = len(offsets) - 1, size = 0, row, n_words, i, j
    with nogil:
        for row in range(n_rows):
            for i in range(starts[row + 1] - starts[row]):
                text[i] = letters[starts[row] + i]
            n_words = split(text, starts[row + 1] - starts[row], words)
            sort(words, n_words)
            for i in range(n_words):
                if as_set and i and compare(words + i - 1, words + i) == 0:
                    continue
                for j in range(words[i].length):
                    written[size + j] = <letter_t>words[i].letters[j]
                written[size + words[i].length] = ord(" ")
                size += words[i].length + 1
            size -= n_words > 0 and not as_set
            new_starts[row + 1] = size
    return 0


cdef inline Py_ssize_t split(const uint32_t* text, Py_ssize_t length, Word* words) noexcept nogil:
    cdef Py_ssize_t count = 0, start = 0, i
    for i in range(length + 1):
        if i == length or is_space(text[i]):
            if start < i:
                words[count].letters, words[count].length = text + start, i - start
                count += 1
            start = i + 1
    return count


cdef inline void sort(Word* words, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef Word word
    if count > FEW_WORDS:
        qsort(words, count, sizeof(Word), compare)
        return
    for i in range(1, count):
        word, place = words[i], i
        while place and compare(&word, words + place - 1) < 0:
            words[place] = words[place - 1]
            place -= 1
        words[place] = word


cdef inline int compare(const void* first, const void* second) noexcept nogil:
    cdef const Word* a = <const Word*>first
    cdef const Word* b = <const Word*>second
    cdef Py_ssize_t i
    for i in range(min(a.length, b.length)):
        if a.letters[i] != b.letters[i]:
            return -1 if a.letters[i] < b.letters[i] else 1
    return (a.length > b.length) - (a.length < b.length)
