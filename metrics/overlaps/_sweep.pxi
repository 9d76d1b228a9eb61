# Take a batch of queries through the tiles, and offer the rows whose totals are high enough.

cdef enum:
    STRIP_BYTES = 1 << 15  # Of tiles, on which the teams take turns while they are in the cache.
    ROWS_AT_ONCE = 8
    FEW_ROWS = 4  # So few cost less to score than to rank by their totals.

cdef struct Totals:
    u64v* planes
    Py_ssize_t n_planes, tile


@cython.final
cdef class Sweep(Planner):
    cdef Scorer scorer
    cdef Collector collector
    cdef Py_ssize_t start, stop  # The tiles to search.
    cdef u64v* totals

    def __init__(self, OverlapIndex index, queries, Scorer scorer, Collector collector):
        super().__init__(index, queries)
        self.scorer, self.collector = scorer, collector
        self.totals = <u64v*>self.room((self.team_size + 1) * TOTAL_BITS * sizeof(u64v))

    cdef int run(self, bint finishes) except -1 nogil:
        cdef Py_ssize_t first, n_teams, i
        cdef Team* team
        while self.n_planned < self.n_queries:
            first, n_teams = self.n_planned, 0
            while n_teams < self.most_teams and self.n_planned < self.n_queries:
                team = self.form(n_teams)
                team.home = self.home_of(team.members[team.plan.n_members // 2].mass)
                n_teams += 1
            self.search_outwards(n_teams)
            for i in range(self.n_planned - first if finishes else 0):
                self.index.finish(self, &self.members[i])
        return 0

    cdef Py_ssize_t home_of(self, double mass) noexcept nogil:
        cdef Py_ssize_t first = self.start, last = self.stop - 1, middle
        while first < last:
            middle = (first + last) // 2
            if self.index.tiles[middle].most_mass < mass:
                first = middle + 1
            else:
                last = middle
        return first

    cdef int search_outwards(self, Py_ssize_t n_teams) except -1 nogil:
        """Near rows tend to have a like mass, so each team goes up from its home, then down."""
        cdef Py_ssize_t strip = 1 + STRIP_BYTES // ((self.index.n_lines + 1) * sizeof(u64v))
        cdef Py_ssize_t edge = self.start, i, tile
        if n_teams == 1:
            strip = self.index.n_tiles
        while edge < self.stop:
            for i in range(n_teams):
                for tile in range(max(edge, self.teams[i].home), min(edge + strip, self.stop)):
                    self.search_tile(&self.teams[i], tile)
            edge += strip
        while edge > self.start:
            edge -= strip
            for i in range(n_teams):
                for tile in range(min(edge + strip, self.teams[i].home) - 1, edge - 1, -1):
                    self.search_tile(&self.teams[i], tile)
        return 0

    cdef inline int search_tile(self, Team* team, Py_ssize_t tile) except -1 nogil:
        cdef Py_ssize_t n_members = team.plan.n_members, n_planes = team.plan.n_planes, i = 0, first
        cdef Totals totals = Totals(self.totals, n_planes, tile)
        cdef Member* member
        cdef u64v chosen
        while not self.may_have(&team.members[i], tile):
            i += 1
            if i == n_members:
                return 0
        if self.listed and not self.lists_may_reach(team.members, tile):
            return 0
        add_tile(self.totals, self.index.bitmaps_of(tile), &team.plan)
        if self.n_listed_planes:
            self.add_listed(totals)
        first = i
        for i in range(first, n_members):
            member, totals.planes = &team.members[i], self.totals + i * max(n_planes, LOW_PLANES)
            if i == first or self.may_have(member, tile):
                chosen = self.reaching(member, member.need, totals)
                if u64v_any(chosen):
                    self.offer_best(member, totals, chosen)
        return 0

    cdef inline bint lists_may_reach(self, const Member* member, Py_ssize_t tile) noexcept nogil:
        """Whether any row has a high enough bit in its listed total, given all the bitmaps."""
        cdef double short_by = self.least_in(member.need, tile) - self.picked_weight
        cdef Py_ssize_t n_tiles = self.index.n_tiles, plane = self.n_listed_planes - 1
        cdef u64v any_high = all_if(False)
        if short_by < 0:
            return True
        while plane >= 0 and 2LL << plane > <Py_ssize_t>short_by + 1:
            any_high |= (<u64v*>self.listed)[plane * n_tiles + tile]
            plane -= 1
        return u64v_any(any_high)

    cdef inline void add_listed(self, Totals totals) noexcept nogil:
        cdef Py_ssize_t n_listed = self.n_listed_planes, n_tiles = self.index.n_tiles, plane
        cdef const u64v* listed = <u64v*>self.listed + totals.tile
        cdef u64v carry = all_if(False)
        for plane in range(n_listed):
            carry = add_pair(totals.planes + plane, listed[plane * n_tiles], carry)
        add_one(totals.planes + n_listed, totals.n_planes - n_listed, carry)

    cdef inline bint may_have(self, Member* member, Py_ssize_t number) noexcept nogil:
        """Bring the member's need up to date, and say whether a row of the tile could meet it."""
        cdef const Tile* tile = &self.index.tiles[number]
        cdef Hit limit = self.collector.limits[member.query]
        cdef bint is_strict = tile.first_row > limit.row
        if (limit.distance != member.limit) | (is_strict != member.is_strict):
            member.limit, member.is_strict = limit.distance, is_strict
            member.need = self.index.need(member.mass, limit.distance, is_strict)
        return self.least_in(member.need, number) < min(member.largest_total, tile.most_mass)

    cdef inline double least_in(self, Need need, Py_ssize_t tile) noexcept nogil:
        return max(need.slope * self.index.tiles[tile].least_key + need.base, need.floor)

    cdef inline u64v reaching(self, const Member* member, Need need, Totals totals) noexcept nogil:
        """The rows that meet the need of the lightest row in their word."""
        cdef f64v least = f64v_load(self.index.least_keys + totals.tile * TILE_WORDS)
        least = f64v_max(least * need.slope + need.base, f64v_splat(need.floor)) + 0.5
        least = f64v_min(least, f64v_splat(member.largest_total))
        # Adding 2 ** 52 rounds to the next whole total, or falls short, and leaves it in the bits.
        return at_least(totals.planes, totals.n_planes, <u64v>(least + 4503599627370496.0))

    cdef int offer_best(self, Member* member, Totals totals, u64v left) except -1 nogil:
        """Offer the rows with the highest totals first: they may rule out the others."""
        cdef u64v best, higher, nearer
        cdef Py_ssize_t plane
        self.scorer.prepare(member.query)
        while u64v_any(left):
            best, nearer = left, all_if(True)
            for plane in range(totals.n_planes - 1, -1, -1):
                if count_bits(u64v_nonzero_bytes(best)) <= FEW_ROWS:
                    break
                higher = best & totals.planes[plane]
                best = higher if u64v_any(higher) else best
            else:  # Many may be tied with the last wanted row.
                nearer = self.reaching(
                    member, self.index.need(member.mass, member.limit, True), totals
                )
            left ^= best
            self.offer_rows(member, totals.tile, &best, nearer)
            left |= best
            if not u64v_any(left) or not self.may_have(member, totals.tile):
                break
            left &= self.reaching(member, member.need, totals)
        return 0

    cdef inline int offer_rows(
        self, const Member* member, Py_ssize_t tile, u64v* chosen, u64v nearer
    ) except -1 nogil:
        """Take rows from the chosen until the limit falls. Those not nearer can only tie."""
        cdef const Hit* limit = &self.collector.limits[member.query]
        cdef row_t rows[2 * ROWS_AT_ONCE]
        cdef uint64_t occupied = u64v_nonzero_bytes(chosen[0]), bits
        cdef Py_ssize_t count = 0, byte, place
        while occupied and limit.distance == member.limit:
            byte = lowest_bit(occupied)
            bits, (<uint8_t*>chosen)[byte] = (<uint8_t*>chosen)[byte], 0
            while bits:
                place = TILE_ROWS * tile + 8 * byte + lowest_bit(bits)
                if place < self.index.n_rows:
                    rows[count] = self.index.row_at[place]
                    count += (<uint8_t*>&nearer)[byte] >> place % 8 & 1 | (rows[count] <= limit.row)
                bits &= bits - 1
            occupied &= occupied - 1
            if not occupied or count >= ROWS_AT_ONCE:
                offer(self.scorer, self.collector, member.query, rows, count)
                count = 0
        return 0
