"""Rule rows out for Jaro and Jaro-Winkler, a whole tile at once.

The first bound counts matching letters and assumes no transpositions. Where that leaves many
rows, as with sentences and DNA, a second lines the matched letters up and counts those too.
"""

cimport cython

from knnkit._core cimport offer, wants
from knnkit.simd.floats cimport f64v, f64v_max, f64v_min, f64v_splat, f64v_store
from knnkit.simd.integers cimport u64v_unless_both
from knnkit.simd.slices cimport add_one, count_up, planes_for, take_least, unpack

include "_screen.pxi"

cdef enum:
    LONGEST_PREFIX = 4
    CROWD = 8  # Once this many of a tile's rows have been scored, the second bound pays.

# What the first bound leaves in scratch, and the room after it.
cdef struct Matching:
    u64v* query_unmatched
    u64v* row_unmatched
    u64v* spare


@cython.final
cdef class JaroScreen(Screen):
    cdef double prefix_weight

    def __init__(self, rows, double prefix_weight):
        self.rows_per_letter = 1 / 16.0
        super().__init__(rows, 2 + STRIP + MOST_PLANES, 1.5)
        self.n_scratch_lines += 2 * self.n_code_bits
        self.prefix_weight = prefix_weight

    cdef inline double least_distance(
        self, Py_ssize_t m, Py_ssize_t n, Py_ssize_t matches, Py_ssize_t prefix
    ) noexcept nogil:
        """Without transpositions. It falls as matches and the prefix grow, and lengths shrink."""
        if matches == 0:
            return m > 0 or n > 0
        cdef double lengths = <double>m * n
        # The mean of matches / m, matches / n and 1, in one division.
        cdef double similarity = MARGIN + (<double>matches * (m + n) + lengths) / (3 * lengths)
        similarity += prefix * (similarity > 0.7) * self.prefix_weight * max(1 - similarity, 0)
        return max(1 - similarity, 0)

    cdef int visit(
        self,
        const Tile* tile,
        const Query* query,
        u64v* scratch,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        cdef Py_ssize_t m = query.length, prefix = LONGEST_PREFIX
        cdef u64v sharing[LONGEST_PREFIX + 1 + GROUP]  # The rows that share so long a prefix.
        if screens(tile, query):
            prefix = self.compare_prefixes(tile, query, scratch, sharing)
        # At best, all of the shorter string matches, in a row as near the query's length as any.
        cdef Py_ssize_t n = min(max(m, tile.shortest), tile.longest)
        cdef double lower = self.least_distance(m, n, min(m, n), prefix)
        if lower > bound(collector, query.number):
            return 0
        if not screens(tile, query):
            return offer_marked(tile.rows[0], tile.order, lower, scorer, collector, query.number)
        cdef Matching matching = self.match_letters(tile, query, scratch)
        cdef u64v left = tile.rows[0]
        cdef double distances[TILE_ROWS]
        if self.offer_by_matches(tile, query, matching, sharing, prefix, &left, scorer, collector):
            self.measure_matched(tile, query, matching, sharing, prefix, distances)
            self.offer_measured(tile, query, left, distances, scorer, collector)
        return 0

    cdef void measure(
        self, const Tile* tile, const Query* query, u64v* scratch, double* distances
    ) noexcept nogil:
        cdef u64v sharing[LONGEST_PREFIX + 1 + GROUP]
        cdef Py_ssize_t prefix = self.compare_prefixes(tile, query, scratch, sharing)
        cdef Matching matching = self.match_letters(tile, query, scratch)
        self.measure_matched(tile, query, matching, sharing, prefix, distances)

    cdef void measure_matched(
        self,
        const Tile* tile,
        const Query* query,
        Matching matching,
        u64v* sharing,
        Py_ssize_t longest_prefix,
        double* distances,
    ) noexcept nogil:
        cdef int32_t m = query.length
        cdef Py_ssize_t n_planes = planes_for(m), place
        cdef u64v sums[MOST_PLANES]
        cdef int32_t prefixes[TILE_ROWS]
        cdef int32_t unmatched[TILE_ROWS]
        cdef int32_t mismatches[TILE_ROWS]
        cdef double bonuses[TILE_ROWS]
        count_up(sums, 3, sharing + 1, longest_prefix)
        unpack(sums, planes_for(longest_prefix), prefixes)
        count_up(sums, n_planes, matching.query_unmatched, m)
        unpack(sums, n_planes, unmatched)
        self.count_mismatches(tile, query, matching, sums, n_planes)
        unpack(sums, n_planes, mismatches)
        cdef const int32_t* lengths = tile.lengths
        cdef double weight = self.prefix_weight
        for place in range(tile.count):
            distances[place] = jaro(m, lengths[place], m - unmatched[place], mismatches[place])
            bonuses[place] = prefixes[place] * weight
        for place in range((tile.count + F64_LANES - 1) // F64_LANES):
            turn_to_distances(distances + place * F64_LANES, bonuses + place * F64_LANES)

    cdef inline Py_ssize_t compare_prefixes(
        self, const Tile* tile, const Query* query, u64v* spare, u64v* sharing
    ) noexcept nogil:
        """Fill in `sharing`, and return the longest prefix that any row shares."""
        cdef Py_ssize_t most = min(query.length, tile.longest, <Py_ssize_t>LONGEST_PREFIX), i
        sharing[0] = tile.rows[0]
        for i in range(most if self.prefix_weight else 0):
            sharing[i + 1] = sharing[i] & self.matches(tile, query.codes[i], i, i + 1, spare)[i]
            if not u64v_any(sharing[i + 1]):
                return i
        most = most if self.prefix_weight else 0
        sharing[most + 1] = all_if(False)
        return most

    cdef inline Matching match_letters(
        self, const Tile* tile, const Query* query, u64v* scratch
    ) noexcept nogil:
        """Each of the query's letters takes the first equal, unmatched one within the window."""
        cdef Py_ssize_t m = query.length, n = tile.longest, done = 0, height, start, stop, i
        cdef Matching matching = Matching(scratch, scratch + m + GROUP, scratch + m + GROUP + n)
        cdef Py_ssize_t window = max(max(m, n) // 2 - 1, 0)
        cdef Py_ssize_t narrowest = max(max(m, tile.shortest) // 2 - 1, 0)
        cdef u64v* reaches = matching.spare + STRIP * n + window + STRIP  # By offset, either way.
        cdef const u64v* lines[STRIP]
        for i in range(window + STRIP):
            # A row's own window reaches offset i if it has 2i + 2 letters.
            reaches[i] = tile.lines[2 * i + 1] if narrowest < i <= window else all_if(i <= window)
            reaches[-i] = reaches[i]
        for i in range(n):
            matching.row_unmatched[i] = all_if(True)
        while done < m:
            height = min(m - done, <Py_ssize_t>STRIP)
            start, stop = max(done - window, 0), min(done + height + window, n)
            for i in range(height):
                lines[i] = self.matches(
                    tile, query.codes[done + i], start, stop, matching.spare + i * n
                )
            if height == STRIP:  # A constant height lets the compiler unroll the strip.
                match_strip(matching, done, lines, reaches, STRIP, start, stop)
            else:
                match_strip(matching, done, lines, reaches, height, start, stop)
            done += height
        return matching

    cdef int offer_by_matches(
        self,
        const Tile* tile,
        const Query* query,
        Matching matching,
        const u64v* sharing,
        Py_ssize_t longest_prefix,
        u64v* unscored,
        Scorer scorer,
        Collector collector,
    ) except -1 nogil:
        """Offer rows by falling prefix and matches. Returns 1 on finding a crowd of them."""
        cdef Py_ssize_t m = query.length, n_planes = planes_for(m), prefix, matches, i, at
        cdef Py_ssize_t n_more = CROWD if m <= SHORT else 0
        cdef u64v unmatched[MOST_PLANES]
        cdef u64v left, best
        cdef int32_t places[TILE_ROWS]
        cdef double lower
        count_up(unmatched, n_planes, matching.query_unmatched, m)
        for prefix in range(longest_prefix, -1, -1):
            left = sharing[prefix] & ~sharing[prefix + 1]
            while u64v_any(left):
                matches = m - take_least(unmatched, n_planes, &left, &best)
                lower = self.least_distance(m, max(tile.shortest, matches), matches, prefix)
                if lower > bound(collector, query.number):
                    break
                for i in range(list_places(best, places)):
                    at = places[i]
                    if tile.shortest < tile.longest:
                        lower = self.least_distance(m, tile.lengths[at], matches, prefix)
                    if not wants(collector, query.number, tile.order[at], lower):
                        continue
                    if not n_more:
                        return 1
                    scorer.prepare(query.number)
                    offer(scorer, collector, query.number, tile.order + at, 1)
                    (<uint64_t*>unscored)[at // 64] ^= 1ULL << at % 64
                    n_more -= 1
        return 0

    cdef void count_mismatches(
        self,
        const Tile* tile,
        const Query* query,
        Matching matching,
        u64v* sums,
        Py_ssize_t n_planes,
    ) noexcept nogil:
        """Where the two strings' matched letters differ, in order: two for each transposition."""
        cdef Py_ssize_t m = query.length, n = tile.longest, n_bits = self.n_code_bits, bit, i
        cdef const u64v* code_bits = self.code_bits(tile)
        cdef u64v* ours = matching.spare
        cdef u64v* theirs = ours + n_bits * m
        cdef u64v* spare = theirs + n_bits * n
        for bit in range(n_bits):
            for i in range(m):
                ours[bit * m + i] = all_if(query.codes[i] >> bit & 1) & ~matching.query_unmatched[i]
            for i in range(n):
                theirs[bit * n + i] = code_bits[bit * n + i] & ~matching.row_unmatched[i]
        close_gaps(ours, n_bits, matching.query_unmatched, m, spare)
        close_gaps(theirs, n_bits, matching.row_unmatched, n, spare)
        for i in range(min(m, n)):
            spare[i] = all_if(False)
            for bit in range(n_bits):
                spare[i] = spare[i] | (ours[bit * m + i] ^ theirs[bit * n + i])
        count_up(sums, n_planes, spare, min(m, n))


cdef inline double jaro(int32_t m, int32_t n, int32_t matches, int32_t mismatches) noexcept nogil:
    """The similarity, rounded as RapidFuzz rounds it."""
    cdef double found = matches, in_order = matches - (mismatches >> 1)
    cdef double total = found / unless_zero(m) + found / unless_zero(n)
    return (total + in_order / unless_zero(matches)) / 3 + <int32_t>(m + n == 0)


cdef inline void turn_to_distances(double* similarities, const double* bonuses) noexcept nogil:
    """Winkler's bonus is for similarities above 0.7."""
    cdef f64v similarity = f64v_load(similarities), zero = f64v_splat(0), one = f64v_splat(1)
    cdef f64v excess = f64v_max(similarity - f64v_splat(0.7), zero)
    cdef f64v is_above = f64v_min(excess * f64v_splat(1e30), one)
    similarity = similarity + is_above * f64v_load(bonuses) * (one - similarity)
    f64v_store(similarities, one - f64v_min(similarity, one))


cdef inline void match_strip(
    Matching matching,
    Py_ssize_t done,
    const u64v** lines,
    const u64v* reaches,
    Py_ssize_t height,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef u64v seeking[STRIP]
    cdef u64v free, equal, was_seeking
    cdef Py_ssize_t position, i
    for i in range(STRIP):
        seeking[i] = all_if(True)
    for position in range(start, stop):
        free = matching.row_unmatched[position]
        for i in range(STRIP):
            if i < height:
                equal, was_seeking = lines[i][position] & reaches[position - done - i], seeking[i]
                seeking[i] = u64v_unless_both(was_seeking, equal, free)
                free = u64v_unless_both(free, equal, was_seeking)
        matching.row_unmatched[position] = free
    for i in range(STRIP):
        matching.query_unmatched[done + i] = seeking[i]


cdef void close_gaps(
    u64v* lines, Py_ssize_t n_lines, const u64v* gaps, Py_ssize_t n, u64v* moves
) noexcept nogil:
    """Move what is not in a gap to the front, for every row. Gaps hold zeros, and end up last.

    Each entry moves by the number of gaps before it, one binary digit at a time from the lowest.
    Entries keep their order at every stage, so no two meet.
    """
    cdef u64v before[MOST_PLANES]
    cdef Py_ssize_t n_digits = planes_for(max(n - 1, 0)), digit, line, i
    for digit in range(n_digits):
        before[digit] = all_if(False)
    for i in range(n):
        for digit in range(n_digits):
            moves[digit * n + i] = before[digit] & ~gaps[i]
        add_one(before, n_digits, gaps[i])
    for digit in range(n_digits):
        if not u64v_any(any_of(moves + digit * n, n)):
            continue
        for line in range(n_lines):
            move_forward(lines + line * n, moves + digit * n, 1 << digit, n)
        for line in range(digit + 1, n_digits):
            move_forward(moves + line * n, moves + digit * n, 1 << digit, n)


cdef inline u64v any_of(const u64v* line, Py_ssize_t n) noexcept nogil:
    cdef u64v found = all_if(False)
    cdef Py_ssize_t i
    for i in range(n):
        found = found | line[i]
    return found


cdef inline void move_forward(
    u64v* line, const u64v* moving, Py_ssize_t step, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n - step):
        line[i] = (line[i] & ~moving[i]) | (line[i + step] & moving[i + step])
    for i in range(n - step, n):
        line[i] = line[i] & ~moving[i]
