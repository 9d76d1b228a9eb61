"""Count differing positions for a vector's worth of rows at once, one row to a bit.

Letters fall into buckets. Each position and bucket has a bitmap of the rows that differ from it
there, and a query adds up one bitmap for each position. Equal letters share a bucket, so the sum
is at most the distance.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from knnkit._core cimport Collector, Index, Scorer, address, bound, row_t, wants
from knnkit.records._letters cimport Packed, Text, letter_at, packed, text_at
from knnkit.simd.integers cimport (
    VECTOR_BYTES,
    count_bits,
    u64v,
    u64v_any,
    u64v_load,
    u64v_splat,
    u64v_store,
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
    FEW_ROWS = 8  # These are quicker to score than to sort.
    NO_ROWS = 0  # The first two bitmaps of every tile.
    ALL_ROWS = 1
    FIRST_PLANE = 2  # Then the planes of each row's distance from the usual record.
    SWEEP_BYTES = 1 << 15  # Tiles that every query of a batch reads while they are in the cache.

# How one query's sum is made.
cdef struct Plan:
    int32_t* once  # The bitmaps to add, padded to whole groups.
    Py_ssize_t n_once
    int32_t* twice
    Py_ssize_t n_twice
    bint starts_from_usual
    Py_ssize_t excess  # The sum exceeds the number of differences by this.
    double divisor  # No pair's own is larger, so no fraction is smaller.


@cython.final
cdef class Bitmaps(Index):
    cdef object owners
    cdef bint normalize
    cdef Py_ssize_t longest, n_positions, n_planes, n_bitmaps, n_tiles
    cdef int32_t* differs  # For each position and bucket, the bitmap of the rows in another.
    cdef int32_t* is_usual  # For each position, the bitmap of the rows in its usual bucket.
    cdef int32_t* not_usual  # And of the rest.
    cdef u64v* tiles

    def __init__(self, rows, bint normalize):
        self.normalize, self.longest = normalize, rows.lengths.max()
        self.n_positions = min(self.longest, 4 * len(rows.letters) // len(rows), MOST_POSITIONS)
        self.n_planes = planes_for(2 * self.n_positions)
        self.n_tiles = (len(rows) + TILE_ROWS - 1) // TILE_ROWS
        super().__init__(len(rows), 1500 + self.n_tiles * (10 + self.n_positions / 3))
        self.batch_size = min(1024, (1 << 17) // (self.n_positions + 1))

        cdef Packed strings = packed(rows)
        usual, is_used = self.survey(&strings)
        first = FIRST_PLANE + self.n_planes
        differs = np.full(is_used.shape, ALL_ROWS, np.int32)
        differs[is_used] = np.arange(first, first + is_used.sum())
        # Of two buckets, being in one is differing from the other. More need a bitmap for it.
        has_two = is_used.sum(axis=1) == 2
        self.n_bitmaps = first + is_used.sum() + (~has_two).sum()
        is_usual = np.empty(self.n_positions, np.int32)
        is_usual[~has_two] = np.arange(first + is_used.sum(), self.n_bitmaps)
        is_other = is_used & (usual[:, None] != range(N_BUCKETS))
        is_usual[has_two] = differs[is_other & has_two[:, None]]
        not_usual = np.full(self.n_positions + GROUP, NO_ROWS, np.int32)
        not_usual[:self.n_positions] = differs[range(self.n_positions), usual]

        tiles = aligned_zeros(self.n_tiles * self.n_bitmaps * TILE_WORDS, np.uint64)
        self.owners = differs, is_usual, not_usual, tiles
        self.differs, self.is_usual = <int32_t*>address(differs), <int32_t*>address(is_usual)
        self.not_usual, self.tiles = <int32_t*>address(not_usual), <u64v*>address(tiles)
        self.fill_tiles(&strings, np.flatnonzero(is_used.any(axis=0)))

    cdef tuple survey(self, const Packed* strings):
        """For each position, its most common bucket in a sample, and which buckets occur at all."""
        counts = np.zeros((self.n_positions, N_BUCKETS), np.int32)
        occurring = np.zeros(self.n_positions, np.uint32)
        cdef int32_t* count = <int32_t*>address(counts)
        cdef uint32_t* occurs = <uint32_t*>address(occurring)
        cdef uint8_t buckets[MOST_POSITIONS + VECTOR_BYTES]
        cdef Py_ssize_t n = self.n_positions, shortest = n, step = 1 + self.n_rows // 64, row, i
        cdef Text text
        with nogil:
            for row in range(self.n_rows):
                text = text_at(strings, row)
                shortest = min(shortest, text.length)
                for i in range(min(text.length, n)):
                    occurs[i] |= 1U << letter_at(text, i) % ABSENT
                if row % step == 0:
                    write_buckets(text, n, buckets)
                    for i in range(n):
                        count[i * N_BUCKETS + buckets[i]] += 1
        is_used = (occurring[:, None] >> np.arange(N_BUCKETS) & 1).astype(bool)
        is_used[shortest:, ABSENT] = True
        return counts.argmax(axis=1), is_used

    cdef int fill_tiles(self, const Packed* strings, used_buckets) except -1:
        cdef Py_ssize_t n_bits = int(used_buckets.max(initial=0)).bit_length()
        room = aligned_zeros(self.n_positions * n_bits * TILE_WORDS, np.uint64)
        cdef u64v* bits = <u64v*>address(room)
        cdef const Py_ssize_t* buckets = <Py_ssize_t*>address(used_buckets)
        cdef Py_ssize_t n_buckets = len(used_buckets), number, row, position, bucket, bit, i
        cdef u64v* tile
        cdef u64v differing
        with nogil:
            for number in range(self.n_tiles):
                tile = self.tile(number)
                for row in range(min(self.n_rows - number * TILE_ROWS, <Py_ssize_t>TILE_ROWS)):
                    (<uint64_t*>&tile[ALL_ROWS])[row // 64] |= 1ULL << row % 64
                self.transpose(strings, number * TILE_ROWS, <uint8_t*>bits, n_bits)
                for position in range(self.n_positions):
                    for i in range(n_buckets):
                        bucket, differing = buckets[i], all_if(False)
                        if self.differs[position * N_BUCKETS + bucket] == ALL_ROWS:
                            continue
                        for bit in range(n_bits):
                            differing |= bits[position * n_bits + bit] ^ all_if(bucket >> bit & 1)
                        tile[self.differs[position * N_BUCKETS + bucket]] = differing
                    tile[self.is_usual[position]] = ~tile[self.not_usual[position]]
                add_up(tile + FIRST_PLANE, self.n_planes, tile, self.not_usual, self.n_positions)
        return 0

    cdef void transpose(
        self, const Packed* strings, Py_ssize_t first_row, uint8_t* bitmaps, Py_ssize_t n_bits
    ) noexcept nogil:
        """Write a bitmap of the tile's rows for each position and each bit of the buckets."""
        cdef uint8_t buckets[8][MOST_POSITIONS + VECTOR_BYTES]
        cdef uint64_t bytes_of_eight[TILE_WORDS]
        cdef Py_ssize_t n = self.n_positions, byte, start, bit, row, i
        cdef u64v gathered, ones = u64v_splat(0x0101010101010101ULL)
        cdef uint8_t* out
        for byte in range(min(<Py_ssize_t>VECTOR_BYTES, (self.n_rows - first_row + 7) // 8)):
            for i in range(8):
                row = min(first_row + 8 * byte + i, self.n_rows - 1)
                write_buckets(text_at(strings, row), n, buckets[i])
            for bit in range(n_bits):
                start = 0
                while start < n:
                    gathered = all_if(False)
                    for i in range(8):
                        gathered |= (u64v_load(<uint64_t*>&buckets[i][start]) >> bit & ones) << i
                    u64v_store(bytes_of_eight, gathered)
                    out = bitmaps + (start * n_bits + bit) * VECTOR_BYTES + byte
                    for i in range(min(n - start, <Py_ssize_t>VECTOR_BYTES)):
                        out[i * n_bits * VECTOR_BYTES] = (<uint8_t*>bytes_of_eight)[i]
                    start += VECTOR_BYTES

    cdef inline u64v* tile(self, Py_ssize_t number) noexcept nogil:
        return self.tiles + number * self.n_bitmaps

    cdef Plan plan(self, Text query, int32_t* room) noexcept nogil:
        cdef uint8_t buckets[MOST_POSITIONS + VECTOR_BYTES]
        cdef Py_ssize_t n = self.n_positions, i
        cdef double divisor = max(query.length, self.longest, 1) if self.normalize else 1
        cdef Plan plan = Plan(room, 0, room + 2 * n + GROUP, 0, True, 0, divisor)
        cdef int32_t differs
        cdef bint is_unusual, is_double
        write_buckets(query, n, buckets)
        # Start from the usual record. Where the query departs from it, a row's term goes from
        # [row != usual] to [row != query], a change of [row == usual] + [row != query] - 1.
        for i in range(n):
            differs = self.differs[i * N_BUCKETS + buckets[i]]
            is_unusual, is_double = differs != self.not_usual[i], differs == self.is_usual[i]
            plan.once[plan.n_once], plan.once[plan.n_once + 1] = differs, self.is_usual[i]
            plan.twice[plan.n_twice] = differs
            plan.n_once += 2 * (is_unusual & (not is_double))
            plan.n_twice += is_double
            plan.excess += is_unusual
        if plan.n_once + plan.n_twice >= n:  # Starting from nothing is quicker.
            plan = Plan(plan.once, n, plan.twice, 0, False, 0, divisor)
            for i in range(n):
                plan.once[i] = self.differs[i * N_BUCKETS + buckets[i]]
        for i in range(GROUP):
            plan.once[plan.n_once + i] = plan.twice[plan.n_twice + i] = NO_ROWS
        return plan

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        cdef Packed strings = packed(queries)
        cdef Py_ssize_t n_queries = collector.n_queries, room = 3 * self.n_positions + 2 * GROUP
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
        if plan.n_once:
            add_up(sums, self.n_planes, tile, plan.once, plan.n_once)
        if plan.n_twice:
            add_up(sums + 1, self.n_planes - 1, tile, plan.twice, plan.n_twice)
        cdef Py_ssize_t first = number * TILE_ROWS, most
        cdef u64v left = tile[ALL_ROWS], least
        cdef double lower
        while True:
            most = <Py_ssize_t>min(bound(collector, query) * plan.divisor + 0.5, MOST_POSITIONS)
            most += plan.excess - (not wants(collector, query, <row_t>first, most / plan.divisor))
            left = left & at_most(sums, self.n_planes, max(most, 0))
            if not u64v_any(left):
                return 0
            if count_marked(left) <= FEW_ROWS:
                return offer_marked(left, first, NULL, 0, scorer, collector, query)
            lower = (take_least(sums, self.n_planes, &left, &least) - plan.excess) / plan.divisor
            offer_marked(least, first, NULL, lower, scorer, collector, query)


cdef inline Py_ssize_t count_marked(u64v marked) noexcept nogil:
    cdef uint64_t words[TILE_WORDS]
    cdef Py_ssize_t count = 0, word
    u64v_store(words, marked)
    for word in range(TILE_WORDS):
        count += count_bits(words[word])
    return count


cdef inline void write_buckets(Text text, Py_ssize_t n_positions, uint8_t* buckets) noexcept nogil:
    cdef Py_ssize_t length = min(text.length, n_positions), i
    for i in range(length):
        buckets[i] = letter_at(text, i) % ABSENT
    memset(buckets + length, ABSENT, n_positions - length + VECTOR_BYTES)
