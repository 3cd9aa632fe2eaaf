/* Threads fill a table without a lock, so a fork cannot leave it locked. */
#ifndef EBCI_TABLES_H
#define EBCI_TABLES_H

#include "vector.h"

/* `fetch` reads a pointer that another thread may `swap` for a new one at any time. */
#ifdef EBCI_EXTENSIONS
#define ebci_fetch(entry) __atomic_load_n(entry, __ATOMIC_ACQUIRE)
#define ebci_swap(entry, value) __atomic_exchange_n(entry, value, __ATOMIC_RELEASE)
#else
#include <intrin.h>
#define ebci_fetch(entry) (*(double *volatile *)(entry))
#define ebci_swap(entry, value) _InterlockedExchangePointer((void *volatile *)(entry), value)
#endif

/* Two polynomials of degree 7 at x. The coefficients alternate between them, lowest power first. */
EBCI_INLINE void ebci_polynomials(const double *c, double x, double *first, double *second) {
    double square = x * x, sums[4];
    for (int j = 0; j < 4; j++)
        sums[j] = c[j] + square * (c[4 + j] + square * (c[8 + j] + square * c[12 + j]));
    *first = sums[0] + x * sums[2];
    *second = sums[1] + x * sums[3];
}

/* The same, to the bit, for n rows whose cells are index[keys[i]]. The loop leaves the memory bus
 * idle, so it also asks for a tile's worth from each of the eight addresses `ahead`, if any. */
EBCI_INLINE void ebci_many_polynomials(double **index, const uint64_t *keys, const double *x,
                                       const double *square, ptrdiff_t n, const char *const *ahead,
                                       double *first, double *second) {
    ptrdiff_t i = 0;
#if defined(__clang__) || __GNUC__ >= 12
    for (; i + 4 <= n; i += 4) {
        ebci_quad row[4];
        if (ahead)
            for (int j = 0; j < 4; j++) ebci_prefetch(ahead[(i & 4) + j] + 8 * i);
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++) {
            const ebci_quad *c = (const ebci_quad *)ebci_fetch(index + keys[i + j]);
            double s = square[i + j];
            row[j] = c[0] + s * (c[1] + s * (c[2] + s * c[3]));
        }
        ebci_quad at = *(const ebci_quad *)(x + i), low, high;
#define EBCI_FINISH(out, a, b)                                                   \
    low = __builtin_shufflevector(row[0], row[1], a, a + 4, b, b + 4);           \
    high = __builtin_shufflevector(row[2], row[3], a, a + 4, b, b + 4);          \
    *(ebci_quad *)(out + i) = __builtin_shufflevector(low, high, 0, 1, 4, 5) +   \
                              at * __builtin_shufflevector(low, high, 2, 3, 6, 7)
        EBCI_FINISH(first, 0, 2);
        EBCI_FINISH(second, 1, 3);
    }
#endif
    for (; i < n; i++) ebci_polynomials(ebci_fetch(index + keys[i]), x[i], first + i, second + i);
}

#endif
