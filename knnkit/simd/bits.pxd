from libc.stdint cimport uint64_t

from knnkit.simd.integers cimport u64v


cdef extern from "knnkit/simd/bits.h" nogil:
    enum: U64_LANES

    u64v u64v_carry(u64v a, u64v b, u64v c)
    u64v u64v_borrow(u64v a, u64v b, u64v c)
    u64v u64v_count_bits(u64v a)
    uint64_t u64v_nonzero_bytes(u64v a)
    uint64_t u64v_sum(u64v a)
