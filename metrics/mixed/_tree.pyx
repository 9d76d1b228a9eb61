"""A tree of boxes over mixed records, which bounds the weighted sum of their fields' terms.

Each row is a point with an axis for each field that can be bounded. On a line the coordinate is
a position from 0 to 1, and a term is the gap. On any other axis it is the number of the row's
value, and a term is at least what a table for the query says. A missing value comes last.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from knnkit._core cimport Collector, Scorer, address, bound, offer, row_t
from knnkit.simd.floats cimport (
    F32_LANES,
    f32v,
    f32v_abs,
    f32v_load,
    f32v_max,
    f32v_min,
    f32v_multiply_add,
    f32v_not_above_bits,
    f32v_splat,
    f32v_store,
)
from knnkit.simd.integers cimport lowest_bit

import numpy as np

cdef enum:
    CHUNK_ROWS = 64
    DEEPEST = 200
    UNSPLIT = 0
    LINE = 1

# A term is off by under 3 float32 roundings of 1, and each addition by one of the total weight.
cdef double ROUNDING = 2.0 ** -23

cdef struct Node:
    int32_t start
    int32_t stop
    int32_t second  # The first child follows its parent. 0 in a leaf.

# On each axis a row's term is at least min(gap to the position, cap), unless it is missing.
cdef struct Query:
    Py_ssize_t number
    float* weights  # 0 where the query has no value.
    float* positions  # Off a line, the number of the value with the least term.
    float* caps
    const float** tables  # NULL where the table says no more than the position and the cap.
    double fixed  # What the fields that the query lacks add to every sum.
    double weight  # No pair's sum is divided by more.


@cython.final
cdef class BoxTree:
    """Takes each axis's coordinates, weight, kind, and the coordinate of a missing value."""

    cdef object owners
    cdef Py_ssize_t n_rows, n_axes, width, stride, n_nodes
    cdef float missing_term
    cdef const float* weights
    cdef const int32_t* kinds
    cdef const float* absent
    cdef const float* points  # Rows by axes while building; then axes by rows, in tree order.
    cdef row_t* order
    cdef Node* nodes
    cdef float* boxes  # For each node: lows, highs, and the cap that missing values put on terms.

    def __init__(self, list coordinates, weights, kinds, absent, float missing_term):
        self.n_rows, self.n_axes = len(coordinates[0]), len(coordinates)
        self.width = (self.n_axes + F32_LANES - 1) // F32_LANES * F32_LANES
        self.stride, self.missing_term = self.n_rows + CHUNK_ROWS, missing_term
        axes = np.float32(weights), np.int32(kinds), np.float32(absent)
        self.weights, self.kinds = <float*>address(axes[0]), <int32_t*>address(axes[1])
        self.absent = <float*>address(axes[2])
        points = np.zeros((self.n_rows, self.width), np.float32)
        points[:, :self.n_axes] = np.array(coordinates).T
        # Room for any tree that is not absurdly lopsided; past it, leaves just grow.
        cdef Py_ssize_t capacity = self.n_rows // 4 + 1
        order, nodes = np.arange(self.n_rows, dtype=np.int32), np.zeros((capacity, 3), np.int32)
        boxes = np.zeros((capacity, 3, self.width), np.float32)
        self.points, self.boxes = <float*>address(points), <float*>address(boxes)
        self.order, self.nodes = <row_t*>address(order), <Node*>address(nodes)
        with nogil:
            self.build(0, self.n_rows, 0, capacity)
        padded = np.append(order, np.zeros(CHUNK_ROWS, np.int32))
        points = np.array([axis.take(padded) for axis in coordinates])
        boxes = boxes[:self.n_nodes].copy()
        self.points, self.boxes = <float*>address(points), <float*>address(boxes)
        self.owners = axes, points, order, nodes, boxes

    cdef void build(
        self, Py_ssize_t start, Py_ssize_t stop, int depth, Py_ssize_t capacity
    ) noexcept nogil:
        cdef Py_ssize_t number = self.n_nodes, n = self.width, middle = start, i
        cdef float* box = self.boxes + 3 * number * n
        self.n_nodes += 1
        self.nodes[number] = Node(<int32_t>start, <int32_t>stop, 0)
        cdef Py_ssize_t axis = self.fit_box(start, stop, box)
        if stop - start <= CHUNK_ROWS or axis < 0 or depth == DEEPEST or number + 3 > capacity:
            return
        cdef double cut = (<double>box[axis] + box[n + axis]) / 2
        cdef row_t row
        for i in range(start, stop):
            row = self.order[i]
            self.order[i], self.order[middle] = self.order[middle], row
            middle += self.points[row * n + axis] <= cut
        self.build(start, middle, depth + 1, capacity - 1)
        self.nodes[number].second = <int32_t>self.n_nodes
        self.build(middle, stop, depth + 1, capacity)

    cdef Py_ssize_t fit_box(self, Py_ssize_t start, Py_ssize_t stop, float* box) noexcept nogil:
        """Returns the axis along which terms can differ most, or -1."""
        cdef Py_ssize_t n = self.width, axis, widest = -1, i
        cdef f32v low, high, point
        for axis in range(0, n // F32_LANES):
            low, high = f32v_splat(INFINITY), f32v_splat(-INFINITY)
            for i in range(start, stop):
                point = f32v_load(self.points + self.order[i] * n + axis * F32_LANES)
                low, high = f32v_min(low, point), f32v_max(high, point)
            f32v_store(box + axis * F32_LANES, low)
            f32v_store(box + n + axis * F32_LANES, high)
        cdef double most = ROUNDING, spread
        for axis in range(self.n_axes):
            box[2 * n + axis] = self.missing_term if box[n + axis] == self.absent[axis] else 1
            spread = self.weights[axis] * min(box[n + axis] - box[axis], 1)
            if self.kinds[axis] != UNSPLIT and spread > most:
                most, widest = spread, axis
        return widest

    def search(self, codes, list lookups, fixed, weight, Scorer scorer, Collector collector):
        """For each axis, `lookups` has the position or the table of each of the queries' values.

        `codes` is queries by axes, negative where a query has no value.
        """
        starts = np.array([<size_t>address(each) for each in lookups], np.uintp)
        room = np.zeros((3, self.width), np.float32), np.zeros(self.n_axes, np.uintp)
        cdef const float** lookup = <const float**>address(starts)
        cdef const int32_t* query_codes = <int32_t*>address(codes)
        cdef const double* fixed_sums = <double*>address(fixed)
        cdef const double* weights = <double*>address(weight)
        cdef Py_ssize_t axis, number
        cdef Query query
        query.weights = <float*>address(room[0])
        query.tables = <const float**>address(room[1])
        query.positions, query.caps = query.weights + self.width, query.weights + 2 * self.width
        with nogil:
            for number in range(collector.n_queries):
                query.number = number
                query.fixed, query.weight = fixed_sums[number], weights[number]
                for axis in range(self.n_axes):
                    self.aim(&query, axis, lookup[axis], query_codes[number * self.n_axes + axis])
                scorer.prepare(number)
                self.descend(0, &query, scorer, collector)

    cdef void aim(
        self, Query* query, Py_ssize_t axis, const float* lookup, Py_ssize_t code
    ) noexcept nogil:
        query.weights[axis], query.tables[axis] = self.weights[axis] if code >= 0 else 0, NULL
        if code < 0:
            return
        if self.kinds[axis] == LINE:
            query.positions[axis], query.caps[axis] = lookup[code], 1
            return
        cdef Py_ssize_t n_values = <Py_ssize_t>self.absent[axis], best = 0, value
        cdef const float* table = lookup + code * (n_values + 1)
        query.tables[axis] = table
        if self.kinds[axis] == UNSPLIT:
            return
        # Any other value's number is 1 or more away, and its term is at least the second least.
        cdef float second = 1, largest = table[0]
        for value in range(1, n_values):
            second = min(second, max(table[value], table[best]))
            largest = max(largest, table[value])
            best = value if table[value] < table[best] else best
        query.positions[axis], query.caps[axis] = best if table[best] < second else -1, second
        if largest <= second and (table[best] == 0 or table[best] == second):
            query.tables[axis] = NULL

    cdef int descend(
        self, Py_ssize_t number, const Query* query, Scorer scorer, Collector collector
    ) except -1 nogil:
        cdef Py_ssize_t near = number + 1, far = self.nodes[number].second, start
        if not far:
            start = self.nodes[number].start
            while start < self.nodes[number].stop:
                self.scan(number, start, query, scorer, collector)
                start += CHUNK_ROWS
            return 0
        cdef float near_sum = self.least_sum(near, query), far_sum = self.least_sum(far, query)
        if far_sum < near_sum:
            near, far, near_sum, far_sum = far, near, far_sum, near_sum
        if near_sum <= self.largest_sum(query, collector):
            self.descend(near, query, scorer, collector)
        if far_sum <= self.largest_sum(query, collector):
            self.descend(far, query, scorer, collector)
        return 0

    cdef inline float largest_sum(self, const Query* query, Collector collector) noexcept nogil:
        cdef double mean = min(bound(collector, query.number), 1) + (self.width + 8) * ROUNDING
        return mean * query.weight - query.fixed

    cdef inline float least_sum(self, Py_ssize_t number, const Query* query) noexcept nogil:
        """No row in the node's box has a smaller term on any axis."""
        cdef const float* box = self.boxes + 3 * number * self.width
        cdef f32v total = f32v_splat(0), position, gap, cap
        cdef Py_ssize_t axis = 0, i
        while axis < self.width:
            position = f32v_load(query.positions + axis)
            gap = f32v_max(f32v_load(box + axis) - position, f32v_splat(0))
            gap = f32v_max(gap, position - f32v_load(box + self.width + axis))
            cap = f32v_min(f32v_load(query.caps + axis), f32v_load(box + 2 * self.width + axis))
            total = f32v_multiply_add(f32v_min(gap, cap), f32v_load(query.weights + axis), total)
            axis += F32_LANES
        cdef float lanes[F32_LANES]
        cdef float quarters[4]
        f32v_store(lanes, total)
        for i in range(F32_LANES):
            quarters[i % 4] = lanes[i] if i < 4 else quarters[i % 4] + lanes[i]
        return (quarters[0] + quarters[2]) + (quarters[1] + quarters[3])

    cdef int scan(
        self,
        Py_ssize_t number,
        Py_ssize_t start,
        const Query* query,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        cdef Py_ssize_t count = min(self.nodes[number].stop - start, <Py_ssize_t>CHUNK_ROWS)
        cdef Py_ssize_t axis, i
        cdef const float* ceilings = self.boxes + (3 * number + 2) * self.width
        cdef const float* points
        cdef f32v totals[16]  # A chunk takes this many of the narrowest vectors.
        cdef float sums[CHUNK_ROWS]
        cdef f32v position, cap, weight
        for i in range(CHUNK_ROWS // F32_LANES):
            totals[i] = f32v_splat(0)
        for axis in range(self.n_axes):
            if query.tables[axis] == NULL:
                points = self.points + axis * self.stride + start
                position = f32v_splat(query.positions[axis])
                weight = f32v_splat(query.weights[axis])
                cap = f32v_splat(min(query.caps[axis], ceilings[axis]))
                for i in range(CHUNK_ROWS // F32_LANES):
                    totals[i] = f32v_multiply_add(
                        f32v_min(f32v_abs(f32v_load(points + i * F32_LANES) - position), cap),
                        weight,
                        totals[i],
                    )
        for i in range(CHUNK_ROWS // F32_LANES):
            f32v_store(sums + i * F32_LANES, totals[i])
        for axis in range(self.n_axes):
            if query.tables[axis] != NULL:
                points = self.points + axis * self.stride + start
                add_from_table(sums, points, count, query.tables[axis], query.weights[axis])
        return self.offer_least(self.order + start, sums, count, query, scorer, collector)

    cdef int offer_least(
        self,
        const row_t* rows,
        float* sums,
        Py_ssize_t count,
        const Query* query,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        """Offer the rows that may be wanted, the nearest first so that the bound falls early."""
        cdef int32_t left[CHUNK_ROWS]
        cdef Py_ssize_t n_left = 0, i, least
        cdef f32v most = f32v_splat(self.largest_sum(query, collector))
        cdef uint32_t bits
        for i in range((count + F32_LANES - 1) // F32_LANES):
            bits = f32v_not_above_bits(f32v_load(sums + i * F32_LANES), most)
            while bits:
                left[n_left] = <int32_t>(i * F32_LANES + lowest_bit(bits))
                n_left += left[n_left] < count
                bits &= bits - 1
        while n_left:
            least = 0
            for i in range(1, n_left):
                least = i if sums[left[i]] < sums[left[least]] else least
            if sums[left[least]] > self.largest_sum(query, collector):
                break
            offer(scorer, collector, query.number, rows + left[least], 1)
            n_left -= 1
            left[least] = left[n_left]
        return 0


cdef inline void add_from_table(
    float* sums, const float* points, Py_ssize_t count, const float* table, float weight
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        sums[i] += weight * table[<int32_t>points[i]]
