"""Search a k-d tree.

A row's key is the sum of (weight * |gap|) ** p over the columns, or the largest such gap. Boxes
and codes give lower bounds on keys, in float32. The first walk guesses the k-th key from those
bounds alone, so that only about k rows are scored. If the collector's bound then proves the guess
too low, a second walk offers the rows between the two. So a guess affects only the speed.

Each step of a search waits for the last, so a group of queries takes each step together.
"""

cimport cython
from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from knnkit._core cimport BLOCK_ROWS, Collector, Scorer, address, bound, row_t, wants
from knnkit.simd.floats cimport *
from knnkit.simd.integers cimport *
from knnkit.simd.lanes cimport *

import numpy as np

include "_tree_layout.pxi"
include "_tree_terms.pxi"
include "_sorting.pxi"
include "_shortlist.pxi"
include "_tree_bounds.pxi"

cdef enum:
    GROUP = 16
    FEW = 4  # Children that are not worth putting in order.

# One query, on its way through the tree.
cdef struct Seeker:
    Py_ssize_t query
    Point point
    double unit  # Brings the gaps around this query into the range of float32.
    float floor  # This walk looks for keys above the floor, and up to the limit.
    float limit
    bint is_guessing
    Shortlist found
    double* distances  # Of the shortlist's rows, once they are scored.
    Py_ssize_t due  # The count at which the shortlist next needs attention.

# A node whose children have their keys.
cdef struct Visit:
    float keys[FANOUT]
    const double* boxes
    Py_ssize_t first
    uint32_t waiting  # A bit for each child that has not had its turn.


