"""Search sets by the weight that each row shares with the query.

The totals are bit-sliced: plane b holds bit b of every row's total, so one vector operation adds
or compares the totals of a tile of rows, as many as a vector has bits. Rounded weights are at
least the true ones, so a total is never less than the weight that is really shared.
"""

cimport cython
from libc.math cimport ceil, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from knnkit._core cimport (
    BLOCK_ROWS,
    Collector,
    Index,
    Scorer,
    address,
    bound,
    offer,
    row_t,
    wants,
)
from knnkit.simd.bits cimport U64_LANES, u64v_nonzero_bytes
from knnkit.simd.integers cimport (
    count_bits,
    lowest_bit,
    u64v,
    u64v_load,
    u64v_majority,
    u64v_odd,
    u64v_splat,
    u64v_store,
)

import numpy as np

cdef enum:
    STRIP_WORDS = 64  # Bitmaps are added this much at a time, so that the planes stay in cache.
    MOST_PLANES = 64
    FEW_ROWS = 4  # So few cost less to score than to rank by their totals.

cdef double MARGIN = 1e-9  # Dwarfs the rounding of distances and masses.

cdef struct Term:
    const uint64_t* bitmap
    int plane

cdef struct Masses:
    double least
    double most


cdef class OverlapIndex(Index):
    """An inverted index. A subclass says what overlap its distance needs."""

    cdef object owners
    cdef Py_ssize_t n_items, n_words, n_strips, n_empty
    cdef uint64_t heaviest
    cdef const double* weights
    cdef const int32_t* rounded
    cdef const int32_t* lines
    cdef const uint64_t* bitmaps
    cdef const Py_ssize_t* offsets
    cdef const int32_t* places
    cdef const row_t* row_at
    cdef const int32_t* place_of
    cdef const Masses* tiles
    cdef const Masses* strips

    def __init__(self, postings):
        n_rows = len(postings.row_at)
        super().__init__(n_rows, 1500 + (10 + postings.mean_size) * (10 + n_rows / 500))
        self.splits_rows = False
        tiles = postings.mass_ranges(64 * U64_LANES)
        strips = postings.mass_ranges(64 * STRIP_WORDS)
        self.owners = postings, tiles, strips
        self.tiles, self.strips = <Masses*>address(tiles), <Masses*>address(strips)
        self.n_items, self.n_words = len(postings.lines), postings.bitmaps.shape[1]
        self.n_strips, self.n_empty = len(strips), postings.n_empty
        self.heaviest = postings.rounded.max()
        self.weights = <double*>address(postings.weights)
        self.rounded = <int32_t*>address(postings.rounded)
        self.lines = <int32_t*>address(postings.lines)
        self.bitmaps = <uint64_t*>address(postings.bitmaps)
        self.offsets = <Py_ssize_t*>address(postings.offsets)
        self.places = <int32_t*>address(postings.places)
        self.row_at = <row_t*>address(postings.row_at)
        self.place_of = <int32_t*>address(postings.place_of)

    cdef double least_shared(self, double similarity, double query, double row) noexcept nogil:
        """The weight that a row of at least this mass must share to reach 1 - distance."""
        return 0

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        queries = queries.listed
        cdef const int32_t* codes = <int32_t*>address(queries.members)
        cdef const Py_ssize_t* starts = <Py_ssize_t*>address(queries.offsets)
        cdef Py_ssize_t query, longest = 0
        for query in range(collector.n_queries):
            longest = max(longest, starts[query + 1] - starts[query])
        cdef Probe probe = Probe(self, scorer, collector, longest)
        with nogil:
            for query in range(collector.n_queries):
                probe.search(query, codes + starts[query], starts[query + 1] - starts[query])


@cython.final
cdef class CountIndex(OverlapIndex):
    cdef double shared_weight

    def __init__(self, postings, double shared_weight):
        super().__init__(postings)
        self.shared_weight = shared_weight

    cdef double least_shared(self, double similarity, double query, double row) noexcept nogil:
        # Solve w shared / (query + row + (w - 2) shared) >= similarity; then with row >= shared.
        cdef double slope = self.shared_weight + similarity * (2 - self.shared_weight)
        return similarity * max((query + row) / slope, query / (slope - similarity))


@cython.final
cdef class CosineIndex(OverlapIndex):
    cdef double least_shared(self, double similarity, double query, double row) noexcept nogil:
        # shared / sqrt(query * row) >= similarity, and the row weighs at least what is shared.
        return similarity * max(sqrt(query * row), similarity * query)


