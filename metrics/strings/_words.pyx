"""The token set distance from a query to every row of a tile at once.

Each string is its distinct words in order, every one followed by a space. The distance is the
lesser of two: that of the words which are not shared, and that of the shorter string from the
shared ones.
"""

cimport cython

from knnkit.simd.slices cimport count_up, planes_for, unpack

include "_screen.pxi"
include "_table.pxi"


@cython.final
cdef class WordScreen(Screen):
    """With `by_one_word`, the distance is just 0 if any word is shared, and else 1."""

    cdef bint by_one_word

    def __init__(self, rows, bint by_one_word=False):
        super().__init__(rows, 2 + TABLE_LINES, 1)
        self.by_one_word = by_one_word

    cdef void measure(
        self, const Tile* tile, const Query* query, u64v* scratch, double* distances
    ) noexcept nogil:
        cdef Py_ssize_t m = query.length, n = tile.longest, i
        cdef Usable usable = Usable(scratch, scratch + m + GROUP)
        cdef u64v* table = usable.row + n
        cdef int32_t own[TILE_ROWS]
        cdef int32_t common[TILE_ROWS]
        self.leave_out_shared_words(tile, query, usable, table)
        count_each(usable.query, m, own)
        if self.by_one_word:
            for i in range(tile.count):
                distances[i] = own[i] == m
            return
        fill_band[CommonStep](self, tile, query, m + n, &usable, <CommonStep*>table)
        count_each(table + n, m, common)
        for i in range(tile.count):
            distances[i] = token_set(m, tile.lengths[i], m - own[i], common[i])

    cdef void leave_out_shared_words(
        self, const Tile* tile, const Query* query, Usable usable, u64v* scratch
    ) noexcept nogil:
        cdef Py_ssize_t m = query.length, n = tile.longest, start = 0, stop, position, i
        cdef int32_t space = query.codes[m - 1] if m else 0
        cdef const u64v* spaces = self.matches(tile, space, 0, n, scratch)
        cdef u64v* found = scratch + n
        cdef u64v having
        for position in range(n):
            usable.row[position] = all_if(True)
        for stop in range(1, m + 1):
            if query.codes[stop - 1] != space:
                continue
            having = self.find(tile, query.codes + start, stop - start, spaces, found)
            for i in range(start, stop):
                usable.query[i] = ~having
            for position in range(n - (stop - start) + 1 if u64v_any(having) else 0):
                for i in range(stop - start):
                    usable.row[position + i] = usable.row[position + i] & ~found[position]
            start = stop

    cdef inline u64v find(
        self,
        const Tile* tile,
        const int32_t* word,
        Py_ssize_t length,
        const u64v* spaces,
        u64v* found,
    ) noexcept nogil:
        """The rows that have a word. If any do, `found` has those in which it starts anywhere."""
        cdef Py_ssize_t n = tile.longest, n_starts = n - length + 1, position, i
        cdef const u64v* line
        cdef u64v having = all_if(False)
        for position in range(n_starts):
            found[position] = spaces[position - 1] if position else all_if(True)
        for i in range(length):
            line, having = self.matches(tile, word[i], i, i + n_starts, found + n), all_if(False)
            for position in range(n_starts):
                found[position] = found[position] & line[position + i]
                having = having | found[position]
            if not u64v_any(having):
                break
        return having


cdef inline void count_each(u64v* bitmaps, Py_ssize_t count, int32_t* numbers) noexcept nogil:
    cdef u64v sums[MOST_PLANES]
    count_up(sums, planes_for(count), bitmaps, count)
    unpack(sums, planes_for(count), numbers)


cdef inline double token_set(int32_t m, int32_t n, int32_t shared, int32_t common) noexcept nogil:
    """Rounded as RapidFuzz rounds it, in whose lengths the last space does not count."""
    cdef int32_t shorter = min(m, n)
    cdef double of_rest = 100.0 * (m + n - 2 * (shared + common)) / unless_zero(m + n - 2)
    cdef double of_shared = 100.0 * (shorter - shared) / unless_zero(shorter + shared - 2)
    return 1 - (100 - min(of_rest, of_shared)) / 100 * min(shorter, 1)
