"""Search by the weight that each row shares with the query.

The totals are bit-sliced, so one vector operation adds or compares those of a tile of rows. Rounded
weights are at least the true ones, so a total is never less than the weight that is really shared.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from knnkit._core cimport (
    Collector,
    Hit,
    Index,
    Scorer,
    address,
    bound,
    offer,
    row_t,
    wants,
)
from knnkit.simd.bits cimport u64v_borrow, u64v_count_bits, u64v_nonzero_bytes, u64v_sum
from knnkit.simd.floats cimport f64v, f64v_load, f64v_max, f64v_min, f64v_splat
from knnkit.simd.integers cimport (
    count_bits,
    lowest_bit,
    u64v,
    u64v_any,
    u64v_majority,
    u64v_odd,
)
from knnkit.simd.slices cimport (
    GROUP,
    TILE_ROWS,
    TILE_WORDS,
    add_eight,
    add_one,
    add_pair,
    all_if,
    planes_for,
)

import numpy as np

include "_sums.pxi"

cdef Py_ssize_t BATCH_ITEMS = 1 << 22  # Queries of bits are listed a batch at a time.
cdef double MARGIN = 1e-9  # Dwarfs the rounding of distances and masses.

# A wanted row's total is above max(slope * key + base, floor), where its key is its mass's.
cdef struct Need:
    double slope, base, floor

cdef struct Tile:
    double least_key, most_mass
    row_t first_row


cdef class OverlapIndex(Index):
    """An inverted index. A subclass says what overlap its distance needs."""

    cdef object owners
    cdef Py_ssize_t n_items, n_lines, n_tiles, n_empty, weight_bits, team_size
    cdef bint has_lists
    cdef const double* weights  # These two are NULL if every item weighs 1.
    cdef const int32_t* rounded
    cdef const int32_t* lines
    cdef const u64v* bitmaps
    cdef const Py_ssize_t* offsets
    cdef const int32_t* places
    cdef const row_t* row_at
    cdef double* least_keys  # Of each word's 64 rows.
    cdef Tile* tiles

    def __init__(self, postings):
        n_rows = len(postings.row_at)
        self.n_tiles, self.n_lines = postings.bitmaps.shape[0], postings.bitmaps.shape[1] - 1
        self.n_items, self.n_empty = len(postings.lines), postings.n_empty
        self.has_lists = len(postings.places)
        self.weights = <double*>address(postings.weights)
        self.rounded = <int32_t*>address(postings.rounded)
        self.weight_bits = planes_for(postings.rounded.max() if self.rounded else 1)
        self.lines = <int32_t*>address(postings.lines)
        self.bitmaps = <u64v*>address(postings.bitmaps)
        self.offsets = <Py_ssize_t*>address(postings.offsets)
        self.places = <int32_t*>address(postings.places)
        self.row_at = <row_t*>address(postings.row_at)
        keys = np.full(self.n_tiles * TILE_WORDS, <double>(1ULL << TOTAL_BITS))
        tiles = np.empty(self.n_tiles * sizeof(Tile), np.uint8)
        self.owners = postings, keys, tiles
        self.least_keys, self.tiles = <double*>address(keys), <Tile*>address(tiles)
        n_terms = postings.mean_size * (3 if self.rounded else 1)
        super().__init__(n_rows, 2000 + 5 * n_terms + self.n_tiles * (12 + n_terms / 4))
        self.batch_size = min(1024, MOST_MEMBERS + BATCH_ITEMS // (1 + self.n_lines // 2))
        self.splits_rows = not self.has_lists
        self.survey_tiles(<double*>address(postings.masses))
        self.team_size = 1
        if not self.has_lists and not self.rounded:
            middle = self.bitmaps_of((self.n_tiles - 1) // 2)
            self.team_size = best_team(middle, self.n_lines, min(n_rows, TILE_ROWS), self.n_tiles)

    cdef void survey_tiles(self, const double* masses) noexcept:
        cdef Py_ssize_t number, word, place
        cdef double least
        cdef Tile tile
        for number in range(self.n_tiles):
            tile = Tile(INFINITY, 0, INT32_MAX)
            for word in range(number * TILE_WORDS, (number + 1) * TILE_WORDS):
                least = self.least_keys[word]
                for place in range(64 * word, min(64 * word + 64, self.n_rows)):
                    least = min(least, masses[place])
                    tile.most_mass = max(tile.most_mass, masses[place])
                    tile.first_row = min(tile.first_row, self.row_at[place])
                self.least_keys[word] = self.key(least)
                tile.least_key = min(tile.least_key, self.least_keys[word])
            self.tiles[number] = tile

    cdef inline const u64v* bitmaps_of(self, Py_ssize_t tile) noexcept nogil:
        return self.bitmaps + tile * (self.n_lines + 1)

    cdef double key(self, double mass) noexcept:
        return mass

    cdef Need need(self, double mass, double limit, bint is_strict) noexcept nogil:
        """For a query of this mass, and rows at most at the limit, or if it is strict, below."""
        return Need(0, 0, -0.25)

    cdef int finish(self, Sweep sweep, Member* member) except -1 nogil:
        """Offer the rows that `need` leaves out although they may be wanted."""
        return 0

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        cdef Sweep sweep = Sweep(self, queries, scorer, collector)
        sweep.start = self.n_tiles * part // n_parts
        sweep.stop = self.n_tiles * (part + 1) // n_parts
        with nogil:
            sweep.run(part == 0)


cdef class SimilarityIndex(OverlapIndex):
    """Rows that share nothing are at 1, but empty ones at 0 from an empty query."""

    cdef int finish(self, Sweep sweep, Member* member) except -1 nogil:
        cdef Py_ssize_t query = member.query, n_equal = 0 if member.mass else self.n_empty, i = 0
        cdef row_t row = 0
        cdef double distance
        if bound(sweep.collector, query) < 1 and not n_equal:
            return 0
        sweep.scorer.prepare(query)
        while i < n_equal and wants(sweep.collector, query, self.row_at[i], 0):
            offer(sweep.scorer, sweep.collector, query, self.row_at + i, 1)
            i += 1
        while row < self.n_rows and wants(sweep.collector, query, row, 1):
            distance = 1
            if member.largest_total or n_equal:
                sweep.scorer.score(&row, 1, 1, &distance)
            if distance == 1:
                sweep.collector.add(query, row, 1)
            row += 1
        return 0


@cython.final
cdef class CountIndex(SimilarityIndex):
    cdef double shared_weight

    def __init__(self, postings, double shared_weight):
        super().__init__(postings)
        self.shared_weight = shared_weight

    cdef Need need(self, double mass, double limit, bint is_strict) noexcept nogil:
        # Solve w shared / (query + row + (w - 2) shared) >= similarity; then with row >= shared.
        cdef double similarity = max(1 - limit - MARGIN, 0)
        cdef double divisor = self.shared_weight + similarity * (2 - self.shared_weight)
        cdef double slope = similarity / divisor
        return Need(slope, slope * mass, max(similarity * mass / (divisor - similarity), 0.25))


@cython.final
cdef class CosineIndex(SimilarityIndex):
    cdef double key(self, double mass) noexcept:
        return sqrt(mass)

    cdef Need need(self, double mass, double limit, bint is_strict) noexcept nogil:
        # shared / sqrt(query * row) >= similarity, and the row weighs at least what is shared.
        cdef double similarity = max(1 - limit - MARGIN, 0)
        return Need(similarity * sqrt(mass), 0, max(similarity * similarity * mass, 0.25))


@cython.final
cdef class DifferenceIndex(OverlapIndex):
    """A distance of at least the number of differences over the divisor.

    Two sets of flags differ in query + row - 2 shared places, and two strings, as sets of their
    letters in place, in max(query, row) - shared.
    """

    cdef double divisor
    cdef bint are_flags

    def __init__(self, postings, double divisor, bint are_flags):
        super().__init__(postings)
        self.divisor, self.are_flags = divisor, are_flags

    cdef Need need(self, double mass, double limit, bint is_strict) noexcept nogil:
        cdef double most = <Py_ssize_t>min(limit * self.divisor + 0.5, 1ULL << 40)
        cdef double distance = most if self.divisor == 1 else most / self.divisor
        most -= (distance > limit) | (is_strict & (distance == limit))
        cdef double floor = max(mass - most, 0) - 0.25
        if self.are_flags:
            return Need(0.5, (mass - most) / 2 - 0.25, floor)
        return Need(1, -most - 0.25, floor)


include "_teams.pxi"
include "_sweep.pxi"
