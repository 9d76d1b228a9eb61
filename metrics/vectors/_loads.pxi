# Stored values of either width, as float64 lanes.

from knnkit.simd.floats cimport (
    F64_LANES,
    f64v,
    f64v_load,
    f64v_load_first,
    f64v_widen,
    f64v_widen_first,
)

ctypedef fused real:
    float
    double


cdef inline f64v load(const real* values, int count) noexcept nogil:
    """The first `count` lanes. The rest are zero."""
    if real is float:
        return f64v_widen(values) if count == F64_LANES else f64v_widen_first(values, count)
    else:
        return f64v_load(values) if count == F64_LANES else f64v_load_first(values, count)
