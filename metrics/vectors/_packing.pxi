# Rows to tiles. A tile is a list of slots, each with one 32-bit word for each of TILE_ROWS rows:
# the header, then the byte codes four columns (a quad) to a word, then the float32 columns.

cdef enum:
    BIAS  # The row's own share of the coded distance, less what its coding error may add.
    ERROR  # At least the distance from the row to its code.
    STEP  # The length that one unit of the row's code stands for.
    HEADER_SLOTS
    MASS = STEP  # Where the geometry is relative and steps are 1: the norm of the unmoved point.

cdef double BOX = 1e12  # Coordinates are clamped to this, so that float32 holds their squares.
cdef double MOST_MASS = 1e30


cdef struct Columns:
    const Py_ssize_t* numbers
    Py_ssize_t count


@cython.final
cdef class Packer:
    """Packs rows as a `Frame` says, with the narrow columns as bytes or with all as floats."""

    cdef object owners, place
    cdef double p, unit, typical_length, stretch, exponent, blur
    cdef bint normalizes, is_relative
    # Values are halved, so that none is too far from the origin for float64.
    cdef const double* half_origin
    cdef const double* double_factors
    cdef Columns wide, blank, narrow
    cdef const Py_ssize_t* turns  # Of each column in the order: narrow, padding, wide, blank.
    cdef bint has_rest  # The last float is the norm of what the other slots leave out.
    cdef readonly Py_ssize_t n_columns, n_quads, n_floats, n_slots
    # Eight times the relative error of any float32 sum here: one rounding a term, and 16 more.
    cdef double slack

    def __init__(self, frame, bint uses_bytes):
        self.p, self.unit, self.typical_length = frame.p, frame.unit, frame.typical_length
        geometry = frame.geometry
        self.stretch, self.exponent, self.blur = geometry.stretch, geometry.exponent, geometry.blur
        self.normalizes, self.is_relative = geometry.normalizes, geometry.is_relative
        self.place, self.n_columns = geometry.place, len(frame.origin)
        lists = frame.wide, frame.blank, frame.narrow
        if not uses_bytes:
            lists = np.arange(self.n_columns), np.arange(0), np.arange(0)
        self.wide, self.blank, self.narrow = listed(lists[0]), listed(lists[1]), listed(lists[2])
        self.n_quads = (self.narrow.count + 3) // 4
        self.has_rest = uses_bytes and (self.p != 2 or self.blank.count > 0)
        self.n_floats = self.wide.count + self.has_rest
        self.n_slots = HEADER_SLOTS + self.n_quads + self.n_floats
        # Squares are added a quad at a time.
        n_terms = self.n_columns - (self.narrow.count - self.n_quads) * (self.p == 2)
        self.slack = (n_terms + 16) / 2.0 ** 21

        cdef Py_ssize_t room = self.n_columns + F32_LANES, i
        padded, turns = np.zeros((2, room)), np.full(room, self.n_columns + 3, np.intp)
        self.owners = lists, padded, turns
        cdef double* moves = <double*>address(padded)
        cdef Py_ssize_t* turn_of = <Py_ssize_t*>address(turns)
        cdef const double* origin = <double*>address(frame.origin)
        cdef const double* factors = <double*>address(frame.factors)
        for i in range(self.n_columns):
            moves[i], moves[room + i] = origin[i] / 2, factors[i] * 2
        for i in range(self.narrow.count):
            turn_of[self.narrow.numbers[i]] = i
        for i in range(self.wide.count):
            turn_of[self.wide.numbers[i]] = 4 * self.n_quads + i
        for i in range(self.blank.count):
            turn_of[self.blank.numbers[i]] = 4 * self.n_quads + self.wide.count + i
        self.half_origin, self.double_factors, self.turns = moves, moves + room, turn_of

    def allocate(self, Py_ssize_t n_rows):
        """Room for the tiles of so many rows."""
        words = aligned_empty(count_tiles(n_rows) * self.n_slots * TILE_ROWS * sizeof(float))
        return words.view(np.float32).reshape(-1, self.n_slots, TILE_ROWS)

    def pack(self, values, tiles, bint are_queries=False):
        """Fill the tiles, and return the points, or the rows if those only needed normalizing."""
        if not (self.normalizes and self.fill(values, tiles, are_queries, True)):
            values = self.place(values)
            self.fill(values, tiles, are_queries, False)
        return values

    cdef bint fill(self, values, tiles, bint are_queries, bint normalizes) except -1:
        """Copies of the last row make up the last tile. Fails if a row is hard to normalize."""
        cdef const char* rows = <char*>address(values)
        cdef float* words = <float*>address(tiles)
        cdef Py_ssize_t n_rows = len(values), itemsize = values.itemsize, first, lane
        room = aligned_empty((self.n_columns + 4) * VECTOR_BYTES)
        cdef f32v* columns = <f32v*>address(room)
        cdef const void* starts[F32_LANES]
        cdef double gains[F32_LANES]
        cdef float* header
        with nogil:
            for first from 0 <= first < count_tiles(n_rows) * TILE_ROWS by F32_LANES:
                header = words + self.word_of(first)
                for lane in range(F32_LANES):
                    starts[lane] = rows + min(first + lane, n_rows - 1) * self.n_columns * itemsize
                    gains[lane] = self.gain(starts[lane], itemsize, normalizes)
                    if gains[lane] == 0:
                        return False
                    header[MASS * TILE_ROWS + lane] = self.mass(starts[lane], itemsize)
                if itemsize == 4:
                    transpose(self, <const float**>starts, gains, columns)
                else:
                    transpose(self, <const double**>starts, gains, columns)
                self.encode(columns, are_queries, header)
        return True

    cdef inline Py_ssize_t word_of(self, Py_ssize_t row) noexcept nogil:
        """Where the row's first slot is among the tiles."""
        return row // TILE_ROWS * self.n_slots * TILE_ROWS + row % TILE_ROWS

    cdef inline double gain(
        self, const void* row, Py_ssize_t itemsize, bint normalizes
    ) noexcept nogil:
        """What makes half a point of a row, or 0 if its length is out of range."""
        cdef double square = self.total(row, itemsize) if normalizes else 1
        return 0.5 / sqrt(square) if 1e-200 < square < 1e200 else 0

    cdef inline float mass(self, const void* row, Py_ssize_t itemsize) noexcept nogil:
        return min(self.total(row, itemsize) * self.unit, MOST_MASS) if self.is_relative else 0

    cdef double total(self, const void* row, Py_ssize_t itemsize) noexcept nogil:
        if itemsize == 4:
            return sum_of_powers(<const float*>row, self.n_columns, self.p)
        return sum_of_powers(<const double*>row, self.n_columns, self.p)

    cdef void locate(
        self, const void* row, Py_ssize_t itemsize, double gain, double* point
    ) noexcept nogil:
        """The row's coordinates in the frame, and zeros up to the end of a vector."""
        cdef Py_ssize_t n = self.n_columns, j
        for j from 0 <= j < n by F64_LANES:
            if itemsize == 4:
                f64v_store(point + j, in_frame(self, <const float*>row, j, n - j, gain))
            else:
                f64v_store(point + j, in_frame(self, <const double*>row, j, n - j, gain))

    cdef void encode(self, f32v* columns, bint are_queries, float* words) noexcept nogil:
        """Write one vector of each slot."""
        cdef float* floats = words + (HEADER_SLOTS + self.n_quads) * TILE_ROWS
        cdef const f32v* others = columns + 4 * self.n_quads
        cdef Py_ssize_t j
        for j in range(self.wide.count):
            f32v_store(floats + j * TILE_ROWS, others[j])
        if not self.n_quads:
            return
        # The gap between two norms is at most the norm of the gaps.
        cdef f32v rest = f32v_splat(0)
        for j in range(self.blank.count):
            rest = add_term(self.p, rest, others[self.wide.count + j])
        for j in range(self.narrow.count, 4 * self.n_quads):
            columns[j] = f32v_splat(0)
        if self.p == 2:
            encode_for_products(self, columns, are_queries, words)
            rest = f32v_sqrt(rest)
        else:
            rest = encode_on_grid(self, columns, rest, words)
        if self.has_rest:
            f32v_store(floats + self.wide.count * TILE_ROWS, rest)


