/* Vectors of floats. Arithmetic operators apply lane by lane. */
#ifndef KNNKIT_SIMD_FLOATS_H
#define KNNKIT_SIMD_FLOATS_H

#include "integers.h"

enum { F32_LANES = VECTOR_BYTES / 4, F64_LANES = VECTOR_BYTES / 8 };

DEFINE_VECTOR(f32v, float)
DEFINE_VECTOR(f64v, double)

#if VECTOR_BYTES == 64
#define FLOATWISE(x86, arm) _mm512_##x86
#elif VECTOR_BYTES == 32
#define FLOATWISE(x86, arm) _mm256_##x86
#elif defined(__x86_64__)
#define FLOATWISE(x86, arm) _mm_##x86
#else
#define FLOATWISE(x86, arm) arm
#endif

PRIMITIVE f32v f32v_abs(f32v a) { return (f32v)((u32v)a & INT32_MAX); }
PRIMITIVE f64v f64v_abs(f64v a) { return (f64v)((u64v)a & INT64_MAX); }
PRIMITIVE f32v f32v_min(f32v a, f32v b) { return FLOATWISE(min_ps, vminq_f32)(a, b); }
PRIMITIVE f32v f32v_max(f32v a, f32v b) { return FLOATWISE(max_ps, vmaxq_f32)(a, b); }
PRIMITIVE f64v f64v_min(f64v a, f64v b) { return FLOATWISE(min_pd, vminq_f64)(a, b); }
PRIMITIVE f64v f64v_max(f64v a, f64v b) { return FLOATWISE(max_pd, vmaxq_f64)(a, b); }
PRIMITIVE f32v f32v_sqrt(f32v a) { return FLOATWISE(sqrt_ps, vsqrtq_f32)(a); }
PRIMITIVE f64v f64v_sqrt(f64v a) { return FLOATWISE(sqrt_pd, vsqrtq_f64)(a); }

/* a / b, or zero where a is zero. */
PRIMITIVE f64v f64v_ratio(f64v a, f64v b) { return (f64v)((u64v)(a / b) & (u64v)(a != 0)); }

/* a * b + c, rounded once or twice as the target likes: for bounds, never for reported distances. */
PRIMITIVE f32v f32v_multiply_add(f32v a, f32v b, f32v c) {
#if VECTOR_BYTES > 16
    return FLOATWISE(fmadd_ps, )(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* One bit for each lane, set unless a is greater than b: a NaN sets it. */
PRIMITIVE uint32_t f32v_not_above_bits(f32v a, f32v b) {
#if VECTOR_BYTES == 64
    return _mm512_cmp_ps_mask(a, b, _CMP_NGT_UQ);
#elif defined(__x86_64__)
    return FLOATWISE(movemask_ps, )((f32v)(a > b)) ^ ((1u << F32_LANES) - 1);
#else
    return vaddvq_u32((uint32x4_t)(~(u32v)(a > b) & (u32v){1, 2, 4, 8}));
#endif
}

/* Load float32 values into float64 lanes. */
PRIMITIVE f64v f64v_widen(const float *p) {
#if VECTOR_BYTES == 64
    return _mm512_cvtps_pd(_mm256_loadu_ps(p));
#elif VECTOR_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps(p));
#else
    return (f64v){p[0], p[1]};
#endif
}

/* Load only the first `count` lanes, from 1 to all of them. The rest are zero. */
PRIMITIVE f64v f64v_load_first(const double *p, int count) {
#if VECTOR_BYTES == 64
    return _mm512_maskz_loadu_pd((1u << count) - 1, p);
#elif VECTOR_BYTES == 32
    return _mm256_maskload_pd(p, _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), (__m256i){0, 1, 2, 3}));
#else
    return (f64v){p[0], count > 1 ? p[1] : 0};
#endif
}

PRIMITIVE f64v f64v_widen_first(const float *p, int count) {
#if VECTOR_BYTES == 64
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << count) - 1, p));
#elif VECTOR_BYTES == 32
    __m128i mask = _mm_cmpgt_epi32(_mm_set1_epi32(count), _mm_setr_epi32(0, 1, 2, 3));
    return _mm256_cvtps_pd(_mm_maskload_ps(p, mask));
#else
    return (f64v){p[0], count > 1 ? p[1] : 0};
#endif
}

PRIMITIVE void f64v_store_first(double *p, f64v a, int count) {
#if VECTOR_BYTES == 64
    _mm512_mask_storeu_pd(p, (1u << count) - 1, a);
#else
    if (count == F64_LANES) f64v_store(p, a);
    else for (int i = 0; i < F64_LANES - 1; i++) if (i < count) p[i] = a[i];
#endif
}

/* Like a load, for values that have only just been written, and so are still in registers. */
PRIMITIVE f64v f64v_of(const double *p) {
#if VECTOR_BYTES == 64
    return (f64v){p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]};
#elif VECTOR_BYTES == 32
    return (f64v){p[0], p[1], p[2], p[3]};
#else
    return (f64v){p[0], p[1]};
#endif
}

PRIMITIVE double f64v_first(f64v a) { return a[0]; }

/* In an order that suits the target: for bounds, never for reported distances. */
PRIMITIVE double f64v_sum(f64v a) {
#if VECTOR_BYTES == 64
    return _mm512_reduce_add_pd(a);
#elif VECTOR_BYTES == 32
    return (a[0] + a[2]) + (a[1] + a[3]);
#else
    return a[0] + a[1];
#endif
}

/* Store the even lanes of a and then of b, and after them the odd lanes. */
PRIMITIVE void f64v_deinterleave(f64v *pair, f64v a, f64v b) {
#if VECTOR_BYTES == 64
    u64v lanes = {0, 2, 4, 6, 8, 10, 12, 14};
    pair[0] = _mm512_permutex2var_pd(a, (__m512i)lanes, b);
    pair[1] = _mm512_permutex2var_pd(a, (__m512i)(lanes + 1), b);
#elif VECTOR_BYTES == 32
    pair[0] = _mm256_permute4x64_pd(_mm256_unpacklo_pd(a, b), 0xD8);
    pair[1] = _mm256_permute4x64_pd(_mm256_unpackhi_pd(a, b), 0xD8);
#else
    pair[0] = (f64v){a[0], b[0]};
    pair[1] = (f64v){a[1], b[1]};
#endif
}

/* One bit for each lane, set unless a is strictly between the two: a NaN sets it. */
PRIMITIVE uint32_t f64v_outside_bits(f64v a, double low, double high) {
#if VECTOR_BYTES == 64
    __mmask8 above = _mm512_cmp_pd_mask(a, f64v_splat(low), _CMP_GT_OQ);
    return _mm512_mask_cmp_pd_mask(above, a, f64v_splat(high), _CMP_LT_OQ) ^ 255;
#else
    u64v outside = ~((u64v)(a > low) & (u64v)(a < high));
#if defined(__x86_64__)
    return FLOATWISE(movemask_pd, )((f64v)outside);
#else
    return (outside[0] & 1) | (outside[1] & 2);
#endif
#endif
}

#endif
