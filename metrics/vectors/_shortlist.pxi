# The rows that may be among one query's nearest, each with a key that is at most its true one.
# Keys are float32 and never negative, so their bits are in the same order as they are.

cdef enum:
    SLOTS = 32
    MOST_RANKED = 256
    UNSEEN = 0x7F800000  # The bits of infinity.

cdef union Key:
    float value
    uint32_t bits

cdef struct Shortlist:
    uint32_t* keys  # Both have room for SLOTS beyond the count.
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
    return f32v_not_above_bits(lanes_from_bits(keys), f32v_splat(limit))


cdef inline u32v keys_from(const Shortlist* found, Py_ssize_t start) noexcept nogil:
    """A vector of keys, with the top bit set in lanes past the last."""
    cdef u32v past = u32v_splat(found.count - 1 - start) - lanes_numbered() >> 31 << 31
    return u32v_load(found.keys + start) | past


cdef inline float kth_key(Shortlist* found, Py_ssize_t k) noexcept nogil:
    """The k-th smallest key, or a little more."""
    if k == 1 or found.count <= SLOTS // 2:
        return kth_by_counting(found, k, SLOTS // 2)
    if 3 * k <= 2 * SLOTS:
        return kth_by_counting(found, k, SLOTS)
    return kth_by_bisection(found, k)


cdef inline float kth_by_counting(Shortlist* found, Py_ssize_t k, int n_slots) noexcept nogil:
    """Deal the keys into slots that each keep their least, and take the k-th of those."""
    cdef uint32_t slots[SLOTS]
    cdef u32v own[SLOTS]
    cdef u32v smaller, kth = u32v_splat(UNSEEN)
    cdef Py_ssize_t start = 0, i
    for i in range(n_slots // F32_LANES):
        own[i] = kth
    while start < found.count:
        for i in range(n_slots // F32_LANES):
            own[i] = lanes_lesser(own[i], keys_from(found, start + i * F32_LANES))
        start += n_slots
    for i in range(n_slots // F32_LANES):
        u32v_store(slots + i * F32_LANES, own[i])
    for i in range(n_slots // F32_LANES):
        if k > 1:
            smaller = count_smaller(slots, n_slots, own[i] + u32v_splat(1))
            own[i] = own[i] | smaller - u32v_splat(k) >> 31 << 31
        kth = lanes_lesser(kth, own[i])
    return value_of(lanes_least(kth))


cdef inline u32v count_smaller(const uint32_t* keys, Py_ssize_t count, u32v own) noexcept nogil:
    cdef u32v smaller = u32v_splat(0)
    cdef Py_ssize_t i
    for i in range(count):
        smaller = lanes_count_less(smaller, u32v_splat(keys[i]), own)
    return smaller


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


cdef inline void rank(const double* distances, Py_ssize_t count, uint8_t* order) noexcept nogil:
    """Order up to MOST_RANKED distances, but for those that agree to five digits."""
    cdef uint32_t keys[MOST_RANKED]
    cdef uint32_t ranks[MOST_RANKED]
    cdef Py_ssize_t start = 0, i
    cdef int64_t first, bits
    memcpy(&first, distances, 8)
    for i in range(count):
        # The bits around the first distance's, and then the number, so that no keys are equal.
        memcpy(&bits, distances + i, 8)
        keys[i] = min(max((bits - first >> 34) + (1 << 22), 0), (1 << 23) - 1) << 8 | i
    while start < count:
        u32v_store(ranks + start, count_smaller(keys, count, u32v_load(keys + start)))
        start += F32_LANES
    for i in range(count):
        order[ranks[i]] = <uint8_t>i
