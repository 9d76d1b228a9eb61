# Add bitmaps to bit-sliced totals, whose plane b holds bit b of every row's total.

cdef enum:
    MOST_PLANES = 64

cdef struct Sum:
    # The bitmaps to add at each plane, as a line of their distances in bytes from a strip's start.
    Py_ssize_t* terms
    Py_ssize_t line_length
    Py_ssize_t n_terms[MOST_PLANES]
    # The totals, as a line of words for each plane.
    uint64_t* planes
    Py_ssize_t n_words
    int n_planes
    # A strip of zeros, and then room for every carry.
    uint64_t* carries
    Py_ssize_t strip_words


cdef object make_sum(Sum* total, Py_ssize_t n_bitmaps, int weight_bits, int n_planes):
    """Give a sum, whose `n_words` and `strip_words` are set, its memory. Returns the owner."""
    # A plane passes on a carry for each eight of its terms and carries, and four for the rest.
    cdef Py_ssize_t n_carries = n_bitmaps * weight_bits // 7 + 5 * n_planes + 1
    total.line_length = n_bitmaps + n_carries
    n_words = n_carries * total.strip_words + (n_planes + 1) * (total.n_words + total.line_length)
    room = np.empty(U64_LANES + n_words, np.uint64)
    total.carries = <uint64_t*>address(room)
    total.carries += -<size_t>total.carries // 8 % U64_LANES
    total.planes = total.carries + n_carries * total.strip_words
    total.terms = <Py_ssize_t*>(total.planes + (n_planes + 1) * total.n_words)
    memset(total.carries, 0, 8 * total.strip_words)
    return room


cdef inline void clear(Sum* total, int n_planes) noexcept nogil:
    total.n_planes = n_planes
    memset(total.planes, 0, 8 * max(n_planes, 1) * total.n_words)
    memset(total.n_terms, 0, (n_planes + 1) * sizeof(Py_ssize_t))


cdef inline void add_places(
    Sum* total, int plane, const int32_t* places, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t n_words = total.n_words
    cdef uint64_t* first = total.planes + plane * n_words
    cdef uint64_t* word
    cdef uint64_t bit
    cdef int32_t place
    for place in places[:count]:
        word, bit = first + (place >> 6), 1ULL << (place & 63)
        while word[0] & bit:
            word[0] ^= bit
            word += n_words
        word[0] |= bit


cdef inline void list_term(Sum* total, int plane, Py_ssize_t distance) noexcept nogil:
    total.terms[plane * total.line_length + total.n_terms[plane]] = distance
    total.n_terms[plane] += 1


cdef void add_strip(Sum* total, const uint64_t* bitmaps, Py_ssize_t strip) noexcept nogil:
    """Add the listed terms, from the lowest plane up: carries become terms of higher planes."""
    cdef Py_ssize_t n_listed[MOST_PLANES]
    cdef Py_ssize_t n = total.strip_words, count, i
    cdef Py_ssize_t start = <Py_ssize_t>bitmaps
    cdef uint64_t* carry = total.carries + n
    cdef uint64_t* planes
    cdef Py_ssize_t* terms
    cdef int plane
    memcpy(n_listed, total.n_terms, (total.n_planes + 1) * sizeof(Py_ssize_t))
    for plane in range(total.n_planes):
        planes = total.planes + plane * total.n_words + strip * n
        terms, count = total.terms + plane * total.line_length, total.n_terms[plane]
        if count >= 8:
            add_eights(planes, total.n_words, start, terms, count // 8, carry, n)
        for i in range(count // 8):
            list_term(total, plane + 3, <Py_ssize_t>carry - start)
            carry += n
        terms[count] = <Py_ssize_t>total.carries - start  # Zeros, to make up a last pair.
        for i in range(count - count % 8, count, 2):
            add_two(planes, start + terms[i], start + terms[i + 1], carry, n)
            list_term(total, plane + 1, <Py_ssize_t>carry - start)
            carry += n
    memcpy(total.n_terms, n_listed, (total.n_planes + 1) * sizeof(Py_ssize_t))


cdef inline void add_two(
    uint64_t* plane, Py_ssize_t first, Py_ssize_t second, uint64_t* carry, Py_ssize_t n_words
) noexcept nogil:
    cdef u64v ones, twos
    cdef Py_ssize_t tile, i
    for tile in range(n_words // U64_LANES):
        i = tile * U64_LANES
        ones = u64v_load(plane + i)
        twos = full_add(&ones, u64v_load(<uint64_t*>first + i), u64v_load(<uint64_t*>second + i))
        u64v_store(plane + i, ones)
        u64v_store(carry + i, twos)


cdef inline void add_eights(
    uint64_t* planes,
    Py_ssize_t pitch,
    Py_ssize_t start,
    const Py_ssize_t* terms,
    Py_ssize_t n_groups,
    uint64_t* carries,
    Py_ssize_t n_words,
) noexcept nogil:
    """Three planes stay in registers, and each group of eight terms leaves one carry."""
    cdef u64v totals[2][3]  # Two tiles at a time, so that neither waits for its own last step.
    cdef u64v bits[8]
    cdef Py_ssize_t tile, group, plane, i, j, t
    for tile in range(n_words // U64_LANES // 2):
        for t in range(2):
            for plane in range(3):
                totals[t][plane] = u64v_load(planes + plane * pitch + (2 * tile + t) * U64_LANES)
        for group in range(n_groups):
            for t in range(2):
                i = (2 * tile + t) * U64_LANES
                for j in range(8):
                    bits[j] = u64v_load(<uint64_t*>(start + terms[8 * group + j]) + i)
                for plane in range(3):
                    for j in range(4 >> plane):
                        bits[j] = full_add(&totals[t][plane], bits[2 * j], bits[2 * j + 1])
                u64v_store(carries + group * n_words + i, bits[0])
        for t in range(2):
            for plane in range(3):
                u64v_store(planes + plane * pitch + (2 * tile + t) * U64_LANES, totals[t][plane])


cdef inline u64v full_add(u64v* total, u64v a, u64v b) noexcept nogil:
    cdef u64v carry = u64v_majority(total[0], a, b)
    total[0] = u64v_odd(total[0], a, b)
    return carry


cdef inline u64v totals_at(const Sum* total, Py_ssize_t tile, int plane) noexcept nogil:
    return u64v_load(total.planes + plane * total.n_words + tile * U64_LANES)


cdef inline u64v at_least(const Sum* total, Py_ssize_t tile, uint64_t least) noexcept nogil:
    """The rows whose totals reach this: those where adding its complement and 1 overflows."""
    cdef u64v carry = u64v_splat(-1)
    cdef int plane
    for plane in range(total.n_planes):
        carry = u64v_majority(
            carry, totals_at(total, tile, plane), u64v_splat((least >> plane & 1) - 1)
        )
    return carry


cdef inline int bit_length(uint64_t value) noexcept nogil:
    cdef int length = 0
    while value >> length:
        length += 1
    return length
