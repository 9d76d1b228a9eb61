from libc.stdint cimport uint8_t, uint32_t

from knnkit.simd.floats cimport f32v, f64v
from knnkit.simd.integers cimport u32v


cdef extern from "knnkit/simd/lanes.h" nogil:
    u32v lanes_to_bits(f32v a)
    f32v lanes_from_bits(u32v a)
    f32v lanes_from_whole(u32v a)
    f32v lanes_from_bytes(const uint8_t* p)
    f32v lanes_from_doubles(f64v first, f64v second)
    u32v lanes_numbered()
    u32v lanes_lesser(u32v a, u32v b)
    u32v lanes_count_less(u32v counts, u32v a, u32v b)
    uint32_t lanes_least(u32v a)
    void lanes_store_chosen(uint32_t* p, u32v a, uint32_t bits)
    int lanes_count(uint32_t bits)

    void prefetch "__builtin_prefetch"(const void* p)
