# Stored strings as tiles of bitmaps, and the order in which a batch of queries visits them.
#
# Rows are sorted by length and first letters, and a tile holds a vector's worth of them, one row
# to a bit. A line is one bitmap for each position. A tile has a line for "has a letter here", one
# for each common letter, and one for each bit of the letters' codes, from which the line of a
# rare letter is worked out when a query needs it.

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from knnkit._core cimport Collector, Hit, Index, Scorer, address, bound, row_t
from knnkit._rising cimport list_if_wanted, offer_rising
from knnkit.records._letters cimport Packed, Text, letter_at, packed, text_at
from knnkit.simd.floats cimport (
    F32_LANES,
    F64_LANES,
    f32v,
    f32v_not_above_bits,
    f32v_splat,
    f64v_load,
)
from knnkit.simd.integers cimport u64v, u64v_any, u64v_load
from knnkit.simd.lanes cimport lanes_from_doubles
from knnkit.simd.slices cimport (
    GROUP,
    MOST_PLANES,
    TILE_ROWS,
    TILE_WORDS,
    all_if,
    list_places,
    offer_marked,
)

import numpy as np

from knnkit.simd import aligned_zeros


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* p)

cdef enum:
    LONGEST = 8192  # Longer strings are screened by their length alone.
    # With fewer rows than this in a tile, RapidFuzz is quicker on each than a screen on all.
    FEWEST_ROWS = 12
    SHORT = 64  # Letters. RapidFuzz scores a longer query several times more slowly.
    MOST_COMMON_LETTERS = 28
    MOST_CODE_BITS = 21  # Enough for all of Unicode.
    STRIP = 4  # The query's letters that one pass over a tile handles, to hide latency.
    QUERIES_AT_ONCE = 32  # These visit each tile while it is in the cache.
    ROWS_AHEAD = 16
    ROW_BITS = 31  # A sort key is the length, two first letters and the row number.
    LETTER_BITS = 6
    LENGTH_SHIFT = ROW_BITS + 2 * LETTER_BITS

cdef double MARGIN = 1e-12  # Far more than the rounding of any formula for a distance.

cdef struct Tile:
    u64v* rows  # The bitmap of the places that are taken.
    u64v* lines  # NULL where the screen does not pay.
    const row_t* order  # The row at each place.
    const int32_t* lengths  # Good only if the tile has lines.
    Py_ssize_t first  # Where its rows start in the sorted order.
    Py_ssize_t count
    Py_ssize_t shortest
    Py_ssize_t longest

cdef struct Query:
    const int32_t* codes  # 0 for a letter that no row has.
    Py_ssize_t length
    Py_ssize_t number
    Py_ssize_t home  # The tile that it would be sorted into.


