"""Search sparse vectors by bounds on the sum of |difference| ** p, from an inverted index.

That sum is the two vectors' masses, their sums of |value| ** p, less a saving in each column that
both use. Floors are masses lowered by more than all the rounding here, so a row's bound, both
floors less its savings, is never above the true sum.
"""

cimport cython
from libc.math cimport INFINITY, fabs, pow
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from knnkit._core cimport Collector, Scorer, address, bound, offer, row_t, wants
from knnkit.simd.floats cimport *
from knnkit.simd.integers cimport count_bits, lowest_bit

import numpy as np

cdef enum:
    CHUNK = 64  # The least bound is kept for each run of this many rows.
    MOST_SEEDS = 256
    SCORING_COST = 16  # Scoring a row takes as long as sweeping this many.

include "_terms.pxi"

ctypedef fused Term:
    Absolute
    Square
    Largest
    Product

ctypedef fused Power:
    Absolute
    Square
    double

cdef double DONE = INFINITY  # The bound of a row that has been offered, or is only padding.
cdef double ANY_SUM = 1e300  # Above every bound, since larger masses have no floor.

include "_ranges.pxi"
include "_sparse_sweep.pxi"


@cython.final
cdef class Probe:
    """One thread's search. A distance d has the sum `factor * d ** power`.

    With `unrelated_at_one`, a non-zero row that has no column in common with the query is at 1.
    """

    cdef Scorer scorer
    cdef Collector collector
    cdef Sweep sweep  # Or None, where the lists do not hold the values as given.
    cdef object owners
    cdef Py_ssize_t n_rows, n_chunks, query
    cdef double p, factor, power, query_floor
    cdef bint unrelated_at_one
    cdef const Py_ssize_t* offsets
    cdef const row_t* rows
    cdef const double* values
    cdef const Py_ssize_t* lines
    cdef const double* dense
    cdef const double* floors
    cdef double* bounds  # Less the query's floor.
    cdef double* least
    cdef uint8_t* related

    def __init__(self, index, Scorer scorer, Collector collector, Sweep sweep):
        self.scorer, self.collector, self.sweep = scorer, collector, sweep
        self.p, takes_root, self.unrelated_at_one = index.form
        self.factor, self.power = 1 + self.unrelated_at_one, self.p if takes_root else 1
        self.n_rows = index.n_rows
        self.n_chunks = (self.n_rows + CHUNK - 1) // CHUNK
        bounds, least = np.empty(self.n_chunks * CHUNK), np.full(self.n_chunks + F64_LANES, DONE)
        bounds[self.n_rows:] = DONE
        related = np.zeros(self.n_rows, np.uint8)
        lists = index.lists
        self.owners = index, bounds, least, related
        self.offsets, self.rows = <Py_ssize_t*>address(lists.offsets), <row_t*>address(lists.rows)
        self.values, self.floors = <double*>address(lists.values), <double*>address(index.floors)
        self.lines, self.dense = <Py_ssize_t*>address(index.lines), <double*>address(index.dense)
        self.bounds, self.least = <double*>address(bounds), <double*>address(least)
        self.related = <uint8_t*>address(related)

    def search(self, located, floors):
        cdef Entries entries = entries_of(located)
        cdef const double* floor_of = <double*>address(floors)
        cdef Py_ssize_t query, start, stop, entry, chunk
        with nogil:
            for query in range(self.collector.n_queries):
                self.query, self.query_floor = query, floor_of[query]
                self.scorer.prepare(query)
                memcpy(self.bounds, self.floors, self.n_rows * sizeof(double))
                start, stop = entries.offsets[query], entries.offsets[query + 1]
                for entry in range(start, stop):
                    if entries.firsts[entry] < entries.lasts[entry]:
                        self.subtract_savings(entries.firsts[entry], entries.values[entry])
                for chunk in range(self.n_chunks):
                    self.least[chunk] = smallest(self.bounds + chunk * CHUNK, CHUNK)
                self.seed()
                if self.unrelated_at_one and bound(self.collector, query) >= 1:
                    self.settle_unrelated(entries, start, stop)
                if self.sweep is not None and self.leaves_many():
                    self.sweep.collect(self.collector, query, self.bounds)
                else:
                    self.offer_rest()

    cdef void subtract_savings(self, Py_ssize_t column, double value) noexcept nogil:
        if self.p == 2:
            subtract(<Square*>NULL, self, column, value)
        elif self.p == 1:
            subtract(<Absolute*>NULL, self, column, value)
        else:
            subtract(&self.p, self, column, value)

    cdef double limit(self) noexcept nogil:
        """No wanted row has a bound above this. The margins dwarf rounding and underflow."""
        cdef double distance = bound(self.collector, self.query) * (1 + 1e-9)
        return min(self.factor * pow(distance, self.power) + 1e-290 - self.query_floor, ANY_SUM)

    cdef int seed(self) except -1 nogil:
        """Offer the rows with the least bounds until the collector is full, and so is choosy."""
        cdef double radius = bound(self.collector, self.query), limit = self.limit(), best
        cdef Py_ssize_t chunk, row
        for _ in range(MOST_SEEDS):
            best = smallest(self.least, self.n_chunks)
            if best > limit or bound(self.collector, self.query) < radius:
                break
            chunk = find(self.least, best)
            row = chunk * CHUNK + find(self.bounds + chunk * CHUNK, best)
            self.offer_row(<row_t>row)
            self.least[chunk] = smallest(self.bounds + chunk * CHUNK, CHUNK)
        return 0

    cdef int settle_unrelated(
        self, Entries entries, Py_ssize_t start, Py_ssize_t stop
    ) except -1 nogil:
        """No bound can part rows that tie at 1, and there is no need to score them."""
        cdef Py_ssize_t entry, i
        cdef row_t row
        for entry in range(start, stop):
            for i in range(self.offsets[entries.firsts[entry]], self.offsets[entries.lasts[entry]]):
                self.related[self.rows[i]] = True
        for row in range(self.n_rows):
            if not self.related[row] and self.floors[row] > 0 and self.bounds[row] != DONE:
                self.bounds[row] = DONE
                if wants(self.collector, self.query, row, 1):
                    self.collector.add(self.query, row, 1)
        memset(self.related, 0, self.n_rows)
        return 0

    cdef bint leaves_many(self) noexcept nogil:
        """As when the query shares no column with k rows, and the others nearly tie."""
        cdef double limit = self.limit()
        cdef Py_ssize_t count = 0, chunk, row
        for chunk in range(self.n_chunks):
            if self.least[chunk] <= limit:
                for row in range(chunk * CHUNK, (chunk + 1) * CHUNK):
                    count += self.bounds[row] <= limit
        return count * SCORING_COST > self.n_rows

    cdef int offer_rest(self) except -1 nogil:
        cdef double limit = self.limit(), distance = bound(self.collector, self.query)
        cdef Py_ssize_t chunk, row
        for chunk in range(self.n_chunks):
            if self.least[chunk] > limit:
                continue
            for row in range(chunk * CHUNK, (chunk + 1) * CHUNK):
                if self.bounds[row] <= limit:
                    self.offer_row(<row_t>row)
                    if bound(self.collector, self.query) < distance:
                        limit, distance = self.limit(), bound(self.collector, self.query)
        return 0

    cdef inline int offer_row(self, row_t row) except -1 nogil:
        self.bounds[row] = DONE
        return offer(self.scorer, self.collector, self.query, &row, 1)


