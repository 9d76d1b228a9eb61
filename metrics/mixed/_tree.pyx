"""A tree of boxes over mixed records, which bounds the weighted sum of their fields' terms.

Each row is a point with an axis for each field that can be bounded. On a line the coordinate is
a position from 0 to 1, and a term is the gap. On any other axis it is the number of the row's
value, and a term is at least what a table for the query says.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t

from knnkit._core cimport Collector, Scorer, address, bound, offer, row_t

import numpy as np

cdef enum:
    LEAF_ROWS = 48
    CHUNK_ROWS = 128
    DEEPEST = 200

MISSING_POSITION = 3  # At least 1 from every query, whose positions are clipped to -1 to 2.

# Tables hold float32, good to 6e-8 of themselves; positions are good to 1e-15 of the range.
cdef double RELATIVE_MARGIN = 1e-6
cdef double ABSOLUTE_MARGIN = 1e-12

cdef struct Node:
    int32_t start
    int32_t stop
    int32_t second  # The first child follows its parent. 0 in a leaf.

cdef struct Range:
    double low
    double high

# One field as one query sees it.
cdef struct Probe:
    Py_ssize_t axis
    double weight
    double position  # On a line; or the number of the value with the least term.
    const float* table  # NULL on a line.
    double others  # The least term of any other value.

cdef struct Query:
    Py_ssize_t number
    Probe* probes
    Py_ssize_t n_probes
    double fixed  # What the fields that the query lacks add to every sum.
    double weight  # No pair's sum is divided by more.


@cython.final
cdef class BoxTree:
    """`points` is rows by axes. `splits` is 1 for lines, 2 for other axes to split, and else 0."""

    cdef object owners
    cdef Py_ssize_t n_rows, n_axes, n_nodes
    cdef double missing_term
    cdef const double* weights
    cdef const int32_t* splits
    cdef const double* points  # Rows by axes while building; then axes by rows, in tree order.
    cdef row_t* order
    cdef Node* nodes
    cdef Range* boxes

    def __init__(self, points, weights, splits, double missing_term):
        self.n_rows, self.n_axes = points.shape
        self.weights, self.splits = <double*>address(weights), <int32_t*>address(splits)
        self.points, self.missing_term = <double*>address(points), missing_term
        # Room for any tree that is not absurdly lopsided; past it, leaves just grow.
        cdef Py_ssize_t capacity = self.n_rows // 4 + 1
        order = np.arange(self.n_rows, dtype=np.int32)
        nodes, boxes = np.zeros((capacity, 3), np.int32), np.zeros((capacity, self.n_axes, 2))
        self.order, self.nodes = <row_t*>address(order), <Node*>address(nodes)
        self.boxes = <Range*>address(boxes)
        with nogil:
            self.build(0, self.n_rows, 0, capacity)
        points, boxes = np.ascontiguousarray(points[order].T), boxes[:self.n_nodes].copy()
        self.points, self.boxes = <double*>address(points), <Range*>address(boxes)
        self.owners = points, weights, splits, order, nodes, boxes

    cdef void build(
        self, Py_ssize_t start, Py_ssize_t stop, int depth, Py_ssize_t capacity
    ) noexcept nogil:
        cdef Py_ssize_t number = self.n_nodes, n = self.n_axes, axis, widest = -1, i, middle = start
        cdef Range* box = self.boxes + number * n
        cdef const double* point
        self.n_nodes += 1
        self.nodes[number] = Node(<int32_t>start, <int32_t>stop, 0)
        for axis in range(n):
            box[axis] = Range(INFINITY, -INFINITY)
        for i in range(start, stop):
            point = self.points + self.order[i] * n
            for axis in range(n):
                box[axis].low = min(box[axis].low, point[axis])
                box[axis].high = max(box[axis].high, point[axis])
        cdef double most = 1e-12, spread
        for axis in range(n):
            spread = self.weights[axis] * min(box[axis].high - box[axis].low, 1)
            if self.splits[axis] and spread > most:
                most, widest = spread, axis
        if stop - start <= LEAF_ROWS or widest < 0 or depth == DEEPEST or number + 3 > capacity:
            return
        cdef double cut = (box[widest].low + box[widest].high) / 2
        for i in range(start, stop):
            if self.points[self.order[i] * n + widest] <= cut:
                self.order[i], self.order[middle] = self.order[middle], self.order[i]
                middle += 1
        self.build(start, middle, depth + 1, capacity - 1)
        self.nodes[number].second = <int32_t>self.n_nodes
        self.build(middle, stop, depth + 1, capacity)

    def search(self, codes, list lookups, fixed, weight, Scorer scorer, Collector collector):
        """For each axis, `lookups` has the position or the table of each of the queries' values.

        `codes` is queries by axes, negative where a query has no value.
        """
        cdef Py_ssize_t n = self.n_axes, axis, number, code
        listed = np.empty(n * sizeof(Probe), np.uint8)
        starts = np.array([<size_t>address(lookup) for lookup in lookups], np.uintp)
        widths = np.array([0 if each is None else each[0].size for each in lookups], np.intp)
        cdef const char** data = <const char**>address(starts)
        cdef const Py_ssize_t* width = <Py_ssize_t*>address(widths)
        cdef const int32_t* query_codes = <int32_t*>address(codes)
        cdef const double* fixed_sums = <double*>address(fixed)
        cdef const double* weights = <double*>address(weight)
        cdef Query query
        query.probes = <Probe*>address(listed)
        with nogil:
            for number in range(collector.n_queries):
                query.number, query.n_probes = number, 0
                query.fixed, query.weight = fixed_sums[number], weights[number]
                for axis in range(n):
                    code = query_codes[number * n + axis]
                    if code >= 0:
                        query.probes[query.n_probes] = self.probe(axis, data[axis], width[axis], code)
                        query.n_probes += 1
                scorer.prepare(number)
                self.descend(0, &query, scorer, collector)

    cdef Probe probe(
        self, Py_ssize_t axis, const char* lookup, Py_ssize_t width, Py_ssize_t code
    ) noexcept nogil:
        if self.splits[axis] == 1:
            return Probe(axis, self.weights[axis], (<const double*>lookup)[code], NULL, 0)
        cdef const float* table = <const float*>lookup + code * width
        cdef Py_ssize_t best = 0, value
        cdef double others = 1 if self.splits[axis] else 0
        for value in range(1, width if self.splits[axis] else 0):
            others = min(others, max(table[value], table[best]))
            best = value if table[value] < table[best] else best
        return Probe(axis, self.weights[axis], best, table, others)

    cdef int descend(
        self, Py_ssize_t number, const Query* query, Scorer scorer, Collector collector
    ) except -1 nogil:
        cdef Py_ssize_t near = number + 1, far = self.nodes[number].second
        if not far:
            return self.scan(&self.nodes[number], query, scorer, collector)
        cdef double near_sum = self.least_sum(near, query), far_sum = self.least_sum(far, query)
        if far_sum < near_sum:
            near, far, near_sum, far_sum = far, near, far_sum, near_sum
        if near_sum <= largest_sum(query, collector):
            self.descend(near, query, scorer, collector)
        if far_sum <= largest_sum(query, collector):
            self.descend(far, query, scorer, collector)
        return 0

    cdef inline double least_sum(self, Py_ssize_t number, const Query* query) noexcept nogil:
        """No row in the node's box has a smaller term on any axis."""
        cdef double total = 0, term
        cdef const Probe* probe
        cdef Range box
        cdef Py_ssize_t i
        for i in range(query.n_probes):
            probe = query.probes + i
            box = self.boxes[number * self.n_axes + probe.axis]
            term = max(box.low - probe.position, probe.position - box.high, 0)
            if probe.table == NULL:
                term = min(term, self.missing_term if box.high > 2 else 1)
            elif box.low == box.high:
                term = probe.table[<int32_t>box.low]
            else:
                term = probe.others if term > 0 else 0
            total += probe.weight * term
        return total

    cdef int scan(
        self, const Node* leaf, const Query* query, Scorer scorer, Collector collector
    ) except -1 nogil:
        cdef double sums[CHUNK_ROWS]
        cdef Py_ssize_t start = leaf.start, count, i
        while start < leaf.stop:
            count = min(leaf.stop - start, <Py_ssize_t>CHUNK_ROWS)
            for i in range(count):
                sums[i] = 0
            for i in range(query.n_probes):
                self.add_terms(query.probes + i, start, count, sums)
            offer_least(self.order + start, sums, count, query, scorer, collector)
            start += count
        return 0

    cdef inline void add_terms(
        self, const Probe* probe, Py_ssize_t start, Py_ssize_t count, double* sums
    ) noexcept nogil:
        cdef const double* points = self.points + probe.axis * self.n_rows + start
        cdef double weight = probe.weight, position = probe.position, missing = self.missing_term
        cdef const float* table = probe.table
        cdef Py_ssize_t i
        if table:
            for i in range(count):
                sums[i] += weight * table[<int32_t>points[i]]
        else:
            for i in range(count):
                sums[i] += weight * min(fabs(points[i] - position), missing if points[i] > 2 else 1)


