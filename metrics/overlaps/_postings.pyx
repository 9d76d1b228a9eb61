"""Fill in the bitmaps and lists that `Postings` has laid out."""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from knnkit._core cimport address, row_t
from knnkit.records._letters cimport Packed, Text, letter_at, packed, text_at
from knnkit.simd.integers cimport count_bits, u64v, u64v_splat
from knnkit.simd.slices cimport TILE_ROWS, TILE_WORDS, all_if

import numpy as np

WORDS_IN_TILE = TILE_WORDS

cpdef enum:
    FEW_BUCKETS = 32

cdef enum:
    BUCKET_BITS = 5  # The next bit marks a position past the end of a string.


def invert_lists(rows, postings):
    cursors = postings.offsets.copy()
    cdef Py_ssize_t* next_entry = <Py_ssize_t*>address(cursors)
    cdef const int32_t* codes = <int32_t*>address(rows.members)
    cdef const Py_ssize_t* starts = <Py_ssize_t*>address(rows.offsets)
    cdef const row_t* row_at = <row_t*>address(postings.row_at)
    cdef const int32_t* lines = <int32_t*>address(postings.lines)
    cdef uint64_t* words = <uint64_t*>address(postings.bitmaps)
    cdef int32_t* places = <int32_t*>address(postings.places)
    cdef Py_ssize_t n_rows = len(rows), n_lines = postings.bitmaps.shape[1] - 1, place
    cdef uint64_t* first_line
    cdef int32_t code
    with nogil:
        for place in range(n_rows):
            first_line = words + place // TILE_ROWS * (n_lines + 1) * TILE_WORDS
            first_line += place % TILE_ROWS // 64
            for code in codes[starts[row_at[place]]:starts[row_at[place] + 1]]:
                if lines[code] >= 0:
                    first_line[<Py_ssize_t>lines[code] * TILE_WORDS] |= 1ULL << (place & 63)
                else:
                    places[next_entry[code]] = <int32_t>place
                    next_entry[code] += 1


def invert_bits(rows, postings, Py_ssize_t start, Py_ssize_t stop):
    """Every item of rows of bits gets a bitmap, so this is a transposition."""
    cdef Py_ssize_t n_rows = len(rows), n_words = rows.members.shape[1]
    cdef Py_ssize_t n_lines = len(postings.lines), tile, word, count, line, i
    cdef const uint64_t* words = <uint64_t*>address(rows.members)
    cdef const row_t* row_at = <row_t*>address(postings.row_at)
    cdef u64v* out = <u64v*>address(postings.bitmaps)
    cdef u64v square[64]
    with nogil:
        for tile in range(start, stop):
            count = min(n_rows - tile * TILE_ROWS, <Py_ssize_t>TILE_ROWS)
            for word in range(n_words):
                if count < TILE_ROWS:
                    memset(square, 0, sizeof(square))
                for i in range(count):
                    put(square, i, words[row_at[tile * TILE_ROWS + i] * n_words + word])
                transpose(square)
                for line in range(64 * word, min(64 * word + 64, n_lines)):
                    out[tile * (n_lines + 1) + line] = square[line % 64]


def count_flags(rows):
    """`rows.sizes` for rows of bits, but quicker."""
    sizes = np.empty(len(rows), np.intp)
    cdef const uint64_t* words = <uint64_t*>address(rows.members)
    cdef Py_ssize_t* counts = <Py_ssize_t*>address(sizes)
    cdef Py_ssize_t n_rows = len(rows), n_words = rows.members.shape[1], count, row, i
    with nogil:
        for row in range(n_rows):
            count = 0
            for i in range(row * n_words, (row + 1) * n_words):
                count += count_bits(words[i])
            counts[row] = count
    return sizes


def list_letters(strings, Py_ssize_t n_positions, Py_ssize_t n_buckets):
    """(codes, offsets) of the first letters as items: a position, and a bucket for its letter."""
    cdef Packed texts = packed(strings)
    cdef Py_ssize_t n_rows = len(strings), count = 0, row, i
    codes = np.empty(min(n_rows * n_positions, len(strings.letters)), np.int32)
    offsets = np.zeros(n_rows + 1, np.intp)
    cdef int32_t* coded = <int32_t*>address(codes)
    cdef Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Text text
    with nogil:
        for row in range(n_rows):
            text = text_at(&texts, row)
            for i in range(min(text.length, n_positions)):
                coded[count + i] = <int32_t>(i * n_buckets + (letter_at(text, i) & n_buckets - 1))
            count = starts[row + 1] = count + min(text.length, n_positions)
    return codes[:count], offsets


