/* Threads fill a table without a lock, so a fork cannot leave it locked. */
#ifndef EBCI_TABLES_H
#define EBCI_TABLES_H

#include "vector.h"

/* A table has this many cells, half of them below 1. A float's bits above `shift` name its cell. */
#define EBCI_KEYS 16384
static inline uint64_t ebci_lowest_key(int shift) {
    return (ebci_bits(1.0) >> shift) - EBCI_KEYS / 2;
}

#ifdef _MSC_VER
#include <intrin.h>
#define ebci_claim(counter, n) ((uint32_t)_InterlockedExchangeAdd((long *)(counter), (long)(n)))
#define ebci_publish(entry, value) ((void)_InterlockedExchange((long *)(entry), (long)(value)))
#else
#define ebci_claim(counter, n) __atomic_fetch_add(counter, n, __ATOMIC_RELAXED)
#define ebci_publish(entry, value) __atomic_store_n(entry, value, __ATOMIC_RELEASE)
#endif

/* Two quintics at x. The coefficients alternate between them, lowest power first. */
static inline void ebci_quintics(const double *c, double x, double *first, double *second) {
    double square = x * x, sums[4];
    for (int j = 0; j < 4; j++) sums[j] = c[j] + square * (c[4 + j] + square * c[8 + j]);
    *first = sums[0] + x * sums[2];
    *second = sums[1] + x * sums[3];
}

/* The same, to the bit, for n rows whose cells start at slots + index[keys[i]]. The loop leaves
 * the memory bus idle, so it also fetches a tile's worth from each of the eight addresses ahead. */
static inline void ebci_many_quintics(const double *slots, const uint32_t *index,
                                      const uint64_t *keys, const double *x, const double *square,
                                      ptrdiff_t n, const char *const *ahead, double *first,
                                      double *second) {
    ptrdiff_t i = 0;
#if defined(__clang__) || __GNUC__ >= 12
    for (; i + 4 <= n; i += 4) {
        ebci_quad row[4];
        if (ahead)
            for (int j = 0; j < 4; j++) __builtin_prefetch(ahead[(i & 4) + j] + 8 * i);
        for (int j = 0; j < 4; j++) {
            const ebci_quad *c = (const ebci_quad *)(slots + index[keys[i + j]]);
            row[j] = c[0] + square[i + j] * (c[1] + square[i + j] * c[2]);
        }
        ebci_quad at = *(const ebci_quad *)(x + i);
#define EBCI_FINISH(out, a, b)                                                 \
    do {                                                                       \
        ebci_quad low = __builtin_shufflevector(row[0], row[1], a, a + 4, b, b + 4);  \
        ebci_quad high = __builtin_shufflevector(row[2], row[3], a, a + 4, b, b + 4); \
        *(ebci_quad *)(out + i) = __builtin_shufflevector(low, high, 0, 1, 4, 5) +    \
                                  at * __builtin_shufflevector(low, high, 2, 3, 6, 7); \
    } while (0)
        EBCI_FINISH(first, 0, 2);
        EBCI_FINISH(second, 1, 3);
    }
#endif
    for (; i < n; i++) ebci_quintics(slots + index[keys[i]], x[i], first + i, second + i);
}

#endif
