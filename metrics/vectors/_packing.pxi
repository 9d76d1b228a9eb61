# Rows to tiles. A tile is a list of slots, each with one 32-bit word for each of TILE_ROWS rows:
# the header, then the byte codes four columns (a quad) to a word, then the float32 columns.

cdef enum:
    BIAS  # The row's own share of the coded distance, less what its coding error may add.
    ERROR  # At least the distance from the row to its code.
    STEP  # The length that one unit of the row's code stands for.
    HEADER_SLOTS

cdef enum:
    CODE_LIMIT = 127
    CODE_ZERO = 128
    # Split totals are read after this many quads, so that each covers 32 columns. If those codes
    # are no longer than 178 + sqrt(32) / 2 on both sides, their product is under 2 ** 15.
    RUN_QUADS = 16
    RUN_LENGTH = 178
    ERRORS_PER_LENGTH = 256  # No code is longer than this many times its ERROR.

cdef Py_ssize_t READ_AHEAD = 4096  # Bytes. The CPU's own prefetching stops at each page.
cdef double BOX = 1e12  # Coordinates are clamped to this, so that float32 holds their squares.
cdef float TINY = 1e-10  # Added to every error, this dwarfs whatever underflows.
cdef float ROUNDER = 1.5 * 2 ** 23 + CODE_ZERO  # Adding it leaves the code in the lowest byte.


cdef struct Columns:
    const Py_ssize_t* numbers
    Py_ssize_t count


@cython.final
cdef class Packer:
    """Packs rows as a `Frame` says, with the narrow columns as bytes or with all as floats."""

    cdef object owners
    cdef double p, unit, typical_length, stretch, exponent, blur
    cdef const double* origin
    cdef const double* factors
    cdef const double* reaches
    cdef Columns wide, blank, narrow
    cdef bint has_rest  # The last float is the norm of what the other slots leave out.
    cdef readonly Py_ssize_t n_columns, n_quads, n_floats, n_slots
    # Eight times the relative error of any float32 sum here: one rounding a column, and 16 more.
    cdef double slack

    def __init__(self, frame, bint uses_bytes):
        self.p, self.unit, self.typical_length = frame.p, frame.unit, frame.typical_length
        geometry = frame.geometry
        self.stretch, self.exponent, self.blur = geometry.stretch, geometry.exponent, geometry.blur
        self.n_columns = len(frame.origin)
        lists = frame.wide, frame.blank, frame.narrow
        if not uses_bytes:
            lists = np.arange(self.n_columns), np.arange(0), np.arange(0)
        self.wide, self.blank, self.narrow = listed(lists[0]), listed(lists[1]), listed(lists[2])
        padded = np.zeros((3, self.n_columns + F64_LANES))
        reaches = BOX / np.maximum(frame.factors, 1e-296)
        padded[:, :self.n_columns] = frame.origin, frame.factors, reaches
        self.owners = lists, padded
        self.origin, self.factors = <double*>address(padded[0]), <double*>address(padded[1])
        self.reaches = <double*>address(padded[2])
        self.n_quads = (self.narrow.count + 3) // 4
        self.has_rest = uses_bytes and (self.p != 2 or self.blank.count > 0)
        self.n_floats = self.wide.count + self.has_rest
        self.n_slots = HEADER_SLOTS + self.n_quads + self.n_floats
        self.slack = (self.n_columns + 16) / 2.0 ** 21

    def allocate(self, Py_ssize_t n_rows):
        """Room for the tiles of so many rows."""
        words = aligned_zeros(count_tiles(n_rows) * self.n_slots * TILE_ROWS, np.float32)
        return words.reshape(-1, self.n_slots, TILE_ROWS)

    def pack(self, values, tiles, bint are_queries=False):
        """Fill the tiles. Copies of the last row make up the last tile."""
        cdef const char* rows = <char*>address(values)
        cdef float* words = <float*>address(tiles)
        cdef Py_ssize_t n_rows = len(values), itemsize = values.itemsize, first, lane, row
        room = aligned_zeros((self.n_columns + F32_LANES) * (F32_LANES + 2), np.float32)
        cdef f32v* columns = <f32v*>address(room)
        cdef double* point = <double*>(columns + self.n_columns + F32_LANES)
        with nogil:
            for first from 0 <= first < count_tiles(n_rows) * TILE_ROWS by F32_LANES:
                for lane in range(F32_LANES):
                    row = min(first + lane, n_rows - 1)
                    self.place(rows + row * self.n_columns * itemsize, itemsize, point)
                    deal(point, self.n_columns, columns + lane)
                transpose(columns, self.n_columns)
                self.encode(columns, are_queries, words + self.word_of(first))

    cdef inline Py_ssize_t word_of(self, Py_ssize_t row) noexcept nogil:
        """Where the row's first slot is among the tiles."""
        return row // TILE_ROWS * self.n_slots * TILE_ROWS + row % TILE_ROWS

    cdef void place(self, const void* row, Py_ssize_t itemsize, double* point) noexcept nogil:
        """The row's coordinates in the frame, and zeros up to the end of a vector."""
        if itemsize == 4:
            shift(self, <const float*>row, point)
        else:
            shift(self, <const double*>row, point)

    cdef void encode(self, f32v* columns, bint are_queries, float* words) noexcept nogil:
        """Write one vector of each slot."""
        cdef float* floats = words + (HEADER_SLOTS + self.n_quads) * TILE_ROWS
        cdef Py_ssize_t j
        for j in range(self.wide.count):
            f32v_store(floats + j * TILE_ROWS, columns[self.wide.numbers[j]])
        if not self.n_quads:
            return
        # The gap between two norms is at most the norm of the gaps.
        cdef f32v rest = f32v_splat(0)
        for j in range(self.blank.count):
            rest = add_term(self.p, rest, columns[self.blank.numbers[j]])
        if self.narrow.count < self.n_columns:
            for j in range(self.narrow.count):
                columns[j] = columns[self.narrow.numbers[j]]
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


