/* Threads fill a table without a lock, so a fork cannot leave it locked. */
#ifndef EBCI_TABLES_H
#define EBCI_TABLES_H

#include "vector.h"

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
    double square = x * x;
#ifdef __GNUC__
    typedef double pair __attribute__((vector_size(16)));
    const ebci_quad *part = (const ebci_quad *)c;
    ebci_quad sums = part[0] + square * (part[1] + square * part[2]);
    pair both = (pair){sums[0], sums[1]} + x * (pair){sums[2], sums[3]};
#else
    double sums[4], both[2];
    for (int j = 0; j < 4; j++) sums[j] = c[j] + square * (c[4 + j] + square * c[8 + j]);
    for (int j = 0; j < 2; j++) both[j] = sums[j] + x * sums[2 + j];
#endif
    *first = both[0];
    *second = both[1];
}

#endif
