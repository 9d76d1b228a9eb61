# Make teams of a batch's queries, and plan what each adds up.

cdef enum:
    PICKS_AT_ONCE = 1 << 17  # The plans in use at one time stay in the cache.

cdef struct Member:
    Py_ssize_t query
    double mass, largest_total
    double limit  # The need is for this, and is kept until it changes.
    bint is_strict
    Need need

cdef struct Team:
    Member* members
    Py_ssize_t home  # The tile whose rows are most like the members in mass.
    Plan plan


cdef class Planner:
    """One thread's scratch for one batch."""

    cdef OverlapIndex index
    cdef list owners
    cdef const uint8_t* bits  # The queries, if they are dense and have a bit for each line.
    cdef const int32_t* codes  # And else as lists.
    cdef const Py_ssize_t* starts
    cdef const Py_ssize_t* sizes
    cdef const Py_ssize_t* order  # Queries of like mass make teams, and read the same tiles.
    cdef Py_ssize_t n_queries, n_planned, team_size, most_teams, most_picks
    cdef Team* teams
    cdef Member* members
    cdef uint32_t* picks
    cdef int32_t* lines  # The bitmaps of a plan, and the keys of their steps.
    cdef uint8_t* keys
    cdef uint64_t* listed  # The totals of the items that have lists, for every row.
    cdef Py_ssize_t n_listed_planes
    cdef Py_ssize_t picked_weight  # The most that the bitmaps can add to those.

    def __init__(self, OverlapIndex index, queries):
        self.index, self.n_queries = index, len(queries)
        sizes = queries.sizes
        order = sizes.argsort(kind="stable")
        if queries.offsets is None and index.team_size > 1 and index.n_lines == index.n_items:
            self.bits = <uint8_t*>address(queries.members)
        else:
            queries = queries.listed
            self.codes = <int32_t*>address(queries.members)
            self.starts = <Py_ssize_t*>address(queries.offsets)
        self.owners = [queries, sizes, order]
        self.sizes, self.order = <Py_ssize_t*>address(sizes), <Py_ssize_t*>address(order)
        cdef Py_ssize_t longest = sizes.max()
        self.team_size = min(index.team_size, self.n_queries)
        cdef Py_ssize_t n_terms = min(longest * self.team_size, index.n_lines) * index.weight_bits
        self.most_picks = n_terms + GROUP * max(1 << self.team_size, index.weight_bits + 1)
        self.most_teams = min(1 + PICKS_AT_ONCE // self.most_picks, self.n_queries)
        if index.has_lists:
            self.most_teams = 1
            n_planes = planes_for(longest) + index.weight_bits
            self.listed = <uint64_t*>self.room(n_planes * index.n_tiles * sizeof(u64v))
        self.teams = <Team*>self.room(self.most_teams * sizeof(Team))
        self.members = <Member*>self.room(self.most_teams * self.team_size * sizeof(Member))
        self.picks = <uint32_t*>self.room(self.most_teams * self.most_picks * sizeof(uint32_t))
        self.lines = <int32_t*>self.room(n_terms * sizeof(int32_t))
        self.keys = <uint8_t*>self.room(n_terms + index.n_lines + 16) + 8  # Line -1 has a place.

    cdef void* room(self, Py_ssize_t n_bytes) except NULL:
        room = np.empty(n_bytes + sizeof(u64v), np.uint8)
        self.owners.append(room)
        cdef char* start = <char*>address(room)
        return start + -<size_t>start % sizeof(u64v)

    cdef Team* form(self, Py_ssize_t number) noexcept nogil:
        """Make the team of this number from the next queries."""
        cdef Py_ssize_t n = min(self.team_size, self.n_queries - self.n_planned), i
        cdef Team* team = &self.teams[number]
        cdef double largest = 0
        team.members = self.members + number * self.team_size
        team.plan.picks = self.picks + number * self.most_picks
        for i in range(n):
            team.members[i] = self.weigh(self.order[self.n_planned + i])
            largest = max(largest, team.members[i].largest_total)
        team.plan.n_members, team.plan.n_planes = n, planes_for(<Py_ssize_t>largest)
        if n == 1 and not self.bits:
            self.plan_one(&team.plan, team.members.query)
        else:
            self.plan_team(&team.plan, team.members)
        self.n_planned += n
        return team

    cdef inline Member weigh(self, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t n_items = self.index.n_items, total = 0
        cdef double mass = 0
        cdef int32_t code
        if self.bits:
            mass = total = self.sizes[query]
        elif self.index.weights:
            for code in self.codes[self.starts[query]:self.starts[query + 1]]:
                mass += self.index.weights[min(code, n_items)]
                total += self.index.rounded[code] if code < n_items else 0
        else:
            mass = self.sizes[query]
            for code in self.codes[self.starts[query]:self.starts[query + 1]]:
                total += code < n_items
        return Member(query, mass, total, -1, False, Need(0, 0, 0))

    cdef void plan_one(self, Plan* plan, Py_ssize_t query) noexcept nogil:
        """Pick the bitmaps of the query's common items, and add up its rare ones."""
        cdef Py_ssize_t n_words = self.index.n_tiles * TILE_WORDS, n_terms = 0, total = 0
        cdef Py_ssize_t top_bit = self.index.weight_bits - 1
        cdef const Py_ssize_t* span
        cdef int32_t code, weight, line
        self.n_listed_planes = self.picked_weight = 0
        for code in self.codes[self.starts[query]:self.starts[query + 1]]:
            if code >= self.index.n_items:
                continue
            weight = self.index.rounded[code] if self.index.rounded else 1
            line, span = self.index.lines[code], self.index.offsets + code
            if line < 0:
                if not self.index.has_lists or span[0] == span[1]:
                    continue
                total += weight
                while total >> self.n_listed_planes:
                    memset(self.listed + self.n_listed_planes * n_words, 0, 8 * n_words)
                    self.n_listed_planes += 1
            else:
                self.picked_weight += weight
            while weight:
                if line < 0:
                    add_places(
                        self.listed + lowest_bit(weight) * n_words,
                        n_words,
                        self.index.places + span[0],
                        span[1] - span[0],
                    )
                else:
                    self.lines[n_terms] = line
                    self.keys[n_terms] = key_of(top_bit - lowest_bit(weight))
                    n_terms += 1
                weight &= weight - 1
        plan.n_steps = self.index.weight_bits
        sort_into_steps(plan, self.keys, self.lines, n_terms, self.index.n_lines)

    cdef void plan_team(self, Plan* plan, const Member* members) noexcept nogil:
        cdef Py_ssize_t n_lines = self.index.n_lines, i
        memset(self.keys, 0, n_lines + 7)
        for i in range(plan.n_members):
            self.mark_held(members[i].query, i)
        plan.n_steps = (1 << plan.n_members) - 1
        sort_into_steps(plan, self.keys, NULL, n_lines, n_lines)

    cdef inline void mark_held(self, Py_ssize_t query, Py_ssize_t member) noexcept nogil:
        cdef Py_ssize_t n_items = self.index.n_items, i
        cdef const int32_t* lines = self.index.lines
        cdef const uint8_t* bits = self.bits
        cdef uint8_t* holders = self.keys
        cdef int32_t code
        if bits:
            bits += query * ((n_items + 63) // 64 * 8)
            for i in range((n_items + 7) // 8):
                (<uint64_t*>holders)[i] |= to_bytes(bits[i]) << member
        else:
            for code in self.codes[self.starts[query]:self.starts[query + 1]]:
                holders[lines[code] if code < n_items else -1] |= 1 << member


cdef inline uint64_t to_bytes(uint64_t bits) noexcept nogil:
    """Eight bits as a byte each."""
    bits = (bits | bits << 28) & 0x0000000F0000000FULL
    bits = (bits | bits << 14) & 0x0003000300030003ULL
    return (bits | bits << 7) & 0x0101010101010101ULL
