"""Fill in the bitmaps and lists that `Postings` has laid out."""

from libc.stdint cimport int32_t, uint64_t

from knnkit._core cimport address, row_t


def invert_lists(rows, postings):
    cursors = postings.offsets.copy()
    cdef Py_ssize_t* next_entry = <Py_ssize_t*>address(cursors)
    cdef const int32_t* codes = <int32_t*>address(rows.members)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(rows.offsets)
    cdef const row_t* row_at = <row_t*>address(postings.row_at)
    cdef const int32_t* lines = <int32_t*>address(postings.lines)
    cdef uint64_t* bitmaps = <uint64_t*>address(postings.bitmaps)
    cdef int32_t* places = <int32_t*>address(postings.places)
    cdef Py_ssize_t n_lines = postings.bitmaps.shape[1], n_words = postings.bitmaps.shape[2]
    cdef Py_ssize_t n_rows = len(rows), place
    cdef uint64_t* first_line
    cdef int32_t code
    with nogil:
        for place in range(n_rows):
            first_line = bitmaps + word_at(place >> 6, n_lines, n_words)
            for code in codes[starts[row_at[place]]:starts[row_at[place] + 1]]:
                if lines[code] >= 0:
                    first_line[lines[code] * n_words] |= 1ULL << (place & 63)
                else:
                    places[next_entry[code]] = <int32_t>place
                    next_entry[code] += 1


def invert_bits(rows, postings):
    """Every item of rows of bits gets a bitmap, so this is a transposition."""
    cdef const uint64_t* words = <uint64_t*>address(rows.members)
    cdef const row_t* row_at = <row_t*>address(postings.row_at)
    cdef uint64_t* bitmaps = <uint64_t*>address(postings.bitmaps)
    cdef Py_ssize_t n_rows = len(rows), row_words = rows.members.shape[1]
    cdef Py_ssize_t n_lines = postings.bitmaps.shape[1], n_words = postings.bitmaps.shape[2]
    cdef Py_ssize_t across, down, place, i
    cdef uint64_t* first_line
    cdef uint64_t square[64]
    with nogil:
        for down in range((n_rows + 63) // 64):
            first_line = bitmaps + word_at(down, n_lines, n_words)
            for across in range(row_words):
                for i in range(64):
                    place = 64 * down + i
                    square[i] = words[row_at[place] * row_words + across] if place < n_rows else 0
                transpose(square)
                for i in range(min(64, n_lines - 64 * across)):
                    first_line[(64 * across + i) * n_words] = square[i]


cdef inline Py_ssize_t word_at(
    Py_ssize_t word, Py_ssize_t n_lines, Py_ssize_t strip_words
) noexcept nogil:
    return word // strip_words * n_lines * strip_words + word % strip_words


cdef inline void transpose(uint64_t* square) noexcept nogil:
    """Swap the off-diagonal quarters of the square, then of its quarters, and so on."""
    cdef uint64_t low_halves = 0xFFFFFFFFULL, swapped
    cdef int step, side, block, i
    for step in range(6):
        side = 32 >> step
        for block in range(1 << step):
            for i in range(2 * side * block, 2 * side * block + side):
                swapped = (square[i] >> side ^ square[i + side]) & low_halves
                square[i] ^= swapped << side
                square[i + side] ^= swapped
        low_halves ^= low_halves << side // 2
