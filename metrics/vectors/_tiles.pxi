# The register tile: a few queries against TILE_ROWS rows, from codes to the threshold test.

include "_terms.pxi"

cdef struct Power:
    char unused

ctypedef fused Term:
    Absolute
    Largest
    Square
    Cube
    Power

# A type for each height of tile. Its size is the number of queries.
cdef struct Single:
    char queries[1]

cdef struct Several:
    char queries[TILE_QUERIES]

ctypedef fused Height:
    Single
    Several


# A query as the tile reads it.
cdef struct Probe:
    const uint32_t* quads
    const uint32_t* run_starts  # What each run's total starts from, to cancel the rows' CODE_ZERO.
    const float* floats
    float step  # Square: -2 times the query's STEP.
    float blur  # How far the rounding of the float columns may have moved a distance.
    # The factor of a row's ERROR (Square) or MASS (Absolute). Power: the terms' scale, as a log.
    float weight
    float limit  # A row whose value is above this is too far.


cdef enum:
    MOST_TILES = 4096 // TILE_ROWS  # In one run.


# The tiles in which a query has a row that passes. Its size is a whole number of vectors.
cdef struct Passed:
    float values[MOST_TILES * TILE_ROWS]
    int tiles[MOST_TILES + F32_LANES - 1]
    int count


cdef void run_tiles(
    Packer packer,
    const Height* height,
    const float* tiles,
    Py_ssize_t n_tiles,
    Probe** probes,
    Passed* passed,
) noexcept nogil:
    if packer.p == 1:
        run_tiles_of(<Absolute*>NULL, height, packer, tiles, n_tiles, probes, passed)
    elif packer.p == 2:
        run_tiles_of(<Square*>NULL, height, packer, tiles, n_tiles, probes, passed)
    elif packer.p == 3:
        run_tiles_of(<Cube*>NULL, height, packer, tiles, n_tiles, probes, passed)
    elif packer.p == INFINITY:
        run_tiles_of(<Largest*>NULL, height, packer, tiles, n_tiles, probes, passed)
    else:
        run_tiles_of(<Power*>NULL, height, packer, tiles, n_tiles, probes, passed)


cdef void run_tiles_of(
    const Term* term,
    const Height* height,
    Packer packer,
    const float* tile,
    Py_ssize_t n_tiles,
    Probe** probes,
    Passed* passed,
) noexcept nogil:
    cdef Py_ssize_t n_queries = sizeof(Height)
    cdef u32v totals[TILE_QUERIES][TILE_VECTORS]
    cdef f32v sums[TILE_QUERIES][TILE_VECTORS]
    cdef const float* column
    cdef Py_ssize_t n_quads = packer.n_quads, t, j, q, v
    cdef f32v p = f32v_splat(packer.p), gaps, masses
    for q in range(n_queries):
        passed[q].count = 0
    for t in range(n_tiles):
        for q in range(n_queries):
            for v in range(TILE_VECTORS):
                sums[q][v] = f32v_splat(0)
        if Term is not Cube and Term is not Power and n_quads:
            total_quads(term, height, tile + HEADER_SLOTS * TILE_ROWS, n_quads, probes, totals)
            for q in range(n_queries):
                for v in range(TILE_VECTORS):
                    sums[q][v] = coded_sum(term, totals[q][v], tile + v * F32_LANES, probes[q])
        if Term is Absolute and packer.is_relative:
            for q in range(n_queries):
                for v in range(TILE_VECTORS):
                    masses = f32v_load(tile + MASS * TILE_ROWS + v * F32_LANES)
                    sums[q][v] = f32v_multiply_add(masses, f32v_splat(probes[q].weight), sums[q][v])
        column = tile + (HEADER_SLOTS + n_quads) * TILE_ROWS
        for j in range(packer.n_floats):
            for q in range(n_queries):
                for v in range(TILE_VECTORS):
                    gaps = f32v_load(column + v * F32_LANES) - f32v_splat(probes[q].floats[j])
                    sums[q][v] = add_gaps(term, sums[q][v], gaps, probes[q], p)
            column += TILE_ROWS
        tile = column
        for q in range(n_queries):
            keep_if_any_passes(&passed[q], t, sums[q], probes[q].limit)


cdef inline void keep_if_any_passes(
    Passed* passed, int tile, const f32v* sums, float limit
) noexcept nogil:
    # Storing every tile and counting only some avoids a branch that is often mispredicted.
    cdef Py_ssize_t count = passed.count, v
    cdef f32v least = sums[0]
    for v in range(1, TILE_VECTORS):
        least = f32v_min(least, sums[v])
    for v in range(TILE_VECTORS):
        f32v_store(passed.values + count * TILE_ROWS + v * F32_LANES, sums[v])
    passed.tiles[count] = tile
    passed.count = count + (f32v_not_above_bits(least, f32v_splat(limit)) != 0)