cdef Columns listed(numbers):
    return Columns(<Py_ssize_t*>address(numbers), len(numbers))


cdef inline f32v add_term(double p, f32v total, f32v values) noexcept nogil:
    if p == 2:
        return f32v_multiply_add(values, values, total)
    return total + f32v_abs(values) if p == 1 else f32v_max(total, f32v_abs(values))


cdef inline void shift(Packer packer, const real* row, double* point) noexcept nogil:
    # Clamping moves no two points apart in any column, so no distance grows.
    cdef Py_ssize_t n = packer.n_columns, j
    cdef const double* origin = packer.origin
    cdef const double* reaches = packer.reaches
    cdef const double* factors = packer.factors
    cdef f64v offsets, reach
    for j from 0 <= j < n by F64_LANES:
        prefetch(<const char*>(row + j) + READ_AHEAD)
        offsets = load(row + j, min(n - j, <Py_ssize_t>F64_LANES)) - f64v_load(origin + j)
        reach = f64v_load(reaches + j)
        f64v_store(point + j, f64v_min(f64v_max(offsets, -reach), reach) * f64v_load(factors + j))


cdef inline void deal(const double* point, Py_ssize_t n, f32v* blocks) noexcept nogil:
    """Round to float32, and put one vector of the point in each square block."""
    cdef size_t j
    for j from 0 <= j < <size_t>n by F64_LANES:
        f64v_store_narrowed(
            <float*>(blocks + j - j % F32_LANES) + j % F32_LANES, f64v_load(point + j)
        )