cdef inline Py_ssize_t count_tiles(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + TILE_ROWS - 1) // TILE_ROWS


cdef aligned_empty(Py_ssize_t n_bytes):
    room = np.empty(n_bytes + 64, np.uint8)
    cdef Py_ssize_t start = -<size_t>address(room) % 64
    return room[start : start + n_bytes]


cdef Columns listed(numbers):
    return Columns(<Py_ssize_t*>address(numbers), len(numbers))


cdef inline f32v add_term(double p, f32v total, f32v values) noexcept nogil:
    if p == 2:
        return f32v_multiply_add(values, values, total)
    return total + f32v_abs(values) if p == 1 else f32v_max(total, f32v_abs(values))


cdef inline double sum_of_powers(const real* row, Py_ssize_t n, double p) noexcept nogil:
    """For p of 1 or 2."""
    cdef f64v running[4]
    cdef f64v values
    cdef Py_ssize_t start = 0, i
    for i in range(4):
        running[i] = f64v_splat(0)
    while start + 4 * F64_LANES <= n:
        for i in range(4):
            values = load(row + start + i * F64_LANES, F64_LANES)
            running[i] += values * values if p == 2 else f64v_abs(values)
        start += 4 * F64_LANES
    for i from start <= i < n by F64_LANES:
        values = load(row + i, min(n - i, <Py_ssize_t>F64_LANES))
        running[0] += values * values if p == 2 else f64v_abs(values)
    return f64v_sum(running[0] + running[1] + (running[2] + running[3]))