cdef inline void total_quads(
    const Term* term,
    const Height* height,
    const float* slots,
    Py_ssize_t n_quads,
    Probe** probes,
    u32v (*totals)[TILE_VECTORS],
) noexcept nogil:
    cdef Py_ssize_t n_queries = sizeof(Height)
    cdef bint has_runs = DOT_IS_SPLIT and Term is not Largest
    cdef u32v running[TILE_QUERIES][TILE_VECTORS]
    cdef u32v rows[TILE_VECTORS]
    cdef Py_ssize_t run = 0, quad = 0, stop, q, v
    for q in range(n_queries):
        for v in range(TILE_VECTORS):
            totals[q][v] = u32v_splat(0)
    while True:
        for q in range(n_queries):
            for v in range(TILE_VECTORS):
                running[q][v] = u32v_splat(probes[q].run_starts[run] if Term is Square else 0)
        stop = min(quad + RUN_QUADS, n_quads) if has_runs else n_quads
        while True:
            for v in range(TILE_VECTORS):
                rows[v] = u32v_load(<const uint32_t*>slots + quad * TILE_ROWS + v * F32_LANES)
            for q in range(n_queries):
                for v in range(TILE_VECTORS):
                    running[q][v] = add_quads(
                        term, running[q][v], rows[v], u32v_splat(probes[q].quads[quad])
                    )
            quad += 1
            if quad == stop:
                break
        for q in range(n_queries):
            for v in range(TILE_VECTORS):
                totals[q][v] += dot_total(running[q][v]) if has_runs else running[q][v]
        run += 1
        if not has_runs or quad == n_quads:
            return


cdef inline u32v add_quads(const Term* term, u32v totals, u32v rows, u32v query) noexcept nogil:
    cdef u8v a = u32v_bytes(rows), b = u32v_bytes(query)
    if Term is Square:
        return dot_add(totals, rows, query)
    elif Term is Absolute:
        return dot_add(totals, u32v_from_bytes(u8v_min(a, b)), u32v_splat(0x01010101))
    else:
        return larger_bytes(
            totals, u32v_from_bytes(u8v_sub_saturated(a, b) | u8v_sub_saturated(b, a))
        )


cdef inline u32v larger_bytes(u32v a, u32v b) noexcept nogil:
    return u32v_from_bytes(u8v_max(u32v_bytes(a), u32v_bytes(b)))


cdef inline f32v coded_sum(
    const Term* term, u32v totals, const float* header, const Probe* probe
) noexcept nogil:
    """What the byte columns add to the sum, less the query's own share."""
    cdef f32v bias = f32v_load(header + BIAS * TILE_ROWS)
    if Term is Square:  # (a - b)² = a² + b² - 2ab
        bias = f32v_multiply_add(
            f32v_load(header + ERROR * TILE_ROWS), f32v_splat(probe.weight), bias
        )
        return f32v_multiply_add(
            f32v_from_integers(totals) * f32v_load(header + STEP * TILE_ROWS),
            f32v_splat(probe.step),
            bias,
        )
    elif Term is Absolute:  # |a - b| = a + b - 2 min(a, b)
        return f32v_multiply_add(f32v_from_integers(totals), f32v_splat(-2), bias)
    else:
        totals = larger_bytes(totals, totals >> u32v_splat(16))
        return f32v_from_integers(larger_bytes(totals, totals >> u32v_splat(8)) & u32v_splat(255))


cdef inline f32v add_gaps(
    const Term* term, f32v sums, f32v gaps, const Probe* probe, f32v p
) noexcept nogil:
    if Term is Square:
        return f32v_multiply_add(gaps, gaps, sums)
    elif Term is Absolute:
        return sums + f32v_abs(gaps)
    elif Term is Largest:
        return f32v_max(sums, f32v_abs(gaps))
    elif Term is Cube:
        return f32v_multiply_add(gaps * gaps, f32v_abs(gaps), sums)
    else:
        gaps = rough_log(f32v_abs(gaps) - f32v_splat(probe.blur))
        return sums + rough_exp(f32v_multiply_add(gaps, p, f32v_splat(probe.weight)))


# A float's bits, read as an integer, are nearly OCTAVE * (127 + its base-2 logarithm).
cdef enum:
    OCTAVE = 1 << 23

# The most that the two parabolas below overshoot, over every mantissa.
cdef double ROUGH_LOG_EXCESS = 0.008  # In octaves.
cdef double ROUGH_EXP_EXCESS = 1.004  # As a factor.


cdef inline f32v rough_log(f32v x) noexcept nogil:
    """OCTAVE * (127 + log2(x)). It takes anything under 2 ** -126 for at most that."""
    cdef f32v m = mantissa(f32v_bits(x))
    return f32v_multiply_add(
        f32v_multiply_add(m, f32v_splat(-0.3466 * OCTAVE), f32v_splat(0.3466 * OCTAVE)),
        m - f32v_splat(2),
        f32v_from_integers(f32v_bits(x)),
    )


cdef inline f32v rough_exp(f32v log) noexcept nogil:
    """The inverse of `rough_log`, kept within 100 octaves of 1."""
    log = f32v_min(f32v_max(log, f32v_splat(27 * OCTAVE)), f32v_splat(227 * OCTAVE))
    cdef u32v bits = f32v_integers(log)
    cdef f32v m = mantissa(bits)
    return f32v_from_bits(bits & u32v_splat(255 * OCTAVE)) * f32v_multiply_add(
        m * m, f32v_splat(1 / 3.0), f32v_splat(2 / 3.0)
    )


cdef inline f32v mantissa(u32v bits) noexcept nogil:
    return f32v_from_bits(bits & u32v_splat(OCTAVE - 1) | u32v_splat(127 * OCTAVE))