@cython.final
cdef class Walk:
    """One thread's search of a tree, which counts the nodes and leaves that it visits."""

    cdef readonly Py_ssize_t n_visits
    cdef object owners
    cdef Scorer scorer
    cdef Collector collector

    cdef Py_ssize_t n_columns, n_leaves, n_levels, root, row_bytes
    cdef const double* nodes
    cdef const int32_t* firsts
    cdef const int32_t* starts
    cdef const uint8_t* codes
    cdef const row_t* rows
    cdef const char* stored
    cdef const double* weights
    cdef const double* units
    cdef Power power
    cdef double stretch, exponent, blur

    cdef Py_ssize_t k
    cdef float headroom  # What a guess adds to the k-th key, as a share of it.
    cdef Seeker seekers[GROUP]
    cdef Visit* paths  # For each level, each seeker's visit on the way to its first leaf.

    def __init__(self, tree, Py_ssize_t k, Scorer scorer, Collector collector):
        stored, geometry = tree.values, tree.geometry
        self.scorer, self.collector, self.k = scorer, collector, k
        self.n_columns, self.n_leaves = len(tree.weights), tree.n_leaves
        self.n_levels, self.root = tree.n_levels, len(tree.firsts) - 2
        self.stored, self.row_bytes = <char*>address(stored), stored.shape[1] * stored.itemsize
        self.nodes, self.firsts = <double*>address(tree.nodes), <int32_t*>address(tree.firsts)
        self.starts, self.codes = <int32_t*>address(tree.starts), <uint8_t*>address(tree.codes)
        self.rows, self.weights = <row_t*>address(tree.rows), <double*>address(tree.weights)
        self.units = <double*>address(tree.units)
        self.stretch, self.exponent, self.blur = geometry.stretch, geometry.exponent, geometry.blur
        self.power = power_of(geometry.p)
        self.headroom = 0.1

        cdef Py_ssize_t size = min(collector.n_queries, <Py_ssize_t>GROUP), i
        cdef Py_ssize_t capacity = 2 * k + MOST_RANKED + LEAF_ROWS + MOST_RANKED // 2
        points = np.empty(2 * size * self.n_columns)
        lists = np.empty(2 * size * capacity, np.uint32)
        paths = np.empty(self.n_levels * GROUP * sizeof(Visit), np.uint8)
        distances = np.zeros(size * capacity + MOST_RANKED)
        self.owners = tree, points, lists, paths, distances
        self.paths = <Visit*>address(paths)
        cdef double* values = <double*>address(points)
        cdef uint32_t* keys = <uint32_t*>address(lists)
        for i in range(size):
            self.seekers[i].point = Point(values, values + self.n_columns, self.n_columns)
            self.seekers[i].found = Shortlist(keys, keys + capacity, 0)
            self.seekers[i].distances = <double*>address(distances) + i * capacity
            values, keys = values + 2 * self.n_columns, keys + 2 * capacity

    def run(self, points, queries, offsets):
        """Search for the float64 points, which `queries` and `offsets` list cell by cell."""
        cdef const double* values = <double*>address(points)
        cdef const row_t* listed = <row_t*>address(queries)
        cdef const Py_ssize_t* places = <Py_ssize_t*>address(offsets)
        cdef Py_ssize_t count = len(queries), cell = 0, ahead, i
        with nogil:
            for i in range(count):
                while places[cell + 1] <= i:
                    cell += 1
                ahead = listed[min(i + GROUP, count - 1)]
                prefetch(values + ahead * self.n_columns)
                prefetch(self.collector.limits + ahead)
                self.begin(&self.seekers[i % GROUP], listed[i], values, self.units[cell])
                if i % GROUP < GROUP - 1 and i < count - 1:
                    continue
                if self.power.p == 2:
                    search_group(<Square*>NULL, self, i % GROUP + 1)
                elif self.power.p == 1:
                    search_group(<Absolute*>NULL, self, i % GROUP + 1)
                elif self.power.p == INFINITY:
                    search_group(<Largest*>NULL, self, i % GROUP + 1)
                else:
                    search_group(&self.power, self, i % GROUP + 1)

    cdef inline void begin(
        self, Seeker* seeker, Py_ssize_t query, const double* points, double unit
    ) noexcept nogil:
        cdef Py_ssize_t j
        cdef double weight
        for j in range(self.n_columns):
            seeker.point.values[j] = clamped(points[query * self.n_columns + j])
            # A smaller weight keeps a bound true. Within these, no underflow shows in float32.
            weight = self.weights[j] * unit
            seeker.point.weights[j] = min(weight, 1e255) if weight > 1e-305 else 0
        seeker.query, seeker.unit = query, unit
        seeker.floor, seeker.limit = -1, self.sure_limit(seeker)
        seeker.is_guessing, seeker.due = self.k > 0, self.k or LEAF_ROWS

    cdef inline float sure_limit(self, const Seeker* seeker) noexcept nogil:
        """No row that the collector wants has a lower bound above this."""
        cdef double distance = bound(self.collector, seeker.query)
        cdef double reach = raised(distance * self.stretch, self.exponent) + self.blur
        cdef double key = raised(reach * seeker.unit, self.power.p)
        # Each term and each addition errs by a tiny share, or by underflow, which 1e-30 covers.
        key = max(key * (1 + 1e-4 + 2e-7 * self.n_columns), 1e-30)
        return <float>key if key < 1e37 else INFINITY

    cdef void guess(self, Seeker* seeker, float kth) noexcept nogil:
        cdef float headroom = self.headroom
        if kth > 16 and self.power.p >= 1:  # Many leaves away, codes' errors are a smaller share.
            headroom = max(headroom * root(16 / kth, self.power.p), <float>4e-4)
        seeker.limit = min(seeker.limit, max(kth * (1 + headroom), <float>1e-30))
        keep(&seeker.found, seeker.limit)
        seeker.due = seeker.found.count + 4 + self.k // 2

    cdef int attend(self, Seeker* seeker) except -1 nogil:
        """Lower the limit: by a guess, or, where ties or a radius fill the list, by scoring."""
        if seeker.is_guessing:
            self.guess(seeker, kth_key(&seeker.found, self.k))
            if seeker.due < 2 * self.k + MOST_RANKED:
                return 0
            # A later guess would leave offered rows above the limit, for a second walk to repeat.
            seeker.is_guessing, seeker.due = False, LEAF_ROWS
        self.fetch(&seeker.found)
        self.score(seeker)
        self.rank(seeker)
        self.submit(seeker)
        seeker.limit = min(seeker.limit, self.sure_limit(seeker))
        return 0

    cdef inline void expect_leaf(self, Py_ssize_t leaf) noexcept nogil:
        """Start loading the first of its codes, and its row numbers."""
        cdef Py_ssize_t start = self.starts[leaf], i
        for i in range(4):
            prefetch(self.codes + start * self.n_columns + 64 * i)
            prefetch(self.rows + start + 16 * i)

    cdef inline void fetch(self, Shortlist* found) noexcept nogil:
        """Turn places into row numbers, and start loading those rows."""
        cdef Py_ssize_t i
        for i in range(found.count):
            found.places[i] = self.rows[found.places[i]]
            prefetch(self.stored + found.places[i] * self.row_bytes)
            prefetch(self.stored + found.places[i] * self.row_bytes + self.row_bytes - 1)

    cdef inline int score(self, Seeker* seeker) except -1 nogil:
        cdef const row_t* rows = <row_t*>seeker.found.places
        cdef Py_ssize_t count = seeker.found.count, start, some
        cdef double cutoff = bound(self.collector, seeker.query)
        if self.collector.is_abandoned:
            raise InterruptedError
        self.scorer.prepare(seeker.query)
        self.collector.n_scored += count
        for start from 0 <= start < count by BLOCK_ROWS:
            some = min(count - start, <Py_ssize_t>BLOCK_ROWS)
            self.scorer.score(rows + start, some, cutoff, seeker.distances + start)
        return 0

    cdef inline void rank(self, Seeker* seeker) noexcept nogil:
        """Nearest first is the order that collectors take fastest. It replaces the keys."""
        cdef Py_ssize_t count = seeker.found.count, start, some
        for start from 0 <= start < count by MOST_RANKED:
            some = min(count - start, <Py_ssize_t>MOST_RANKED)
            rank(seeker.distances + start, some, seeker.unit, seeker.found.keys + start)

    cdef inline int submit(self, Seeker* seeker) except -1 nogil:
        cdef Shortlist found = seeker.found
        cdef const double* distances = seeker.distances
        cdef Py_ssize_t query = seeker.query, place, i
        for i in range(found.count):
            place = (i & -MOST_RANKED) + (found.keys[i] & MOST_RANKED - 1)
            if wants(self.collector, query, found.places[place], distances[place]):
                self.collector.add(query, found.places[place], distances[place])
        seeker.found.count = 0
        return 0


