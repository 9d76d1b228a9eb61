"""Build a k-d tree: cut space into cells, grow each cell's leaves, and join the leaves by nodes.

Boxes are measured from the rows that they hold, so no choice of cut can make a search wrong.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from knnkit._core cimport address, row_t
from knnkit.simd.floats cimport (
    F64_LANES,
    f64v,
    f64v_abs,
    f64v_load,
    f64v_max,
    f64v_min,
    f64v_splat,
    f64v_store,
)
from knnkit.simd.lanes cimport prefetch

import numpy as np

from knnkit.simd import aligned_zeros

include "_tree_layout.pxi"
include "_tree_cuts.pxi"

cdef enum:
    FEWEST_ROWS = 12  # In a leaf that has a sibling. This bounds the memory of the boxes.
    OUTLYING = 8  # Times the widest gap between quartiles.
    ABREAST = 16  # Rows that descend together, so that none waits for its own comparisons.

PADDING = LEAF_ROWS  # A search reads this many codes wherever a leaf's column starts.


@cython.final
cdef class Cells:
    """The first `depth` levels of cuts, chosen from some sampled rows."""

    cdef object owner
    cdef Cut* cuts  # Cut c is followed by cuts 2c and 2c + 1; the first is number 1.
    cdef int depth

    def __init__(self, points, sampled, weights, int depth):
        self.owner = np.zeros((1 << depth, 2))
        self.cuts, self.depth = <Cut*>address(self.owner), depth
        cdef Workspace space = Workspace(len(sampled), weights)
        space.load(address(points), points.itemsize == 4, <row_t*>address(sampled), len(sampled))
        self.divide(space, 1, space.order, len(sampled))

    cdef void divide(
        self, Workspace space, Py_ssize_t number, int32_t* order, Py_ssize_t count
    ) noexcept:
        if number >> self.depth or not count:
            return
        self.cuts[number] = space.choose_cut(order, count)
        cdef Py_ssize_t n_first = space.partition(order, count, self.cuts[number], False)
        self.divide(space, 2 * number, order, n_first)
        self.divide(space, 2 * number + 1, order + n_first, count - n_first)

    def sort(self, points, Py_ssize_t start, Py_ssize_t stop):
        """(rows, offsets): the rows from start to stop, listed cell by cell."""
        cdef Py_ssize_t n_columns = points.shape[1], count = stop - start, i
        rows, cells = np.empty(count, np.int32), np.empty(count, np.int32)
        offsets = np.zeros((1 << self.depth) + 2, np.intp)
        cdef const void* data = address(points)
        cdef bint is_float32 = points.itemsize == 4
        cdef row_t* listed = <row_t*>address(rows)
        cdef int32_t* cell_of = <int32_t*>address(cells)
        cdef Py_ssize_t* places = <Py_ssize_t*>address(offsets) + 1
        with nogil:
            if is_float32:
                locate(self, <const float*>data + start * n_columns, n_columns, count, cell_of)
            else:
                locate(self, <const double*>data + start * n_columns, n_columns, count, cell_of)
            for i in range(count):
                places[cell_of[i] + 1] += 1
            for i in range(1 << self.depth):
                places[i + 1] += places[i]
            for i in range(count):
                listed[places[cell_of[i]]] = <row_t>(start + i)
                places[cell_of[i]] += 1
        return rows, offsets[: len(offsets) - 1]


cdef void locate(
    Cells cells, const real* points, Py_ssize_t n_columns, Py_ssize_t count, int32_t* cell_of
) noexcept nogil:
    cdef const real* rows[ABREAST]
    cdef Py_ssize_t numbers[ABREAST]
    cdef const Cut* cuts = cells.cuts
    cdef Py_ssize_t start = 0, number, i, _level
    while start < count:
        for i in range(ABREAST):
            rows[i], numbers[i] = points + min(start + i, count - 1) * n_columns, 1
        for _level in range(cells.depth):
            for i in range(ABREAST):
                number = numbers[i]
                numbers[i] = 2 * number + (rows[i][cuts[number].column] > cuts[number].threshold)
        for i in range(min(count - start, <Py_ssize_t>ABREAST)):
            cell_of[start + i] = <int32_t>(numbers[i] - (1 << cells.depth))
        start += ABREAST


@cython.final
cdef class Leaves:
    """Grows the leaves of consecutive cells, and writes their parts of `rows` and `codes`.

    For each leaf it lists where its rows start, its box, and the depth of the cut before it.
    """

    cdef object tree
    cdef Workspace space
    cdef row_t* rows
    cdef uint8_t* codes
    cdef int32_t* starts
    cdef double* boxes
    cdef int32_t* depths
    cdef Py_ssize_t count

    def __init__(self, tree):
        self.tree = tree
        self.rows, self.codes = <row_t*>address(tree.rows), <uint8_t*>address(tree.codes)

    def grow(self, points, list parts, offsets, Py_ssize_t first, Py_ssize_t last):
        """(starts, boxes, depths), from the `parts` that `Cells.sort` made and their `offsets`."""
        cdef Py_ssize_t n_parts = len(parts), n_cells = offsets.shape[1] - 1
        cdef Py_ssize_t cell, part, start, count, i
        ends = offsets[:, first : last + 1].sum(axis=0)
        most = (ends[last - first] - ends[0]) * 2 // FEWEST_ROWS + last - first
        starts, depths = np.empty(most, np.int32), np.empty(most, np.int32)
        boxes = np.empty((most, points.shape[1], 2))
        cell_rows = np.empty(np.diff(ends).max(), np.int32)
        addresses = np.array([<size_t>address(listed) for listed in parts], np.uintp)
        self.space = Workspace(len(cell_rows), self.tree.weights)
        self.starts, self.depths = <int32_t*>address(starts), <int32_t*>address(depths)
        self.boxes = <double*>address(boxes)
        cdef const void* data = address(points)
        cdef bint is_float32 = points.itemsize == 4
        cdef const row_t** listed_rows = <const row_t**>address(addresses)
        cdef const Py_ssize_t* places = <Py_ssize_t*>address(offsets)
        cdef const Py_ssize_t* place
        cdef row_t* members = <row_t*>address(cell_rows)
        cdef int32_t depth = 0
        start = ends[0]
        with nogil:
            for cell in range(first, last):
                count = 0
                for part in range(n_parts):
                    place = places + part * (n_cells + 1) + cell
                    for i in range(place[0], place[1]):
                        members[count] = listed_rows[part][i]
                        count += 1
                # The cuts between cells have negative depths, in the order of a ruler's marks.
                depth = min(depth, <int32_t>-(cell & -cell))
                if count:
                    self.space.load(data, is_float32, members, count)
                    self.grow_cell(start, count, depth)
                    for i in range(count):
                        self.rows[start + i] = members[self.space.order[i]]
                    start, depth = start + count, 0
        return starts[: self.count], boxes[: self.count], depths[: self.count]

    cdef void grow_cell(self, Py_ssize_t start, Py_ssize_t count, int32_t before) noexcept nogil:
        """Outliers get leaves of their own first: in others they would blur every row's code."""
        cdef Extents extents = self.space.extents
        cdef int32_t* order = self.space.order
        cdef double margin = OUTLYING * self.space.measure(count), fence
        cdef Py_ssize_t n_tails = 0, most_tails = count // (2 * LEAF_ROWS), side, j, n_outliers
        for side in range(2 * self.space.n_columns):
            j = side // 2
            if side % 2:
                fence = extents.last_quartiles[j] + margin / self.space.weights[j]
            else:
                fence = extents.first_quartiles[j] - margin / self.space.weights[j]
            if n_tails == most_tails or not extents.lows[j] <= fence < extents.highs[j]:
                continue
            n_outliers = self.space.partition(order, count, Cut(j, fence), side % 2)
            if 0 < n_outliers < count:
                self.divide(order, start, n_outliers, 2 if n_tails else before, 3)
                order, start, count = order + n_outliers, start + n_outliers, count - n_outliers
                n_tails += 1
        self.divide(order, start, count, 1 if n_tails else before, 2)

    cdef void divide(
        self, int32_t* order, Py_ssize_t start, Py_ssize_t count, int32_t before, int32_t depth
    ) noexcept nogil:
        if count <= LEAF_ROWS:
            self.starts[self.count], self.depths[self.count] = <int32_t>start, before
            self.encode(order, count, self.codes + start * self.space.n_columns)
            self.count += 1
            return
        cdef Py_ssize_t fewest = max(count // 256, <Py_ssize_t>FEWEST_ROWS)
        cdef Py_ssize_t n_first = self.space.partition(
            order, count, self.space.choose_cut(order, count), False
        )
        if n_first == 0 or n_first == count:
            n_first = count // 2
        n_first = min(max(n_first, fewest), count - fewest)
        self.divide(order, start, n_first, before, depth + 1)
        self.divide(order + n_first, start + n_first, count - n_first, depth, depth + 1)

    cdef void encode(self, const int32_t* order, Py_ssize_t count, uint8_t* codes) noexcept nogil:
        cdef Py_ssize_t n_columns = self.space.n_columns, first = 0, i, j
        cdef double* box = self.boxes + 2 * n_columns * self.count
        cdef double steps[LEAF_ROWS * 8]
        cdef double lows[8]
        cdef double highs[8]
        cdef const double* values
        cdef f64v low, high, value, density
        cdef uint64_t bits
        while first < n_columns:
            values = self.space.values + first
            find_extremes(self.space, order, count, first, &low, &high)
            f64v_store(lows, low)
            f64v_store(highs, high)
            # Codes in a box narrower than this are wrong, by less than any search can see.
            density = f64v_splat(STEPS) / f64v_max(high - low, f64v_splat(1e-305))
            for i in range(count):
                value = (f64v_load(values + order[i] * n_columns) - low) * density
                # Adding 2 ** 52 leaves the nearest whole number in the lowest bits.
                f64v_store(steps + i * F64_LANES, value + f64v_splat(4503599627370496.0))
            for j in range(min(n_columns - first, <Py_ssize_t>F64_LANES)):
                box[2 * (first + j)], box[2 * (first + j) + 1] = lows[j], highs[j]
                for i in range(count):
                    memcpy(&bits, steps + i * F64_LANES + j, 8)
                    codes[(first + j) * count + i] = <uint8_t>bits
            first += F64_LANES


def join(boxes, depths):
    """(nodes, firsts, n_levels): node n has the children firsts[n] up to firsts[n + 1]."""
    levels, n_below = [], 0
    while not levels or len(depths) > 1:
        firsts = group(depths)
        levels.append(firsts + n_below)
        n_below += len(depths)
        depths = depths[firsts]
    firsts = np.concatenate([*levels, [n_below]]).astype(np.int32)
    cdef Py_ssize_t n_leaves = len(boxes), n_nodes = len(firsts) - 1, n_columns = boxes.shape[1]
    nodes = aligned_zeros(n_nodes * n_columns * 2 * FANOUT, np.float64)
    hulls = np.empty((n_nodes, n_columns, 2))
    cdef const int32_t* first = <int32_t*>address(firsts)
    cdef const double* leaf_boxes = <double*>address(boxes)
    cdef double* node_boxes = <double*>address(hulls)
    cdef double* lows = <double*>address(nodes)
    cdef const double* child
    cdef double low, high
    cdef Py_ssize_t node, i, j
    with nogil:
        for node in range(n_nodes):
            if first[node] < n_leaves:
                child = leaf_boxes + 2 * n_columns * first[node]
            else:
                child = node_boxes + 2 * n_columns * (first[node] - n_leaves)
            for j in range(n_columns):
                low, high = INFINITY, -INFINITY
                for i in range(first[node + 1] - first[node]):
                    lows[i] = child[2 * (i * n_columns + j)]
                    lows[FANOUT + i] = child[2 * (i * n_columns + j) + 1]
                    low, high = min(low, lows[i]), max(high, lows[FANOUT + i])
                node_boxes[2 * (node * n_columns + j)] = low
                node_boxes[2 * (node * n_columns + j) + 1] = high
                lows += 2 * FANOUT
    return nodes, firsts, len(levels)


cdef object group(depths):
    """Where each run of at most FANOUT siblings starts, parting them at the shallowest cuts."""
    starts = np.zeros(len(depths), bool)
    mark_runs(<int32_t*>address(depths), <uint8_t*>address(starts), len(depths))
    return np.flatnonzero(starts)


cdef void mark_runs(const int32_t* depths, uint8_t* starts, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t cut = count // 2, i
    if count <= FANOUT:
        starts[0] = True
        return
    for i in range(1, count):
        if depths[i] < depths[cut]:
            cut = i
    mark_runs(depths, starts, cut)
    mark_runs(depths + cut, starts + cut, count - cut)
