/* Branch-free arithmetic that compilers vectorise, and the run-time choice of instructions.
 * Nothing here fuses or reorders operations, so every processor gives the same bits. */
#ifndef EBCI_VECTOR_H
#define EBCI_VECTOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Compiles a function twice and picks by processor at load time. -DEBCI_PLAIN builds only the
 * path that older processors and other compilers take. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(EBCI_PLAIN)
#define EBCI_WIDE __attribute__((target_clones("avx2", "default"), flatten))
#else
#define EBCI_WIDE
#endif
#define EBCI_WIDE_VOID EBCI_WIDE void

#ifndef EBCI_TILE
#define EBCI_TILE 256
#endif
#ifdef __GNUC__
typedef double ebci_tile[EBCI_TILE] __attribute__((aligned(64)));
typedef double ebci_quad __attribute__((vector_size(32), aligned(8), may_alias));
#else
typedef double ebci_tile[EBCI_TILE];
#endif

static inline uint64_t ebci_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline double ebci_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Both return b when either argument is NaN, as the processor's own instructions do. */
static inline double ebci_min(double a, double b) { return a < b ? a : b; }
static inline double ebci_max(double a, double b) { return a > b ? a : b; }

#define EBCI_LN2_HIGH 0.693147180369123816490
#define EBCI_LN2_LOW 1.90821492927058770002e-10

/* exp(x) for x clamped to [-708, 709], within 2 ulp: 2^k times a Taylor series on |r| <= ln2/2. */
static inline double ebci_exp(double x) {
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
static inline double ebci_log(double x) {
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

/* Sums keep sixteen running totals, which fixes their order and lets them use vectors. */
#define EBCI_LANES 16
#define EBCI_REDUCE(start, combine, term)                                             \
    double lane[EBCI_LANES], total = start;                                           \
    ptrdiff_t whole = n - n % EBCI_LANES, i;                                          \
    for (int j = 0; j < EBCI_LANES; j++) lane[j] = start;                             \
    for (ptrdiff_t first = 0; first < whole; first += EBCI_LANES)                     \
        for (int j = 0; j < EBCI_LANES; j++) {                                        \
            i = first + j;                                                            \
            lane[j] = combine(term, lane[j]);                                         \
        }                                                                             \
    for (i = whole; i < n; i++) total = combine(term, total);                         \
    for (int j = 0; j < 4; j++)                                                       \
        lane[j] = combine(combine(lane[j], lane[j + 4]), combine(lane[j + 8], lane[j + 12])); \
    return combine(combine(combine(lane[0], lane[2]), combine(lane[1], lane[3])), total)

static inline double ebci_add(double a, double b) { return a + b; }
static inline double ebci_sum(const double *a, ptrdiff_t n) { EBCI_REDUCE(0.0, ebci_add, a[i]); }
static inline double ebci_dot(const double *a, const double *b, ptrdiff_t n) {
    EBCI_REDUCE(0.0, ebci_add, a[i] * b[i]);
}

/* into[0:4] += factor * x[0:4] */
static inline void ebci_add_scaled4(const double *x, double factor, double *into) {
#ifdef __GNUC__
    *(ebci_quad *)into += factor * *(const ebci_quad *)x;
#else
    for (int j = 0; j < 4; j++) into[j] += factor * x[j];
#endif
}

/* These two pass over NaN. */
static inline double ebci_least(const double *a, ptrdiff_t n) {
    EBCI_REDUCE(INFINITY, ebci_min, a[i]);
}
static inline double ebci_greatest(const double *a, ptrdiff_t n) {
    EBCI_REDUCE(-INFINITY, ebci_max, a[i]);
}

static inline double ebci_multiply(double a, double b) { return a * b; }
static inline double ebci_mantissa_product(const double *a, ptrdiff_t n) {
    EBCI_REDUCE(1.0, ebci_multiply,
                ebci_from_bits((ebci_bits(a[i]) & 0x000fffffffffffffULL) | 0x3ff0000000000000ULL));
}

/* The sum of the logarithms of at most 1,000 positive numbers, for the price of one. */
static inline double ebci_sum_logs(const double *a, ptrdiff_t n) {
    int64_t exponents = -1023 * (int64_t)n;
    for (ptrdiff_t i = 0; i < n; i++) exponents += (int64_t)(ebci_bits(a[i]) >> 52);
    return (double)exponents * 0.6931471805599453 + ebci_log(ebci_mantissa_product(a, n));
}

#endif
