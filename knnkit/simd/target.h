/* The register width of the instruction set being compiled. */
#ifndef KNNKIT_SIMD_TARGET_H
#define KNNKIT_SIMD_TARGET_H

#include <stdint.h>

#if defined(__AVX512BW__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define PRIMITIVE static inline __attribute__((always_inline))

/* A register of `lane` values called `name`, with its unaligned load and store, and broadcast. */
#define DEFINE_VECTOR(name, lane)                                                              \
    typedef lane name __attribute__((vector_size(VECTOR_BYTES)));                              \
    typedef lane name##_unaligned                                                              \
        __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));                     \
    PRIMITIVE name name##_load(const lane *p) { return *(const name##_unaligned *)p; }         \
    PRIMITIVE void name##_store(lane *p, name v) { *(name##_unaligned *)p = v; }               \
    PRIMITIVE name name##_splat(lane x) { return x - (name){0}; }

#endif
