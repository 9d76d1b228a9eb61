"""Collectors: every row within a radius, the k nearest, and the k nearest with their ties."""

cimport cython
from libc.stdint cimport INT32_MAX, uint64_t
from libc.stdlib cimport calloc, free, realloc

from knnkit._core cimport Collector, Hit, address, row_t

import numpy as np

include "_hit_lists.pxi"


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* p)

# Up to this k, moving hits along to keep them in order beats a heap and a final sort.
cdef Py_ssize_t MOST_KEPT_SORTED = 128


class TooManyHits(Exception):
    """The batch's hits have outgrown their budget: search fewer queries at a time."""


cdef struct Pile:
    Hit* hits
    Py_ssize_t count
    Py_ssize_t capacity


@cython.final
cdef class Radius(Collector):
    """Every row within the radius. Several queries may hold at most `budget` hits in all."""

    cdef Pile* piles
    cdef Py_ssize_t budget

    def __init__(self, Py_ssize_t n_queries, double radius, Py_ssize_t budget):
        self.piles = <Pile*>calloc(n_queries + 1, sizeof(Pile))
        if self.piles == NULL:
            raise MemoryError
        self.budget = budget
        super().__init__(n_queries, radius)

    def __dealloc__(self):
        cdef Py_ssize_t query
        for query in range(self.n_queries):
            free(self.piles[query].hits)
        free(self.piles)

    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil:
        cdef Pile* pile = &self.piles[query]
        if pile.count == pile.capacity:
            self.grow(pile)
        pile.hits[pile.count] = Hit(distance, row)
        pile.count += 1
        return 0

    cdef int grow(self, Pile* pile) except -1 nogil:
        cdef Py_ssize_t extra = max(pile.capacity, 8)
        self.budget -= extra
        if self.budget < 0 and self.n_queries > 1:
            raise TooManyHits
        cdef void* grown = realloc(pile.hits, (pile.capacity + extra) * sizeof(Hit))
        if grown == NULL:
            raise MemoryError
        pile.hits = <Hit*>grown
        pile.capacity += extra
        return 0

    def finish(self):
        """(offsets, rows, distances), each query's in order of distance, then row."""
        return gather(self.n_queries, None, self.piles)


cdef class TopK(Collector):
    """The first k rows in order of distance, then row."""

    cdef Py_ssize_t k
    cdef object rows, distances, counts_owner
    cdef HitList storage  # Room for k hits of each query, which is usually the result itself.
    cdef Py_ssize_t* counts

    def __init__(self, Py_ssize_t n_queries, double radius, Py_ssize_t k):
        super().__init__(n_queries, radius)
        self.k = k
        self.rows, self.distances = np.empty(n_queries * k, np.intp), np.empty(n_queries * k)
        self.storage.distances = <double*>address(self.distances)
        self.storage.rows = <Py_ssize_t*>address(self.rows)
        self.counts_owner = np.zeros(n_queries, np.intp)
        self.counts = <Py_ssize_t*>address(self.counts_owner)

    cdef void expect(self, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t start = query * self.k, i
        prefetch(self.counts + query)
        for i in range(0, min(self.k, MOST_KEPT_SORTED) + 7, 8):
            prefetch(self.storage.distances + start + min(i, self.k - 1))
            prefetch(self.storage.rows + start + min(i, self.k - 1))

    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil:
        keep(self, query, Hit(distance, row))
        return 0

    def finish(self):
        return gather(self.n_queries, self, NULL)


@cython.final
cdef class TopKWithTies(TopK):
    """The first k rows, and every other row as near as the k-th."""

    cdef Radius ties

    def __init__(self, Py_ssize_t n_queries, double radius, Py_ssize_t k, Py_ssize_t budget):
        super().__init__(n_queries, radius, k)
        self.ties = Radius(n_queries, radius, budget)

    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil:
        cdef Hit* limit = &self.limits[query]
        cdef Hit last
        if self.counts[query] < self.k:
            keep(self, query, Hit(distance, row))
            limit.row = INT32_MAX
            return 0
        last = last_of(kept(self, query))
        if precedes(last, Hit(distance, row)):
            return self.ties.add(query, row, distance)
        keep(self, query, Hit(distance, row))
        limit.row = INT32_MAX
        if limit.distance == last.distance:
            return self.ties.add(query, last.row, last.distance)
        self.ties.piles[query].count = 0
        return 0

    def finish(self):
        return gather(self.n_queries, self, self.ties.piles)


cdef inline HitList kept(TopK top, Py_ssize_t query) noexcept nogil:
    return part_of(top.storage, query * top.k, top.counts[query])


cdef inline Hit last_of(HitList full) noexcept nogil:
    return hit_at(full, full.count - 1 if full.count <= MOST_KEPT_SORTED else 0)


cdef inline void keep(TopK top, Py_ssize_t query, Hit hit) noexcept nogil:
    """Add a hit, in place of the last one if there are k already."""
    cdef HitList hits = kept(top, query)
    cdef bint was_full = hits.count == top.k
    hits.count += not was_full
    top.counts[query] = hits.count
    if top.k <= MOST_KEPT_SORTED:
        insert(hits, hits.count - 1, hit)
    elif was_full:
        sift_down(hits, 0, hit)
    else:
        put(hits, hits.count - 1, hit)
        if hits.count == top.k:
            heapify(hits)
    if hits.count == top.k:
        top.limits[query] = last_of(hits)


cdef tuple gather(Py_ssize_t n_queries, TopK top, Pile* piles):
    """Sort and pack each query's kept hits, then its pile. Either may be absent."""
    offsets = np.zeros(n_queries + 1, np.intp)
    cdef Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t query, n_piled = 0, i
    cdef HitList head = HitList(NULL, NULL, 0), tail, packed
    with nogil:
        for query in range(n_queries):
            if top is not None:
                head = kept(top, query)
                if top.k > MOST_KEPT_SORTED:
                    sort(head)
            i = piles[query].count if piles else 0
            starts[query + 1] = starts[query] + head.count + i
            n_piled += i
    if top is not None and not n_piled and starts[n_queries] == n_queries * top.k:
        return offsets, top.rows, top.distances
    rows, distances = np.empty(starts[n_queries], np.intp), np.empty(starts[n_queries])
    packed = HitList(<double*>address(distances), <Py_ssize_t*>address(rows), 0)
    with nogil:
        for query in range(n_queries):
            if top is not None:
                head = kept(top, query)
                for i in range(head.count):
                    put(packed, starts[query] + i, hit_at(head, i))
            if piles:
                tail = part_of(packed, starts[query] + head.count, piles[query].count)
                for i in range(tail.count):
                    put(tail, i, piles[query].hits[i])
                sort(tail)
    return offsets, rows, distances
