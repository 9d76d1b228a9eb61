"""Ask the CPU which instruction sets it runs."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #else
    #define cpu_has(feature) 0
    #endif
    #define HAS_AVX2 (cpu_has("avx2") && cpu_has("fma") && cpu_has("bmi") && cpu_has("bmi2") \\
                      && cpu_has("popcnt"))
    #define HAS_AVX512 (cpu_has("avx512f") && cpu_has("avx512bw") && cpu_has("avx512dq") \\
                        && cpu_has("avx512vl"))
    #define HAS_VNNI (cpu_has("avx512vnni") && cpu_has("avx512vpopcntdq"))
    """
    const bint HAS_AVX2, HAS_AVX512, HAS_VNNI


def count_levels():
    """How many of the levels, from the baseline up, this CPU supports."""
    if not HAS_AVX2:
        return 1
    if not HAS_AVX512:
        return 2
    return 4 if HAS_VNNI else 3
