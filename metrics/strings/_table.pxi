# The edit table of one query against a whole tile.
#
# Neighbouring cells differ by at most 1, so two bitmaps hold a step for every row, and a cell
# takes a few bitwise operations. Only the band that the current bound allows is filled.

from knnkit.simd.integers cimport u64v_either, u64v_either_unless, u64v_or_neither

# What a cell hands to the next one, across or down. Each kind of table has its own.

cdef struct CommonStep:  # The length of a longest common subsequence, which never falls.
    u64v rises

cdef struct EditStep:  # Insertions, deletions and substitutions.
    u64v rises
    u64v falls

cdef struct SwapStep:  # Also swaps of adjacent letters.
    u64v rises
    u64v falls
    u64v match
    u64v level  # The rows whose cell equals the one diagonally before it.
    u64v half_swap  # The rows in which a match beside the next cell would make that one level.

cdef struct FarSwapStep:  # Also swaps with insertions or deletions between the two letters.
    u64v rises
    u64v falls
    u64v match
    u64v level
    u64v half_swap

ctypedef fused Step:
    CommonStep
    EditStep
    SwapStep
    FarSwapStep

cdef enum:
    TABLE_LINES = 6 + STRIP  # The scratch that the largest table takes.

# For each of the query's letters and each position, the rows in which it may be matched.
cdef struct Usable:
    u64v* query
    u64v* row


cdef inline void fill_band(
    Screen screen,
    const Tile* tile,
    const Query* query,
    Py_ssize_t most,
    const Usable* usable,
    Step* across,
) noexcept nogil:
    """Leave the last step across at each position, and after those a common subsequence's last
    step down at each of the query's letters.

    The corner is exact for the rows with at most `most` edits, and no better than exact for others.
    """
    cdef Py_ssize_t m = query.length, n = tile.longest, done = 0, height, start, stop, i, j
    if Step is SwapStep or Step is FarSwapStep:
        most += 2  # A swap also reads the diagonal on either side.
    # Going out to diagonal d and on to the corner's diagonal e takes |d| + |e - d| indels.
    cdef Py_ssize_t lowest = -((most + m - tile.shortest) // 2), highest = (most - m + n) // 2
    cdef u64v* down = <u64v*>(across + n)
    cdef u64v* spare = down + m + STRIP
    cdef const u64v* lines[STRIP]
    for i in range(n):
        set_at_edge(across + i)
    while done < m:
        height = min(m - done, <Py_ssize_t>STRIP)
        start, stop = max(done + lowest, 0), min(done + height + highest, n)
        for i in range(height):
            lines[i] = screen.matches(tile, query.codes[done + i], start, stop, spare + i * n)
            if usable != NULL:
                for j in range(start, stop):
                    spare[i * n + j] = lines[i][j] & usable.row[j] & usable.query[done + i]
                lines[i] = spare + i * n
        if height == STRIP:  # A constant height lets the compiler unroll the strip.
            fill_strip(across, down + done, lines, STRIP, start, stop)
        else:
            fill_strip(across, down + done, lines, height, start, stop)
        done += height


cdef inline void fill_strip(
    Step* across,
    u64v* last_down,
    const u64v** lines,
    Py_ssize_t height,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Carry the steps across the table past `height` more of the query's letters."""
    cdef Step down[STRIP]
    cdef Step above
    cdef Py_ssize_t position, i
    for i in range(STRIP):
        set_at_edge(&down[i])
    for position in range(start, stop):
        above = across[position]
        for i in range(STRIP):
            if i < height:
                fill_cell(&above, &down[i], lines[i][position])
        across[position] = above
    if Step is CommonStep:
        for i in range(STRIP):
            last_down[i] = down[i].rises


cdef inline void fill_cell(Step* across, Step* down, u64v match) noexcept nogil:
    """Replace the steps above and before a cell with those below and after it."""
    cdef Step above = across[0], before = down[0]
    cdef u64v level
    if Step is CommonStep:
        down.rises = u64v_either_unless(match, before.rises, above.rises)
        across.rises = u64v_either_unless(match, above.rises, before.rises)
    else:
        level = u64v_either(match, before.falls, above.falls)
        if Step is not EditStep:
            level = level | (above.half_swap & before.match)
        if Step is FarSwapStep:
            level = level | (before.half_swap & above.match)
        follow(down, &above, match, level)
        follow(across, &before, match, level)


cdef inline void follow(Step* step, Step* other, u64v match, u64v level) noexcept nogil:
    """Take the step that, after the other one, makes up the diagonal's 0 (if level) or 1.

    A swap costs 1, and 1 for each letter in between. So it makes a cell level exactly if the table
    rose as much beside it: diagonally at its first letter, and straight on at each of the others.
    """
    if Step is not CommonStep:
        step.rises = u64v_or_neither(other.falls, level, other.rises)
        step.falls = level & other.rises
    if Step is SwapStep:
        step.match, step.level, step.half_swap = match, level, match & ~other.level
    if Step is FarSwapStep:
        step.match, step.level = match, level
        step.half_swap = (match & ~other.level) | (step.half_swap & other.rises)


cdef inline void set_at_edge(Step* step) noexcept nogil:
    """The step at the table's edge. Assumed outside the band, it only makes paths there worse."""
    if Step is CommonStep:
        step.rises = all_if(False)
    else:
        step.rises, step.falls = all_if(True), all_if(False)
    if Step is SwapStep or Step is FarSwapStep:
        step.match, step.level, step.half_swap = all_if(False), all_if(True), all_if(False)
