/* Vectors of unsigned integers. Arithmetic and bitwise operators apply lane by lane. */
#ifndef KNNKIT_SIMD_INTEGERS_H
#define KNNKIT_SIMD_INTEGERS_H

#include "target.h"

DEFINE_VECTOR(u8v, uint8_t)
DEFINE_VECTOR(u16v, uint16_t)
DEFINE_VECTOR(u32v, uint32_t)
DEFINE_VECTOR(u64v, uint64_t)

#if VECTOR_BYTES == 64
#define X86(op, a, b) _mm512_##op((__m512i)(a), (__m512i)(b))
#elif VECTOR_BYTES == 32
#define X86(op, a, b) _mm256_##op((__m256i)(a), (__m256i)(b))
#elif defined(__x86_64__)
#define X86(op, a, b) _mm_##op((__m128i)(a), (__m128i)(b))
#endif

#if defined(__x86_64__)
#define BYTEWISE(x86, arm, a, b) (u8v) X86(x86, a, b)
#else
#define BYTEWISE(x86, arm, a, b) (u8v) arm((uint8x16_t)(a), (uint8x16_t)(b))
#endif

PRIMITIVE u8v u8v_min(u8v a, u8v b) { return BYTEWISE(min_epu8, vminq_u8, a, b); }
PRIMITIVE u8v u8v_max(u8v a, u8v b) { return BYTEWISE(max_epu8, vmaxq_u8, a, b); }
PRIMITIVE u8v u8v_sub_saturated(u8v a, u8v b) { return BYTEWISE(subs_epu8, vqsubq_u8, a, b); }

/* A bitwise function of a, b and c. AVX-512 has any such in one instruction, by its truth table. */
#if VECTOR_BYTES == 64
#define DEFINE_LOGIC(name, expression)                                                         \
    PRIMITIVE u64v name(u64v x, u64v y, u64v z) {                                              \
        enum { a = 0xF0, b = 0xCC, c = 0xAA };                                                 \
        return (u64v)_mm512_ternarylogic_epi64((__m512i)x, (__m512i)y, (__m512i)z,             \
                                               (expression) & 0xFF);                           \
    }
#else
#define DEFINE_LOGIC(name, expression) \
    PRIMITIVE u64v name(u64v a, u64v b, u64v c) { return expression; }
#endif

DEFINE_LOGIC(u64v_odd, a ^ b ^ c)
DEFINE_LOGIC(u64v_majority, (a & b) | ((a ^ b) & c))
DEFINE_LOGIC(u64v_either, a | b | c)
DEFINE_LOGIC(u64v_or_neither, a | ~(b | c))
DEFINE_LOGIC(u64v_either_unless, (a | b) & ~c)
DEFINE_LOGIC(u64v_unless_both, a & ~(b & c))

PRIMITIVE int u64v_any(u64v a) {
#if VECTOR_BYTES == 64
    return X86(test_epi64_mask, a, a) != 0;
#elif VECTOR_BYTES == 32
    return !X86(testz_si256, a, a);
#else
    return (a[0] | a[1]) != 0;
#endif
}

/* One bit for each lane, set where a is at most b. */
PRIMITIVE uint64_t u8v_at_most_bits(u8v a, u8v b) {
#if VECTOR_BYTES == 64
    return X86(cmple_epu8_mask, a, b);
#elif VECTOR_BYTES == 32
    return (uint32_t)_mm256_movemask_epi8((__m256i)(a <= b));
#elif defined(__x86_64__)
    return (uint32_t)_mm_movemask_epi8((__m128i)(a <= b));
#else
    u8v places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16_t bits = (uint8x16_t)((u8v)(a <= b) & places);
    return vaddv_u8(vget_low_u8(bits)) | (uint64_t)vaddv_u8(vget_high_u8(bits)) << 8;
#endif
}

PRIMITIVE uint64_t u8v_unequal_bits(u8v a, u8v b) {
    return u8v_at_most_bits(u8v_splat(1), a ^ b);
}

#endif
