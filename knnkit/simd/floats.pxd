from libc.stdint cimport uint32_t


cdef extern from "knnkit/simd/floats.h" nogil:
    enum:
        F32_LANES
        F64_LANES

    # Declared as numbers so that Cython passes operators through to the C compiler.
    ctypedef float f32v
    ctypedef double f64v

    f32v f32v_load(const float* p)
    void f32v_store(float* p, f32v v)
    f32v f32v_splat(float x)
    f32v f32v_abs(f32v a)
    f32v f32v_min(f32v a, f32v b)
    f32v f32v_max(f32v a, f32v b)
    f32v f32v_sqrt(f32v a)
    f32v f32v_multiply_add(f32v a, f32v b, f32v c)
    uint32_t f32v_not_above_bits(f32v a, f32v b)

    f64v f64v_load(const double* p)
    f64v f64v_load_first(const double* p, int count)
    f64v f64v_widen(const float* p)
    f64v f64v_widen_first(const float* p, int count)
    void f64v_store(double* p, f64v v)
    void f64v_store_first(double* p, f64v v, int count)
    f64v f64v_of(const double* p)
    double f64v_first(f64v a)
    double f64v_sum(f64v a)
    f64v f64v_splat(double x)
    f64v f64v_abs(f64v a)
    f64v f64v_min(f64v a, f64v b)
    f64v f64v_max(f64v a, f64v b)
    f64v f64v_sqrt(f64v a)
    f64v f64v_ratio(f64v a, f64v b)
    void f64v_deinterleave(f64v* pair, f64v a, f64v b)
    uint32_t f64v_outside_bits(f64v a, double low, double high)