cdef inline f64v in_frame(
    Packer packer, const real* row, Py_ssize_t j, Py_ssize_t count, double gain
) noexcept nogil:
    """A vector of coordinates, of the `count` columns from j on, and then zeros."""
    cdef f64v values = load(row + j, min(count, <Py_ssize_t>F64_LANES))
    values = values * f64v_splat(gain) - f64v_load(packer.half_origin + j)
    values = values * f64v_load(packer.double_factors + j)
    # Clamping moves no two points apart in any column, so no distance grows.
    return f64v_min(f64v_max(values, f64v_splat(-BOX)), f64v_splat(BOX))


cdef inline void transpose(
    Packer packer, const real** rows, const double* gains, f32v* columns
) noexcept nogil:
    """A vector for each column in its turn, with a lane for each row's coordinate."""
    cdef f32v block[F32_LANES]
    cdef f32v shuffled[F32_LANES]
    cdef f64v first, second = f64v_splat(0)
    cdef Py_ssize_t n = packer.n_columns, start, middle, i
    # The CPU's own prefetching does not foresee the rows that follow these.
    cdef const real* ahead = rows[F32_LANES - 1] + n
    for start from 0 <= start < n by F32_LANES:
        middle = start + F64_LANES
        if start + F32_LANES <= n:
            for i in range(F32_LANES):
                prefetch(ahead)
                if sizeof(real) * F32_LANES > 64:
                    prefetch(ahead + F64_LANES)
                ahead += F32_LANES
                first = in_frame(packer, rows[i], start, F64_LANES, gains[i])
                second = in_frame(packer, rows[i], middle, F64_LANES, gains[i])
                block[i] = lanes_from_doubles(first, second)
        else:
            for i in range(F32_LANES):
                first = in_frame(packer, rows[i], start, n - start, gains[i])
                if middle < n:
                    second = in_frame(packer, rows[i], middle, n - middle, gains[i])
                block[i] = lanes_from_doubles(first, second)
        for _ in range(lowest_bit(F32_LANES)):
            for i in range(F32_LANES // 2):
                f32v_interleave(shuffled + 2 * i, block[i], block[i + F32_LANES // 2])
            for i in range(F32_LANES):
                block[i] = shuffled[i]
        for i in range(F32_LANES):
            columns[packer.turns[start + i]] = block[i]
