/* Vectors as plain runs of bits. */
#ifndef KNNKIT_SIMD_BITS_H
#define KNNKIT_SIMD_BITS_H

#include "integers.h"

enum { U64_LANES = VECTOR_BYTES / 8 };

/* What carries out of adding a and b to a bit, given the bit c that results. */
DEFINE_LOGIC(u64v_carry, (a & b) | ((a ^ b) & ~c))

/* What taking b and c from a must borrow. */
DEFINE_LOGIC(u64v_borrow, (~a & b) | (~(a ^ b) & c))

/* The number of set bits in each lane. */
PRIMITIVE u64v u64v_count_bits(u64v a) {
#if defined(__AVX512VPOPCNTDQ__)
    return (u64v)_mm512_popcnt_epi64((__m512i)a);
#elif VECTOR_BYTES > 16
    u64v counts = {0}; /* Of each half of a byte. */
    for (int i = 0; i < U64_LANES; i++) counts[i] = i % 2 ? 0x0403030203020201 : 0x0302020102010100;
    u64v low = (u64v)X86(shuffle_epi8, counts, a & 0x0F0F0F0F0F0F0F0F);
    u64v high = (u64v)X86(shuffle_epi8, counts, a >> 4 & 0x0F0F0F0F0F0F0F0F);
    return (u64v)X86(sad_epu8, low + high, (u64v){0});
#elif defined(__x86_64__)
    a -= a >> 1 & 0x5555555555555555;
    a = (a & 0x3333333333333333) + (a >> 2 & 0x3333333333333333);
    return (u64v)X86(sad_epu8, (a + (a >> 4)) & 0x0F0F0F0F0F0F0F0F, (u64v){0});
#else
    return (u64v)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vcntq_u8((uint8x16_t)a))));
#endif
}

/* One bit for each byte, set where it is not zero. */
PRIMITIVE uint64_t u64v_nonzero_bytes(u64v a) { return u8v_at_most_bits(u8v_splat(1), (u8v)a); }

PRIMITIVE uint64_t u64v_sum(u64v a) {
    uint64_t sum = 0;
    for (int lane = 0; lane < U64_LANES; lane++) sum += a[lane];
    return sum;
}

#endif
