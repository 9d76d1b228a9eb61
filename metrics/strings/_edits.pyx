"""Count the edits between a query and every row of a tile at once."""

cimport cython

from knnkit.simd.slices cimport at_most, count_up, planes_for, sum_at, take_least, unpack

include "_screen.pxi"
include "_table.pxi"

cpdef enum Count:
    LEVENSHTEIN
    OSA
    DAMERAU
    INDELS  # The letters of both strings that are outside a longest common subsequence.
    LONGER_INDELS  # Those of the longer string.
    AFTER_PREFIX  # The letters of the longer string after the prefix that both share.

cdef double FAR = 0.9  # A normalised distance at which strings share next to nothing.

# Each row's count is its sum plus the offset.
cdef struct Counts:
    u64v sums[MOST_PLANES]
    Py_ssize_t n_planes
    Py_ssize_t offset


@cython.final
cdef class EditScreen(Screen):
    """Edits cost from `cheapest` to `dearest`. If those are equal, its bounds are distances."""

    cdef Count count
    cdef bint normalize
    cdef double cheapest, dearest

    def __init__(self, rows, Count count, bint normalize, double cheapest, double dearest):
        super().__init__(rows, TABLE_LINES + 1, 0.4)
        self.count, self.normalize = count, normalize
        self.cheapest, self.dearest = cheapest, dearest

    cdef inline int32_t largest_count(self, int32_t m, int32_t n) noexcept nogil:
        return unless_zero(max(m, n) + (self.count == INDELS) * min(m, n))

    cdef inline double divisor(self, Py_ssize_t m, Py_ssize_t n) noexcept nogil:
        """Each edit costs at least the cheapest weight, and no pair has a larger divisor."""
        cdef Py_ssize_t largest = m + n if self.count == INDELS else max(m, n)
        return self.dearest * max(largest, 1) if self.normalize else 1

    cdef int visit(
        self,
        const Tile* tile,
        const Query* query,
        u64v* scratch,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        cdef Py_ssize_t m = query.length, n = tile.longest
        cdef double divisor = self.divisor(m, n), lower
        cdef double reach = bound(collector, query.number) * divisor + 0.5
        # Making up a difference in length takes that many edits.
        cdef Py_ssize_t edits = max(tile.shortest - m, m - n, 0)
        if edits * self.cheapest > reach:
            return 0
        if not screens(tile, query):
            lower = edits * self.cheapest / divisor
            return offer_marked(tile.rows[0], tile.order, lower, scorer, collector, query.number)
        cdef Py_ssize_t most = <Py_ssize_t>min(reach / self.cheapest, self.largest_count(m, n))
        cdef Counts counts
        self.count_edits(tile, query, most, scratch, &counts)
        cdef u64v left = at_most(counts.sums, counts.n_planes, most - counts.offset), least
        cdef bint is_starting
        left = left & tile.rows[0]
        while u64v_any(left):
            edits = take_least(counts.sums, counts.n_planes, &left, &least) + counts.offset
            lower = edits * self.cheapest / divisor
            if lower > bound(collector, query.number):
                break
            # Until there are k rows, the fewest edits find a few near ones sooner than sorting all.
            is_starting = m <= SHORT and lower < FAR <= bound(collector, query.number)
            if self.divisor(m, tile.shortest) < divisor and not is_starting:
                return self.offer_each(tile, query, left | least, &counts, scorer, collector)
            offer_marked(least, tile.order, lower, scorer, collector, query.number)
        return 0

    cdef int offer_each(
        self,
        const Tile* tile,
        const Query* query,
        u64v rows,
        const Counts* counts,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        """Offer rows whose divisors differ, each by its own bound."""
        cdef int32_t places[TILE_ROWS]
        cdef Hit bounds[TILE_ROWS]
        cdef Py_ssize_t count = 0, i, at
        cdef double lower, reach = bound(collector, query.number)
        reach = reach * self.divisor(query.length, tile.longest) / self.cheapest + 0.5
        cdef Py_ssize_t most = <Py_ssize_t>min(reach, 2 * LONGEST)
        rows = rows & at_most(counts.sums, counts.n_planes, max(most - counts.offset, 0))
        for i in range(list_places(rows, places)):
            at = places[i]
            lower = (
                (sum_at(counts.sums, counts.n_planes, at) + counts.offset) * self.cheapest
                / self.divisor(query.length, tile.lengths[at])
            )
            count = list_if_wanted(bounds, count, tile.order[at], lower, collector, query.number)
        return offer_rising(bounds, count, scorer, collector, query.number)

    cdef void measure(
        self, const Tile* tile, const Query* query, u64v* scratch, double* distances
    ) noexcept nogil:
        cdef int32_t m = query.length
        cdef Counts counts
        cdef int32_t sums[TILE_ROWS]
        self.count_edits(tile, query, self.largest_count(m, tile.longest), scratch, &counts)
        unpack(counts.sums, counts.n_planes, sums)
        cdef int32_t offset = counts.offset
        cdef double cheapest = self.cheapest, dearest = self.dearest
        cdef Py_ssize_t place
        for place in range(tile.count):
            distances[place] = (sums[place] + offset) * cheapest
        for place in range(tile.count if self.normalize else 0):
            distances[place] /= dearest * self.largest_count(m, tile.lengths[place])

    cdef void count_edits(
        self, const Tile* tile, const Query* query, Py_ssize_t most, u64v* scratch, Counts* counts
    ) noexcept nogil:
        """The counts are exact for rows with at most `most`, and above that for the rest."""
        cdef Py_ssize_t m = query.length, n = tile.longest, n_terms = 2 * n
        counts.offset = m - n
        if self.count == LEVENSHTEIN:
            list_steps(self, tile, query, most, <EditStep*>scratch)
        elif self.count == OSA:
            list_steps(self, tile, query, most, <SwapStep*>scratch)
        elif self.count == DAMERAU:
            list_steps(self, tile, query, most, <FarSwapStep*>scratch)
        elif self.count == AFTER_PREFIX:
            self.list_after_prefix(tile, query, scratch)
            n_terms, counts.offset = n, max(m - n, 0)
        else:
            self.list_indels(tile, query, most, scratch)
            n_terms, counts.offset = m + n, 0
        counts.n_planes = planes_for(n_terms)
        count_up(counts.sums, counts.n_planes, scratch, n_terms)

    cdef inline void list_after_prefix(
        self, const Tile* tile, const Query* query, u64v* terms
    ) noexcept nogil:
        cdef u64v sharing = all_if(True)
        cdef Py_ssize_t i
        for i in range(tile.longest):
            if i < query.length:
                sharing = sharing & self.matches(tile, query.codes[i], i, i + 1, terms)[i]
            terms[i] = ~sharing if i < query.length else tile.lines[i]

    cdef inline void list_indels(
        self, const Tile* tile, const Query* query, Py_ssize_t most, u64v* terms
    ) noexcept nogil:
        """For each of the row's letters and then the query's, the rows in which it counts."""
        cdef Py_ssize_t m = query.length, n = tile.longest, i
        cdef u64v row_counts = all_if(True), query_counts = all_if(True)
        if self.count == LONGER_INDELS:
            row_counts = tile.lines[m] if m < n else all_if(False)
            query_counts, most = ~row_counts, 2 * most  # The shorter string has no more.
        fill_band[CommonStep](self, tile, query, most, NULL, <CommonStep*>terms)
        for i in range(n):
            terms[i] = ~terms[i] & tile.lines[i] & row_counts
        for i in range(n, n + m):
            terms[i] = ~terms[i] & query_counts


cdef inline void list_steps(
    Screen screen, const Tile* tile, const Query* query, Py_ssize_t most, Step* across
) noexcept nogil:
    """The corner is m steps down and then, at each of the row's letters, one step across.

    Leaves two terms for each position, which add up to its step plus 1.
    """
    cdef u64v* terms = <u64v*>across
    cdef Py_ssize_t i
    if Step is not CommonStep:
        fill_band(screen, tile, query, most, <const Usable*>NULL, across)
        for i in range(tile.longest):
            terms[2 * i] = across[i].rises & tile.lines[i]
            terms[2 * i + 1] = ~(across[i].falls & tile.lines[i])