def find_letters(strings, Py_ssize_t n_positions):
    """Whether each item of `list_letters` with few buckets occurs."""
    occurring = np.zeros(n_positions, "<u4")
    cdef uint32_t* occurs = <uint32_t*>address(occurring)
    cdef Packed texts = packed(strings)
    cdef Py_ssize_t n_rows = len(strings), row, i
    cdef Text text
    with nogil:
        for row in range(n_rows):
            text = text_at(&texts, row)
            for i in range(min(text.length, n_positions)):
                occurs[i] |= 1U << letter_at(text, i) % FEW_BUCKETS
    return np.unpackbits(occurring.view(np.uint8), bitorder="little").view(bool)


def invert_letters(strings, postings, Py_ssize_t start, Py_ssize_t stop):
    """Transpose the buckets of eight positions at a time, and match their bits with each one's."""
    cdef Packed texts = packed(strings)
    cdef Py_ssize_t n_rows = len(strings), n_positions = len(postings.lines) // FEW_BUCKETS
    cdef Py_ssize_t n_lines = postings.bitmaps.shape[1] - 1, tile, word, position, i
    cdef const row_t* row_at = <row_t*>address(postings.row_at)
    cdef const int32_t* lines = <int32_t*>address(postings.lines)
    cdef u64v* out = <u64v*>address(postings.bitmaps)
    cdef Text tile_texts[TILE_ROWS]
    cdef u64v square[64]
    with nogil:
        for tile in range(start, stop):
            for i in range(TILE_ROWS):
                tile_texts[i] = text_at(&texts, row_at[min(tile * TILE_ROWS + i, n_rows - 1)])
                tile_texts[i].length *= tile * TILE_ROWS + i < n_rows
            for word in range((n_positions + 7) // 8):
                for i in range(TILE_ROWS):
                    put(square, i, eight_buckets(tile_texts[i], 8 * word))
                transpose(square)
                for position in range(8 * word, min(8 * word + 8, n_positions)):
                    match_buckets(
                        square + position % 8 * 8,
                        lines + position * FEW_BUCKETS,
                        out + tile * (n_lines + 1),
                    )


cdef inline uint64_t eight_buckets(Text text, Py_ssize_t start) noexcept nogil:
    cdef uint64_t buckets = 0x2020202020202020ULL
    cdef Py_ssize_t i
    if text.width == 1 and start + 8 <= text.length:
        memcpy(&buckets, text.letters + start, 8)
        return buckets & 0x1F1F1F1F1F1F1F1FULL
    for i in range(min(start + 8, text.length) - 1, start - 1, -1):
        buckets = buckets << 8 | letter_at(text, i) % FEW_BUCKETS
    return buckets


cdef inline void match_buckets(const u64v* bits, const int32_t* lines, u64v* tile) noexcept nogil:
    cdef Py_ssize_t bucket, bit
    cdef u64v differing
    for bucket in range(FEW_BUCKETS):
        if lines[bucket] >= 0:
            differing = bits[BUCKET_BITS]
            for bit in range(BUCKET_BITS):
                differing |= bits[bit] ^ all_if(bucket >> bit & 1)
            tile[lines[bucket]] = ~differing


cdef inline void put(u64v* square, size_t row, uint64_t word) noexcept nogil:
    """Each lane of the square has a word from each of 64 rows."""
    (<uint64_t*>square)[row % 64 * TILE_WORDS + row // 64] = word


cdef inline void transpose(u64v* square) noexcept nogil:
    """Swap the off-diagonal quarters of each lane's square, then of its quarters, and so on."""
    cdef u64v low_halves = u64v_splat(0xFFFFFFFFULL), swapped
    cdef int step, side, block, i
    for step in range(6):
        side = 32 >> step
        for block in range(1 << step):
            for i in range(2 * side * block, 2 * side * block + side):
                swapped = (square[i] >> side ^ square[i + side]) & low_halves
                square[i] ^= swapped << side
                square[i + side] ^= swapped
        low_halves ^= low_halves << side // 2
