# Take a batch of queries through the tiles, and offer the rows whose totals are high enough.

cdef enum:
    PICKS_AT_ONCE = 1 << 17  # Queries are planned this many bitmaps at a time, and take turns
    STRIP_BYTES = 1 << 15  # on this many bytes of tiles while they are in the cache.
    ROWS_AT_ONCE = 8
    FEW_ROWS = 4  # So few cost less to score than to rank by their totals.

cdef struct Member:
    Py_ssize_t query
    double mass, largest_total
    double limit  # The need is for this, and is kept until it changes.
    bint is_strict
    Need need

cdef struct Totals:
    u64v* planes
    Py_ssize_t n_planes, tile

cdef struct Team:
    Member* members
    Py_ssize_t home  # The tile whose rows are most like the members in mass.
    Plan plan


@cython.final
cdef class Sweep:
    """One thread's scratch for one batch."""

    cdef OverlapIndex index
    cdef Scorer scorer
    cdef Collector collector
    cdef list owners
    cdef Py_ssize_t start, stop  # The tiles to search.
    cdef const uint8_t* bits  # The queries, if they are dense and have a bit for each line.
    cdef const int32_t* codes  # And else as lists.
    cdef const Py_ssize_t* starts
    cdef const Py_ssize_t* sizes
    cdef const Py_ssize_t* order  # Queries of like mass make teams, and read the same tiles.
    cdef Py_ssize_t team_size, most_teams, most_picks
    cdef Team* teams
    cdef Member* members
    cdef uint32_t* picks
    cdef Term* terms
    cdef uint8_t* holders  # For each line, a bit for each member that has its item.
    cdef u64v* totals
    cdef uint64_t* listed  # The totals of the items that have lists, for every row.
    cdef Py_ssize_t n_listed_planes

    def __init__(self, OverlapIndex index, queries, Scorer scorer, Collector collector):
        self.index, self.scorer, self.collector = index, scorer, collector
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
        cdef Py_ssize_t n_queries = len(order), longest = sizes[order[n_queries - 1]]
        self.team_size = min(index.team_size, n_queries)
        cdef Py_ssize_t n_terms = min(longest * self.team_size, index.n_lines) * index.weight_bits
        self.most_picks = n_terms + GROUP * max(1 << self.team_size, index.weight_bits + 1)
        self.most_teams = min(1 + PICKS_AT_ONCE // self.most_picks, n_queries)
        if index.has_lists:
            self.most_teams = 1
            n_planes = planes_for(longest) + index.weight_bits
            self.listed = <uint64_t*>self.room(n_planes * index.n_tiles * sizeof(u64v))
        self.teams = <Team*>self.room(self.most_teams * sizeof(Team))
        self.members = <Member*>self.room(self.most_teams * self.team_size * sizeof(Member))
        self.picks = <uint32_t*>self.room(self.most_teams * self.most_picks * sizeof(uint32_t))
        self.terms = <Term*>self.room((n_terms + 1) * sizeof(Term))
        self.holders = <uint8_t*>self.room(index.n_lines + 16) + 8  # The line -1 has a place.
        self.totals = <u64v*>self.room((self.team_size + 1) * TOTAL_BITS * sizeof(u64v))

    cdef void* room(self, Py_ssize_t n_bytes) except NULL:
        room = np.empty(n_bytes + sizeof(u64v), np.uint8)
        self.owners.append(room)
        cdef char* start = <char*>address(room)
        return start + -<size_t>start % sizeof(u64v)

    cdef int run(self, bint finishes) except -1 nogil:
        cdef Py_ssize_t n_queries = self.collector.n_queries, done = 0, first, n_teams, i
        while done < n_queries:
            first, n_teams = done, 0
            while n_teams < self.most_teams and done < n_queries:
                self.teams[n_teams].members = self.members + done - first
                self.teams[n_teams].plan.picks = self.picks + n_teams * self.most_picks
                done += self.form(&self.teams[n_teams], done)
                n_teams += 1
            self.search_outwards(n_teams)
            for i in range(done - first if finishes else 0):
                self.index.finish(self, &self.members[i])
        return 0

    cdef Py_ssize_t form(self, Team* team, Py_ssize_t first) noexcept nogil:
        """Make a team of the next queries, and return how many it has."""
        cdef Py_ssize_t n = min(self.team_size, self.collector.n_queries - first), n_terms, i
        cdef double largest = 0
        for i in range(n):
            team.members[i] = self.weigh(self.order[first + i])
            largest = max(largest, team.members[i].largest_total)
        team.plan.n_members, team.plan.n_planes = n, planes_for(<Py_ssize_t>largest)
        if n == 1 and not self.bits:
            team.plan.n_steps = self.index.weight_bits
            n_terms = self.list_own_terms(team.members.query)
        else:
            team.plan.n_steps, n_terms = (1 << n) - 1, self.list_team_terms(team.members, n)
        sort_terms(&team.plan, self.terms, n_terms, <int32_t>self.index.n_lines)
        cdef Py_ssize_t last = self.stop - 1, middle
        team.home = self.start
        while team.home < last:
            middle = (team.home + last) // 2
            if self.index.tiles[middle].most_mass < team.members[n // 2].mass:
                team.home = middle + 1
            else:
                last = middle
        return n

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

    cdef Py_ssize_t list_own_terms(self, Py_ssize_t query) noexcept nogil:
        """List the bitmaps of the query's common items, and add up its rare ones."""
        cdef Py_ssize_t n_words = self.index.n_tiles * TILE_WORDS, n_terms = 0, total = 0
        cdef Py_ssize_t top_bit = self.index.weight_bits - 1
        cdef const Py_ssize_t* span
        cdef int32_t code, weight, line
        self.n_listed_planes = 0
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
            while weight:
                if line < 0:
                    add_places(
                        self.listed + lowest_bit(weight) * n_words,
                        n_words,
                        self.index.places + span[0],
                        span[1] - span[0],
                    )
                else:
                    self.terms[n_terms] = Term(line, <int32_t>(top_bit - lowest_bit(weight)))
                    n_terms += 1
                weight &= weight - 1
        return n_terms

    cdef Py_ssize_t list_team_terms(self, const Member* members, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t n_lines = self.index.n_lines, n_terms = 0, i
        cdef const uint8_t* holders = self.holders
        cdef Term* terms = self.terms
        cdef int32_t line
        memset(self.holders, 0, n_lines + 7)
        for i in range(n):
            self.mark_held(members[i].query, i)
        for line in range(n_lines):
            terms[n_terms] = Term(line, kind_of(holders[line]))
            n_terms += holders[line] != 0
        return n_terms

    cdef inline void mark_held(self, Py_ssize_t query, Py_ssize_t member) noexcept nogil:
        cdef Py_ssize_t n_items = self.index.n_items, i
        cdef const int32_t* lines = self.index.lines
        cdef const uint8_t* bits = self.bits
        cdef uint8_t* holders = self.holders
        cdef int32_t code
        if bits:
            bits += query * ((n_items + 63) // 64 * 8)
            for i in range((n_items + 7) // 8):
                (<uint64_t*>holders)[i] |= to_bytes(bits[i]) << member
        else:
            for code in self.codes[self.starts[query]:self.starts[query + 1]]:
                holders[lines[code] if code < n_items else -1] |= 1 << member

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
        cdef Py_ssize_t n_members = team.plan.n_members, n_planes = team.plan.n_planes, i = 0
        cdef Totals totals = Totals(self.totals, n_planes, tile)
        cdef Member* member
        cdef u64v chosen
        while not self.may_have(&team.members[i], tile):
            i += 1
            if i == n_members:
                return 0
        add_tile(self.totals, self.index.bitmaps_of(tile), &team.plan)
        if self.n_listed_planes:
            self.add_listed(totals)
        for i in range(i, n_members):
            member, totals.planes = &team.members[i], self.totals + i * max(n_planes, LOW_PLANES)
            if self.may_have(member, tile):
                chosen = self.reaching(member, member.need, totals)
                if u64v_any(chosen):
                    self.offer_best(member, totals, chosen)
        return 0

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
        cdef double least = member.need.slope * tile.least_key + member.need.base
        return max(least, member.need.floor) < min(member.largest_total, tile.most_mass)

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


cdef inline uint64_t to_bytes(uint64_t bits) noexcept nogil:
    """Eight bits as a byte each."""
    bits = (bits | bits << 28) & 0x0000000F0000000FULL
    bits = (bits | bits << 14) & 0x0003000300030003ULL
    return (bits | bits << 7) & 0x0101010101010101ULL
