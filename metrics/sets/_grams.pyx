"""Cut strings into n-grams or words, and give each distinct one a code."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.unicode cimport (
    Py_UNICODE_ISALNUM,
    PyUnicode_DATA,
    PyUnicode_FromKindAndData,
    PyUnicode_KIND,
    PyUnicode_READ,
)
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy

from knnkit._core cimport address

from unicodedata import category

import numpy as np

from knnkit import limits, memory

cdef enum:
    SPACE = 32
    FIRST_MARK = 0x300
    KEY_LETTERS = 3  # This many letters of 21 bits are their own key; longer grams are hashed.
    LONGEST_FOLD = 3  # Case folding turns a letter into at most this many.
    DEAF_LETTERS = 1 << 20  # Of grams, between looks for Ctrl-C.

cdef Py_ssize_t MOST_GRAMS = limits.MOST_DISTINCT_ITEMS

cdef struct Slot:
    uint64_t key  # Zero in a free slot.
    int32_t code
    int32_t last_row  # So that a row lists a gram once.

cdef struct Buffer:
    void* data
    Py_ssize_t size


@cython.final
cdef class Grams:
    """The distinct grams of some strings, in order of first appearance."""

    cdef Slot* slots
    cdef int slot_bits
    cdef Py_ssize_t count, n_unheeded
    cdef Buffer letters  # Every gram's code points, end to end.
    cdef Buffer offsets

    def __cinit__(self):
        self.resize(8)
        (<Py_ssize_t*>reserve(&self.offsets, sizeof(Py_ssize_t)))[0] = 0

    def __dealloc__(self):
        free(self.slots)
        free(self.letters.data)
        free(self.offsets.data)

    def __len__(self):
        return self.count

    def __iter__(self):
        cdef Py_ssize_t code
        for code in range(self.count):
            yield PyUnicode_FromKindAndData(4, self.spelling(code), self.length(code))

    def translate(self, Grams others not None):
        """The code here of each of the other grams. Unknown ones are numbered on from the last."""
        codes = np.empty(others.count, np.int32)
        cdef int32_t* coded = <int32_t*>address(codes)
        cdef Py_ssize_t code, n_codes = self.count
        cdef const uint32_t* gram
        cdef Slot* slot
        for code in range(others.count):
            gram = others.spelling(code)
            slot = self.find(key_of(gram, others.length(code)), gram, others.length(code))
            coded[code] = slot.code if slot.key else <int32_t>n_codes
            n_codes += not slot.key
        return codes

    cdef inline const uint32_t* spelling(self, Py_ssize_t code) noexcept:
        return <uint32_t*>self.letters.data + (<Py_ssize_t*>self.offsets.data)[code]

    cdef inline Py_ssize_t length(self, Py_ssize_t code) noexcept:
        return self.spelling(code + 1) - self.spelling(code)

    cdef inline Slot* find(self, uint64_t key, const uint32_t* gram, Py_ssize_t length) noexcept:
        """The gram's slot, or the free one where it belongs."""
        cdef uint64_t place = home(key, self.slot_bits)
        cdef Slot* slot = &self.slots[place]
        while slot.key and not (
            slot.key == key
            and (
                length <= KEY_LETTERS
                or self.length(slot.code) == length
                and memcmp(self.spelling(slot.code), gram, 4 * length) == 0
            )
        ):
            place = (place + 1) & ((1ULL << self.slot_bits) - 1)
            slot = &self.slots[place]
        return slot

    cdef inline Py_ssize_t list_gram(
        self, const uint32_t* gram, Py_ssize_t length, int32_t row, int32_t* code
    ) except -1:
        """Write the gram's code. Returns 1 if it is new to the row, and else 0."""
        self.n_unheeded += length
        if self.n_unheeded > DEAF_LETTERS:
            self.heed_signals()
        cdef uint64_t key = key_of(gram, length)
        cdef Slot* slot = self.find(key, gram, length)
        if not slot.key:
            slot = self.insert(key, gram, length)
        cdef bint is_new = slot.last_row != row
        code[0], slot.last_row = slot.code, row
        return is_new

    cdef int heed_signals(self) except -1:
        self.n_unheeded = 0
        with nogil:  # If this is not the main thread, that one needs a turn.
            pass
        return PyErr_CheckSignals()

    cdef Slot* insert(self, uint64_t key, const uint32_t* gram, Py_ssize_t length) except NULL:
        if 3 * self.count >> self.slot_bits:
            self.resize(self.slot_bits + 1)
        if self.count == MOST_GRAMS:
            limits.check_distinct(self.count + 1)
        cdef Slot* slot = self.find(key, gram, length)
        cdef Py_ssize_t* starts = <Py_ssize_t*>reserve(
            &self.offsets, (self.count + 2) * sizeof(Py_ssize_t)
        )
        starts[self.count + 1] = starts[self.count] + length
        reserve(&self.letters, 4 * starts[self.count + 1])
        memcpy(<void*>self.spelling(self.count), gram, 4 * length)
        slot[0] = Slot(key, <int32_t>self.count, -1)
        self.count += 1
        return slot

    cdef int resize(self, int slot_bits) except -1:
        cdef uint64_t mask = (1ULL << slot_bits) - 1, old, place
        require_room((mask + 1) * sizeof(Slot))
        cdef Slot* slots = <Slot*>calloc(mask + 1, sizeof(Slot))
        if slots == NULL:
            raise MemoryError
        for old in range(1ULL << self.slot_bits if self.slots else 0):
            if self.slots[old].key:
                place = home(self.slots[old].key, slot_bits)
                while slots[place].key:
                    place = (place + 1) & mask
                slots[place] = self.slots[old]
        free(self.slots)
        self.slots, self.slot_bits = slots, slot_bits
        return 0


