"""Screens: lower bounds on many distances at once, so that only a few rows need scoring."""

cimport cython
from libc.math cimport INFINITY, copysign, exp2, fabs, log2, pow, sqrt
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from knnkit._core cimport BLOCK_ROWS, Collector, Scorer, address, bound, row_t, wants
from knnkit.simd.floats cimport *
from knnkit.simd.integers cimport *
from knnkit.simd.tiles cimport *

import numpy as np

from knnkit.simd import aligned_zeros

include "_loads.pxi"
include "_directions.pxi"
include "_packing.pxi"
include "_tiles.pxi"
include "_limits.pxi"

ROWS_PER_TILE = TILE_ROWS

cdef enum:
    # Every query of a batch meets one sweep of tiles while it is in the cache, under one limit.
    SWEEP_BYTES = 1 << 17
    SWEEP_TILES = 2048 // TILE_ROWS
    QUEUE_ROWS = 2 * TILE_ROWS
    PREFETCHED_BYTES = 1024


# A pass offers a query the rows that are farther than `floor`, and no farther than `ceiling`.
cdef struct Window:
    double floor
    double ceiling


# Rows that have passed the screen wait here for a sweep, while memory delivers them.
cdef struct Queue:
    Py_ssize_t count
    row_t rows[QUEUE_ROWS]


