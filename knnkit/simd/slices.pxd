# Bit-sliced arithmetic. A vector is a bitmap with one bit for each row of a tile, and a number
# for each row is an array of such bitmaps, its planes: plane b holds bit b of every row's number.

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from knnkit._core cimport Collector, Scorer, offer, row_t, wants
from knnkit.simd.bits cimport u64v_carry
from knnkit.simd.integers cimport (
    VECTOR_BYTES,
    lowest_bit,
    u64v,
    u64v_any,
    u64v_majority,
    u64v_odd,
    u64v_splat,
    u64v_store,
)

cdef enum:
    TILE_ROWS = 8 * VECTOR_BYTES
    TILE_WORDS = VECTOR_BYTES // 8
    GROUP = 8  # Bitmaps are added this many at a time.
    MOST_PLANES = 16


cdef inline u64v all_if(bint condition) noexcept nogil:
    return u64v_splat(-<uint64_t>(condition != 0))


cdef inline Py_ssize_t planes_for(Py_ssize_t largest) noexcept nogil:
    """How many planes hold sums up to this."""
    cdef Py_ssize_t n_planes = 1
    while largest >> n_planes:
        n_planes += 1
    return n_planes


cdef inline void count_up(
    u64v* sums, Py_ssize_t n_planes, u64v* bitmaps, Py_ssize_t count
) noexcept nogil:
    """Set the sums to those of the first bitmaps. Clears the rest of their last group."""
    cdef u64v low[8]  # Kept apart from the other planes so that they stay in registers.
    cdef u64v carry, more, overflow
    cdef Py_ssize_t start = 0, stop, i
    for i in range(8):  # Fixed trip counts, or the compiler would call memset.
        low[i] = all_if(False)
        if 8 + i < n_planes:
            sums[8 + i] = all_if(False)
        if i < -count & (GROUP - 1):
            bitmaps[count + i] = all_if(False)
    while start < count:
        stop, overflow = min(start + 256, count), all_if(False)  # 256 ones carry out once at most.
        while start < stop:
            carry, more = add_eight(low, bitmaps + start), all_if(False)
            if start + GROUP < stop:
                more = add_eight(low, bitmaps + start + GROUP)
            overflow |= add_one(low + 4, 4, add_pair(&low[3], carry, more))
            start += 2 * GROUP
        add_one(sums + 8, n_planes - 8, overflow)
    for i in range(8):
        if i < n_planes:
            sums[i] = low[i]


cdef inline u64v add_one(u64v* sums, Py_ssize_t n_planes, u64v bitmap) noexcept nogil:
    """Add a bitmap to the sums, and return what carries out of the last plane."""
    cdef u64v carry
    cdef Py_ssize_t plane
    for plane in range(n_planes):
        carry = sums[plane] & bitmap
        sums[plane] = sums[plane] ^ bitmap
        bitmap = carry
    return bitmap


cdef inline u64v add_eight(u64v* low, const u64v* eight) noexcept nogil:
    cdef u64v carry = add_four(low, eight)
    return add_pair(&low[2], carry, add_four(low, eight + 4))


cdef inline u64v add_four(u64v* low, const u64v* four) noexcept nogil:
    cdef u64v carry = add_pair(&low[0], four[0], four[1])
    return add_pair(&low[1], carry, add_pair(&low[0], four[2], four[3]))


cdef inline u64v add_pair(u64v* plane, u64v a, u64v b) noexcept nogil:
    """Add two bitmaps into a plane, and return what carries to the next."""
    plane[0] = u64v_odd(plane[0], a, b)
    return u64v_carry(a, b, plane[0])


cdef inline u64v at_most(const u64v* sums, Py_ssize_t n_planes, Py_ssize_t most) noexcept nogil:
    """The rows whose sum is at most `most`, which is not negative."""
    cdef u64v above = all_if(False)
    cdef Py_ssize_t plane
    if most >> n_planes:
        return ~above
    for plane in range(n_planes):
        above = u64v_majority(sums[plane], all_if(~most >> plane & 1), above)
    return ~above


cdef inline Py_ssize_t take_least(
    const u64v* sums, Py_ssize_t n_planes, u64v* left, u64v* taken
) noexcept nogil:
    """Move the rows with the least sum from `left`, which has some, to `taken`. Returns the sum."""
    cdef u64v least = left[0]
    cdef Py_ssize_t total = 0, plane
    cdef bint has_zero
    for plane in range(n_planes - 1, -1, -1):
        has_zero = u64v_any(least & ~sums[plane])
        least = least & ~(sums[plane] & all_if(has_zero))
        total = 2 * total + (not has_zero)
    left[0], taken[0] = left[0] & ~least, least
    return total


cdef inline Py_ssize_t sum_at(const u64v* sums, Py_ssize_t n_planes, int place) noexcept nogil:
    cdef const uint64_t* words = <const uint64_t*>sums + place // 64
    cdef Py_ssize_t total = 0, plane
    for plane in range(n_planes):
        total |= (words[plane * TILE_WORDS] >> place % 64 & 1) << plane
    return total


cdef inline void unpack(const u64v* sums, Py_ssize_t n_planes, int32_t* numbers) noexcept nogil:
    """Write out every row's sum, in a loop that the compiler turns into vector code."""
    cdef uint32_t words[2 * TILE_WORDS]
    cdef uint32_t bits[32]
    cdef Py_ssize_t plane, word, i
    for i in range(32):
        bits[i] = 1U << i
    memset(numbers, 0, TILE_ROWS * sizeof(int32_t))
    for plane in range(n_planes):
        memcpy(words, sums + plane, VECTOR_BYTES)
        for word in range(2 * TILE_WORDS):
            for i in range(32):
                numbers[32 * word + i] |= -<int32_t>(words[word] & bits[i] != 0) & 1 << plane


cdef inline Py_ssize_t list_places(u64v marked, int32_t* places) noexcept nogil:
    cdef uint64_t words[TILE_WORDS]
    cdef uint64_t bits
    cdef Py_ssize_t word, count = 0
    u64v_store(words, marked)
    for word in range(TILE_WORDS):
        bits = words[word]
        while bits:
            places[count] = <int32_t>(64 * word + lowest_bit(bits))
            count += 1
            bits &= bits - 1
    return count


cdef inline int offer_marked(
    u64v marked,
    const row_t* order,
    double least_distance,
    Scorer scorer,
    Collector collector,
    Py_ssize_t query,
) except -1 nogil:
    """Offer the marked rows that are wanted at the least distance. `order` lists the tile's."""
    cdef row_t rows[TILE_ROWS]
    cdef Py_ssize_t count = list_places(marked, rows), n_wanted = 0, i
    cdef row_t row
    for i in range(count):
        row = order[rows[i]]
        rows[n_wanted] = row
        n_wanted += wants(collector, query, row, least_distance)
        if n_wanted == 8 or (n_wanted and i == count - 1):  # A few at a time, as the bound falls.
            scorer.prepare(query)
            offer(scorer, collector, query, rows, n_wanted)
            n_wanted = 0
    return 0
