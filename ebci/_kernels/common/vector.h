/* Branch-free arithmetic that compilers vectorise, and the run-time choice of instructions.
 * Nothing here fuses or reorders operations, so every processor gives the same bits. */
#ifndef EBCI_VECTOR_H
#define EBCI_VECTOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define EBCI_TILE 192 /* rows; not a power of two, so that tiles do not share sets of the cache */
#define EBCI_AHEAD 4  /* streams of memory that one look-up in a table fetches on its way */

/* Clang for Windows has GCC's extensions, but does not define __GNUC__. */
#if defined(__GNUC__) || defined(__clang__)
#define EBCI_EXTENSIONS
#define EBCI_INLINE static inline __attribute__((always_inline))
#define EBCI_EACH(j, count) _Pragma("GCC unroll 16") for (int j = 0; j < count; j++)
/* A loop that is unrolled only once it has been vectorised. */
#define EBCI_ACROSS(j, count) _Pragma("GCC unroll 8") for (int j = 0; j < count; j++)
#define ebci_prefetch(address) __builtin_prefetch(address)
typedef double ebci_tile[EBCI_TILE] __attribute__((aligned(64)));
typedef double ebci_quad __attribute__((vector_size(32), aligned(8), may_alias));
typedef double ebci_octet __attribute__((vector_size(64), aligned(8), may_alias));
#else
#define EBCI_INLINE static inline
#define EBCI_EACH(j, count) for (int j = 0; j < count; j++)
#define EBCI_ACROSS EBCI_EACH
#define ebci_prefetch(address) ((void)(address))
typedef double ebci_tile[EBCI_TILE];
#endif

#define EBCI_PICK(mask, x, y) \
    ((__typeof__(x))(((mask) & (__typeof__(mask))(x)) | (~(mask) & (__typeof__(mask))(y))))
#ifdef __clang__
#define EBCI_SHUFFLE __builtin_shufflevector
#else
#define EBCI_SHUFFLE(a, b, ...) \
    __builtin_shuffle(a, b, (int64_t __attribute__((vector_size(sizeof(a))))){__VA_ARGS__})
#endif

/* EBCI_WIDE compiles a function for each instruction set, and picks by processor at load time.
 * -DEBCI_PLAIN builds only the path that older processors and other systems take. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(EBCI_PLAIN)
#include <immintrin.h>
#define EBCI_X86
#define ebci_has_avx512() __builtin_cpu_supports("avx512f")
#define ebci_end_streaming() _mm_sfence()
#if defined(__clang__) && __clang_major__ < 19
#define EBCI_WIDE /* Clang 14 compiles to nothing a clone that is called above its definition. */
#elif defined(__clang__)
#define EBCI_WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define EBCI_WIDE __attribute__((target_clones("avx512f", "avx2", "default"), flatten))
#endif
#else
#define EBCI_WIDE
#define ebci_end_streaming() ((void)0)
#endif
#define EBCI_WIDE_VOID EBCI_WIDE void
#ifdef __clang__ /* It cannot flatten a clone, and a loop vectorises only with its calls inlined. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif

/* A column of doubles or of floats, with any stride and alignment. */
typedef struct {
    const char *data;
    ptrdiff_t stride;
    int single;
} ebci_column;

EBCI_INLINE double ebci_value(ebci_column column, ptrdiff_t row) {
    float narrow;
    double value;
    if (column.single) return memcpy(&narrow, column.data + row * column.stride, 4), narrow;
    return memcpy(&value, column.data + row * column.stride, 8), value;
}

/* Copies `count` adjacent columns of a row-major matrix to consecutive tiles, in squares of four.
 * Returns how many of the n rows it did. Spare lanes read into the next row, so it leaves one, and
 * they overwrite up to three more tiles. */
