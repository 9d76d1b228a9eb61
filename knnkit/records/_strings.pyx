"""Pack Python strings into one array of code points, and back."""

from cpython.unicode cimport (
    PyUnicode_DATA,
    PyUnicode_FromKindAndData,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
    PyUnicode_READ,
    PyUnicode_WRITE,
)
from libc.string cimport memcpy

from knnkit._core cimport address

from unicodedata import normalize

import numpy as np

from knnkit import limits

LETTER_TYPES = {1: np.uint8, 2: np.uint16, 4: np.uint32}


def pack(list strings):
    """(letters, offsets) in NFC, at the narrowest width that holds all; TypeError if not str."""
    strings = strings[:]
    offsets = np.zeros(len(strings) + 1, np.intp)
    cdef Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t row, i, length, longest = 0
    cdef int width = 1, kind
    for row in range(len(strings)):
        text = strings[row]
        if not isinstance(text, str):
            raise TypeError
        if PyUnicode_KIND(text) > 1:  # Latin-1 has no combining marks, so it is always NFC.
            text = strings[row] = normalize("NFC", text)
            width = max(width, <int>PyUnicode_KIND(text))
        starts[row + 1] = starts[row] + PyUnicode_GET_LENGTH(text)
        longest = max(longest, PyUnicode_GET_LENGTH(text))

    limits.check_length(longest, "letters")
    limits.require_room_for_copy(starts[len(strings)], "letters", width)
    letters = np.empty(starts[len(strings)], LETTER_TYPES[width])
    cdef char* packed = <char*>address(letters)
    cdef void* source
    for row in range(len(strings)):
        text = strings[row]
        source, kind = PyUnicode_DATA(text), PyUnicode_KIND(text)
        length = starts[row + 1] - starts[row]
        if kind == width:
            memcpy(packed + starts[row] * width, source, length * width)
        else:
            for i in range(length):
                PyUnicode_WRITE(width, packed, starts[row] + i, PyUnicode_READ(kind, source, i))
    return letters, offsets


def unpack(letters, offsets):
    cdef const char* packed = <char*>address(letters)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef int width = letters.itemsize
    cdef Py_ssize_t row
    return [
        PyUnicode_FromKindAndData(
            width, packed + starts[row] * width, starts[row + 1] - starts[row]
        )
        for row in range(len(offsets) - 1)
    ]
