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
    BLOCK = 32  # Rows whose slots are fetched from memory together.
    N_SALTS = 128
    FIRST_SLOTS = 4096
    LONG = 0xFF  # The top byte of the tag of a key of eight bytes or more.

cdef uint64_t salts[N_SALTS]
salts[:] = [mix(mix(i + 1)) for i in range(N_SALTS)]

cdef struct Rows:
    const uint8_t* base
    const Py_ssize_t* starts  # NULL if every row is one unit.
    Py_ssize_t unit
    Py_ssize_t n_bytes

cdef struct Key:
    const uint8_t* data
    Py_ssize_t size

cdef struct Seen:
    int32_t* slots  # A number plus one; zero is a free slot.
    uint64_t mask
    uint64_t* tags  # By number, as are the first rows.
    Py_ssize_t* firsts
    Py_ssize_t count


def number_rows(data, offsets):
    """(numbers, firsts) for the rows of a matrix, or for ragged rows if there are offsets."""
    cdef Rows rows = Rows(
        <uint8_t*>address(data),
        <Py_ssize_t*>address(offsets),
        data.nbytes // max(len(data), 1),
        data.nbytes,
    )
    cdef Py_ssize_t n_rows = len(data) if offsets is None else len(offsets) - 1
    numbers, firsts = np.empty(n_rows, np.int32), np.empty(n_rows, np.intp)
    tags = np.empty(n_rows, np.uint64)
    cdef Seen seen = Seen(NULL, 0, <uint64_t*>address(tags), <Py_ssize_t*>address(firsts), 0)
    cdef int32_t* number_of = <int32_t*>address(numbers)
    cdef Py_ssize_t row = 0, n_slots = 0, most_slots = 1 << int(2 * n_rows + BLOCK).bit_length()
    # The table grows with the distinct rows, so that where they are few it stays in the cache.
    while row < n_rows:
        n_slots = min(most_slots, max(FIRST_SLOTS, 16 * n_slots))
        table = np.zeros(n_slots, np.int32)
        seen.slots, seen.mask = <int32_t*>address(table), n_slots - 1
        with nogil:
            refill(&seen)
            while row < n_rows and (4 * seen.count < n_slots or n_slots == most_slots):
                number_block(&rows, &seen, row, min(BLOCK, n_rows - row), number_of)
                row += BLOCK
    return numbers, firsts[: seen.count].copy()


def number_objects(values):
    """(numbers, distinct values) for a list or array of hashable objects, by Python equality."""
    if isinstance(values, list):
        values = np.fromiter(values, object, len(values))
    values = np.asarray(values, object).ravel()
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


cdef void refill(Seen* seen) noexcept nogil:
    cdef Py_ssize_t number
    cdef uint64_t slot
    for number in range(seen.count):
        slot = mix(seen.tags[number]) & seen.mask
        while seen.slots[slot]:
            slot = (slot + 1) & seen.mask
        seen.slots[slot] = <int32_t>(number + 1)


cdef inline void number_block(
    const Rows* rows, Seen* seen, Py_ssize_t start, Py_ssize_t count, int32_t* number_of
) noexcept nogil:
    cdef uint64_t tags[BLOCK]
    cdef uint64_t homes[BLOCK]
    cdef uint64_t slot
    cdef Py_ssize_t i, number
    for i in range(count):
        tags[i] = tag_of(rows, start + i)
        homes[i] = mix(tags[i]) & seen.mask
        prefetch(seen.slots + homes[i])
    for i in range(count):
        slot = homes[i]
        while True:
            number = seen.slots[slot] - 1
            if number < 0:
                number = seen.count
                seen.count += 1
                seen.slots[slot] = <int32_t>seen.count
                seen.tags[number], seen.firsts[number] = tags[i], start + i
                break
            if seen.tags[number] == tags[i] and (
                tags[i] >> 56 != LONG or are_equal(rows, start + i, seen.firsts[number])
            ):
                break
            slot = (slot + 1) & seen.mask
        number_of[start + i] = <int32_t>number


cdef inline Key key_of(const Rows* rows, Py_ssize_t row) noexcept nogil:
    if rows.starts == NULL:
        return Key(rows.base + row * rows.unit, rows.unit)
    cdef Py_ssize_t start = rows.starts[row]
    return Key(rows.base + start * rows.unit, (rows.starts[row + 1] - start) * rows.unit)


cdef inline bint are_equal(const Rows* rows, Py_ssize_t row, Py_ssize_t other) noexcept nogil:
    cdef Key a = key_of(rows, row), b = key_of(rows, other)
    return a.size == b.size and memcmp(a.data, b.data, a.size) == 0


cdef inline uint64_t tag_of(const Rows* rows, Py_ssize_t row) noexcept nogil:
    """A short key with its size, which tells it from all others; or a long key's hash."""
    cdef Key key = key_of(rows, row)
    cdef uint64_t state = key.size, word = 0
    cdef Py_ssize_t i
    if key.size < 8:
        if key.data - rows.base + 8 <= rows.n_bytes:
            word = word_at(key.data) & ((1ULL << 8 * key.size) - 1)
        else:
            for i in range(key.size):
                word |= <uint64_t>key.data[i] << 8 * i
        return word | state << 56
    cdef Py_ssize_t done = 0, n_words = (key.size - 1) // 8
    while done < n_words:
        state = mix(state + hash_words(key.data + 8 * done, min(N_SALTS, n_words - done)))
        done += N_SALTS
    state = mix(state + mix(word_at(key.data + key.size - 8)))
    return state | <uint64_t>LONG << 56


cdef inline uint64_t hash_words(const uint8_t* data, Py_ssize_t count) noexcept nogil:
    """The NH hash: a sum of products of salted halves, which compilers vectorise."""
    cdef uint64_t total = 0, word
    cdef Py_ssize_t i
    for i in range(count):
        word = word_at(data + 8 * i) + salts[i]
        total += (word & 0xFFFFFFFFU) * (word >> 32)
    return total


cdef inline uint64_t word_at(const uint8_t* data) noexcept nogil:
    """Eight bytes, the first of them lowest on every CPU that knnkit builds for."""
    cdef uint64_t word
    memcpy(&word, data, 8)
    return word


cdef inline uint64_t mix(uint64_t state) noexcept nogil:
    # A product only carries upwards, and whole numbers as floats differ in their top bits alone.
    state = (state ^ state >> 32) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 29
