# Stored strings as tiles of bitmaps.
#
# Rows are sorted by length and first letters, and a tile holds a vector's worth of them, one row
# to a bit. A line is one bitmap for each position. A tile has a line for "has a letter here", one
# for each common letter, and one for each bit of the letters' codes, from which the line of a
# rare letter is worked out when a query needs it.

from libc.stdint cimport int32_t, int64_t, uint64_t

from knnkit._core cimport Index, address, row_t
from knnkit.records._letters cimport Packed, Text, letter_at, packed, text_at
from knnkit.simd.integers cimport u64v
from knnkit.simd.slices cimport TILE_ROWS, TILE_WORDS, all_if

import numpy as np

from knnkit.simd import aligned_zeros


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* p)

cdef enum:
    LONGEST = 8192  # Longer strings are screened by their length alone.
    # With fewer rows than this in a tile, RapidFuzz is quicker on each than a screen on all.
    FEWEST_ROWS = 12
    MOST_COMMON_LETTERS = 28
    MOST_CODE_BITS = 21  # Enough for all of Unicode.
    ROWS_AHEAD = 16
    ROW_BITS = 31  # A sort key is the length, two first letters and the row number.
    LETTER_BITS = 6
    LENGTH_SHIFT = ROW_BITS + 2 * LETTER_BITS

cdef struct Tile:
    u64v* rows  # The bitmap of the places that are taken.
    u64v* lines  # NULL where the screen does not pay.
    const row_t* order  # The row at each place.
    const int32_t* lengths  # Good only if the tile has lines.
    Py_ssize_t first  # Where its rows start in the sorted order.
    Py_ssize_t count
    Py_ssize_t shortest
    Py_ssize_t longest