EBCI_INLINE ptrdiff_t ebci_transpose(ebci_column column, ptrdiff_t count, ptrdiff_t first,
                                     ptrdiff_t n, double *out) {
    ptrdiff_t i = 0;
#ifdef EBCI_EXTENSIONS
    typedef double doubles __attribute__((vector_size(32), aligned(1), may_alias));
    typedef float floats __attribute__((vector_size(16), aligned(1), may_alias));
    if (count == 1 || column.stride < count * (column.single ? 4 : 8)) return 0;
    for (; i + 4 + (count % 4 != 0) <= n; i += 4)
        for (ptrdiff_t c = 0; c < count; c += 4) {
            ebci_quad r[4], pairs[4];
            EBCI_EACH(j, 4) {
                const char *row = column.data + (first + i + j) * column.stride;
                if (!column.single) r[j] = *(const doubles *)(row + 8 * c);
                else r[j] = __builtin_convertvector(*(const floats *)(row + 4 * c), ebci_quad);
            }
            EBCI_EACH(j, 2) {
                pairs[j] = EBCI_SHUFFLE(r[j], r[j + 2], 0, 1, 4, 5);
                pairs[j + 2] = EBCI_SHUFFLE(r[j], r[j + 2], 2, 3, 6, 7);
            }
            EBCI_EACH(j, 4)
                *(ebci_quad *)(out + (c + j) * EBCI_TILE + i) =
                    j % 2 ? EBCI_SHUFFLE(pairs[j & 2], pairs[j | 1], 1, 5, 3, 7)
                          : EBCI_SHUFFLE(pairs[j & 2], pairs[j | 1], 0, 4, 2, 6);
        }
#endif
    return i;
}

EBCI_INLINE uint64_t ebci_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

EBCI_INLINE double ebci_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Both return b when either argument is NaN, as the processor's own instructions do. */
EBCI_INLINE double ebci_min(double a, double b) { return a < b ? a : b; }
EBCI_INLINE double ebci_max(double a, double b) { return a > b ? a : b; }

#define EBCI_LN2_HIGH 0.693147180369123816490
#define EBCI_LN2_LOW 1.90821492927058770002e-10

/* exp(x) for x clamped to [-708, 709], within 2 ulp: 2^k times a Taylor series on |r| <= ln2/2. */
EBCI_INLINE double ebci_exp(double x) {
    const double rounder = 6755399441055744.0; /* 1.5 * 2^52 */
    double clamped = ebci_min(709.0, ebci_max(-708.0, x));
    double shifted = clamped * 1.4426950408889634 + rounder, k = shifted - rounder;
    double r = clamped - k * EBCI_LN2_HIGH - k * EBCI_LN2_LOW, r2 = r * r, r4 = r2 * r2;
    double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600);
    double series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * ebci_from_bits((ebci_bits(shifted) + 1023) << 52);
}

/* log(x) for positive normal x, within 2 ulp: k ln2 + 2 atanh(s), with |s| <= 0.172. */
EBCI_INLINE double ebci_log(double x) {
    const uint64_t root_half = 0x3fe6a09e667f3bcdULL, one = 0x3ff0000000000000ULL;
    uint64_t moved = ebci_bits(x) + (one - root_half);
    double k = ebci_from_bits((moved >> 52) | 0x4330000000000000ULL) - (4503599627370496.0 + 1023);
    double f = ebci_from_bits((moved & 0x000fffffffffffffULL) + root_half) - 1.0;
    double s = f / (2.0 + f), z = s * s, z2 = z * z, z4 = z2 * z2;
    double low = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9));
    double high = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17));
    double tail = z * (low + z4 * (high + z4 * (2.0 / 19)));
    return k * EBCI_LN2_HIGH + (f - (s * (f - tail) - k * EBCI_LN2_LOW));
}

/* A reduction keeps 16 running values, which vectorises and fixes its order. */
#define EBCI_REDUCE(start, join, term)                                            \
    double running[16];                                                           \
    ptrdiff_t i = 0;                                                              \
    EBCI_EACH(j, 16) running[j] = start;                                          \
    for (; i + 16 <= n; i += 16)                                                  \
        EBCI_ACROSS(j, 16) running[j] = join(term(i + j), running[j]);            \
    EBCI_ACROSS(j, 8) running[j] = join(running[j], running[j + 8]);              \
    EBCI_ACROSS(j, 4) running[j] = join(running[j], running[j + 4]);              \
    double all = join(join(running[0], running[2]), join(running[1], running[3])); \
    for (; i < n; i++) all = join(term(i), all);                                  \
    return all
