# Cuts: values that have at least `rank` of a list at or below them, and few more.

cdef enum:
    MOST_CLASSES = 256


cdef float cut_among_few(const float* values, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """By bisection. The list is followed by infinities up to the end of a vector."""
    cdef float low = values[0], high = values[0], middle
    cdef Py_ssize_t count, i
    for i in range(n):
        low, high = min(low, values[i]), max(high, values[i])
    middle = low if rank == 1 else low / 2 + high / 2
    while middle < high:
        count = 0
        for i from 0 <= i < n by F32_LANES:
            count += count_bits(f32v_not_above_bits(f32v_load(values + i), f32v_splat(middle)))
        if rank <= count <= rank + rank // 8:
            return middle
        low, high = (middle, high) if count < rank else (low, middle)
        middle = low / 2 + high / 2
        if middle <= low:
            break
    return high


cdef float cut_among_many(const float* values, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """From the minima of some classes, few of which hold two of the least. n is whole vectors."""
    cdef float minima[MOST_CLASSES]
    cdef Py_ssize_t n_classes = (4 * rank // F32_LANES + 1) * F32_LANES, i, j
    cdef f32v least
    n_classes = min(n_classes, n, <Py_ssize_t>MOST_CLASSES)
    for i from 0 <= i < n_classes by F32_LANES:
        least = f32v_splat(INFINITY)
        for j from i <= j < n by n_classes:
            least = f32v_min(least, f32v_load(values + j))
        f32v_store(minima + i, least)
    return cut_among_few(minima, n_classes, rank)


cdef inline uint64_t rows_not_above(const float* values, float cut) noexcept nogil:
    """A bit for each row of a tile."""
    cdef uint64_t bits = 0
    cdef int i
    for i from 0 <= i < TILE_ROWS by F32_LANES:
        bits |= <uint64_t>f32v_not_above_bits(f32v_load(values + i), f32v_splat(cut)) << i
    return bits
