"""Rule rows out for Levenshtein by filling in the edit table for a whole tile at once.

Neighbouring cells of the table differ by -1, 0 or 1, so two bitmaps hold a step for every row,
and a cell takes five bitwise operations. Only the band that the current bound allows is filled.
"""

cimport cython

from knnkit.simd.integers cimport u64v_either, u64v_or_neither
from knnkit.simd.slices cimport at_most, count_up, planes_for, take_least

include "_tiles.pxi"

cdef struct Step:
    u64v rises
    u64v falls


@cython.final
cdef class LevenshteinScreen(Screen):
    cdef bint normalize
    cdef double cheapest, dearest

    def __init__(self, rows, bint normalize, double cheapest, double dearest):
        super().__init__(rows, 2 + STRIP, 0.4)
        self.normalize, self.cheapest, self.dearest = normalize, cheapest, dearest

    cdef int visit(
        self,
        const Tile* tile,
        const Query* query,
        u64v* scratch,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        cdef Py_ssize_t m = query.length, n = tile.longest, longer = max(m, n, 1)
        # Each edit costs at least the cheapest weight, and no pair costs more than the divisor.
        cdef double divisor = self.dearest * longer if self.normalize else 1
        cdef double reach = bound(collector, query.number) * divisor + 0.5, lower
        # Making up a difference in length takes that many edits.
        cdef Py_ssize_t edits = max(tile.shortest - m, m - n, 0)
        if edits * self.cheapest > reach:
            return 0
        if tile.lines == NULL:
            lower = edits * self.cheapest / divisor
            return offer_marked(
                tile.rows[0], tile.first, self.order, lower, scorer, collector, query.number
            )
        cdef Py_ssize_t most = <Py_ssize_t>min(reach / self.cheapest, <double>longer)
        cdef Py_ssize_t n_planes = planes_for(2 * n)
        cdef u64v sums[MOST_PLANES]
        self.count_edits(tile, query, most, scratch, sums, n_planes)
        cdef u64v left = tile.rows[0] & at_most(sums, n_planes, most - m + n), least
        while u64v_any(left):
            edits = take_least(sums, n_planes, &left, &least) + m - n
            lower = edits * self.cheapest / divisor
            if lower > bound(collector, query.number):
                break
            offer_marked(least, tile.first, self.order, lower, scorer, collector, query.number)
        return 0

    cdef inline void count_edits(
        self,
        const Tile* tile,
        const Query* query,
        Py_ssize_t most,
        u64v* scratch,
        u64v* sums,
        Py_ssize_t n_planes,
    ) noexcept nogil:
        """Sums of edits - m + n: exact for rows within `most` edits, and past it for the rest."""
        cdef Py_ssize_t m = query.length, n = tile.longest, done = 0, height, start, stop, i
        # Going out to diagonal d and on to the corner's diagonal e takes |d| + |e - d| edits.
        cdef Py_ssize_t lowest = -((most + m - tile.shortest) // 2), highest = (most - m + n) // 2
        cdef Step* across = <Step*>scratch
        cdef u64v* spare = scratch + 2 * n + GROUP
        cdef const u64v* lines[STRIP]
        for i in range(n):
            across[i].rises, across[i].falls = all_if(True), all_if(False)
        while done < m:
            height = min(m - done, <Py_ssize_t>STRIP)
            start, stop = max(done + lowest, 0), min(done + height + highest, n)
            for i in range(height):
                lines[i] = self.matches(tile, query.codes[done + i], start, stop, spare + i * n)
            if height == STRIP:  # A constant height lets the compiler unroll the strip.
                fill_strip(across, lines, STRIP, start, stop)
            else:
                fill_strip(across, lines, height, start, stop)
            done += height
        # The corner is m steps down and then, at each of the row's letters, one step across.
        for i in range(n):
            across[i].rises = across[i].rises & tile.lines[i]
            across[i].falls = ~(across[i].falls & tile.lines[i])
        count_up(sums, n_planes, scratch, 2 * n)


cdef inline void fill_strip(
    Step* across, const u64v** lines, Py_ssize_t height, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Carry the steps across the table past `height` more of the query's letters.

    Steps outside the band are taken to rise, which can only make paths through there dearer.
    """
    cdef Step down[STRIP]
    cdef Step above, before
    cdef u64v level  # The rows whose cell equals the one diagonally before it.
    cdef Py_ssize_t position, i
    for i in range(STRIP):
        down[i].rises, down[i].falls = all_if(True), all_if(False)
    for position in range(start, stop):
        above = across[position]
        for i in range(STRIP):
            if i < height:
                before = down[i]
                level = u64v_either(lines[i][position], before.falls, above.falls)
                down[i] = step_after(above, level)
                above = step_after(before, level)
        across[position] = above


cdef inline Step step_after(Step other, u64v level) noexcept nogil:
    """The step that, after the other one, makes up the diagonal's 0 (if level) or 1."""
    cdef Step step
    step.rises, step.falls = u64v_or_neither(other.falls, level, other.rises), level & other.rises
    return step
