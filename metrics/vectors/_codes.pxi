# Narrow columns to bytes, for a vector of rows at a time.

cdef enum:
    CODE_LIMIT = 127
    CODE_ZERO = 128
    # Split totals are read after this many quads, so that each covers 32 columns. If those codes
    # are no longer than 178 + sqrt(32) / 2 on both sides, their product is under 2 ** 15.
    RUN_QUADS = 16
    RUN_LENGTH = 178
    ERRORS_PER_LENGTH = 256  # No code is longer than this many times its ERROR.

cdef float TINY = 1e-10  # Added to every error, this dwarfs whatever underflows.
cdef float ROUNDER = 1.5 * 2 ** 23 + CODE_ZERO  # Adding it leaves the code in the lowest byte.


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