#define EBCI_A(i) a[i]
#define EBCI_A_TIMES_B(i) (a[i] * b[i])
#define EBCI_ADD(x, y) ((x) + (y))
#define EBCI_MULTIPLY(x, y) ((x) * (y))

EBCI_INLINE double ebci_sum(const double *a, ptrdiff_t n) { EBCI_REDUCE(0.0, EBCI_ADD, EBCI_A); }
EBCI_INLINE double ebci_dot(const double *a, const double *b, ptrdiff_t n) {
    EBCI_REDUCE(0.0, EBCI_ADD, EBCI_A_TIMES_B);
}

/* These two pass over NaN. */
EBCI_INLINE double ebci_least(const double *a, ptrdiff_t n) {
    EBCI_REDUCE(INFINITY, ebci_min, EBCI_A);
}
EBCI_INLINE double ebci_greatest(const double *a, ptrdiff_t n) {
    EBCI_REDUCE(-INFINITY, ebci_max, EBCI_A);
}

#ifdef EBCI_X86
/* The first n rows of ebci_find_nans, for a multiple of 16, with no branch to mispredict. */
__attribute__((target("avx512f"))) static inline ptrdiff_t ebci_compress_nans(
    const double *a, ptrdiff_t n, int32_t *positions) {
    const __m512i rows = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    ptrdiff_t count = 0;
    for (int i = 0; i < n; i += 16) {
        __m512d low = _mm512_loadu_pd(a + i), high = _mm512_loadu_pd(a + i + 8);
        __mmask16 found = _mm512_kunpackb(_mm512_cmpunord_pd_mask(high, high),
                                          _mm512_cmpunord_pd_mask(low, low));
        __m512i listed = _mm512_maskz_compress_epi32(found, rows);
        _mm512_storeu_si512(positions + count, _mm512_add_epi32(listed, _mm512_set1_epi32(i)));
        count += __builtin_popcount(found);
    }
    return count;
}
#endif

/* Lists the positions of the NaNs among a tile's n values, and returns their number. */
EBCI_INLINE ptrdiff_t ebci_find_nans(const double *a, ptrdiff_t n, int32_t *positions) {
    ptrdiff_t count = 0, i = 0;
#ifdef EBCI_X86
    if (ebci_has_avx512()) i = n & ~15, count = ebci_compress_nans(a, i, positions);
#endif
#ifdef EBCI_EXTENSIONS
    for (; i + 64 <= n; i += 64) {
        typedef uint64_t flags __attribute__((vector_size(32)));
        flags found = {0}, place = {1, 2, 4, 8};
        EBCI_EACH(j, 16) {
            ebci_quad x = *(const ebci_quad *)(a + i + 4 * j);
            found |= (flags)(x != x) & (place << 4 * j);
        }
        for (uint64_t left = found[0] | found[1] | found[2] | found[3]; left; left &= left - 1)
            positions[count++] = (int32_t)i + __builtin_ctzll(left);
    }
#endif
    for (; i < n; i++)
        if (a[i] != a[i]) positions[count++] = (int32_t)i;
    return count;
}

EBCI_INLINE double ebci_product(const double *a, ptrdiff_t n) {
    EBCI_REDUCE(1.0, EBCI_MULTIPLY, EBCI_A);
}

/* The sum of the logarithms of a tile of positive numbers, for the price of one. */
EBCI_INLINE double ebci_sum_logs(const double *a, ptrdiff_t n) {
    ebci_tile mantissas;
    int64_t exponents = -1023 * (int64_t)n;
    for (ptrdiff_t i = 0; i < n; i++) {
        uint64_t bits = ebci_bits(a[i]);
        exponents += (int64_t)(bits >> 52);
        mantissas[i] = ebci_from_bits((bits & 0x000fffffffffffffULL) | 0x3ff0000000000000ULL);
    }
    return (double)exponents * 0.6931471805599453 + ebci_log(ebci_product(mantissas, n));
}

#endif
