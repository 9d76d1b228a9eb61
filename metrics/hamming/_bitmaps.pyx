"""Count differing positions for a vector's worth of rows at once, one row to a bit.

Letters fall into buckets. Each position and bucket has a bitmap of the rows that differ from it
there, and a query adds up one bitmap for each position. Equal letters share a bucket, so the sum
is at most the distance.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from knnkit._core cimport Collector, Index, Scorer, address, bound
from knnkit.records._letters cimport Packed, Text, letter_at, packed, text_at
from knnkit.simd.integers cimport (
    VECTOR_BYTES,
    lowest_bit,
    u8v_load,
    u8v_unequal_bits,
    u64v,
    u64v_any,
)
from knnkit.simd.slices cimport (
    GROUP,
    MOST_PLANES,
    TILE_ROWS,
    TILE_WORDS,
    add_up,
    all_if,
    at_most,
    offer_marked,
    planes_for,
    take_least,
)

import numpy as np

from knnkit.simd import aligned_zeros

cdef enum:
    ABSENT = 32  # The bucket of a position past the end of a string.
    N_BUCKETS = 33
    MOST_POSITIONS = 8192  # Later positions are left to the scorer.
    NO_ROWS = 0  # The first two bitmaps of every tile.
    ALL_ROWS = 1
    FIRST_PLANE = 2  # Then the planes of each row's distance from the usual record.
    SWEEP_BYTES = 1 << 18  # Tiles that every query of a batch reads while they are in the cache.

# How one query's sum is made.
cdef struct Plan:
    const int32_t* bitmaps  # A whole number of groups.
    Py_ssize_t count
    bint starts_from_usual
    Py_ssize_t excess  # The sum exceeds the number of differences by this.
    double divisor  # No pair's own is larger, so no fraction is smaller.


@cython.final
cdef class Bitmaps(Index):
    cdef object owners
    cdef bint normalize
    cdef Py_ssize_t longest, n_positions, n_planes, n_bitmaps, n_tiles
    cdef uint8_t* usual  # The most common bucket at each position.
    cdef int32_t* differs  # For each position and bucket, the bitmap of the rows in another.
    cdef int32_t* is_usual  # For each position, the bitmap of the rows in its usual bucket.
    cdef u64v* tiles

    def __init__(self, rows, bint normalize):
        self.normalize, self.longest = normalize, rows.lengths.max()
        self.n_positions = min(self.longest, 4 * len(rows.letters) // len(rows), MOST_POSITIONS)
        self.n_planes = planes_for(2 * self.n_positions)
        self.n_tiles = (len(rows) + TILE_ROWS - 1) // TILE_ROWS
        super().__init__(len(rows), 1500 + self.n_tiles * (5 + self.n_positions / 3))
        self.batch_size = min(1024, (1 << 20) // (self.n_positions + 1))

        cdef Packed strings = packed(rows)
        usual = np.full(self.n_positions + VECTOR_BYTES, ABSENT, np.uint8)
        self.usual = <uint8_t*>address(usual)
        self.find_usual(&strings)
        differs = np.zeros((self.n_positions, N_BUCKETS), np.int32)
        self.differs = <int32_t*>address(differs)
        self.mark_unusual(&strings)

        is_used = differs > 0
        is_used[np.arange(self.n_positions), usual[:self.n_positions]] = True
        first = FIRST_PLANE + self.n_planes
        differs[:] = ALL_ROWS
        differs[is_used] = np.arange(first, first + is_used.sum())
        # Of two buckets, being in one is differing from the other.
        has_two = is_used.sum(axis=1) == 2
        is_usual = (first + is_used.sum() + (~has_two).cumsum() - 1).astype(np.int32)
        is_used[np.arange(self.n_positions), usual[:self.n_positions]] = False
        is_usual[has_two] = differs[is_used & has_two[:, None]]
        self.is_usual = <int32_t*>address(is_usual)
        self.n_bitmaps = first + is_used.sum() + self.n_positions + (~has_two).sum()

        tiles = aligned_zeros(self.n_tiles * self.n_bitmaps * TILE_WORDS, np.uint64)
        self.tiles = <u64v*>address(tiles)
        self.owners = usual, differs, is_usual, tiles
        self.mark_unusual(&strings)
        self.complete_tiles()

    cdef int find_usual(self, const Packed* strings) except -1:
        counts = np.zeros((self.n_positions, N_BUCKETS), np.uint8)
        cdef uint8_t* count = <uint8_t*>address(counts)
        cdef Py_ssize_t n_sampled = min(self.n_rows, 63), i, position
        for i in range(n_sampled):
            write_buckets(text_at(strings, i * self.n_rows // n_sampled), self.n_positions, self.usual)
            for position in range(self.n_positions):
                count[position * N_BUCKETS + self.usual[position]] += 1
        for position, bucket in enumerate(counts.argmax(axis=1).tolist()):
            self.usual[position] = bucket
        return 0

    cdef void mark_unusual(self, const Packed* strings) noexcept nogil:
        """Before there are tiles, note which buckets occur. After, put each row in its own."""
        cdef uint8_t buckets[MOST_POSITIONS + VECTOR_BYTES]
        cdef int32_t unusual[MOST_POSITIONS]
        cdef int32_t* bitmap
        cdef uint64_t* word
        cdef uint64_t bit
        cdef Py_ssize_t row, count, i
        for row in range(self.n_rows):
            count = self.find_unusual(text_at(strings, row), buckets, unusual)
            if self.tiles == NULL:
                for i in range(count):
                    self.differs[unusual[i] * N_BUCKETS + buckets[unusual[i]]] = 1
                continue
            word = <uint64_t*>self.tile(row // TILE_ROWS) + row % TILE_ROWS // 64
            bit = 1ULL << row % 64
            for i in range(count):
                bitmap = self.differs + unusual[i] * N_BUCKETS + buckets[unusual[i]]
                word[bitmap[0] * TILE_WORDS] |= bit
            word[ALL_ROWS * TILE_WORDS] |= bit
            for i in range(self.n_planes):
                word[(FIRST_PLANE + i) * TILE_WORDS] |= bit * (count >> i & 1)

    cdef void complete_tiles(self) noexcept nogil:
        """Turn bitmaps of the rows in each unusual bucket into those that searches need."""
        cdef Py_ssize_t number, position, bucket
        cdef const int32_t* bitmaps
        cdef u64v* tile
        cdef u64v unusual
        for number in range(self.n_tiles):
            tile = self.tile(number)
            for position in range(self.n_positions):
                bitmaps, unusual = self.differs + position * N_BUCKETS, all_if(False)
                for bucket in range(N_BUCKETS):
                    if bitmaps[bucket] != ALL_ROWS:
                        unusual = unusual | tile[bitmaps[bucket]]
                        tile[bitmaps[bucket]] = ~tile[bitmaps[bucket]]
                tile[bitmaps[self.usual[position]]] = unusual
                tile[self.is_usual[position]] = ~unusual

    cdef inline u64v* tile(self, Py_ssize_t number) noexcept nogil:
        return self.tiles + number * self.n_bitmaps

    cdef Py_ssize_t find_unusual(self, Text text, uint8_t* buckets, int32_t* unusual) noexcept nogil:
        """Write the text's buckets, and list the positions where they are not the usual ones."""
        cdef Py_ssize_t start = 0, count = 0
        cdef uint64_t bits
        write_buckets(text, self.n_positions, buckets)
        while start < self.n_positions:
            bits = u8v_unequal_bits(u8v_load(buckets + start), u8v_load(self.usual + start))
            while bits:
                unusual[count] = <int32_t>(start + lowest_bit(bits))
                count += 1
                bits &= bits - 1
            start += VECTOR_BYTES
        return count

    cdef Plan plan(self, Text query, int32_t* bitmaps) noexcept nogil:
        cdef uint8_t buckets[MOST_POSITIONS + VECTOR_BYTES]
        cdef int32_t unusual[MOST_POSITIONS]
        cdef Py_ssize_t n_unusual = self.find_unusual(query, buckets, unusual), i
        cdef double divisor = max(query.length, self.longest, 1) if self.normalize else 1
        cdef Plan plan = Plan(bitmaps, self.n_positions, False, 0, divisor)
        if 2 * n_unusual < self.n_positions:
            # Start from the usual record: where the query departs from it, a row's term
            # [row != usual] becomes [row != query], a change of [row == usual] + [row != query] - 1.
            plan.count, plan.starts_from_usual, plan.excess = 2 * n_unusual, True, n_unusual
            for i in range(n_unusual):
                bitmaps[2 * i] = self.is_usual[unusual[i]]
                bitmaps[2 * i + 1] = self.differs[unusual[i] * N_BUCKETS + buckets[unusual[i]]]
        else:
            for i in range(self.n_positions):
                bitmaps[i] = self.differs[i * N_BUCKETS + buckets[i]]
        while plan.count % GROUP:
            bitmaps[plan.count] = NO_ROWS
            plan.count += 1
        return plan

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        cdef Packed strings = packed(queries)
        cdef Py_ssize_t n_queries = collector.n_queries, room = self.n_positions + GROUP
        lists = np.empty(n_queries * room, np.int32), np.empty(n_queries * sizeof(Plan), np.uint8)
        cdef int32_t* bitmaps = <int32_t*>address(lists[0])
        cdef Plan* plans = <Plan*>address(lists[1])
        cdef Py_ssize_t start = self.n_tiles * part // n_parts, stop, query, number
        cdef Py_ssize_t end = self.n_tiles * (part + 1) // n_parts
        with nogil:
            for query in range(n_queries):
                plans[query] = self.plan(text_at(&strings, query), bitmaps + query * room)
            while start < end:
                stop = min(start + 1 + SWEEP_BYTES // (self.n_bitmaps * VECTOR_BYTES), end)
                for query in range(n_queries):
                    for number in range(start, stop):
                        self.search_tile(number, &plans[query], scorer, collector, query)
                start = stop

    cdef int search_tile(
        self,
        Py_ssize_t number,
        const Plan* plan,
        Scorer scorer,
        Collector collector,
        Py_ssize_t query,
    ) except -1 nogil:
        """Offer the tile's rows by rising sum, for as long as they may be wanted."""
        cdef const u64v* tile = self.tile(number)
        cdef u64v sums[MOST_PLANES]
        cdef Py_ssize_t plane
        for plane in range(self.n_planes):
            sums[plane] = tile[FIRST_PLANE + plane if plan.starts_from_usual else NO_ROWS]
        add_up(sums, self.n_planes, tile, plan.bitmaps, plan.count)
        cdef double most = min(bound(collector, query) * plan.divisor + 0.5, MOST_POSITIONS), lower
        cdef u64v left = at_most(sums, self.n_planes, <Py_ssize_t>most + plan.excess), least
        left = left & tile[ALL_ROWS]
        while u64v_any(left):
            lower = (take_least(sums, self.n_planes, &left, &least) - plan.excess) / plan.divisor
            if lower > bound(collector, query):
                break
            offer_marked(least, number * TILE_ROWS, NULL, lower, scorer, collector, query)
        return 0


cdef inline void write_buckets(Text text, Py_ssize_t n_positions, uint8_t* buckets) noexcept nogil:
    cdef Py_ssize_t length = min(text.length, n_positions), i
    for i in range(length):
        buckets[i] = letter_at(text, i) % ABSENT
    memset(buckets + length, ABSENT, n_positions - length + VECTOR_BYTES)
