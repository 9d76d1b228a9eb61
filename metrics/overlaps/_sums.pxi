# Add up bitmaps into bit-sliced totals, for one query or for a team of them.
#
# Queries with many items have many in common. A team sorts the bitmaps by which of its members
# have them, in the order of a Gray code, and adds each once to one running sum. From one kind of
# bitmap to the next, a single member comes or goes, and sets its total to the running sum minus
# its total. That leaves it with the sum of what was added while it was there.

cdef enum:
    MOST_MEMBERS = 6
    MOST_STEPS = 1 << MOST_MEMBERS
    TOTAL_BITS = 48  # Holds 2 ** 31 weights of 17 bits.
    LOW_PLANES = 8  # These stay in registers.
    STEP_COST = 13  # In bitmaps added,
    PLAN_COST = 3  # as is this, for each of a lone query's lines, or for a team, each of them all.

# A team has a step for each kind of bitmap; a lone query, for each bit of the weights from the top.
cdef struct Plan:
    Py_ssize_t n_members, n_planes, n_steps
    uint32_t* picks  # The first word of each bitmap of each step, padded to whole groups.
    Py_ssize_t ends[MOST_STEPS]


cdef Py_ssize_t best_team(
    const u64v* tile, Py_ssize_t n_lines, Py_ssize_t n_rows, Py_ssize_t n_tiles
) noexcept nogil:
    """The team that adds the fewest bitmaps a member, if queries are like this tile's rows."""
    cdef double added[MOST_MEMBERS + 1]
    cdef double absent, all_absent
    cdef Py_ssize_t best = 1, size, line
    for size in range(1, MOST_MEMBERS + 1):
        added[size] = STEP_COST * ((1 << size) - 0.5)
    for line in range(n_lines):
        absent, all_absent = 1 - <double>count_rows(tile[line]) / n_rows, 1
        for size in range(1, MOST_MEMBERS + 1):
            all_absent *= absent
            added[size] += 1 - all_absent + PLAN_COST * (1 - all_absent * (size == 1)) / n_tiles
    for size in range(2, MOST_MEMBERS + 1):
        if added[size] / size < added[best] / best:
            best = size
    return best


cdef inline uint8_t key_of(Py_ssize_t step) noexcept nogil:
    """A bit for each member that is there at this step. Never 0."""
    return <uint8_t>(step + 1 ^ (step + 1) >> 1)


cdef inline void sort_into_steps(
    Plan* plan, const uint8_t* keys, const int32_t* lines, Py_ssize_t count, Py_ssize_t empty_line
) noexcept nogil:
    """Pick each line, or if they are NULL each number, at the step with its key, unless it is 0."""
    cdef Py_ssize_t cursors[MOST_STEPS]
    cdef Py_ssize_t start = 0, n_picks, step, i
    cdef uint32_t* picks = plan.picks
    cursors[0] = 0
    for step in range(plan.n_steps):
        cursors[key_of(step)] = 0
    for i in range(count):
        cursors[keys[i]] += 1
    for step in range(plan.n_steps):
        n_picks, cursors[key_of(step)] = cursors[key_of(step)], start
        for i in range(GROUP):
            picks[start + n_picks + i] = <uint32_t>(empty_line * TILE_WORDS)
        start = plan.ends[step] = start + (n_picks + GROUP - 1) // GROUP * GROUP
    cursors[0] = start  # Past the end, where it stays.
    for i in range(count):
        picks[cursors[keys[i]]] = <uint32_t>((lines[i] if lines else i) * TILE_WORDS)
        cursors[keys[i]] += keys[i] != 0