cdef class Screen(Index):
    """A subclass defines `measure`, may find rows sooner in `visit`, and sizes their scratch."""

    cdef object owners, codes_of_letters, tile_keys
    cdef Py_ssize_t n_common, n_code_bits, n_tiles, longest_screened, n_scratch_lines
    cdef double rows_per_letter  # The rows, beyond FEWEST_ROWS, that a longer tile needs to pay.
    cdef Packed rows
    cdef const row_t* order
    cdef Tile* tiles

    def __init__(self, rows, Py_ssize_t n_scratch_lines, double cost_per_cell):
        self.rows, self.n_scratch_lines = packed(rows), n_scratch_lines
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

    cdef int visit(
        self,
        const Tile* tile,
        const Query* query,
        u64v* scratch,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        """Offer the rows of the tile that the query may want."""
        cdef double distances[TILE_ROWS]
        if not screens(tile, query):
            return offer_marked(tile.rows[0], tile.order, 0, scorer, collector, query.number)
        self.measure(tile, query, scratch, distances)
        return self.offer_measured(tile, query, tile.rows[0], distances, scorer, collector)

    cdef void measure(
        self, const Tile* tile, const Query* query, u64v* scratch, double* distances
    ) noexcept nogil:
        """Write the distance, or a lower bound, at each place of a tile that `screens` accepts."""

    cdef int offer_measured(
        self,
        const Tile* tile,
        const Query* query,
        u64v rows,
        const double* distances,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        cdef int32_t places[TILE_ROWS]
        cdef Hit bounds[TILE_ROWS]
        cdef Py_ssize_t count = 0, i
        cdef row_t row
        rows = rows & within(distances, tile.count, bound(collector, query.number) + MARGIN)
        for i in range(list_places(rows, places)):
            row = tile.order[places[i]]
            count = list_if_wanted(
                bounds, count, row, loosened(distances[places[i]]), collector, query.number
            )
        return offer_rising(bounds, count, scorer, collector, query.number)

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        cdef Batch batch = Batch(self, queries)
        cdef Py_ssize_t start = 0, count
        with nogil:
            while start < batch.count:
                count = min(batch.count - start, <Py_ssize_t>QUERIES_AT_ONCE)
                self.visit_all(
                    batch.queries + start, count, part, n_parts, batch.scratch, scorer, collector
                )
                start += count

    def bound_all(self, queries, matrix):
        write_all[float](self, queries, <Scorer>None, <float*>address(matrix), matrix.shape[1])
        return True

    def fill(self, queries, Scorer scorer, matrix):
        """For a screen that measures the distances themselves."""
        write_all[double](self, queries, scorer, <double*>address(matrix), matrix.shape[1])

    cdef int visit_all(
        self,
        const Query* queries,
        Py_ssize_t count,
        int part,
        int n_parts,
        u64v* scratch,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        """Each query's home first, then outwards by length, so that bounds fall early."""
        cdef const Query* middle = queries + count // 2
        cdef Py_ssize_t below = middle.home, above = middle.home + 1, number, i
        for i in range(count):
            if queries[i].home % n_parts == part:
                self.visit(self.tiles + queries[i].home, queries + i, scratch, scorer, collector)
        while below >= 0 or above < self.n_tiles:
            if above == self.n_tiles or below >= 0 and (
                middle.length - self.tiles[below].longest
                <= self.tiles[above].shortest - middle.length
            ):
                number, below = below, below - 1
            else:
                number, above = above, above + 1
            if number % n_parts == part:
                for i in range(count):
                    if number != queries[i].home:
                        self.visit(self.tiles + number, queries + i, scratch, scorer, collector)
        return 0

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
        """Where each tile starts. A few rows are left out rather than pad a tile to twice its size.

        A tile costs as much as its longest row, so the one that is not full holds the shortest.
        """
        cdef Py_ssize_t stop = self.n_rows, start, too_short
        stops = [stop]
        while stop:
            start, too_short = max(stop - FEWEST_ROWS, 0), self.sorted_row(stop - 1).length // 2 - 4
            if self.sorted_row(start).length >= too_short:
                start = max(stop - TILE_ROWS, 0)
            else:
                while self.sorted_row(start).length < too_short:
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


cdef class Batch:
    """Queries in the order of the stored rows, and scratch for one thread to screen them in."""

    cdef object owners
    cdef Py_ssize_t count
    cdef Query* queries
    cdef u64v* scratch

    def __init__(self, Screen screen, queries):
        self.count = len(queries)
        keys = screen.sorted_keys(queries)
        homes = screen.tile_keys.searchsorted(keys)
        codes = screen.codes_of_letters.take(queries.letters, mode="clip")
        listed = np.empty(self.count * sizeof(Query), np.uint8)
        self.queries = <Query*>address(listed)
        cdef const int64_t* key = <int64_t*>address(keys)
        cdef const Py_ssize_t* home = <Py_ssize_t*>address(homes)
        cdef const int32_t* first_code = <int32_t*>address(codes)
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>address(queries.offsets)
        cdef Py_ssize_t i, number, length, longest = screen.longest_screened
        for i in range(self.count):
            number = key[i] & (1LL << ROW_BITS) - 1
            length = offsets[number + 1] - offsets[number]
            self.queries[i] = Query(first_code + offsets[number], length, number, home[i])
            longest = max(longest, min(length, <Py_ssize_t>LONGEST))
        room = aligned_zeros(screen.n_scratch_lines * (longest + GROUP) * TILE_WORDS, np.uint64)
        self.scratch = <u64v*>address(room)
        self.owners = codes, listed, room


cdef int write_all(
    Screen screen, queries, Scorer scorer, floating* matrix, Py_ssize_t width
) except -1:
    """Rows that are not screened get the scorer's distance, or 0 if there is no scorer."""
    cdef Batch batch = Batch(screen, queries)
    cdef double distances[TILE_ROWS]
    cdef Py_ssize_t start = 0, stop, number, i, place
    cdef const Tile* tile
    cdef const Query* query
    cdef floating* line
    with nogil:
        while start < batch.count:
            # The cache is better spent on the matrix for short strings, and on a tile for long.
            stop = min(start + 1 + batch.queries[start].length // 4, batch.count)
            for number in range(screen.n_tiles):
                tile = screen.tiles + number
                for i in range(start, stop):
                    query = batch.queries + i
                    if screens(tile, query):
                        screen.measure(tile, query, batch.scratch, distances)
                    else:
                        score_each(scorer, query.number, tile.order, tile.count, distances)
                    line = matrix + query.number * width
                    for place in range(tile.count):
                        line[tile.order[place]] = distances[place]
            start = stop
    return 0


cdef inline int score_each(
    Scorer scorer, Py_ssize_t query, const row_t* rows, Py_ssize_t count, double* distances
) except -1 nogil:
    cdef Py_ssize_t i
    if scorer is None:
        memset(distances, 0, count * sizeof(double))
        return 0
    scorer.prepare(query)
    for i in range(count):
        scorer.score(rows + i, 1, INFINITY, distances + i)
    return 0


cdef inline u64v within(const double* distances, Py_ssize_t count, double reach) noexcept nogil:
    """The places at no more than this distance, and any that float32 cannot tell from those."""
    cdef uint64_t words[TILE_WORDS]
    cdef Py_ssize_t i = 0
    cdef f32v some
    memset(words, 0, sizeof(words))
    while i < count:
        some = lanes_from_doubles(f64v_load(distances + i), f64v_load(distances + i + F64_LANES))
        words[i // 64] |= <uint64_t>f32v_not_above_bits(some, f32v_splat(reach)) << i % 64
        i += F32_LANES
    return u64v_load(words)


cdef inline double loosened(double distance) noexcept nogil:
    """A bound on a distance that the scorer may round otherwise. Both make exactly 1 of nothing."""
    return distance if distance == 1 else max(distance - MARGIN, 0)


cdef inline int32_t unless_zero(int32_t divisor) noexcept nogil:
    """Or else 1. With `max`, GCC would branch round the division and make no vector code."""
    return divisor | (divisor == 0)


cdef inline bint screens(const Tile* tile, const Query* query) noexcept nogil:
    return tile.lines != NULL and query.length <= LONGEST


cdef inline void merge_line(u64v* line, const u64v* other, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t position
    for position in range(length):
        line[position] = line[position] | other[position]
