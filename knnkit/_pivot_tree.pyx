"""A k-d tree over the rows' distances to a few of their own, the pivots."""

cimport cython
from libc.math cimport INFINITY

from knnkit._core cimport BLOCK_ROWS, Collector, Index, Scorer, address, bound, offer, row_t

import numpy as np

cdef enum:
    MOST_PIVOTS = 24
    LEAF_ROWS = 16
    FIRST_OFFER = 4  # Offers double in size: small ones tighten the bound, large ones cost less.

# A metric may miss the triangle inequality by this share of the two sides and of a typical
# distance. That is about a hundred roundings in float32.
cdef double SLACK = 1e-5

MAX_PIVOTS = MOST_PIVOTS
TOLERANCE = SLACK

cdef struct Visit:
    Py_ssize_t query
    # With s the slack and e = s * typical, d(x, z) <= (1 + s) * (d(x, y) + d(y, z)) + e.
    # So for a query at q from a pivot and a row at t from it, (1 + s) * d(query, row) is at least
    # t - above, where above = (1 + s) * q + e, and below - t, where below = (q - e) / (1 + s).
    double above[MOST_PIVOTS]
    double below[MOST_PIVOTS]
    row_t waiting[BLOCK_ROWS]
    Py_ssize_t n_waiting
    Py_ssize_t offer_size


@cython.final
cdef class PivotTree(Index):
    """`table` holds the distances of pivots by rows. Node n has the children 2n and 2n + 1."""

    cdef object owners
    cdef Py_ssize_t n_pivots
    cdef const row_t* pivots
    cdef row_t* order  # The rows, leaf by leaf.
    cdef double* points  # In that order, each row's distances to the pivots.
    cdef double* boxes  # For each node, the least distance to each pivot and then the greatest.
    cdef double margin, farthest, ceiling

    def __init__(self, pivots, table, double cost):
        self.n_pivots = len(pivots)
        super().__init__(table.shape[1], cost)
        self.splits_rows = False
        # An infinity may be an overflow. Capping every distance keeps the triangle inequality.
        finite = table < INFINITY
        self.farthest = table.max(initial=0, where=finite)
        self.ceiling = INFINITY if finite.all() else self.farthest
        points = np.minimum(table.T, self.ceiling, order="C")
        self.margin = SLACK * np.median(points[:: 1 + self.n_rows // 256])
        order = np.arange(self.n_rows, dtype=np.int32)
        depth = int((self.n_rows - 1) // LEAF_ROWS).bit_length()
        boxes = np.empty((2 << depth, 2, self.n_pivots))
        pivots = pivots.astype(np.int32)
        self.owners = pivots, order, points, boxes
        self.pivots, self.order = <row_t*>address(pivots), <row_t*>address(order)
        self.points, self.boxes = <double*>address(points), <double*>address(boxes)
        with nogil:
            self.build(1, 0, self.n_rows)

    cdef void build(self, Py_ssize_t node, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t width = self.n_pivots, middle = (start + stop) // 2, widest = 0, i, j
        cdef double* low = self.boxes + 2 * node * width
        cdef double* high = low + width
        for j in range(width):
            low[j], high[j] = INFINITY, 0
        for i in range(start, stop):
            for j in range(width):
                low[j] = min(low[j], self.points[i * width + j])
                high[j] = max(high[j], self.points[i * width + j])
        if stop - start <= LEAF_ROWS:
            return
        for j in range(width):
            if high[j] - low[j] > high[widest] - low[widest]:
                widest = j
        self.select(widest, start, middle, stop - 1)
        self.build(2 * node, start, middle)
        self.build(2 * node + 1, middle, stop)

    cdef void select(
        self, Py_ssize_t pivot, Py_ssize_t first, Py_ssize_t middle, Py_ssize_t last
    ) noexcept nogil:
        """Move the rows that are nearer to the pivot in front of `middle`."""
        cdef Py_ssize_t width = self.n_pivots, left, right, j
        cdef double* points = self.points
        cdef double split
        cdef size_t draw = middle
        while first < last:
            draw = draw * 6364136223846793005UL + 1  # Sorted rows must not make this quadratic.
            left, right = first, last
            split = points[(first + <Py_ssize_t>(draw >> 33) % (last - first + 1)) * width + pivot]
            while left <= right:
                while points[left * width + pivot] < split:
                    left += 1
                while points[right * width + pivot] > split:
                    right -= 1
                if left <= right:
                    self.order[left], self.order[right] = self.order[right], self.order[left]
                    for j in range(width):
                        swap(points + left * width + j, points + right * width + j)
                    left, right = left + 1, right - 1
            if right < middle:
                first = left
            if middle < left:
                last = right

    def search(self, queries, Scorer scorer, Collector collector, int part, int n_parts):
        cdef double distances[MOST_PIVOTS]
        cdef double distance
        cdef Visit visit
        cdef Py_ssize_t query, j
        with nogil:
            for query in range(collector.n_queries):
                scorer.prepare(query)
                scorer.score(self.pivots, self.n_pivots, INFINITY, distances)
                collector.n_scored += self.n_pivots
                for j in range(self.n_pivots):
                    distance = distances[j]
                    distance = min(distance, self.ceiling) if distance < INFINITY else self.farthest
                    visit.above[j] = (1 + SLACK) * distance + self.margin
                    visit.below[j] = (distance - self.margin) / (1 + SLACK)
                visit.query, visit.n_waiting, visit.offer_size = query, 0, FIRST_OFFER
                self.descend(scorer, collector, &visit, 1, 0, self.n_rows)
                flush(scorer, collector, &visit)

    cdef int descend(
        self,
        Scorer scorer,
        Collector collector,
        Visit* visit,
        Py_ssize_t node,
        Py_ssize_t start,
        Py_ssize_t stop,
    ) except -1 nogil:
        cdef Py_ssize_t middle = (start + stop) // 2, i, side
        cdef const double* point
        if stop - start <= LEAF_ROWS:
            for i in range(start, stop):
                point = self.points + i * self.n_pivots
                if self.least(visit, point, point) <= bound(collector, visit.query):
                    visit.waiting[visit.n_waiting] = self.order[i]
                    visit.n_waiting += 1
                    if visit.n_waiting == visit.offer_size:
                        flush(scorer, collector, visit)
            return 0
        cdef double least[2]
        for side in range(2):
            point = self.boxes + 2 * (2 * node + side) * self.n_pivots
            least[side] = self.least(visit, point, point + self.n_pivots)
        for i in range(2):
            side = i ^ (least[1] < least[0])
            if least[side] <= bound(collector, visit.query):
                self.descend(
                    scorer,
                    collector,
                    visit,
                    2 * node + side,
                    middle if side else start,
                    stop if side else middle,
                )
        return 0

    cdef inline double least(
        self, const Visit* visit, const double* low, const double* high
    ) noexcept nogil:
        """No row in this box is nearer to the query. Negative for a query inside the box."""
        cdef double gap = -INFINITY
        cdef Py_ssize_t j
        for j in range(self.n_pivots):
            gap = max(gap, max(low[j] - visit.above[j], visit.below[j] - high[j]))
        return gap * (1 - SLACK)


cdef int flush(Scorer scorer, Collector collector, Visit* visit) except -1 nogil:
    if visit.n_waiting:
        offer(scorer, collector, visit.query, visit.waiting, visit.n_waiting)
    visit.n_waiting, visit.offer_size = 0, min(2 * visit.offer_size, <Py_ssize_t>BLOCK_ROWS)
    return 0


cdef inline void swap(double* a, double* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]