cdef void add_tile(u64v* totals, const u64v* tile, const Plan* plan) noexcept nogil:
    """Set each member's totals in turn, which have at least LOW_PLANES planes."""
    cdef Py_ssize_t n_high = max(plan.n_planes - LOW_PLANES, 0), n_planes = LOW_PLANES + n_high
    cdef Py_ssize_t n_members = plan.n_members, step, plane, member
    cdef u64v low[LOW_PLANES]  # The running sum. It may wrap, as only differences count.
    cdef u64v* high = totals + n_members * n_planes
    cdef u64v* own
    cdef const uint32_t* picks = plan.picks
    cdef const uint32_t* end
    cdef const uint32_t* stop
    cdef u64v carry, more, overflow
    cdef u64v zeros = all_if(plan.n_steps > MOST_STEPS)  # A constant would invite a slow memset.
    for plane in range(LOW_PLANES):
        low[plane] = zeros
    for plane in range(0 if n_members > 1 else n_planes, n_members * n_planes + n_high):
        totals[plane] = zeros
    for step in range(plan.n_steps):
        if n_members == 1 and step:  # On to the weights' next bit: double the sum.
            carry = low[LOW_PLANES - 1]
            for plane in range(n_high):
                high[plane], carry = carry, high[plane]
            for plane in range(LOW_PLANES - 1, 0, -1):
                low[plane] = low[plane - 1]
            low[0] = all_if(False)
        end = plan.picks + plan.ends[step]
        while picks < end:
            # So many ones carry out of the low planes once at most.
            stop, overflow = picks + min(end - picks, 1 << LOW_PLANES), all_if(False)
            while picks < stop:
                carry, more = add_group(low, tile, picks), all_if(False)
                picks += GROUP
                if picks < stop:
                    more = add_group(low, tile, picks)
                    picks += GROUP
                overflow |= add_one(low + 4, LOW_PLANES - 4, add_pair(&low[3], carry, more))
            add_one(high, n_high, overflow)
        if n_members > 1:
            member = min(lowest_bit(step + 2), n_members - 1)
            own, carry = totals + member * n_planes, all_if(False)
            for plane in range(LOW_PLANES):
                carry = subtract_from(low[plane], own + plane, carry)
            for plane in range(n_high):
                carry = subtract_from(high[plane], own + LOW_PLANES + plane, carry)
    if n_members == 1:
        for plane in range(LOW_PLANES):
            totals[plane] = low[plane]
        for plane in range(n_high):
            totals[LOW_PLANES + plane] = high[plane]


cdef inline u64v add_group(u64v* low, const u64v* tile, const uint32_t* picks) noexcept nogil:
    cdef u64v bitmaps[GROUP]
    cdef Py_ssize_t i
    for i in range(GROUP):
        bitmaps[i] = (<u64v*>(<uint64_t*>tile + picks[i]))[0]
    return add_eight(low, bitmaps)


cdef inline u64v subtract_from(u64v a, u64v* plane, u64v borrow) noexcept nogil:
    """Set a plane to `a` less it and the borrow, and return the next borrow."""
    cdef u64v b = plane[0]
    plane[0] = u64v_odd(a, b, borrow)
    return u64v_borrow(a, b, borrow)


cdef inline void add_places(
    uint64_t* planes, Py_ssize_t n_words, const int32_t* places, Py_ssize_t count
) noexcept nogil:
    """Add 1 at each place, to totals whose planes are lines of so many words."""
    cdef uint64_t* word
    cdef uint64_t bit
    cdef int32_t place
    for place in places[:count]:
        word, bit = planes + (place >> 6), 1ULL << (place & 63)
        while word[0] & bit:
            word[0] ^= bit
            word += n_words
        word[0] |= bit


cdef inline u64v at_least(const u64v* totals, Py_ssize_t n_planes, u64v least) noexcept nogil:
    """The rows whose totals reach the number in their lane: adding its negative overflows."""
    cdef u64v carry = all_if(True)
    cdef Py_ssize_t plane
    for plane in range(n_planes):
        carry = u64v_majority(totals[plane], (least & 1) - 1, carry)
        least = least >> 1
    return carry


cdef inline Py_ssize_t count_rows(u64v marked) noexcept nogil:
    return u64v_sum(u64v_count_bits(marked))
