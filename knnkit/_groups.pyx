"""Number equal rows of bytes, or equal Python objects, in order of first appearance."""

from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from knnkit._core cimport address

import numpy as np


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* p)

cdef enum:
    N_RECENT = 1024


def number_rows(data, offsets):
    """(numbers, firsts) for the rows of a matrix, or for ragged rows if there are offsets."""
    cdef const uint8_t* base = <uint8_t*>address(data)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t n_rows = len(data) if offsets is None else len(offsets) - 1
    cdef Py_ssize_t unit = data.nbytes // max(len(data), 1)
    cdef uint64_t mask = (1 << int(2 * n_rows).bit_length()) - 1, slot
    table = np.zeros(mask + 1, np.int32)  # A number plus one; zero is a free slot.
    numbers, firsts = np.empty(n_rows, np.int32), np.empty(n_rows, np.intp)
    cdef int32_t* slots = <int32_t*>address(table)
    cdef int32_t* number_of = <int32_t*>address(numbers)
    cdef Py_ssize_t* first_of = <Py_ssize_t*>address(firsts)
    cdef Py_ssize_t row, count = 0
    cdef Key key, other
    with nogil:
        for row in range(n_rows):
            key = key_of(base, starts, unit, row)
            slot = hash_key(key) & mask
            while slots[slot]:
                other = key_of(base, starts, unit, first_of[slots[slot] - 1])
                if other.size == key.size and memcmp(other.data, key.data, key.size) == 0:
                    break
                slot = (slot + 1) & mask
            else:
                first_of[count] = row
                count += 1
                slots[slot] = <int32_t>count
            number_of[row] = slots[slot] - 1
    return numbers, firsts[:count].copy()


def number_objects(values):
    """(numbers, distinct values) for a list or array of hashable objects, by Python equality."""
    if isinstance(values, list):
        values = np.fromiter(values, object, len(values))
    values = np.ascontiguousarray(values, object)
    numbers = np.empty(len(values), np.int32)
    cdef PyObject** items = <PyObject**>address(values)
    cdef int32_t* number_of = <int32_t*>address(numbers)
    cdef Py_ssize_t count = len(values), i
    # Columns repeat a few strings. Earlier places, by address and by hash, spare the dict.
    cdef int32_t recent[2][N_RECENT]
    cdef int32_t* same
    cdef int32_t* last
    memset(recent, 0, sizeof(recent))
    cdef dict seen = {}
    for i in range(count):
        same = &recent[0][(<size_t>items[i] >> 4) % N_RECENT]
        if same[0] < i and items[same[0]] == items[i]:
            number_of[i] = number_of[same[0]]
            continue
        prefetch(items[min(i + 16, count - 1)])
        value, same[0] = <object>items[i], <int32_t>i
        last = &recent[1][<size_t>hash(value) % N_RECENT]
        if last[0] < i and is_same(value, <object>items[last[0]]):
            number_of[i] = number_of[last[0]]
            continue
        number = seen.get(value)
        if number is None:
            number = seen[value] = len(seen)
        number_of[i], last[0] = number, <int32_t>i
    return numbers, list(seen)


cdef inline bint is_same(a, b) noexcept:
    """True only for one object, or for equal strings."""
    if a is b:
        return True
    if type(a) is not str or type(b) is not str or PyUnicode_KIND(a) != PyUnicode_KIND(b):
        return False
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(a)
    return length == PyUnicode_GET_LENGTH(b) and not memcmp(
        PyUnicode_DATA(a), PyUnicode_DATA(b), length * PyUnicode_KIND(a)
    )


def list_members(numbers, offsets):
    """The rows in order of their number, by one counting pass."""
    members, cursors = np.empty(len(numbers), np.int32), offsets.copy()
    cdef const int32_t* number_of = <int32_t*>address(numbers)
    cdef int32_t* rows = <int32_t*>address(members)
    cdef Py_ssize_t* next_place = <Py_ssize_t*>address(cursors)
    cdef Py_ssize_t row, n_rows = len(numbers)
    with nogil:
        for row in range(n_rows):
            rows[next_place[number_of[row]]] = <int32_t>row
            next_place[number_of[row]] += 1
    return members


cdef struct Key:
    const uint8_t* data
    Py_ssize_t size


cdef inline Key key_of(
    const uint8_t* base, const Py_ssize_t* starts, Py_ssize_t unit, Py_ssize_t row
) noexcept nogil:
    if starts == NULL:
        return Key(base + row * unit, unit)
    return Key(base + starts[row] * unit, (starts[row + 1] - starts[row]) * unit)


cdef inline uint64_t hash_key(Key key) noexcept nogil:
    cdef uint64_t state = key.size, word = 0
    cdef Py_ssize_t i
    for i in range(key.size // 8):
        memcpy(&word, key.data + 8 * i, 8)
        state += mix(mix(word) + i)  # A sum, so that no word waits for the one before.
    for i in range(key.size - key.size % 8, key.size):
        word = word << 8 | key.data[i]
    return mix(mix(state) + word)


cdef inline uint64_t mix(uint64_t state) noexcept nogil:
    # A product only carries upwards, and whole numbers as floats differ in their top bits alone.
    state = (state ^ state >> 32) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 29
