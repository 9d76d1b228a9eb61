from knnkit.simd.floats cimport f32v
from knnkit.simd.integers cimport u32v


cdef extern from "knnkit/simd/tiles.h" nogil:
    enum:
        TILE_QUERIES
        TILE_VECTORS
        TILE_ROWS
        DOT_IS_SPLIT

    u32v dot_add(u32v totals, u32v unsigned_bytes, u32v signed_bytes)
    u32v dot_total(u32v totals)

    void f32v_interleave(f32v* pair, f32v a, f32v b)