cdef int search_group(const Term* term, Walk walk, Py_ssize_t size) except -1 nogil:
    cdef Seeker* seekers = walk.seekers
    cdef Visit* visit = walk.paths
    cdef Py_ssize_t lanes[GROUP]
    cdef Py_ssize_t level, i
    for i in range(size):
        open_node(term, walk, &seekers[i], walk.root, 0, &walk.paths[i])
    for level in range(walk.n_levels):
        visit = walk.paths + level * GROUP
        for i in range(size):
            lanes[i] = nearest_lane(visit[i].keys, visit[i].waiting)
            visit[i].waiting ^= 1 << lanes[i]
        if level == walk.n_levels - 1:
            break
        for i in range(size):
            open_child(term, walk, &seekers[i], &visit[i], lanes[i], &visit[GROUP + i])
    for i in range(size):
        walk.expect_leaf(visit[i].first + lanes[i])
    for i in range(size):
        visit_leaf(term, walk, &seekers[i], &visit[i], lanes[i])
    guess_together(walk, size, walk.k)
    for i in range(size):
        if seekers[i].found.count >= seekers[i].due:
            walk.attend(&seekers[i])
    for i in range(size):
        for level in range(walk.n_levels - 1, -1, -1):
            visit = walk.paths + level * GROUP + i
            if visit.waiting & lanes_within(visit.keys, seekers[i].limit):
                visit_children(term, walk, &seekers[i], visit)
    guess_together(walk, size, walk.k + 1)
    for i in range(size):
        walk.fetch(&seekers[i].found)
        walk.collector.expect(seekers[i].query)
    for i in range(size):
        walk.score(&seekers[i])
    for i in range(size):
        walk.rank(&seekers[i])
    for i in range(size):
        walk.submit(&seekers[i])
    for i in range(size):
        make_sure(term, walk, &seekers[i])
    return 0


