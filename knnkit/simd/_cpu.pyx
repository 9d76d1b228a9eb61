"""Ask the CPU which instruction sets it runs."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #elif defined(__aarch64__)
    #define cpu_has(feature) 0
    #else
    #error "knnkit needs an x86-64 or a 64-bit Arm processor."
    #endif
    #define HAS_AVX2 (cpu_has("avx2") && cpu_has("fma") && cpu_has("bmi") && cpu_has("bmi2") \\
                      && cpu_has("popcnt"))
    #define HAS_AVX512 (cpu_has("avx512f") && cpu_has("avx512bw") && cpu_has("avx512dq") \\
                        && cpu_has("avx512vl"))
    #define HAS_VNNI (cpu_has("avx512vnni") && cpu_has("avx512vpopcntdq"))
    """
    const bint HAS_AVX2, HAS_AVX512, HAS_VNNI
    const int KNNKIT_LEVELS_BUILT


def count_levels():
    """How many of the levels, from the baseline up, were built and run on this CPU."""
    runs = 1 if not HAS_AVX2 else 2 if not HAS_AVX512 else 3 if not HAS_VNNI else 4
    return min(runs, KNNKIT_LEVELS_BUILT)