@cython.final
cdef class Probe:
    """One thread's scratch, and the query that it is working on."""

    cdef OverlapIndex index
    cdef Scorer scorer
    cdef Collector collector
    cdef object room
    cdef Py_ssize_t query, n_words, n_terms
    cdef double mass
    cdef uint64_t largest_total
    cdef int n_planes
    cdef Term* terms
    cdef uint64_t* planes  # Lines of n_words, all zero between queries.
    cdef uint64_t* carries  # A strip of zeros, one for a carry in passing, and one for each plane.

    def __init__(self, OverlapIndex index, Scorer scorer, Collector collector, Py_ssize_t longest):
        self.index, self.scorer, self.collector = index, scorer, collector
        self.n_words = index.n_words
        cdef Py_ssize_t n_planes = bit_length(longest * index.heaviest) + 1
        cdef Py_ssize_t n_terms = longest * bit_length(index.heaviest)
        cdef Py_ssize_t n_carries = (n_planes + 2) * STRIP_WORDS
        self.room = np.zeros(U64_LANES + n_carries + n_planes * self.n_words + 2 * n_terms, "u8")
        self.carries = <uint64_t*>address(self.room)
        self.carries += -<size_t>self.carries // 8 % U64_LANES
        self.planes = self.carries + n_carries
        self.terms = <Term*>(self.planes + n_planes * self.n_words)

    cdef int search(self, Py_ssize_t query, const int32_t* codes, Py_ssize_t size) except -1 nogil:
        self.query = query
        self.scorer.prepare(query)
        self.read_query(codes, size)
        # Near rows tend to have a similar mass, so strips are taken from the query's outwards.
        cdef Py_ssize_t n_strips = self.index.n_strips, home = 0, step
        while home < n_strips - 1 and self.index.strips[home].most < self.mass:
            home += 1
        for step in range(max(home + 1, n_strips - home - 1)):
            if step <= home:
                self.search_strip(home - step)
            if home + 1 + step < n_strips:
                self.search_strip(home + 1 + step)
        self.offer_unrelated(self.index.n_empty if size == 0 else 0)
        memset(self.planes, 0, 8 * self.n_planes * self.n_words)
        return 0

    cdef void read_query(self, const int32_t* codes, Py_ssize_t size) noexcept nogil:
        """Add the rare items to the totals, and list the bitmaps of the common ones."""
        self.mass = self.largest_total = self.n_terms = 0
        cdef uint64_t weight
        cdef int32_t code
        for code in codes[:size]:
            self.mass += self.index.weights[min(code, self.index.n_items)]
            weight = self.index.rounded[code] if code < self.index.n_items else 0
            self.largest_total += weight
            while weight:
                if self.index.lines[code] < 0:
                    self.add_list(code, lowest_bit(weight))
                else:
                    self.terms[self.n_terms] = Term(
                        self.index.bitmaps + self.index.lines[code] * self.n_words,
                        lowest_bit(weight),
                    )
                    self.n_terms += 1
                weight &= weight - 1
        self.n_planes = bit_length(self.largest_total)

    cdef inline void add_list(self, int32_t code, int plane) noexcept nogil:
        cdef Py_ssize_t n_words = self.n_words
        cdef uint64_t* first = self.planes + plane * n_words
        cdef uint64_t* word
        cdef uint64_t bit
        cdef int32_t place
        for place in self.index.places[self.index.offsets[code]:self.index.offsets[code + 1]]:
            word, bit = first + (place >> 6), 1ULL << (place & 63)
            while word[0] & bit:
                word[0] ^= bit
                word += n_words
            word[0] |= bit

    cdef inline uint64_t needed(self, Masses rows) noexcept nogil:
        """The least total of a wanted row that shares something; above any total if none can."""
        cdef double similarity = max(1 - bound(self.collector, self.query) - MARGIN, 0)
        cdef double shared = self.index.least_shared(similarity, self.mass, rows.least)
        return self.largest_total + 1 if shared > rows.most else <uint64_t>max(ceil(shared), 1)

    cdef int search_strip(self, Py_ssize_t strip) except -1 nogil:
        cdef uint64_t needed = self.needed(self.index.strips[strip])
        if needed > self.largest_total:
            return 0
        cdef Py_ssize_t start = strip * STRIP_WORDS, tile
        cdef Py_ssize_t stop = min(start + STRIP_WORDS, self.n_words)
        self.add_bitmaps(start, stop - start)
        for tile in range(start // U64_LANES, stop // U64_LANES):
            if u64v_nonzero_bytes(self.at_least(tile, needed)):
                self.search_tile(tile)
        return 0

    cdef void add_bitmaps(self, Py_ssize_t start, Py_ssize_t n_words) noexcept nogil:
        """Carry-save addition: a bitmap waits at its plane until there is a second to add."""
        cdef const uint64_t* waiting[MOST_PLANES]
        cdef const uint64_t* bitmap
        cdef uint64_t* planes = self.planes + start
        cdef uint64_t* zeros = self.carries
        cdef uint64_t* carry
        cdef Py_ssize_t i, plane
        for plane in range(self.n_planes + 1):
            waiting[plane] = NULL
        for i in range(self.n_terms + self.n_planes):
            if i < self.n_terms:
                bitmap, plane = self.terms[i].bitmap + start, self.terms[i].plane
            else:
                bitmap, plane = zeros, i - self.n_terms
            while waiting[plane]:
                carry = self.carries + (1 if waiting[plane + 1] else plane + 2) * STRIP_WORDS
                add_two(planes + plane * self.n_words, waiting[plane], bitmap, carry, n_words)
                waiting[plane] = NULL
                bitmap, plane = carry, plane + 1
            waiting[plane] = bitmap

    cdef inline u64v totals(self, Py_ssize_t tile, int plane) noexcept nogil:
        return u64v_load(self.planes + plane * self.n_words + tile * U64_LANES)

    cdef inline u64v at_least(self, Py_ssize_t tile, uint64_t total) noexcept nogil:
        """The rows whose totals reach this: those where adding its complement and 1 overflows."""
        cdef u64v carry = u64v_splat(-1)
        cdef int plane
        for plane in range(self.n_planes):
            carry = u64v_majority(
                carry, self.totals(tile, plane), u64v_splat((total >> plane & 1) - 1)
            )
        return carry

    cdef int search_tile(self, Py_ssize_t tile) except -1 nogil:
        """Offer the rows with the highest totals first: they may rule out the others."""
        cdef u64v left = u64v_splat(-1), best, higher
        cdef uint64_t needed
        cdef int plane
        while u64v_nonzero_bytes(left):
            needed = self.needed(self.index.tiles[tile])
            if needed > self.largest_total:
                break
            best = left = left & self.at_least(tile, needed)
            for plane in range(self.n_planes - 1, -1, -1):
                if count_bits(u64v_nonzero_bytes(best)) <= FEW_ROWS:
                    break
                higher = best & self.totals(tile, plane)
                best = higher if u64v_nonzero_bytes(higher) else best
            self.offer_rows(tile, best)
            left ^= best
        return 0

    cdef inline int offer_rows(self, Py_ssize_t tile, u64v chosen) except -1 nogil:
        cdef uint64_t words[U64_LANES]
        cdef row_t rows[BLOCK_ROWS + 8]
        cdef uint64_t occupied = u64v_nonzero_bytes(chosen), bits
        cdef Py_ssize_t count = 0, byte
        u64v_store(words, chosen)
        while occupied:
            byte = lowest_bit(occupied)
            bits = (<uint8_t*>words)[byte]
            while bits:
                rows[count] = self.index.row_at[64 * U64_LANES * tile + 8 * byte + lowest_bit(bits)]
                count += 1
                bits &= bits - 1
            occupied &= occupied - 1
            if not occupied or count > BLOCK_ROWS - 8:
                offer(self.scorer, self.collector, self.query, rows, count)
                count = 0
        return 0

    cdef int offer_unrelated(self, Py_ssize_t n_equal) except -1 nogil:
        """Rows that share nothing are at 1, but for the first `n_equal`: empty, as the query is."""
        cdef Py_ssize_t i = 0, plane, place
        while i < n_equal and wants(self.collector, self.query, self.index.row_at[i], 0):
            offer(self.scorer, self.collector, self.query, self.index.row_at + i, 1)
            i += 1
        if bound(self.collector, self.query) < 1:
            return 0
        # The bound has ruled nothing out, so every total is complete.
        for plane in range(1, self.n_planes):
            for i in range(self.n_words):
                self.planes[i] |= self.planes[plane * self.n_words + i]
        cdef row_t row = 0
        while row < self.index.n_rows and wants(self.collector, self.query, row, 1):
            place = self.index.place_of[row]
            if place >= n_equal and not self.planes[place >> 6] >> (place & 63) & 1:
                self.collector.add(self.query, row, 1)
            row += 1
        return 0


cdef inline void add_two(
    uint64_t* plane, const uint64_t* first, const uint64_t* second, uint64_t* carry, Py_ssize_t n
) noexcept nogil:
    cdef u64v a, b, c
    cdef Py_ssize_t i
    for i in range(n // U64_LANES):
        a, b = u64v_load(first + i * U64_LANES), u64v_load(second + i * U64_LANES)
        c = u64v_load(plane + i * U64_LANES)
        u64v_store(plane + i * U64_LANES, u64v_odd(a, b, c))
        u64v_store(carry + i * U64_LANES, u64v_majority(a, b, c))


cdef inline int bit_length(uint64_t value) noexcept nogil:
    cdef int length = 0
    while value >> length:
        length += 1
    return length