cdef int offer_least(
    const row_t* rows,
    double* sums,
    Py_ssize_t count,
    const Query* query,
    Scorer scorer,
    Collector collector,
) except -1 nogil:
    """Offer the rows that may be wanted, the nearest first so that the bound falls early."""
    cdef row_t nearer[CHUNK_ROWS]
    cdef Py_ssize_t n_left, n_nearer, i
    cdef double most, least, middle
    while True:
        most, least, middle, n_left = largest_sum(query, collector), INFINITY, 0, 0
        for i in range(count):
            if sums[i] <= most:  # Those already offered are NaN.
                least, middle, n_left = min(least, sums[i]), middle + sums[i], n_left + 1
        if not n_left:
            return 0
        middle, n_nearer = most if n_left <= 4 else max((least + middle / n_left) / 2, least), 0
        for i in range(count):
            if sums[i] <= middle:
                nearer[n_nearer], sums[i] = rows[i], NAN
                n_nearer += 1
        offer(scorer, collector, query.number, nearer, n_nearer)


cdef inline double largest_sum(const Query* query, Collector collector) noexcept nogil:
    cdef double mean = min(bound(collector, query.number), 1) + ABSOLUTE_MARGIN
    return mean * query.weight * (1 + RELATIVE_MARGIN) - query.fixed