@cython.final
cdef class Sieve:
    """A batch of queries, ready to meet one packer's tiles. For use by one thread.

    `windows` is a float64 matrix with each query's floor and ceiling.
    """

    cdef object owners
    cdef Packer packer
    cdef Scorer scorer
    cdef Collector collector
    cdef const char* rows
    cdef Py_ssize_t row_bytes
    cdef Window* windows
    cdef Query* queries
    cdef Queue* queues
    cdef Py_ssize_t* open_queries
    cdef Py_ssize_t n_open

    def __init__(self, Packer packer, queries, rows, Scorer scorer, Collector collector, windows):
        self.packer, self.scorer, self.collector = packer, scorer, collector
        self.rows, self.row_bytes = <char*>address(rows), packer.n_columns * rows.itemsize
        self.windows = <Window*>address(windows)
        cdef Py_ssize_t n = len(queries), itemsize = queries.itemsize, q
        cdef Py_ssize_t n_words = packer.n_slots + packer.n_quads // RUN_QUADS
        state = np.empty(n * (sizeof(Query) + sizeof(Queue) + sizeof(Py_ssize_t)), np.uint8)
        probes, point = np.empty((n, n_words), np.uint32), np.empty(packer.n_columns + F64_LANES)
        self.owners = rows, windows, state, probes
        self.queries = <Query*>address(state)
        self.queues = <Queue*>(self.queries + n)
        self.open_queries = <Py_ssize_t*>(self.queues + n)

        tiles = packer.allocate(n)
        packer.pack(queries, tiles, DOT_SIGNED_LIMIT)
        cdef const char* values = <char*>address(queries)
        cdef const float* slots = <float*>address(tiles)
        cdef uint32_t* words = <uint32_t*>address(probes)
        cdef double* placed = <double*>address(point)
        with nogil:
            for q in range(n):
                packer.place(values + q * packer.n_columns * itemsize, itemsize, placed)
                describe(
                    packer,
                    &self.queries[q],
                    slots + q // TILE_ROWS * packer.n_slots * TILE_ROWS + q % TILE_ROWS,
                    placed,
                    words + q * n_words,
                )
                self.queues[q].count = 0
        self.open()

    cpdef Py_ssize_t open(self) noexcept:
        """Take up the queries that may want a row above their floor. Returns how many."""
        cdef Py_ssize_t q
        self.n_open = 0
        for q in range(self.collector.n_queries):
            if bound(self.collector, q) > self.windows[q].floor:
                self.open_queries[self.n_open] = q
                self.n_open += 1
        return self.n_open

    def guess(self, tiles, numbers, Py_ssize_t rank):
        """Lower each ceiling to about the distance of the `rank`-th nearest row of a sample.

        `numbers` are the row numbers of the sample, which fills its tiles.
        """
        cdef const float* words = <float*>address(tiles)
        cdef const row_t* rows = <row_t*>address(numbers)
        cdef Py_ssize_t n_tiles = len(tiles), n = n_tiles * TILE_ROWS, first = 0, height, i, q
        room = aligned_zeros((TILE_QUERIES + 2) * n, np.float32)
        cdef float* values = <float*>address(room)
        cdef float cut
        # Only a Power's values depend on the limit, and they are in range near any sensible one.
        cdef double radius = 0 if self.packer.p == 2 else CODE_LIMIT
        with nogil:
            for q in range(self.collector.n_queries):
                set_limit(self.packer, &self.queries[q], radius)
            while first < self.n_open:
                height = self.run_group(first, words, n_tiles, NULL, values)
                for i in range(height):
                    q = self.open_queries[first + i]
                    cut = roughly_ranked(values + i * n, n, rank, values + TILE_QUERIES * n)
                    self.windows[q].ceiling = self.farthest(q, values + i * n, n, cut, rows, rank)
                first += height

    cdef double farthest(
        self,
        Py_ssize_t q,
        const float* values,
        Py_ssize_t n,
        float cut,
        const row_t* numbers,
        Py_ssize_t rank,
    ) except -1 nogil:
        """The greatest distance among the rows whose values make the cut, or enough of them."""
        cdef row_t rows[BLOCK_ROWS + F32_LANES]
        cdef double distances[BLOCK_ROWS]
        cdef Py_ssize_t start, count = 0, enough = min(2 * rank, <Py_ssize_t>BLOCK_ROWS), i
        cdef uint64_t bits
        for start from 0 <= start < n by F32_LANES:
            bits = f32v_not_above_bits(f32v_load(values + start), f32v_splat(cut))
            while bits and count < enough:
                rows[count] = numbers[start + lowest_bit(bits)]
                self.fetch(rows[count])
                count += 1
                bits &= bits - 1
        self.scorer.prepare(q)
        self.scorer.score(rows, count, INFINITY, distances)
        self.collector.n_scored += count
        cdef double greatest = 0
        for i in range(count):
            greatest = max(greatest, distances[i])
        return greatest

    def sift(
        self, tiles, Py_ssize_t start, Py_ssize_t stop, double grace=INFINITY, double per_row=0
    ):
        """Offer what passes of the rows from `start` up to `stop`, which the tiles hold.

        Gives up once it has scored more than `grace` rows, and `per_row` for each row that it has
        been through. Returns the row that it has reached.
        """
        cdef const float* words = <float*>address(tiles)
        cdef Py_ssize_t tile_words = self.packer.n_slots * TILE_ROWS, n_tiles, i, q
        cdef Py_ssize_t sweep = min(SWEEP_BYTES // (4 * tile_words) + 1, <Py_ssize_t>SWEEP_TILES)
        cdef double allowed = self.collector.n_scored + grace
        with nogil:
            for i in range(self.n_open):
                q = self.open_queries[i]
                self.aim(q)
            while start < stop and self.collector.n_scored <= allowed:
                n_tiles = min(sweep, (stop - start + TILE_ROWS - 1) // TILE_ROWS)
                self.sweep(words, n_tiles, start, stop)
                words += n_tiles * tile_words
                start += n_tiles * TILE_ROWS
                allowed += n_tiles * TILE_ROWS * per_row
            for i in range(self.n_open):
                self.flush(self.open_queries[i])
        return min(start, stop)

    cdef int sweep(
        self, const float* tiles, Py_ssize_t n_tiles, Py_ssize_t start, Py_ssize_t stop
    ) except -1 nogil:
        cdef uint64_t passed[TILE_QUERIES * SWEEP_TILES]
        cdef Py_ssize_t first = 0, height, i
        while first < self.n_open:
            for i in range(first, min(first + TILE_QUERIES, self.n_open)):
                self.flush(self.open_queries[i])
            height = self.run_group(first, tiles, n_tiles, passed, NULL)
            for i in range(height):
                self.enqueue(
                    self.open_queries[first + i], passed + i * n_tiles, n_tiles, start, stop
                )
            first += height
        return 0

    cdef Py_ssize_t run_group(
        self,
        Py_ssize_t first,
        const float* tiles,
        Py_ssize_t n_tiles,
        uint64_t* passed,
        float* values,
    ) noexcept nogil:
        """Run the next few open queries over the tiles. Returns how many."""
        cdef Py_ssize_t height = min(self.n_open - first, <Py_ssize_t>TILE_QUERIES), i
        cdef Probe* probes[TILE_QUERIES]
        for i in range(TILE_QUERIES):
            probes[i] = &self.queries[self.open_queries[first + min(i, height - 1)]].probe
        if 2 * height <= TILE_QUERIES:
            run_tiles(self.packer, <Single*>NULL, tiles, n_tiles, probes, passed, values)
            return 1
        run_tiles(self.packer, <Several*>NULL, tiles, n_tiles, probes, passed, values)
        return height

    cdef inline int enqueue(
        self,
        Py_ssize_t q,
        const uint64_t* passed,
        Py_ssize_t n_tiles,
        Py_ssize_t start,
        Py_ssize_t stop,
    ) except -1 nogil:
        cdef Queue* queue = &self.queues[q]
        cdef int busy[SWEEP_TILES]
        cdef Py_ssize_t n_busy = 0, i, row
        cdef uint64_t bits
        for i in range(n_tiles):  # Without a branch, which would often be mispredicted.
            busy[n_busy] = i
            n_busy += passed[i] != 0
        for i in range(n_busy):
            if queue.count > QUEUE_ROWS - TILE_ROWS:
                self.flush(q)
            bits = passed[busy[i]]
            while bits:
                row = start + busy[i] * TILE_ROWS + lowest_bit(bits)
                queue.rows[queue.count] = row
                queue.count += row < stop
                self.fetch(row)
                bits &= bits - 1
        return 0

    cdef inline void fetch(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t offset
        for offset in range(0, min(self.row_bytes + 63, <Py_ssize_t>PREFETCHED_BYTES), 64):
            prefetch(self.rows + row * self.row_bytes + offset)

    cdef inline int flush(self, Py_ssize_t q) except -1 nogil:
        """Score the query's queue, and collect the wanted rows that lie in its window."""
        cdef Queue* queue = &self.queues[q]
        if not queue.count:
            return 0
        cdef Window window = self.windows[q]
        cdef double distances[QUEUE_ROWS]
        cdef double before = bound(self.collector, q)
        cdef Py_ssize_t i
        self.scorer.prepare(q)
        self.scorer.score(queue.rows, queue.count, min(before, window.ceiling), distances)
        self.collector.n_scored += queue.count
        for i in range(queue.count):
            if window.floor < distances[i] <= window.ceiling:
                if wants(self.collector, q, queue.rows[i], distances[i]):
                    self.collector.add(q, queue.rows[i], distances[i])
        queue.count = 0
        if bound(self.collector, q) < before:
            self.aim(q)
        return 0

    cdef inline void aim(self, Py_ssize_t q) noexcept nogil:
        cdef double distance = min(bound(self.collector, q), self.windows[q].ceiling)
        set_limit(self.packer, &self.queries[q], radius_in_frame(self.packer, distance))


cdef float roughly_ranked(
    const float* values, Py_ssize_t n, Py_ssize_t rank, float* room
) noexcept nogil:
    """A value with at least `rank` of the n values, and few more, at or below it.

    It is the one of that rank among the minima of a few classes. `room` holds 2n floats.
    """
    cdef Py_ssize_t n_classes = min((3 * rank // F32_LANES + 1) * F32_LANES, n), i, j
    cdef float* minima = room
    cdef int* below = <int*>room + n_classes
    cdef f32v least
    cdef float cut = -INFINITY
    for i from 0 <= i < n_classes by F32_LANES:
        least = f32v_splat(INFINITY)
        j = i
        while j < n:
            least = f32v_min(least, f32v_load(values + j))
            j += n_classes
        f32v_store(minima + i, least)
    for i in range(n_classes):
        below[i] = 0
        for j from 0 <= j < n_classes by F32_LANES:
            below[i] += F32_LANES - count_bits(
                f32v_not_above_bits(f32v_splat(minima[i]), f32v_load(minima + j))
            )
        cut = max(cut, minima[i] if below[i] < rank else -INFINITY)
    return cut
