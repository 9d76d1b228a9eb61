from libc.stdint cimport uint8_t, uint32_t

from knnkit.simd.floats cimport f32v, f64v
from knnkit.simd.integers cimport u8v, u32v


cdef extern from "knnkit/simd/lanes.h" nogil:
    u32v f32v_bits(f32v a)
    f32v f32v_from_bits(u32v a)
    u8v u32v_bytes(u32v a)
    u32v u32v_from_bytes(u8v a)
    f32v f32v_from_integers(u32v a)
    u32v f32v_integers(f32v a)
    f32v lanes_from_bytes(const uint8_t* p)
    f32v lanes_from_doubles(f64v first, f64v second)
    u32v lanes_numbered()
    u32v lanes_lesser(u32v a, u32v b)
    f32v lanes_picked(f32v a, f32v b, u32v places)
    uint32_t lanes_least(u32v a)
    void lanes_store_chosen(uint32_t* p, u32v a, uint32_t bits)
    int lanes_count(uint32_t bits)

    void prefetch "__builtin_prefetch"(const void* p)
