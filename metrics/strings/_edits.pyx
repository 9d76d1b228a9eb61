"""Rule rows out for edit distances by filling in the edit table for a whole tile at once.

Neighbouring cells of the table differ by at most 1, so two bitmaps hold a step for every row, and
a cell takes a few bitwise operations. Only the band that the current bound allows is filled.
"""

cimport cython

from knnkit.simd.integers cimport u64v_either, u64v_either_unless, u64v_or_neither
from knnkit.simd.slices cimport at_most, count_up, planes_for, take_least, unpack

include "_tiles.pxi"

cpdef enum Count:
    EDITS  # Insertions, deletions and substitutions.
    INDELS  # The letters of both strings that are outside a longest common subsequence.
    # Those of the longer string. Any one edit, even a transposition, accounts for one at most.
    LONGER_INDELS

# From one cell to the next. A common subsequence's length never falls.
cdef struct Step:
    u64v rises
    u64v falls

# Each row's count is its sum plus the offset.
cdef struct Counts:
    u64v sums[MOST_PLANES]
    Py_ssize_t n_planes
    Py_ssize_t offset


@cython.final
cdef class EditScreen(Screen):
    cdef Count count
    cdef bint normalize
    cdef double cheapest, dearest

    def __init__(self, rows, Count count, bint normalize, double cheapest, double dearest):
        super().__init__(rows, 4 + STRIP, 0.4)
        self.count, self.normalize = count, normalize
        self.cheapest, self.dearest = cheapest, dearest

    cdef inline Py_ssize_t largest_count(self, Py_ssize_t m, Py_ssize_t n) noexcept nogil:
        return max(m + n if self.count == INDELS else max(m, n), 1)

    cdef inline double divisor(self, Py_ssize_t m, Py_ssize_t n) noexcept nogil:
        """Each edit costs at least the cheapest weight, and no pair has a larger divisor."""
        return self.dearest * self.largest_count(m, n) if self.normalize else 1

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
            return offer_marked(
                tile.rows[0], tile.first, self.order, lower, scorer, collector, query.number
            )
        cdef Py_ssize_t most = <Py_ssize_t>min(reach / self.cheapest, self.largest_count(m, n))
        cdef Counts counts
        self.count_edits(tile, query, most, scratch, &counts)
        cdef u64v left = at_most(counts.sums, counts.n_planes, most - counts.offset), least
        left = left & tile.rows[0]
        while u64v_any(left):
            edits = take_least(counts.sums, counts.n_planes, &left, &least) + counts.offset
            lower = edits * self.cheapest / divisor
            if lower > bound(collector, query.number):
                break
            offer_marked(least, tile.first, self.order, lower, scorer, collector, query.number)
        return 0

    cdef void bound_tile(
        self, const Tile* tile, const Query* query, u64v* scratch, float* lower
    ) noexcept nogil:
        cdef Py_ssize_t m = query.length, place
        cdef Counts counts
        cdef int32_t sums[TILE_ROWS]
        self.count_edits(tile, query, self.largest_count(m, tile.longest), scratch, &counts)
        unpack(counts.sums, counts.n_planes, sums)
        for place in range(tile.count):
            lower[place] = (
                (sums[place] + counts.offset) * self.cheapest
                / self.divisor(m, self.length_at(tile, place))
            )

    cdef inline void count_edits(
        self, const Tile* tile, const Query* query, Py_ssize_t most, u64v* scratch, Counts* counts
    ) noexcept nogil:
        """The counts are exact for rows with at most `most`, and above that for the rest."""
        cdef Py_ssize_t m = query.length, n = tile.longest, n_terms, i
        cdef Step* across = <Step*>scratch
        cdef u64v* down = scratch + 2 * n + GROUP
        cdef u64v row_counts, query_counts
        if self.count == EDITS:
            fill_band(self, tile, query, True, most, across, down)
            # The corner is m steps down and then, at each of the row's letters, one step across.
            for i in range(n):
                across[i].rises = across[i].rises & tile.lines[i]
                across[i].falls = ~(across[i].falls & tile.lines[i])
            n_terms, counts.offset = 2 * n, m - n
        else:
            row_counts = query_counts = all_if(True)
            if self.count == LONGER_INDELS:
                row_counts = tile.lines[m] if m < n else all_if(False)
                query_counts, most = ~row_counts, 2 * most  # The shorter string has no more.
            fill_band(self, tile, query, False, most, across, down)
            for i in range(n):
                scratch[i] = ~across[i].rises & tile.lines[i] & row_counts
            for i in range(m):
                scratch[n + i] = ~down[i] & query_counts
            n_terms, counts.offset = m + n, 0
        counts.n_planes = planes_for(n_terms)
        count_up(counts.sums, counts.n_planes, scratch, n_terms)


cdef inline void fill_band(
    Screen screen,
    const Tile* tile,
    const Query* query,
    bint substitutes,
    Py_ssize_t most,
    Step* across,
    u64v* down,
) noexcept nogil:
    """Leave the last step across at each of the row's letters, and down at each of the query's.

    The table counts edits if `substitutes`, and else the letters of a common subsequence.
    """
    cdef Py_ssize_t m = query.length, n = tile.longest, done = 0, height, start, stop, i
    # Going out to diagonal d and on to the corner's diagonal e takes |d| + |e - d| indels.
    cdef Py_ssize_t lowest = -((most + m - tile.shortest) // 2), highest = (most - m + n) // 2
    cdef u64v* spare = down + m + STRIP
    cdef const u64v* lines[STRIP]
    for i in range(n):
        across[i] = without_match(substitutes)
    while done < m:
        height = min(m - done, <Py_ssize_t>STRIP)
        start, stop = max(done + lowest, 0), min(done + height + highest, n)
        for i in range(height):
            lines[i] = screen.matches(tile, query.codes[done + i], start, stop, spare + i * n)
        if height == STRIP:  # A constant height lets the compiler unroll the strip.
            fill_strip(substitutes, across, down + done, lines, STRIP, start, stop)
        else:
            fill_strip(substitutes, across, down + done, lines, height, start, stop)
        done += height


cdef inline void fill_strip(
    bint substitutes,
    Step* across,
    u64v* last_down,
    const u64v** lines,
    Py_ssize_t height,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Carry the steps across the table past `height` more of the query's letters."""
    cdef Step down[STRIP]
    cdef Step above, before
    cdef u64v level  # The rows whose cell equals the one diagonally before it.
    cdef Py_ssize_t position, i
    for i in range(STRIP):
        down[i] = without_match(substitutes)
    for position in range(start, stop):
        above = across[position]
        for i in range(STRIP):
            if i >= height:
                continue
            before = down[i]
            if substitutes:
                level = u64v_either(lines[i][position], before.falls, above.falls)
                down[i] = step_after(above, level)
                above = step_after(before, level)
            else:
                down[i].rises = u64v_either_unless(lines[i][position], before.rises, above.rises)
                above.rises = u64v_either_unless(lines[i][position], above.rises, before.rises)
        across[position] = above
    if not substitutes:
        for i in range(STRIP):
            last_down[i] = down[i].rises


cdef inline Step without_match(bint substitutes) noexcept nogil:
    """The step at the table's edge. Assumed outside the band, it only makes paths there worse."""
    cdef Step step
    step.rises, step.falls = all_if(substitutes), all_if(False)
    return step


cdef inline Step step_after(Step other, u64v level) noexcept nogil:
    """The step that, after the other one, makes up the diagonal's 0 (if level) or 1."""
    cdef Step step
    step.rises, step.falls = u64v_or_neither(other.falls, level, other.rises), level & other.rises
    return step