cdef inline void transpose(f32v* blocks, Py_ssize_t n) noexcept nogil:
    """Turn each square block from a vector for each row into a vector for each column."""
    cdef f32v block[F32_LANES]
    cdef f32v shuffled[F32_LANES]
    cdef Py_ssize_t start, i
    for start from 0 <= start < n by F32_LANES:
        for i in range(F32_LANES):
            block[i] = blocks[start + i]
        for _ in range(lowest_bit(F32_LANES)):
            for i in range(F32_LANES // 2):
                f32v_interleave(shuffled + 2 * i, block[i], block[i + F32_LANES // 2])
            for i in range(F32_LANES):
                block[i] = shuffled[i]
        for i in range(F32_LANES):
            blocks[start + i] = block[i]


cdef void encode_for_products(
    Packer packer, const f32v* columns, bint are_queries, float* words
) noexcept nogil:
    """Each row has a step of its own, so an outlier blurs no other row."""
    cdef f32v step = choose_step(columns, packer.n_quads, are_queries)
    cdef f32v inverse = f32v_splat(1) / step, square = f32v_splat(0), error = f32v_splat(0)
    cdef f32v codes[4]
    cdef f32v misses[4]
    cdef Py_ssize_t quad, i
    for quad in range(packer.n_quads):
        for i in range(4):
            codes[i] = columns[4 * quad + i] * inverse
        round_quad(codes, words + (HEADER_SLOTS + quad) * TILE_ROWS)
        for i in range(4):
            misses[i] = columns[4 * quad + i] - codes[i] * step
        square += sum_of_squares(codes) + sum_of_squares(codes + 2)
        error += sum_of_squares(misses) + sum_of_squares(misses + 2)
    cdef f32v slack = f32v_splat(packer.slack), length = f32v_sqrt(square) * step
    error = f32v_sqrt(error)
    error += slack * (error + length) + f32v_splat(TINY)
    error = f32v_max(error, length / f32v_splat(ERRORS_PER_LENGTH))
    f32v_store(words + BIAS * TILE_ROWS, length * (length - slack * length) - error * error)
    f32v_store(words + ERROR * TILE_ROWS, error)
    f32v_store(words + STEP * TILE_ROWS, step)


cdef inline f32v choose_step(
    const f32v* columns, Py_ssize_t n_quads, bint are_queries
) noexcept nogil:
    """The finest step at which no code, and no split total, overflows."""
    cdef f32v largest = f32v_splat(TINY), longest = f32v_splat(0), front, back
    cdef const f32v* four
    cdef Py_ssize_t start, quad
    for start from 0 <= start < n_quads by RUN_QUADS:
        front = back = f32v_splat(0)
        for quad in range(start, min(start + RUN_QUADS, n_quads)):
            four = columns + 4 * quad
            largest = f32v_max(
                largest, f32v_max(size_of(four, are_queries), size_of(four + 2, are_queries))
            )
            front += sum_of_squares(four)
            back += sum_of_squares(four + 2)
        if DOT_IS_SPLIT:
            longest = f32v_max(longest, f32v_max(front, back))
    return f32v_max(largest / f32v_splat(CODE_LIMIT), f32v_sqrt(longest) / f32v_splat(RUN_LENGTH))


cdef f32v encode_on_grid(
    Packer packer, const f32v* columns, f32v rest, float* words
) noexcept nogil:
    """All rows share a step of 1. Returns the rest, with whatever overhangs the grid added.

    A gap is the gap on the grid plus the gap between the overhangs, as both have its sign.
    """
    cdef f32v edge = f32v_splat(CODE_LIMIT), total = f32v_splat(0), error = f32v_splat(0)
    cdef f32v inside[4]
    cdef f32v codes[4]
    cdef Py_ssize_t quad, i
    for quad in range(packer.n_quads):
        for i in range(4):
            codes[i] = inside[i] = f32v_min(f32v_max(columns[4 * quad + i], -edge), edge)
            rest = add_term(packer.p, rest, columns[4 * quad + i] - inside[i])
        round_quad(codes, words + (HEADER_SLOTS + quad) * TILE_ROWS)
        for i in range(4):
            total += codes[i] + f32v_splat(CODE_ZERO)
            error += f32v_abs(inside[i] - codes[i])
    f32v_store(words + BIAS * TILE_ROWS, total - error)
    f32v_store(words + ERROR * TILE_ROWS, error)
    return rest


cdef inline void round_quad(f32v* codes, float* slot) noexcept nogil:
    """Round four columns in place, and store them as bytes."""
    cdef u32v quad = u32v_splat(0)
    cdef f32v shifted
    cdef int i
    for i in range(4):
        shifted = codes[i] + f32v_splat(ROUNDER)
        quad |= (f32v_bits(shifted) & u32v_splat(255)) << u32v_splat(8 * i)
        codes[i] = shifted - f32v_splat(ROUNDER)
    u32v_store(<uint32_t*>slot, quad)


cdef inline f32v sum_of_squares(const f32v* pair) noexcept nogil:
    return f32v_multiply_add(pair[0], pair[0], pair[1] * pair[1])


cdef inline f32v size_of(const f32v* pair, bint is_signed) noexcept nogil:
    """What CODE_LIMIT applies to. Rounding adds at most 1 to a pair, which `dot_add` allows."""
    cdef f32v a = f32v_abs(pair[0]), b = f32v_abs(pair[1])
    return a + b if DOT_IS_SPLIT and is_signed else f32v_max(a, b)
