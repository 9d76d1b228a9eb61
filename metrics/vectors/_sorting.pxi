# Bitonic sorting of float32 vectors, none of whose lanes is NaN. It takes no branch on the values.

cdef inline void sort_vectors(f32v* vectors, Py_ssize_t count) noexcept nogil:
    """All their lanes, as one list. The count is a power of two."""
    cdef Py_ssize_t level, step, gap, low, high, i
    cdef f32v first, second
    sort_each(vectors, count)
    for level in range(lowest_bit(count)):
        for step in range(level + 1):
            gap = 1 << level - step
            for i in range(count // 2):
                low = i + (i & -gap)
                high = low + gap if step else low ^ 2 * gap - 1
                first, second = vectors[low], vectors[high] if step else mirrored(vectors[high])
                vectors[low], second = f32v_min(first, second), f32v_max(first, second)
                vectors[high] = second if step else mirrored(second)
        settle(vectors, count, F32_LANES)


cdef inline void sort_each(f32v* vectors, Py_ssize_t count) noexcept nogil:
    exchange(vectors, count, 1, 1)
    exchange(vectors, count, 3, 2)
    exchange(vectors, count, 1, 1)
    if F32_LANES > 4:
        exchange(vectors, count, 7, 4)
        settle(vectors, count, 4)
    if F32_LANES > 8:
        exchange(vectors, count, 15, 8)
        settle(vectors, count, 8)


cdef inline void settle(f32v* vectors, Py_ssize_t count, int size) noexcept nogil:
    """Sort each run of so many lanes, which rises and then falls, or is a rotation of such."""
    if size > 8:
        exchange(vectors, count, 8, 8)
    if size > 4:
        exchange(vectors, count, 4, 4)
    exchange(vectors, count, 2, 2)
    exchange(vectors, count, 1, 1)


cdef inline void exchange(f32v* vectors, Py_ssize_t count, int flipped, int top) noexcept nogil:
    """Order each two lanes whose numbers differ in the bits `flipped`, of which `top` is first."""
    cdef u32v numbers = lanes_numbered()
    cdef u32v places = numbers + (numbers & u32v_splat(top)) * u32v_splat(F32_LANES // top)
    cdef f32v own, other
    cdef Py_ssize_t i
    for i in range(count):
        own, other = vectors[i], lanes_picked(vectors[i], vectors[i], numbers ^ u32v_splat(flipped))
        vectors[i] = lanes_picked(f32v_min(own, other), f32v_max(own, other), places)


cdef inline f32v mirrored(f32v lanes) noexcept nogil:
    return lanes_picked(lanes, lanes, lanes_numbered() ^ u32v_splat(F32_LANES - 1))