cdef void guess_together(Walk walk, Py_ssize_t size, Py_ssize_t fewest) noexcept nogil:
    """For the seekers that have found so many rows."""
    cdef Seeker* seekers[GROUP]
    cdef float kths[GROUP]
    cdef Py_ssize_t count = 0, i
    for i in range(size):
        seekers[count] = &walk.seekers[i]
        count += walk.seekers[i].is_guessing & (walk.seekers[i].found.count >= fewest)
    for i in range(count):
        kths[i] = kth_key(&seekers[i].found, walk.k)
    for i in range(count):
        walk.guess(seekers[i], kths[i])


cdef inline int make_sure(const Term* term, Walk walk, Seeker* seeker) except -1 nogil:
    """Walk again if the guess was too low. The headroom settles where a few in 100 are."""
    cdef float sure = walk.sure_limit(seeker)
    cdef Visit root
    if sure <= seeker.limit:
        walk.headroom = max(walk.headroom * <float>0.9995, <float>1e-3)
        return 0
    walk.headroom = min(walk.headroom * <float>1.03, <float>3)
    seeker.floor, seeker.limit = seeker.limit, sure
    seeker.is_guessing, seeker.due = False, 1
    open_node(term, walk, seeker, walk.root, 0, &root)
    return visit_children(term, walk, seeker, &root)


cdef inline void open_node(
    const Term* term, Walk walk, const Seeker* seeker, Py_ssize_t node, float least, Visit* visit
) noexcept nogil:
    walk.n_visits += 1
    visit.boxes, visit.first = walk.nodes + node * walk.n_columns * 2 * FANOUT, walk.firsts[node]
    visit.waiting = (1 << walk.firsts[node + 1] - visit.first) - 1
    bound_boxes(term, seeker.point, visit.boxes, least, visit.keys)


cdef inline void open_child(
    const Term* term, Walk walk, const Seeker* seeker, Visit* parent, Py_ssize_t lane, Visit* visit
) noexcept nogil:
    open_node(term, walk, seeker, parent.first + lane - walk.n_leaves, parent.keys[lane], visit)


cdef int visit_children(const Term* term, Walk walk, Seeker* seeker, Visit* visit) except -1 nogil:
    cdef uint32_t waiting = visit.waiting & lanes_within(visit.keys, seeker.limit)
    cdef Py_ssize_t lane
    cdef Visit child
    cdef uint32_t unloaded = waiting if visit.first < walk.n_leaves else 0
    while unloaded:
        walk.expect_leaf(visit.first + lowest_bit(unloaded))
        unloaded &= unloaded - 1
    while waiting:
        if count_bits(waiting) > FEW:
            lane = nearest_lane(visit.keys, waiting)
        else:
            lane = lowest_bit(waiting)
        if visit.first < walk.n_leaves:
            visit_leaf(term, walk, seeker, visit, lane)
            if seeker.found.count >= seeker.due:
                walk.attend(seeker)
        else:
            open_child(term, walk, seeker, visit, lane, &child)
            visit_children(term, walk, seeker, &child)
        waiting &= ~(1 << lane) & lanes_within(visit.keys, seeker.limit)
    return 0


cdef inline void visit_leaf(
    const Term* term, Walk walk, Seeker* seeker, const Visit* parent, Py_ssize_t lane
) noexcept nogil:
    cdef Py_ssize_t start = walk.starts[parent.first + lane], done = 0, i
    cdef Py_ssize_t count = walk.starts[parent.first + lane + 1] - start
    cdef const uint8_t* codes = walk.codes + start * walk.n_columns
    cdef f32v keys[TILE_VECTORS]
    cdef uint64_t present = ~0ULL >> 64 - count
    cdef uint32_t chosen
    cdef u32v places
    cdef Shortlist found = seeker.found
    cdef f32v floor = f32v_splat(seeker.floor), limit = f32v_splat(seeker.limit)
    walk.n_visits += 1
    while done < count:
        bound_codes(
            term, seeker.point, parent.boxes + lane, codes + done, count, parent.keys[lane], keys
        )
        for i in range(TILE_VECTORS):
            chosen = f32v_not_above_bits(keys[i], limit) & ~f32v_not_above_bits(keys[i], floor)
            chosen &= present >> done
            places = lanes_numbered() + u32v_splat(start + done)
            append(&found, f32v_bits(keys[i]), places, chosen)
            done += F32_LANES
    seeker.found.count = found.count
