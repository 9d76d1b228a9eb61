"""Search sets by the weight that each row shares with the query.

The totals are bit-sliced: plane b holds bit b of every row's total, so one vector operation adds
or compares the totals of a tile of rows, as many as a vector has bits. Rounded weights are at
least the true ones, so a total is never less than the weight that is really shared.
"""

cimport cython
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport ceil, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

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

include "_adders.pxi"

cdef enum:
    MOST_TOGETHER = 16  # Queries that take turns on a strip of dense bitmaps.
    MOST_TOTALS = 1 << 24
    FEW_ROWS = 4  # So few cost less to score than to rank by their totals.

cdef double MARGIN = 1e-9  # Dwarfs the rounding of distances and masses.

cdef struct Masses:
    double least
    double most


cdef class OverlapIndex(Index):
    """An inverted index. A subclass says what overlap its distance needs."""

    cdef object owners
    cdef Py_ssize_t n_items, n_lines, n_strips, strip_words, n_empty, n_together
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
        n_terms = postings.mean_size * np.bitwise_count(postings.rounded).mean()
        super().__init__(n_rows, 2500 + n_rows / 25 + n_terms * (20 + n_rows / 600))
        self.splits_rows = False
        self.n_strips, self.n_lines, self.strip_words = postings.bitmaps.shape
        self.n_together = min(MOST_TOGETHER if postings.is_dense else 1, 1 + MOST_TOTALS // n_rows)
        tiles = postings.mass_ranges(64 * U64_LANES)
        strips = postings.mass_ranges(64 * self.strip_words)
        self.owners = postings, tiles, strips
        self.tiles, self.strips = <Masses*>address(tiles), <Masses*>address(strips)
        self.n_items, self.n_empty = len(postings.lines), postings.n_empty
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
        cdef Py_ssize_t n_probes = min(self.n_together, collector.n_queries), first = 0, strip, i
        owners = [Probe(self, scorer, collector, longest) for _ in range(n_probes)]
        cdef PyObject** probes = PySequence_Fast_ITEMS(owners)
        for i in range(n_probes):  # One set of carries serves all, and stays in cache.
            (<Probe>probes[i]).sum.carries = (<Probe>probes[0]).sum.carries
        with nogil:
            while first < collector.n_queries:
                n_probes = min(n_probes, collector.n_queries - first)
                for i in range(n_probes):
                    query = first + i
                    (<Probe>probes[i]).start(
                        query, codes + starts[query], starts[query + 1] - starts[query]
                    )
                for strip in range(self.n_strips if n_probes > 1 else 0):
                    for i in range(n_probes):
                        (<Probe>probes[i]).add_bitmaps(strip)
                for i in range(n_probes):
                    (<Probe>probes[i]).search(n_probes > 1)
                first += n_probes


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
    cdef Py_ssize_t query, size
    cdef double mass
    cdef uint64_t largest_total
    cdef Sum sum

    def __init__(self, OverlapIndex index, Scorer scorer, Collector collector, Py_ssize_t longest):
        self.index, self.scorer, self.collector = index, scorer, collector
        self.sum.strip_words = index.strip_words
        self.sum.n_words = index.n_strips * index.strip_words
        self.room = make_sum(
            &self.sum,
            min(longest, index.n_lines),
            bit_length(index.heaviest),
            bit_length(longest * index.heaviest),
        )

    cdef void start(self, Py_ssize_t query, const int32_t* codes, Py_ssize_t size) noexcept nogil:
        """Add the rare items to the totals, and list the bitmaps of the common ones."""
        cdef Py_ssize_t n_items = self.index.n_items
        cdef double mass = 0
        cdef uint64_t total = 0
        cdef int32_t code
        for code in codes[:size]:
            mass += self.index.weights[min(code, n_items)]
            total += self.index.rounded[code] if code < n_items else 0
        self.query, self.size, self.mass, self.largest_total = query, size, mass, total
        clear(&self.sum, bit_length(total))
        for code in codes[:size]:
            if code < n_items:
                self.add_item(code)

    cdef inline void add_item(self, int32_t code) noexcept nogil:
        cdef uint64_t weight = self.index.rounded[code]
        cdef Py_ssize_t line = self.index.lines[code]
        cdef const Py_ssize_t* span = self.index.offsets + code
        while weight:
            if line < 0:
                add_places(
                    &self.sum, lowest_bit(weight), self.index.places + span[0], span[1] - span[0]
                )
            else:
                list_term(&self.sum, lowest_bit(weight), 8 * line * self.sum.strip_words)
            weight &= weight - 1

    cdef inline void add_bitmaps(self, Py_ssize_t strip) noexcept nogil:
        cdef Py_ssize_t strip_size = self.index.n_lines * self.sum.strip_words
        add_strip(&self.sum, self.index.bitmaps + strip * strip_size, strip)

    cdef int search(self, bint is_added) except -1 nogil:
        self.scorer.prepare(self.query)
        # Near rows tend to have a similar mass, so strips are taken from the query's outwards.
        cdef Py_ssize_t n_strips = self.index.n_strips, home = 0, step
        while home < n_strips - 1 and self.index.strips[home].most < self.mass:
            home += 1
        for step in range(max(home + 1, n_strips - home - 1)):
            if step <= home:
                self.search_strip(home - step, is_added)
            if home + 1 + step < n_strips:
                self.search_strip(home + 1 + step, is_added)
        return self.offer_unrelated(self.index.n_empty if self.size == 0 else 0)

    cdef inline uint64_t needed(self, Masses rows) noexcept nogil:
        """The least total of a wanted row that shares something; above any total if none can."""
        cdef double similarity = max(1 - bound(self.collector, self.query) - MARGIN, 0)
        cdef double shared = self.index.least_shared(similarity, self.mass, rows.least)
        return self.largest_total + 1 if shared > rows.most else <uint64_t>max(ceil(shared), 1)

    cdef int search_strip(self, Py_ssize_t strip, bint is_added) except -1 nogil:
        cdef uint64_t needed = self.needed(self.index.strips[strip])
        if needed > self.largest_total:
            return 0
        if not is_added:
            self.add_bitmaps(strip)
        cdef Py_ssize_t n_tiles = self.index.strip_words // U64_LANES, tile
        for tile in range(strip * n_tiles, (strip + 1) * n_tiles):
            if u64v_nonzero_bytes(at_least(&self.sum, tile, needed)):
                self.search_tile(tile)
        return 0

    cdef int search_tile(self, Py_ssize_t tile) except -1 nogil:
        """Offer the rows with the highest totals first: they may rule out the others."""
        cdef u64v left = u64v_splat(-1), best, higher
        cdef uint64_t needed
        cdef int plane
        while u64v_nonzero_bytes(left):
            needed = self.needed(self.index.tiles[tile])
            if needed > self.largest_total:
                break
            best = left = left & at_least(&self.sum, tile, needed)
            for plane in range(self.sum.n_planes - 1, -1, -1):
                if count_bits(u64v_nonzero_bytes(best)) <= FEW_ROWS:
                    break
                higher = best & totals_at(&self.sum, tile, plane)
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
        cdef Py_ssize_t n_words = self.sum.n_words, i = 0, plane, place
        while i < n_equal and wants(self.collector, self.query, self.index.row_at[i], 0):
            offer(self.scorer, self.collector, self.query, self.index.row_at + i, 1)
            i += 1
        if bound(self.collector, self.query) < 1:
            return 0
        # The bound has ruled nothing out, so every total is complete.
        cdef uint64_t* related = self.sum.planes
        for plane in range(1, self.sum.n_planes):
            for i in range(n_words):
                related[i] |= related[plane * n_words + i]
        cdef row_t row = 0
        while row < self.index.n_rows and wants(self.collector, self.query, row, 1):
            place = self.index.place_of[row]
            if place >= n_equal and not related[place >> 6] >> (place & 63) & 1:
                self.collector.add(self.query, row, 1)
            row += 1
        return 0