cdef class Tiles(Index):
    cdef object owners, codes_of_letters, tile_keys
    cdef Py_ssize_t n_common, n_code_bits, n_tiles, longest_screened
    cdef double rows_per_letter  # The rows, beyond FEWEST_ROWS, that a longer tile needs to pay.
    cdef Packed rows
    cdef const row_t* order
    cdef Tile* tiles

    def __init__(self, rows, double cost_per_cell):
        self.rows = packed(rows)
        cdef double cells = (len(rows.letters) / <double>len(rows)) ** 2
        super().__init__(len(rows), 3000 + len(rows) * (20 + cells * cost_per_cell) / TILE_ROWS)
        self.learn_codes(rows)
        keys = self.sorted_keys(rows)
        order = (keys & (1LL << ROW_BITS) - 1).astype(np.int32)
        lengths = (keys >> LENGTH_SHIFT).astype(np.int32)
        self.order = <row_t*>address(order)
        starts = self.cut_tiles()
        self.n_tiles, self.tile_keys = len(starts) - 1, keys[starts[1:len(starts) - 1]]
        self.splits_rows = self.n_tiles >= 4
        tiles = np.zeros(self.n_tiles * sizeof(Tile), np.uint8)
        self.tiles = <Tile*>address(tiles)
        self.owners = rows, order, lengths, tiles, self.fill_tiles(starts, lengths)

    cdef inline const u64v* code_bits(self, const Tile* tile) noexcept nogil:
        return tile.lines + (1 + self.n_common) * tile.longest

    cdef inline const u64v* matches(
        self, const Tile* tile, int32_t code, Py_ssize_t start, Py_ssize_t stop, u64v* spare
    ) noexcept nogil:
        """The line of the rows that have a letter, good from position `start` up to `stop`."""
        if 0 < code <= self.n_common:
            return tile.lines + code * tile.longest
        cdef const u64v* bits = self.code_bits(tile)
        cdef u64v flips[MOST_CODE_BITS]
        cdef u64v equal
        cdef Py_ssize_t n = tile.longest, n_bits = self.n_code_bits, bit, position
        for bit in range(n_bits):
            flips[bit] = all_if(~code >> bit & 1)
        for position in range(start, stop):
            equal = all_if(code)
            for bit in range(n_bits):
                equal = equal & (bits[bit * n + position] ^ flips[bit])
            spare[position] = equal
        return spare

    cdef int learn_codes(self, rows) except -1:
        """Number the letters from 1, the most frequent first."""
        # One more than the largest letter, where the letters beyond it are clipped to.
        counts = np.zeros(int(rows.letters.max(initial=0)) + 2, np.intp)
        cdef Py_ssize_t* count = <Py_ssize_t*>address(counts)
        cdef Text everything = Text(self.rows.letters, len(rows.letters), self.rows.width)
        cdef Py_ssize_t i
        with nogil:
            for i in range(everything.length):
                count[letter_at(everything, i)] += 1
        letters = np.flatnonzero(counts)
        letters = letters[np.argsort(-counts[letters])]
        self.codes_of_letters = np.zeros(len(counts), np.int32)
        self.codes_of_letters[letters] = np.arange(1, len(letters) + 1)
        self.n_common = np.count_nonzero(
            counts[letters[:MOST_COMMON_LETTERS]] * 500 > everything.length
        )
        self.n_code_bits = len(letters).bit_length()
        return 0

    cdef object sorted_keys(self, strings):
        keys = np.empty(len(strings), np.int64)
        cdef int64_t* key = <int64_t*>address(keys)
        cdef Packed texts = packed(strings)
        cdef Text text
        cdef Py_ssize_t row, i
        for row in range(len(strings)):
            text = text_at(&texts, row)
            key[row] = min(text.length, (1LL << 63 - LENGTH_SHIFT) - 1)
            for i in range(2):
                key[row] <<= LETTER_BITS
                key[row] |= letter_at(text, i) % (1 << LETTER_BITS) if i < text.length else 0
            key[row] = key[row] << ROW_BITS | row
        keys.sort()
        return keys

    cdef inline Text sorted_row(self, Py_ssize_t place) noexcept nogil:
        return text_at(&self.rows, self.order[place])

    cdef list cut_tiles(self):
        """Where each tile starts, and the last one ends.

        A tile costs as much as its longest row. So they are filled from the long end, rows of
        very different lengths are kept apart, and a few outliers have a tile to themselves.
        """
        cdef Py_ssize_t stop = self.n_rows, start, longest, shortest
        stops = [stop]
        while stop:
            longest = self.sorted_row(stop - 1).length
            shortest = longest // 2 - 4
            if self.sorted_row(max(stop - FEWEST_ROWS, 0)).length >= shortest:
                shortest = longest // 6 - 4
            start = max(stop - TILE_ROWS, 0)
            while self.sorted_row(start).length < shortest:
                start += 1
            stops.append(start)
            stop = start
        return stops[::-1]

    cdef object fill_tiles(self, list starts, lengths):
        cdef Py_ssize_t n_lines = 1 + self.n_common + self.n_code_bits, size = 0
        cdef Py_ssize_t number, stop, place
        cdef Tile* tile
        places = []
        for number in range(self.n_tiles):
            tile, stop = self.tiles + number, starts[number + 1]
            tile.first, tile.count = starts[number], stop - starts[number]
            tile.order = self.order + tile.first
            tile.lengths = <int32_t*>address(lengths) + tile.first
            tile.shortest = self.sorted_row(tile.first).length
            tile.longest = self.sorted_row(stop - 1).length
            if tile.longest > LONGEST:  # Keys do not tell the very longest apart.
                for place in range(tile.first, stop):
                    tile.shortest = min(tile.shortest, self.sorted_row(place).length)
                    tile.longest = max(tile.longest, self.sorted_row(place).length)
            fewest = FEWEST_ROWS + int(self.rows_per_letter * tile.longest)
            pays = tile.count >= fewest and 0 < tile.longest <= LONGEST
            places.append((size, pays))
            size += 1 + pays * n_lines * tile.longest
        bitmaps = aligned_zeros(size * TILE_WORDS, np.uint64)
        cdef u64v* room = <u64v*>address(bitmaps)
        cdef const int32_t* codes = <int32_t*>address(self.codes_of_letters)
        for number, (size, pays) in enumerate(places):
            tile = self.tiles + number
            tile.rows = room + size
            if pays:
                tile.lines = tile.rows + 1
                self.longest_screened = tile.longest
            self.fill_tile(tile, codes)
        return bitmaps

    cdef void fill_tile(self, Tile* tile, const int32_t* codes) noexcept nogil:
        cdef Py_ssize_t n = tile.longest, place, position, bit, code
        cdef uint64_t* words
        cdef uint64_t mark
        cdef Text text
        for place in range(tile.count):
            mark = 1ULL << place % 64
            (<uint64_t*>tile.rows)[place // 64] |= mark
            if tile.lines == NULL:
                continue
            # Sorted rows lie all over memory: fetch a later one's offset, and then its letters.
            if tile.first + place + 2 * ROWS_AHEAD < self.n_rows:
                prefetch(self.rows.offsets + self.order[tile.first + place + 2 * ROWS_AHEAD])
                prefetch(self.sorted_row(tile.first + place + ROWS_AHEAD).letters)
            text, words = self.sorted_row(tile.first + place), <uint64_t*>tile.lines + place // 64
            for position in range(text.length):
                code = codes[letter_at(text, position)]
                if code <= self.n_common:
                    words[(code * n + position) * TILE_WORDS] |= mark
                    continue
                for bit in range(self.n_code_bits):
                    words[((1 + self.n_common + bit) * n + position) * TILE_WORDS] |= (
                        mark * (code >> bit & 1)
                    )
        if tile.lines == NULL:
            return
        cdef u64v* bits = <u64v*>self.code_bits(tile)
        for bit in range(self.n_code_bits):
            for code in range(1, self.n_common + 1):
                if code >> bit & 1:
                    merge_line(bits + bit * n, tile.lines + code * n, n)
            merge_line(tile.lines, bits + bit * n, n)  # No letter's code is 0.


cdef inline void merge_line(u64v* line, const u64v* other, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t position
    for position in range(length):
        line[position] = line[position] | other[position]