cdef inline void subtract(
    const Power* p, Probe probe, Py_ssize_t column, double value
) noexcept nogil:
    cdef const row_t* rows = probe.rows
    cdef const double* others = probe.values
    cdef double* bounds = probe.bounds
    cdef double own = term(p, value)
    cdef Py_ssize_t i
    if Power is not double and probe.lines[column] >= 0:
        others = probe.dense + probe.lines[column] * probe.n_rows
        for i in range(probe.n_rows):
            bounds[i] -= saving(p, own, value, others[i])
    else:
        for i in range(probe.offsets[column], probe.offsets[column + 1]):
            bounds[rows[i]] -= saving(p, own, value, others[i])


cdef inline double saving(const Power* p, double own, double value, double other) noexcept nogil:
    if Power is Square:
        return 2 * value * other
    else:
        return own + term(p, other) - term(p, value - other)


cdef inline double term(const Power* p, double value) noexcept nogil:
    if Power is double:
        return pow(fabs(value), p[0])
    else:
        return value * value if Power is Square else fabs(value)


cdef inline double smallest(const double* values, Py_ssize_t count) noexcept nogil:
    """The values are padded to whole vectors."""
    cdef f64v running = f64v_splat(INFINITY)
    cdef double lanes[8]
    cdef double least = INFINITY
    cdef Py_ssize_t i
    for i in range((count + F64_LANES - 1) // F64_LANES):
        running = f64v_min(running, f64v_load(values + i * F64_LANES))
    f64v_store(lanes, running)
    for i in range(F64_LANES):
        least = min(least, lanes[i])
    return least


cdef inline Py_ssize_t find(const double* values, double value) noexcept nogil:
    cdef Py_ssize_t i = 0
    while values[i] != value:
        i += 1
    return i
