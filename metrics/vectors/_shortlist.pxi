# The rows that may be among one query's nearest, each with a key that is at most its true one.
# Keys are float32 and never negative, so their bits are in the same order as they are.

cdef enum:
    SLOTS = 32
    MOST_RANKED = 256
    RANKED_VECTORS = MOST_RANKED // F32_LANES
    UNSEEN = 0x7F800000  # The bits of infinity.

cdef union Key:
    float value
    uint32_t bits

cdef struct Shortlist:
    uint32_t* keys  # Both have room for MOST_RANKED // 2 beyond the count.
    uint32_t* places  # In the tree's order of rows.
    Py_ssize_t count


cdef inline float value_of(uint32_t bits) noexcept nogil:
    cdef Key key
    key.bits = bits
    return key.value


cdef inline void append(Shortlist* found, u32v keys, u32v places, uint32_t chosen) noexcept nogil:
    lanes_store_chosen(found.keys + found.count, keys, chosen)
    lanes_store_chosen(found.places + found.count, places, chosen)
    found.count += lanes_count(chosen)


cdef inline uint32_t at_most(u32v keys, float limit) noexcept nogil:
    return f32v_not_above_bits(f32v_from_bits(keys), f32v_splat(limit))


cdef inline u32v keys_from(const Shortlist* found, Py_ssize_t start) noexcept nogil:
    """A vector of keys, with the top bit set in lanes past the last."""
    cdef u32v past = u32v_splat(found.count - 1 - start) - lanes_numbered() >> 31 << 31
    return u32v_load(found.keys + start) | past


cdef inline float kth_key(Shortlist* found, Py_ssize_t k) noexcept nogil:
    """The k-th smallest key, or a little more."""
    if k == 1:
        return value_of(lanes_least(least_keys(found, 0, F32_LANES)))
    if found.count <= SLOTS // 2:
        return kth_by_sorting(found, k, SLOTS // 2)
    if 3 * k <= 2 * SLOTS:
        return kth_by_sorting(found, k, SLOTS)
    return kth_by_bisection(found, k)


cdef inline u32v least_keys(Shortlist* found, Py_ssize_t start, Py_ssize_t step) noexcept nogil:
    cdef u32v least = lanes_lesser(u32v_splat(UNSEEN), keys_from(found, start))
    while (start := start + step) < found.count:
        least = lanes_lesser(least, keys_from(found, start))
    return least


cdef inline float kth_by_sorting(Shortlist* found, Py_ssize_t k, int n_slots) noexcept nogil:
    """Deal the keys into slots that each keep their least, and take the k-th of those."""
    cdef f32v slots[SLOTS]
    cdef float keys[SLOTS]
    cdef Py_ssize_t i
    for i in range(n_slots // F32_LANES):
        slots[i] = f32v_from_bits(least_keys(found, i * F32_LANES, n_slots))
    sort_vectors(slots, n_slots // F32_LANES)
    for i in range(n_slots // F32_LANES):
        f32v_store(keys + i * F32_LANES, slots[i])
    return keys[k - 1]


cdef inline float kth_by_bisection(Shortlist* found, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t n_vectors = (found.count + F32_LANES - 1) // F32_LANES, below, i
    cdef u32v least = u32v_splat(UNSEEN), room = least, keys
    u32v_store(found.keys + found.count, least)
    for i in range(n_vectors):
        keys = u32v_load(found.keys + i * F32_LANES)
        least = lanes_lesser(least, keys)
        room = lanes_lesser(room, u32v_splat(UNSEEN - 1) - keys)
    cdef uint32_t low = lanes_least(least), high, middle
    high = UNSEEN - 1 - min(lanes_least(room), <uint32_t>UNSEEN - 1)
    while high > low + (1 << 15):
        middle, below = (low + high) >> 1, 0
        for i in range(n_vectors):
            below += lanes_count(at_most(u32v_load(found.keys + i * F32_LANES), value_of(middle)))
        if <size_t>(below - k) <= <size_t>k >> 4:
            return value_of(middle)
        low, high = middle if below < k else low, high if below < k else middle
    return value_of(high)


cdef inline void keep(Shortlist* found, float limit) noexcept nogil:
    """Drop the rows whose keys are above the limit."""
    cdef Shortlist kept = Shortlist(found.keys, found.places, 0)
    cdef Py_ssize_t start = 0
    cdef u32v keys
    cdef uint32_t present
    while start < found.count:
        keys = u32v_load(found.keys + start)
        present = (1 << min(found.count - start, <Py_ssize_t>F32_LANES)) - 1
        append(&kept, keys, u32v_load(found.places + start), at_most(keys, limit) & present)
        start += F32_LANES
    found.count = kept.count


cdef inline void rank(
    const double* distances, Py_ssize_t count, double unit, uint32_t* order
) noexcept nogil:
    """Order up to MOST_RANKED distances, roughly. The lowest byte of each word has a number."""
    cdef Py_ssize_t n_slots = SLOTS
    if count == 1:
        order[0] = 0
    elif count <= SLOTS // 2:
        rank_in_slots(distances, count, unit, order, SLOTS // 2)
    else:
        while n_slots < count:
            n_slots *= 2
        rank_in_slots(distances, count, unit, order, n_slots)


cdef inline void rank_in_slots(
    const double* distances, Py_ssize_t count, double unit, uint32_t* order, Py_ssize_t n_slots
) noexcept nogil:
    cdef f32v slots[RANKED_VECTORS]
    cdef f64v units = f64v_splat(unit)
    cdef u32v keys, numbers
    cdef Py_ssize_t i
    for i from 0 <= i < n_slots by F32_LANES:
        keys = f32v_bits(lanes_from_doubles(
            f64v_load(distances + i) * units, f64v_load(distances + i + F64_LANES) * units
        ))
        numbers = lanes_numbered() + u32v_splat(i)
        # Normal numbers, whatever the distances, and the largest past the last of those.
        keys = lanes_lesser(keys, u32v_splat(0x7E000000)) + u32v_splat(0x00800000)
        keys |= u32v_splat(count - 1) - numbers >> 31 << 31
        keys = lanes_lesser(keys, u32v_splat(0x7F000000))
        slots[i // F32_LANES] = f32v_from_bits(keys >> 8 << 8 | numbers)
    sort_vectors(slots, n_slots // F32_LANES)
    for i from 0 <= i < n_slots by F32_LANES:
        u32v_store(order + i, f32v_bits(slots[i // F32_LANES]))
