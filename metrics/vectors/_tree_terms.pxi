# How a column's gap adds to a key.

include "_terms.pxi"

cdef struct Power:
    double p
    int whole  # p if that is a whole number, else 0.

ctypedef fused Term:
    Absolute
    Largest
    Square
    Power


cdef Power power_of(double p) noexcept:
    # Higher powers soon leave float32's range, and no norm is below its largest gap.
    return Power(INFINITY, 0) if p > 8 else Power(p, <int>p if p % 1 == 0 else 0)


cdef inline double raised(double base, double p) noexcept nogil:
    if p == 1 or p == INFINITY:
        return base
    return base * base if p == 2 else sqrt(base) if p == 0.5 else pow(base, p)


cdef inline float root(float key, double p) noexcept nogil:
    return key if p == INFINITY else <float>raised(key, 1 / p)


cdef inline f32v add_term(const Term* term, f32v keys, f32v gaps) noexcept nogil:
    if Term is Square:
        return f32v_multiply_add(gaps, gaps, keys)
    elif Term is Absolute:
        return keys + gaps
    elif Term is Largest:
        return f32v_max(keys, gaps)
    else:
        return keys + (whole_power(gaps, term.whole) if term.whole else any_power(gaps, term.p))


cdef inline f32v whole_power(f32v gaps, int p) noexcept nogil:
    cdef f32v result = gaps
    cdef int _factor
    for _factor in range(1, p):
        result = result * gaps
    return result


cdef inline f32v any_power(f32v gaps, float p) noexcept nogil:
    """2 ** (p log2 gap), never more than 5e-5 of itself too high, unless it is under 1e-37."""
    # Whole bits give a power of two that leaves a mantissa m between the roots of 1/2 and 2.
    cdef u32v octave = f32v_bits(gaps) + u32v_splat(0x004AFB0D) >> 23
    cdef f32v m = f32v_from_bits(f32v_bits(gaps) - (octave - u32v_splat(127) << 23))
    cdef f32v t = (m - f32v_splat(1)) / (m + f32v_splat(1)), square = t * t
    # log2 m = (t + t³/3 + t⁵/5 + ...) 2 / ln 2, and the terms left out are under 2e-6.
    cdef f32v series = f32v_multiply_add(square, f32v_splat(0.57707802), f32v_splat(0.96179669))
    series = f32v_multiply_add(square, series, f32v_splat(2.88539008))
    cdef f32v x = f32v_multiply_add(t, series, f32v_from_integers(octave - u32v_splat(127)))
    x = f32v_min(f32v_max(x * f32v_splat(p), f32v_splat(-125)), f32v_splat(126))
    # Adding 1.5 * 2 ** 23 leaves the nearest whole number in the lowest bits.
    cdef f32v rounded = x + f32v_splat(12582912)
    t = (x - (rounded - f32v_splat(12582912))) * f32v_splat(0.69314718)
    series = f32v_multiply_add(t, f32v_splat(1.0 / 120), f32v_splat(1.0 / 24))
    series = f32v_multiply_add(t, series, f32v_splat(1.0 / 6))
    series = f32v_multiply_add(t, series, f32v_splat(0.5))
    series = f32v_multiply_add(t, series, f32v_splat(1))
    series = f32v_multiply_add(t, series, f32v_splat(1))
    cdef u32v result = f32v_bits(series) + (f32v_bits(rounded) << 23)
    # Gaps under 2 ** -100 count as none: underflow may have inflated them.
    return f32v_from_bits(result & (octave - u32v_splat(27) >> 31) - u32v_splat(1))
