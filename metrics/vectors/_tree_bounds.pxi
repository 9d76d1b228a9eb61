# Lower bounds on the keys of the rows in a box, and of the rows behind some codes.
#
# No bound is less than `least`, the bound of the box around it. So a walk reaches every row whose
# bound is within its limit, as a second walk assumes.

cdef enum:
    NODE_VECTORS = FANOUT // F32_LANES
    TILE_VECTORS = 4

cdef struct Point:
    double* values
    double* weights
    Py_ssize_t n_columns


cdef inline void bound_boxes(
    const Term* term, Point point, const double* boxes, float least, float* out
) noexcept nogil:
    cdef f32v keys[4]  # A node takes four vectors at most.
    cdef const double* lows
    cdef f64v first, second
    cdef f32v gaps
    cdef Py_ssize_t i, j
    for i in range(NODE_VECTORS):
        keys[i] = f32v_splat(0)
    for j in range(point.n_columns):
        for i in range(NODE_VECTORS):
            lows = boxes + j * 2 * FANOUT + i * F32_LANES
            first = gaps_to_boxes(lows, point.values[j], point.weights[j])
            second = gaps_to_boxes(lows + F64_LANES, point.values[j], point.weights[j])
            gaps = lanes_from_doubles(first, second)
            keys[i] = add_term(term, keys[i], gaps if Term is Square else f32v_abs(gaps))
    for i in range(NODE_VECTORS):
        f32v_store(out + i * F32_LANES, f32v_max(keys[i], f32v_splat(least)))


cdef inline f64v gaps_to_boxes(const double* lows, double value, double weight) noexcept nogil:
    # No row in a box is nearer than the box's nearest value. The gap may have either sign.
    cdef f64v nearest = f64v_max(f64v_splat(value), f64v_load(lows))
    nearest = f64v_min(nearest, f64v_load(lows + FANOUT))
    return (nearest - f64v_splat(value)) * f64v_splat(weight)


cdef inline void bound_codes(
    const Term* term,
    Point point,
    const double* box,
    const uint8_t* codes,
    Py_ssize_t stride,
    float least,
    f32v* keys,
) noexcept nogil:
    """For TILE_VECTORS of a leaf's rows."""
    cdef f32v step, origin, gaps
    cdef double low, width
    cdef Py_ssize_t i, j
    for i in range(TILE_VECTORS):
        keys[i] = f32v_splat(0)
    for j in range(point.n_columns):
        low = box[j * 2 * FANOUT]
        width = (box[j * 2 * FANOUT + FANOUT] - low) * point.weights[j]
        if width > 1e30:  # Too wide for float32. Leaving a column out keeps a bound true.
            continue
        step = f32v_splat(<float>(width * (1.0 / STEPS)))
        origin = f32v_splat(<float>((low - point.values[j]) * point.weights[j]))
        for i in range(TILE_VECTORS):
            gaps = lanes_from_bytes(codes + j * stride + i * F32_LANES)
            gaps = f32v_abs(f32v_multiply_add(gaps, step, origin))
            # A value is within half a step of its code; rounding adds under 1e-4 of a step.
            gaps = f32v_max(gaps - step * f32v_splat(0.501), f32v_splat(0))
            keys[i] = add_term(term, keys[i], gaps)
    for i in range(TILE_VECTORS):
        keys[i] = f32v_max(keys[i], f32v_splat(least))


cdef inline uint32_t lanes_within(const float* keys, float limit) noexcept nogil:
    """A bit for each of a node's keys that is at most the limit."""
    cdef uint32_t bits = 0
    cdef Py_ssize_t i
    for i in range(NODE_VECTORS):
        bits |= at_most(f32v_bits(f32v_load(keys + i * F32_LANES)), limit) << i * F32_LANES
    return bits


cdef inline Py_ssize_t nearest_lane(const float* keys, uint32_t waiting) noexcept nogil:
    """Of the lanes whose bits are set, the one with about the least key."""
    cdef u32v least = u32v_splat(~0U), lanes, tagged
    cdef Py_ssize_t i
    for i in range(NODE_VECTORS):
        lanes = lanes_numbered() + u32v_splat(i * F32_LANES)
        tagged = f32v_bits(f32v_load(keys + i * F32_LANES)) >> 4 << 4 | lanes
        least = lanes_lesser(least, tagged | u32v_splat(~waiting) >> lanes << 31)
    return lanes_least(least) % FANOUT
