# From a distance to the limit of a tile's values: no row within the distance is above the limit.
#
# The proofs are for exact arithmetic. `Packer.slack` is added wherever float32 rounds.

# What a query's limit is made from.
cdef struct Query:
    Probe probe
    double bias
    double error
    double square  # Of the byte columns, before any rounding.
    double mass


cdef void describe(
    Packer packer, Query* query, const float* header, double* point, uint32_t* words
) noexcept nogil:
    """Fill in a query from its column of a tile and its point. `words` is for its probe to keep."""
    cdef Py_ssize_t n_quads = packer.n_quads, j
    cdef Probe* probe = &query.probe
    for j in range(n_quads + packer.n_floats):
        memcpy(words + j, header + (HEADER_SLOTS + j) * TILE_ROWS, 4)
    probe.quads, probe.floats = words, <float*>words + n_quads
    probe.run_starts = words + n_quads + packer.n_floats

    # Rounding moves a coordinate by 2 ** -24 of itself, and a row's is at most the query's plus
    # their gap. The gap's part is in the slack.
    cdef double rounded = take_square(point, packer.wide) + take_square(point, packer.blank)
    query.square = sum_of_powers(point, packer.n_columns, 2)
    if packer.p != 2:  # Otherwise the byte columns' part is in ERROR.
        rounded += query.square
    probe.blur = sqrt(rounded * (packer.n_columns if packer.p == 1 else 1)) / 2.0 ** 22 + TINY
    if packer.has_rest:  # A sum, so it is rounded many times.
        probe.blur += probe.floats[packer.wide.count] * packer.slack / 2

    query.bias = query.error = probe.weight = 0
    query.mass = header[MASS * TILE_ROWS]
    if not n_quads:
        return
    query.bias, query.error = header[BIAS * TILE_ROWS], header[ERROR * TILE_ROWS]
    if packer.p == 2:
        probe.step = -2 * header[STEP * TILE_ROWS]
        sign_quads(words, n_quads, <uint32_t*>probe.run_starts)
    elif packer.p == 1:  # Sums of codes are rounded too.
        query.error = packer.slack * CODE_ZERO * 4 * n_quads
    else:  # Each of two codes is off by at most a half.
        query.error = 1


cdef inline double take_square(double* point, Columns columns) noexcept nogil:
    """Zero some of the columns, and return the sum of what were their squares."""
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(columns.count):
        total += point[columns.numbers[j]] * point[columns.numbers[j]]
        point[columns.numbers[j]] = 0
    return total


cdef void sign_quads(uint32_t* quads, Py_ssize_t n_quads, uint32_t* run_starts) noexcept nogil:
    """Make the codes signed, and find minus each run's product with a row of CODE_ZERO."""
    cdef u32v zeros = u32v_splat(0x80808080U), total = u32v_splat(0)
    cdef u8v negated
    cdef uint32_t lanes[F32_LANES]
    cdef Py_ssize_t quad
    for quad in range(n_quads):
        if DOT_IS_SPLIT and quad % RUN_QUADS == 0:
            total = u32v_splat(0)
        quads[quad] ^= 0x80808080U
        negated = -u32v_bytes(u32v_splat(quads[quad]))
        total = dot_add(total, zeros, u32v_from_bytes(negated))
        u32v_store(lanes, total)
        run_starts[quad // RUN_QUADS if DOT_IS_SPLIT else 0] = lanes[0]


cdef double radius_in_frame(Packer packer, double distance) noexcept nogil:
    """No row that the scorer puts within the distance is farther than this in the frame."""
    if packer.is_relative:  # A share of the masses. Even the least of MOST_MASS spans the BOX.
        return min(max(distance, 1e-12), 1) * (1 + packer.slack)
    distance = (distance + 1e-300) * packer.stretch  # The scorer's terms may underflow.
    if packer.exponent != 1:
        distance = pow(distance, packer.exponent)
    return (distance + packer.blur) * packer.unit * (1 + packer.slack / 2.0 ** 26)


cdef void set_limit(Packer packer, Query* query, double radius) noexcept nogil:
    """A smaller radius lowers no value, so an old value above the new limit rules a row out."""
    cdef Probe* probe = &query.probe
    cdef double p = packer.p, margin = 1 + packer.slack
    if packer.is_relative:
        probe.weight, radius = -radius, radius * query.mass
    # The triangle inequality: codes are no farther apart than the radius and both errors.
    cdef double reach = (radius + probe.blur + query.error) * margin, limit
    if p == 1:  # Both errors are in the biases.
        probe.limit = reach - query.bias
    elif p == 3:
        probe.limit = reach * reach * reach
    elif p == INFINITY:
        probe.limit = reach
    elif p != 2:
        # Terms come in units of the most that they may sum to, which keeps them in range.
        limit = pow(radius * margin, p) + packer.n_columns * exp2(-120 * p) + 1e-300
        probe.weight = OCTAVE * (127 - p * (127 + ROUGH_LOG_EXCESS) - log2(limit))
        probe.limit = ROUGH_EXP_EXCESS * margin
    elif radius < 2 * packer.typical_length:
        # |codes' gap|² <= (reach + ERROR)², and ERROR² is in the row's bias.
        probe.weight, probe.limit = -2 * reach, reach * reach - query.bias
    else:
        # From afar it is tighter to charge the query's error only in its product with the row's
        # code: by Cauchy-Schwarz, that is off by at most error * ERRORS_PER_LENGTH * ERROR.
        # The weight stops growing where the limit overflows, and lets every row pass.
        reach = radius + probe.blur
        limit = reach * reach - query.square
        probe.weight = -2 * (min(reach, 1e9 * BOX) + ERRORS_PER_LENGTH * query.error) * margin
        probe.limit = limit + fabs(limit) * packer.slack
