from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef extern from "knnkit/simd/integers.h" nogil:
    enum: VECTOR_BYTES

    # Declared as numbers so that Cython passes operators through to the C compiler.
    ctypedef unsigned int u8v
    ctypedef unsigned int u32v
    ctypedef unsigned long long u64v

    u8v u8v_load(const uint8_t* p)
    u32v u32v_load(const uint32_t* p)
    u64v u64v_load(const uint64_t* p)
    void u32v_store(uint32_t* p, u32v v)
    void u64v_store(uint64_t* p, u64v v)
    u32v u32v_splat(uint32_t x)
    u64v u64v_splat(uint64_t x)

    u8v u8v_min(u8v a, u8v b)
    u8v u8v_max(u8v a, u8v b)
    u8v u8v_sub_saturated(u8v a, u8v b)
    uint64_t u8v_unequal_bits(u8v a, u8v b)
    u64v u64v_odd(u64v a, u64v b, u64v c)
    u64v u64v_majority(u64v a, u64v b, u64v c)
    u64v u64v_either(u64v a, u64v b, u64v c)
    u64v u64v_or_neither(u64v a, u64v b, u64v c)
    u64v u64v_either_unless(u64v a, u64v b, u64v c)
    u64v u64v_unless_both(u64v a, u64v b, u64v c)
    bint u64v_any(u64v a)

    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    int count_bits "__builtin_popcountll"(uint64_t bits)