def cut(strings, Py_ssize_t low, Py_ssize_t high, bint words, bint ignore_case):
    """(codes, offsets, grams) of each string's words, or else of its n-grams from low to high."""
    cdef const char* letters = <char*>address(strings.letters)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(strings.offsets)
    cdef int width = strings.letters.itemsize
    cdef Py_ssize_t n_rows = len(strings), n_sizes = high - low + 1, count = 0, length, n, i
    cdef Py_ssize_t capacity = (starts[n_rows] + n_rows) * n_sizes
    limits.require_room_for_copy(capacity, "n-grams", 4)
    codes, offsets = np.empty(capacity, np.int32), np.zeros(n_rows + 1, np.intp)
    room = np.full(high + LONGEST_FOLD * strings.lengths.max(initial=0), SPACE, np.uint32)
    cdef int32_t* coded = <int32_t*>address(codes)
    cdef Py_ssize_t* ends = <Py_ssize_t*>address(offsets) + 1
    cdef uint32_t* text = <uint32_t*>address(room) + high - 1
    cdef Grams grams = Grams()
    cdef int32_t row
    for row in range(n_rows):
        length = starts[row + 1] - starts[row]
        length = copy_text(letters + starts[row] * width, width, length, ignore_case, text)
        text[length] = SPACE
        if count + (length + 1) * n_sizes > capacity:  # Folding has made the text longer.
            capacity = 2 * capacity + (length + 1) * n_sizes
            codes.resize(capacity, refcheck=False)
            coded = <int32_t*>address(codes)
        if words:
            n = 0
            for i in range(length + 1):
                if is_in_word(text[i], n > 0):
                    n += 1
                elif n:
                    count += grams.list_gram(text + i - n, n, row, coded + count)
                    n = 0
        elif length:
            for n in range(low, high + 1):
                for i in range(1, length + 1 + (n > 1)):
                    count += grams.list_gram(text + i - n, n, row, coded + count)
        ends[row] = count
    codes.resize(count, refcheck=False)
    return codes, offsets, grams


cdef inline bint is_in_word(uint32_t letter, bint has_begun) except -1:
    if letter < 128:
        return ((letter | 32) - <uint32_t>c"a" < 26) | (letter - <uint32_t>c"0" < 10)
    if Py_UNICODE_ISALNUM(letter):
        return True
    # Many scripts write their vowels as marks, which belong to the word.
    return has_begun and letter >= FIRST_MARK and category(chr(letter)).startswith("M")


cdef inline Py_ssize_t copy_text(
    const char* letters, int width, Py_ssize_t length, bint ignore_case, uint32_t* text
) except -1:
    """Write the code points, folded if case is ignored, and return how many there are."""
    cdef uint32_t letter, all_bits = 0
    cdef Py_ssize_t i
    for i in range(length):
        letter = PyUnicode_READ(width, <void*>letters, i)
        all_bits |= letter
        text[i] = letter + 32 * (ignore_case & (letter - <uint32_t>c"A" < 26))
    if all_bits < 128 or not ignore_case:
        return length
    folded = PyUnicode_FromKindAndData(4, text, length).casefold()
    for i in range(len(folded)):
        text[i] = PyUnicode_READ(PyUnicode_KIND(folded), PyUnicode_DATA(folded), i)
    return len(folded)


cdef inline uint64_t key_of(const uint32_t* gram, Py_ssize_t length) noexcept:
    """Never zero, and with its top bit set only if it is a hash."""
    cdef uint64_t key = 0
    cdef Py_ssize_t i
    if length <= KEY_LETTERS:
        for i in range(length):
            key = key << 21 | gram[i] + 1
        return key
    for i in range(length):
        key = (key ^ key >> 32 ^ gram[i]) * 0x9E3779B97F4A7C15ULL
    return key | 1ULL << 63


cdef inline uint64_t home(uint64_t key, int slot_bits) noexcept:
    return (key ^ key >> 29) * 0x9E3779B97F4A7C15ULL >> 64 - slot_bits


cdef void* reserve(Buffer* buffer, Py_ssize_t size) except NULL:
    cdef void* grown
    if size > buffer.size:
        require_room(2 * size)
        grown = realloc(buffer.data, 2 * size + 256)
        if grown == NULL:
            raise MemoryError
        buffer[0] = Buffer(grown, 2 * size + 256)
    return buffer.data


cdef int require_room(Py_ssize_t size) except -1:
    memory.require_room("The distinct n-grams", size, "Use shorter ones")
    return 0
