"""Collectors: every row within a radius, the k nearest, and the k nearest with their ties."""

cimport cython
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport calloc, free, realloc

from knnkit._core cimport Collector, Hit, address, row_t

import numpy as np


class TooManyHits(Exception):
    """The batch's hits have outgrown their budget: search fewer queries at a time."""


cdef struct HitList:
    Hit* hits
    Py_ssize_t count
    Py_ssize_t capacity


@cython.final
cdef class Radius(Collector):
    """Every row within the radius. Several queries may hold at most `budget` hits in all."""

    cdef HitList* lists
    cdef Py_ssize_t budget

    def __init__(self, Py_ssize_t n_queries, double radius, Py_ssize_t budget):
        self.lists = <HitList*>allocate(n_queries, sizeof(HitList))
        self.budget = budget
        super().__init__(n_queries, radius)

    def __dealloc__(self):
        cdef Py_ssize_t query
        for query in range(self.n_queries):
            free(self.lists[query].hits)
        free(self.lists)

    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil:
        cdef HitList* found = &self.lists[query]
        if found.count == found.capacity:
            self.grow(found)
        found.hits[found.count] = Hit(distance, row)
        found.count += 1
        return 0

    cdef int grow(self, HitList* found) except -1 nogil:
        cdef Py_ssize_t extra = max(found.capacity, 8)
        self.budget -= extra
        if self.budget < 0 and self.n_queries > 1:
            raise TooManyHits
        cdef void* grown = realloc(found.hits, (found.capacity + extra) * sizeof(Hit))
        if grown == NULL:
            raise MemoryError
        found.hits = <Hit*>grown
        found.capacity += extra
        return 0

    def finish(self):
        """(offsets, rows, distances), each query's in order of distance, then row."""
        return gather(self.n_queries, self.lists, NULL)


cdef class TopK(Collector):
    """The first k rows in order of distance, then row."""

    cdef Py_ssize_t k
    cdef Hit* storage
    cdef HitList* heaps  # Once full, each has its last hit on top.

    def __init__(self, Py_ssize_t n_queries, double radius, Py_ssize_t k):
        super().__init__(n_queries, radius)
        self.k = k
        self.storage = <Hit*>allocate(n_queries * k, sizeof(Hit))
        self.heaps = <HitList*>allocate(n_queries, sizeof(HitList))
        cdef Py_ssize_t query
        for query in range(n_queries):
            self.heaps[query].hits = self.storage + query * k

    def __dealloc__(self):
        free(self.storage)
        free(self.heaps)

    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil:
        cdef HitList* heap = &self.heaps[query]
        if heap.count == self.k:
            sift_down(heap.hits, self.k, 0, Hit(distance, row))
        else:
            heap.hits[heap.count] = Hit(distance, row)
            heap.count += 1
            if heap.count < self.k:
                return 0
            heapify(heap.hits, self.k)
        self.limits[query] = heap.hits[0]
        return 0

    def finish(self):
        return gather(self.n_queries, self.heaps, NULL)


@cython.final
cdef class TopKWithTies(TopK):
    """The first k rows, and every other row as near as the k-th."""

    cdef Radius ties

    def __init__(self, Py_ssize_t n_queries, double radius, Py_ssize_t k, Py_ssize_t budget):
        super().__init__(n_queries, radius, k)
        self.ties = Radius(n_queries, radius, budget)

    cdef int add(self, Py_ssize_t query, row_t row, double distance) except -1 nogil:
        cdef HitList* heap = &self.heaps[query]
        cdef Hit last = heap.hits[0]
        cdef bint was_full = heap.count == self.k
        if was_full and precedes(last, Hit(distance, row)):
            return self.ties.add(query, row, distance)
        TopK.add(self, query, row, distance)
        self.limits[query].row = INT32_MAX
        if was_full and heap.hits[0].distance == last.distance:
            return self.ties.add(query, last.row, last.distance)
        self.ties.lists[query].count = 0
        return 0

    def finish(self):
        return gather(self.n_queries, self.heaps, self.ties.lists)


cdef tuple gather(Py_ssize_t n_queries, HitList* heads, HitList* tails):
    """Sort and pack each query's head, then its tail if there are tails."""
    offsets = np.zeros(n_queries + 1, np.intp)
    cdef Py_ssize_t* starts = <Py_ssize_t*>address(offsets)
    cdef Py_ssize_t query, start
    for query in range(n_queries):
        starts[query + 1] = (
            starts[query] + heads[query].count + (tails[query].count if tails else 0)
        )
    rows, distances = np.empty(starts[n_queries], np.intp), np.empty(starts[n_queries])
    cdef Py_ssize_t* row_data = <Py_ssize_t*>address(rows)
    cdef double* distance_data = <double*>address(distances)
    with nogil:
        for query in range(n_queries):
            start = starts[query]
            write_sorted(&heads[query], row_data + start, distance_data + start)
            if tails:
                start += heads[query].count
                write_sorted(&tails[query], row_data + start, distance_data + start)
    return offsets, rows, distances


cdef void write_sorted(HitList* found, Py_ssize_t* rows, double* distances) noexcept nogil:
    cdef Hit* hits = found.hits
    cdef Py_ssize_t i = 1
    cdef Hit last
    while i < found.count and precedes(hits[i - 1], hits[i]):
        i += 1
    if i < found.count:
        heapify(hits, found.count)
        for i in range(found.count - 1, 0, -1):
            last = hits[i]
            hits[i] = hits[0]
            sift_down(hits, i, 0, last)
    for i in range(found.count):
        rows[i] = hits[i].row
        distances[i] = hits[i].distance


cdef inline bint precedes(Hit a, Hit b) noexcept nogil:
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.row < b.row))


cdef void heapify(Hit* heap, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count // 2 - 1, -1, -1):
        sift_down(heap, count, i, heap[i])


cdef inline void sift_down(Hit* heap, Py_ssize_t count, Py_ssize_t hole, Hit hit) noexcept nogil:
    cdef Py_ssize_t child = 2 * hole + 1
    while child < count:
        if child + 1 < count:
            child += precedes(heap[child], heap[child + 1])
        if not precedes(hit, heap[child]):
            break
        heap[hole] = heap[child]
        hole = child
        child = 2 * hole + 1
    heap[hole] = hit


cdef void* allocate(Py_ssize_t count, size_t size) except NULL:
    cdef void* memory = calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory
