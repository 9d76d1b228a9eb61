"""Screens: lower bounds on many distances at once, so that only a few rows need scoring."""

cimport cython
from libc.math cimport INFINITY, exp2, fabs, log2, pow, sqrt
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from knnkit._core cimport BLOCK_ROWS, Collector, Scorer, address, bound, row_t, wants
from knnkit.simd.floats cimport *
from knnkit.simd.integers cimport *
from knnkit.simd.lanes cimport *
from knnkit.simd.tiles cimport *

import numpy as np

include "_loads.pxi"
include "_packing.pxi"
include "_codes.pxi"
include "_tiles.pxi"
include "_limits.pxi"
include "_ranks.pxi"

ROWS_PER_TILE = TILE_ROWS

cdef enum:
    SWEEP_BYTES = 1 << 17  # Every query of a batch meets this much while it is in the cache.
    PREFETCHED_BYTES = 256  # Of each row that is about to be scored. The CPU foresees the rest.


# A pass offers a query the rows that are farther than `floor`, and no farther than `ceiling`.
cdef struct Window:
    double floor
    double ceiling


# Rows that have passed wait here. Scoring the most promising first rules out most of the others.
cdef struct Queue:
    Py_ssize_t count
    row_t* rows
    float* values


@cython.final
cdef class Sieve:
    """A batch of queries for the k nearest (0: no number), ready to meet one packer's tiles.

    `windows` is a float64 matrix with each query's floor and ceiling. For use by one thread.
    """

    cdef object owners
    cdef Packer packer
    cdef Scorer scorer
    cdef Collector collector
    cdef const char* rows
    cdef Py_ssize_t row_bytes, k, capacity, n_open
    cdef Window* windows
    cdef Query* queries
    cdef Queue* queues
    cdef Py_ssize_t* open_queries
    cdef Passed* passed

    def __init__(
        self, Packer packer, queries, rows, Scorer scorer, Collector collector, windows, k
    ):
        self.owners = [rows, windows]
        self.packer, self.scorer, self.collector = packer, scorer, collector
        self.rows, self.row_bytes = <char*>address(rows), rows.shape[1] * rows.itemsize
        self.windows, self.k = <Window*>address(windows), k
        self.capacity = min(256 + 12 * k, 2048)
        cdef Py_ssize_t n = len(queries), q
        self.open_queries = <Py_ssize_t*>self.reserve(n * sizeof(Py_ssize_t))
        self.passed = <Passed*>self.reserve(TILE_QUERIES * sizeof(Passed))
        self.queues = <Queue*>self.reserve(n * sizeof(Queue))
        cdef Py_ssize_t length = self.capacity + TILE_ROWS + F32_LANES
        cdef row_t* numbers = <row_t*>self.reserve(n * length * sizeof(row_t))
        cdef float* values = <float*>self.reserve(n * length * sizeof(float))
        for q in range(n):
            self.queues[q] = Queue(0, numbers + q * length, values + q * length)
        self.describe(queries)
        self.open()

    cdef void* reserve(self, size_t n_bytes) except NULL:
        """Memory on a cache line, which lasts as long as the sieve."""
        room = aligned_empty(n_bytes)
        self.owners.append(room)
        return address(room)

    cdef describe(self, queries):
        cdef Packer packer = self.packer
        cdef Py_ssize_t n = len(queries), q
        cdef Py_ssize_t n_words = packer.n_slots + packer.n_quads // RUN_QUADS
        cdef uint32_t* words = <uint32_t*>self.reserve(n * n_words * sizeof(uint32_t))
        cdef double* point = <double*>self.reserve((packer.n_columns + F64_LANES) * sizeof(double))
        self.queries = <Query*>self.reserve(n * sizeof(Query))
        tiles = packer.allocate(n)
        points = packer.pack(queries, tiles, are_queries=True)
        cdef bint normalizes = packer.normalizes and points is queries
        cdef Py_ssize_t itemsize = points.itemsize
        cdef const char* values = <char*>address(points)
        cdef const char* row
        cdef const float* slots = <float*>address(tiles)
        with nogil:
            for q in range(n):
                row = values + q * packer.n_columns * itemsize
                packer.locate(row, itemsize, packer.gain(row, itemsize, normalizes), point)
                describe(
                    packer, &self.queries[q], slots + packer.word_of(q), point, words + q * n_words
                )

    cpdef Py_ssize_t open(self) noexcept:
        """Take up the queries that may want a row above their floor. Returns how many."""
        cdef Py_ssize_t q
        self.n_open = 0
        for q in range(self.collector.n_queries):
            if bound(self.collector, q) > self.windows[q].floor:
                self.aim(q)
                self.open_queries[self.n_open] = q
                self.n_open += 1
        return self.n_open

    def guess(self, tiles, numbers, Py_ssize_t rank):
        """Lower each ceiling to about the distance of the `rank`-th nearest row of a sample.

        `numbers` are the row numbers of the sample, which fills its tiles.
        """
        cdef const float* words = <float*>address(tiles)
        cdef const row_t* rows = <row_t*>address(numbers)
        cdef Py_ssize_t n_tiles = min(len(tiles), MOST_TILES), first = 0, height, i, q
        cdef double distance
        with nogil:
            for q in range(self.collector.n_queries):
                set_limit(self.packer, &self.queries[q], self.trial_radius(q))
                self.queries[q].probe.limit = INFINITY
            while first < self.n_open:
                height = self.run_group(first, words, n_tiles)
                for i in range(height):
                    q = self.open_queries[first + i]
                    distance = self.ranked_distance(q, &self.passed[i], rows, rank)
                    self.windows[q].ceiling = min(self.windows[q].ceiling, distance)
                first += height

    cdef inline double trial_radius(self, Py_ssize_t q) noexcept nogil:
        """One at which the values rank the rows well. A Power's are in range near any sane one."""
        if self.packer.is_relative:
            return self.windows[q].ceiling if self.windows[q].ceiling <= 1 else 0
        return 0 if self.packer.p == 2 else CODE_LIMIT

    cdef double ranked_distance(
        self, Py_ssize_t q, const Passed* sample, const row_t* numbers, Py_ssize_t rank
    ) except -1 nogil:
        """The greater distance of the last two among the `rank` or so rows of least value."""
        cdef row_t rows[2]
        cdef float values[2]
        cdef double distances[2]
        cdef Py_ssize_t n = sample.count * TILE_ROWS, start, count = 0, place, lesser
        cdef float cut = cut_among_many(sample.values, n, rank)
        cdef uint64_t bits
        for start from 0 <= start < n by TILE_ROWS:
            bits = rows_not_above(sample.values + start, cut)
            while bits:
                place, bits = start + lowest_bit(bits), bits & bits - 1
                lesser = count if count < 2 else values[1] < values[0]
                if count < 2 or values[lesser] < sample.values[place]:
                    rows[lesser], values[lesser] = numbers[place], sample.values[place]
                count += 1
        self.scorer.prepare(q)
        distances[0] = distances[1] = 0
        self.score(rows, min(count, 2), INFINITY, distances)
        return max(distances[0], distances[1])

    def sift(
        self, tiles, Py_ssize_t start, Py_ssize_t stop, double grace=INFINITY, double per_row=0
    ):
        """Queue what passes of the rows from `start` up to `stop`, which the tiles hold.

        Gives up once it has scored more than `grace` rows, and `per_row` for each row that it has
        been through. Returns the row that it has reached.
        """
        cdef const float* words = <float*>address(tiles)
        cdef Py_ssize_t tile_words = self.packer.n_slots * TILE_ROWS, n_tiles, first, height, i
        cdef Py_ssize_t sweep = min(SWEEP_BYTES // (4 * tile_words) + 1, MOST_TILES // 2)
        cdef double allowed = self.collector.n_scored + grace
        with nogil:
            while start < stop and self.collector.n_scored <= allowed:
                n_tiles = min(sweep, count_tiles(stop - start))
                first = 0
                while first < self.n_open:
                    height = self.run_group(first, words, n_tiles)
                    for i in range(height):
                        self.enqueue(self.open_queries[first + i], &self.passed[i], start, stop)
                    first += height
                words += n_tiles * tile_words
                start += n_tiles * TILE_ROWS
                allowed += n_tiles * TILE_ROWS * per_row
        return min(start, stop)

    def drain(self):
        """Deal with the rows that are still queued."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_open):
                self.flush(self.open_queries[i])

    cdef Py_ssize_t run_group(
        self, Py_ssize_t first, const float* tiles, Py_ssize_t n_tiles
    ) noexcept nogil:
        """Run the next few open queries over the tiles. Returns how many."""
        cdef Py_ssize_t height = min(self.n_open - first, <Py_ssize_t>TILE_QUERIES), i
        cdef Probe* probes[TILE_QUERIES]
        for i in range(TILE_QUERIES):
            probes[i] = &self.queries[self.open_queries[first + min(i, height - 1)]].probe
        if 2 * height <= TILE_QUERIES:
            run_tiles(self.packer, <Single*>NULL, tiles, n_tiles, probes, self.passed)
            return 1
        run_tiles(self.packer, <Several*>NULL, tiles, n_tiles, probes, self.passed)
        return height

    cdef inline int enqueue(
        self, Py_ssize_t q, const Passed* passed, Py_ssize_t start, Py_ssize_t stop
    ) except -1 nogil:
        cdef Queue* queue = &self.queues[q]
        cdef const float* values
        cdef Py_ssize_t i, row
        cdef uint64_t bits
        for i in range(passed.count):
            values = passed.values + i * TILE_ROWS
            bits = rows_not_above(values, self.queries[q].probe.limit)
            while bits:
                row = start + passed.tiles[i] * TILE_ROWS + lowest_bit(bits)
                queue.rows[queue.count], queue.values[queue.count] = row, values[lowest_bit(bits)]
                queue.count += row < stop
                bits &= bits - 1
            if queue.count >= self.capacity:
                self.flush(q)
        return 0

    cdef int flush(self, Py_ssize_t q) except -1 nogil:
        cdef Queue* queue = &self.queues[q]
        cdef float cut = -INFINITY
        self.scorer.prepare(q)
        if 0 < self.k < queue.count:
            f32v_store(queue.values + queue.count, f32v_splat(INFINITY))
            cut = cut_among_few(queue.values, queue.count, self.k)
            self.offer(q, -INFINITY, cut)
        self.offer(q, cut, INFINITY)
        queue.count = 0
        return 0

    cdef int offer(self, Py_ssize_t q, float above, float most) except -1 nogil:
        """Score the queued rows whose values are in this range and pass, and collect any wanted."""
        cdef Queue* queue = &self.queues[q]
        cdef Window window = self.windows[q]
        cdef row_t rows[BLOCK_ROWS]
        cdef double distances[BLOCK_ROWS]
        cdef Py_ssize_t place = 0, count, i
        while place < queue.count:
            most, count = min(most, self.queries[q].probe.limit), 0
            while place < queue.count and count < BLOCK_ROWS:
                rows[count] = queue.rows[place]
                count += (above < queue.values[place]) & (queue.values[place] <= most)
                place += 1
            self.score(rows, count, min(bound(self.collector, q), window.ceiling), distances)
            for i in range(count):
                if window.floor < distances[i] <= window.ceiling:
                    if wants(self.collector, q, rows[i], distances[i]):
                        self.collector.add(q, rows[i], distances[i])
            self.aim(q)
        return 0

    cdef inline int score(
        self, const row_t* rows, Py_ssize_t count, double cutoff, double* distances
    ) except -1 nogil:
        cdef Py_ssize_t n_bytes = min(self.row_bytes + 63, <Py_ssize_t>PREFETCHED_BYTES), i, offset
        for i in range(count):
            for offset in range(0, n_bytes, 64):
                prefetch(self.rows + rows[i] * self.row_bytes + offset)
        self.collector.n_scored += count
        return self.scorer.score(rows, count, cutoff, distances)

    cdef inline void aim(self, Py_ssize_t q) noexcept nogil:
        cdef double distance = min(bound(self.collector, q), self.windows[q].ceiling)
        set_limit(self.packer, &self.queries[q], radius_in_frame(self.packer, distance))
