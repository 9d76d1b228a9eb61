/* Move 32-bit lanes: between types, to the front of an array, and into one number. */
#ifndef KNNKIT_SIMD_LANES_H
#define KNNKIT_SIMD_LANES_H

#include "floats.h"

DEFINE_VECTOR(i32v, int32_t)

/* The same bits as another type. */
PRIMITIVE u32v f32v_bits(f32v a) { return (u32v)a; }
PRIMITIVE f32v f32v_from_bits(u32v a) { return (f32v)a; }
PRIMITIVE u8v u32v_bytes(u32v a) { return (u8v)a; }
PRIMITIVE u32v u32v_from_bytes(u8v a) { return (u32v)a; }

/* The same values as another type. The integers are signed, and fractions are dropped. */
PRIMITIVE f32v f32v_from_integers(u32v a) { return __builtin_convertvector((i32v)a, f32v); }
PRIMITIVE u32v f32v_integers(f32v a) { return (u32v) __builtin_convertvector(a, i32v); }

PRIMITIVE f32v lanes_from_bytes(const uint8_t *p) {
#if VECTOR_BYTES == 64
    return f32v_from_integers((u32v)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p)));
#elif VECTOR_BYTES == 32
    return f32v_from_integers((u32v)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p)));
#else
    uint32_t word;
    __builtin_memcpy(&word, p, 4);
    u32v in_place = u32v_splat(word) & (u32v){0xFF, 0xFF00, 0xFF0000, 0};
    return f32v_from_integers(in_place | (u32v){0, 0, 0, word >> 24}) * (f32v){1, 0x1p-8, 0x1p-16, 1};
#endif
}

PRIMITIVE f32v lanes_from_doubles(f64v first, f64v second) {
#if VECTOR_BYTES == 64
    __m512 low = _mm512_castps256_ps512(_mm512_cvtpd_ps(first));
    return _mm512_insertf32x8(low, _mm512_cvtpd_ps(second), 1);
#elif VECTOR_BYTES == 32
    return _mm256_set_m128(_mm256_cvtpd_ps(second), _mm256_cvtpd_ps(first));
#elif defined(__x86_64__)
    return _mm_movelh_ps(_mm_cvtpd_ps(first), _mm_cvtpd_ps(second));
#else
    return vcvt_high_f32_f64(vcvt_f32_f64(first), second);
#endif
}

/* 0, 1, 2 and so on. */
PRIMITIVE u32v lanes_numbered(void) {
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return u32v_load(numbers);
}

PRIMITIVE u32v lanes_lesser(u32v a, u32v b) {
#if VECTOR_BYTES > 16
    return (u32v)X86(min_epu32, a, b);
#else
    return b ^ ((a ^ b) & (u32v)(a < b));
#endif
}

/* The lanes at some places, which are known when compiling. Those of b follow those of a. */
PRIMITIVE f32v lanes_picked(f32v a, f32v b, u32v places) {
#if defined(__clang__)
    f32v picked = a;
    for (int i = 0; i < F32_LANES; i++)
        picked[i] = (places[i] < F32_LANES ? a : b)[places[i] % F32_LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, places);
#endif
}

PRIMITIVE uint32_t lanes_least(u32v a) {
    for (int apart = F32_LANES / 2; apart; apart /= 2)
        a = lanes_lesser(a, (u32v)lanes_picked((f32v)a, (f32v)a, lanes_numbered() ^ apart));
    return a[0];
}

#if VECTOR_BYTES == 32
/* For each set of eight bits, the numbers of those that are set, one to a hexadecimal digit. */
#define PLACE(m, b) (((m) >> b & 1u) * b << 4 * __builtin_popcount((m) & ((1 << b) - 1)))
#define PLACES(m) \
    PLACE(m, 1) | PLACE(m, 2) | PLACE(m, 3) | PLACE(m, 4) | PLACE(m, 5) | PLACE(m, 6) | PLACE(m, 7)
#define PLACES_4(m) PLACES(m), PLACES(m + 1), PLACES(m + 2), PLACES(m + 3)
#define PLACES_16(m) PLACES_4(m), PLACES_4(m + 4), PLACES_4(m + 8), PLACES_4(m + 12)
#define PLACES_64(m) PLACES_16(m), PLACES_16(m + 16), PLACES_16(m + 32), PLACES_16(m + 48)
static const uint32_t lane_places[] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};
#endif

/* Store the lanes whose bits are set, one after another. May write a whole vector. */
PRIMITIVE void lanes_store_chosen(uint32_t *p, u32v a, uint32_t bits) {
#if VECTOR_BYTES == 64
    u32v_store(p, (u32v)_mm512_maskz_compress_epi32(bits, (__m512i)a));
#elif VECTOR_BYTES == 32
    u32v places = u32v_splat(lane_places[bits]) >> 4 * lanes_numbered();
    u32v_store(p, (u32v)X86(permutevar8x32_epi32, a, places));
#else
    for (int i = 0; i < F32_LANES; i++) {
        *p = a[i];
        p += bits >> i & 1;
    }
#endif
}

/* How many lanes' bits are set. */
PRIMITIVE int lanes_count(uint32_t bits) {
    return VECTOR_BYTES > 16 ? __builtin_popcount(bits) : 0x4332322132212110 >> 4 * bits & 15;
}

#endif
