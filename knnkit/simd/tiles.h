/* What register tiles are made of: their size, byte dot products and shuffles. */
#ifndef KNNKIT_SIMD_TILES_H
#define KNNKIT_SIMD_TILES_H

#include "lanes.h"

DEFINE_VECTOR(i16v, int16_t)

/* A tile's totals take three quarters of the registers. */
enum {
    TILE_QUERIES = 6,
    TILE_VECTORS = VECTOR_BYTES == 64 ? 4 : 2,
    TILE_ROWS = TILE_VECTORS * F32_LANES
};

/* dot_add adds to each 32-bit lane the products of its four unsigned and four signed bytes, and
 * dot_total reads the lanes. Where DOT_IS_SPLIT, the first two and the last two products have
 * totals of their own, which wrap around at 16 bits, and the sizes of each such pair of signed
 * bytes must sum to 128 at most. */
#if defined(__AVX512VNNI__)
enum { DOT_IS_SPLIT = 0 };
#else
enum { DOT_IS_SPLIT = 1 };
#endif

/* Assembly, because from intrinsics GCC copies a tile's totals about and spills them. */
PRIMITIVE u32v dot_add(u32v totals, u32v unsigned_bytes, u32v signed_bytes) {
#if defined(__AVX512VNNI__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(totals) : "v"(unsigned_bytes), "v"(signed_bytes));
    return totals;
#elif VECTOR_BYTES > 16
    u32v pairs;
    __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
            : "+v"(totals), "=&v"(pairs)
            : "v"(unsigned_bytes), "v"(signed_bytes));
    return totals;
#else
    u16v a = (u16v)unsigned_bytes, b = (u16v)signed_bytes;
    u16v even = (a & 255) * (u16v)((i16v)(b << 8) >> 8), odd = (a >> 8) * (u16v)((i16v)b >> 8);
    return (u32v)((u16v)totals + even + odd);
#endif
}

PRIMITIVE u32v dot_total(u32v totals) {
#if defined(__AVX512VNNI__)
    return totals;
#elif defined(__x86_64__)
    return (u32v)X86(madd_epi16, totals, i16v_splat(1));
#else
    return (u32v)vpaddlq_s16((int16x8_t)totals);
#endif
}

/* Store the lanes of a and b in turn: a[0], b[0], a[1], b[1] and so on. */
PRIMITIVE void f32v_interleave(f32v *pair, f32v a, f32v b) {
#if VECTOR_BYTES == 64
    u32v lanes = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    pair[0] = _mm512_permutex2var_ps(a, (__m512i)lanes, b);
    pair[1] = _mm512_permutex2var_ps(a, (__m512i)(lanes + 8), b);
#elif VECTOR_BYTES == 32
    f32v low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    pair[0] = _mm256_permute2f128_ps(low, high, 0x20);
    pair[1] = _mm256_permute2f128_ps(low, high, 0x31);
#else
    pair[0] = FLOATWISE(unpacklo_ps, vzip1q_f32)(a, b);
    pair[1] = FLOATWISE(unpackhi_ps, vzip2q_f32)(a, b);
#endif
}

#endif
