from knnkit.simd.floats cimport f32v, f64v
from knnkit.simd.integers cimport u8v, u32v


cdef extern from "knnkit/simd/tiles.h" nogil:
    enum:
        TILE_QUERIES
        TILE_VECTORS
        TILE_ROWS
        DOT_IS_SPLIT

    u32v dot_add(u32v totals, u32v unsigned_bytes, u32v signed_bytes)
    u32v dot_total(u32v totals)

    u32v f32v_bits(f32v a)
    f32v f32v_from_bits(u32v a)
    u8v u32v_bytes(u32v a)
    u32v u32v_from_bytes(u8v a)
    f32v f32v_from_integers(u32v a)
    u32v f32v_integers(f32v a)
    void f64v_store_narrowed(float* p, f64v a)
    void f32v_interleave(f32v* pair, f32v a, f32v b)

    void prefetch "__builtin_prefetch"(const void* p)
