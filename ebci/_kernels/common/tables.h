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

/* Row i lies at x[i] in the cell index[keys[i]]. */
typedef struct {
    ebci_tile x;
    int64_t keys[EBCI_TILE];
    double **index;
    const char *const *ahead; /* EBCI_AHEAD addresses to fetch a tile's worth from, or NULL */
} ebci_places;

/* Two polynomials of degree 7 at x. The coefficients alternate between them, lowest power first. */
EBCI_INLINE void ebci_polynomials(const double *c, double x, double *first, double *second) {
    double square = x * x, fourth = square * square, sums[4];
#pragma GCC unroll 1 /* GCC vectorises this only as a loop */
    for (int j = 0; j < 4; j++)
        sums[j] = (c[j] + fourth * c[8 + j]) + square * (c[4 + j] + fourth * c[12 + j]);
    *first = sums[0] + x * sums[2];
    *second = sums[1] + x * sums[3];
}

/* Both loops below give the same bits, and return the number of rows done. They leave the memory
 * bus idle, so they also fetch what the caller needs next. */
#ifdef EBCI_EXTENSIONS
EBCI_INLINE ptrdiff_t ebci_by_fours(const ebci_places *at, ptrdiff_t n, double *first,
                                    double *second) {
    double **index = at->index;
    const char *const *ahead = at->ahead;
    for (ptrdiff_t i = 0; i + 4 <= n; i += 4) {
        ebci_quad row[4], x = *(const ebci_quad *)(at->x + i), low, high;
        if (ahead && i % 8 == 0) EBCI_EACH(j, EBCI_AHEAD) ebci_prefetch(ahead[j] + 8 * i);
        EBCI_EACH(j, 4) {
            const ebci_quad *c = (const ebci_quad *)ebci_fetch(index + at->keys[i + j]);
            ebci_quad square = at->x[i + j] * (ebci_quad){1, 1, 1, 1};
            square *= square;
            ebci_quad fourth = square * square;
            row[j] = (c[0] + fourth * c[2]) + square * (c[1] + fourth * c[3]);
        }
#define EBCI_FINISH(out, a, b)                               \
    low = EBCI_SHUFFLE(row[0], row[1], a, a + 4, b, b + 4),  \
    high = EBCI_SHUFFLE(row[2], row[3], a, a + 4, b, b + 4), \
    *(ebci_quad *)(out + i) =                                \
        EBCI_SHUFFLE(low, high, 0, 1, 4, 5) + x * EBCI_SHUFFLE(low, high, 2, 3, 6, 7)
        EBCI_FINISH(first, 0, 2), EBCI_FINISH(second, 1, 3);
    }
    return n & ~3;
}
#else
#define ebci_by_fours(at, n, first, second) 0
#endif

#ifdef EBCI_X86
__attribute__((target("avx512f"))) static ptrdiff_t ebci_by_eights(
    const ebci_places *at, ptrdiff_t n, double *first, double *second) {
    double **index = at->index;
    const char *ahead[EBCI_AHEAD];
    EBCI_EACH(j, EBCI_AHEAD) ahead[j] = at->ahead ? at->ahead[j] : (const char *)at;
    for (ptrdiff_t i = 0; i + 8 <= n; i += 8) {
        ebci_octet row[8], two[2], four[2], x = *(const ebci_octet *)(at->x + i), square = x * x;
        EBCI_EACH(j, EBCI_AHEAD) ebci_prefetch(ahead[j] + 8 * i);
        EBCI_EACH(j, 8) {
            const ebci_octet *c = (const ebci_octet *)ebci_fetch(index + at->keys[i + j]);
            row[j] = c[0] + _mm512_permutexvar_pd(_mm512_set1_epi64(j), square * square) * c[1];
        }
        /* Each join halves the terms of a row, and doubles the rows in a vector. */
#define EBCI_ZIP(a, b, j) EBCI_SHUFFLE(a, b, j, j + 8, j + 2, j + 10, j + 4, j + 12, j + 6, j + 14)
#define EBCI_JOIN_TWO(a, b)                                      \
    EBCI_SHUFFLE(row[a], row[b], 0, 1, 2, 3, 8, 9, 10, 11) +     \
        EBCI_SHUFFLE(square, square, a, a, a, a, b, b, b, b) *   \
            EBCI_SHUFFLE(row[a], row[b], 4, 5, 6, 7, 12, 13, 14, 15)
#define EBCI_JOIN_FOUR(j)                                                   \
    two[0] = EBCI_JOIN_TWO(j, j + 2), two[1] = EBCI_JOIN_TWO(j + 4, j + 6), \
    four[j] = EBCI_SHUFFLE(two[0], two[1], 0, 1, 4, 5, 8, 9, 12, 13) +      \
              EBCI_ZIP(x, x, j) * EBCI_SHUFFLE(two[0], two[1], 2, 3, 6, 7, 10, 11, 14, 15)
        EBCI_JOIN_FOUR(0), EBCI_JOIN_FOUR(1);
        *(ebci_octet *)(first + i) = EBCI_ZIP(four[0], four[1], 0);
        *(ebci_octet *)(second + i) = EBCI_ZIP(four[0], four[1], 1);
    }
    return n & ~7;
}
#define ebci_by_vectors(...) \
    (ebci_has_avx512() ? ebci_by_eights(__VA_ARGS__) : ebci_by_fours(__VA_ARGS__))
#else
#define ebci_by_vectors ebci_by_fours
#endif

EBCI_INLINE void ebci_many_polynomials(const ebci_places *at, ptrdiff_t n, double *first,
                                       double *second) {
    for (ptrdiff_t i = ebci_by_vectors(at, n, first, second); i < n; i++)
        ebci_polynomials(ebci_fetch(at->index + at->keys[i]), at->x[i], first + i, second + i);
}

/* The two halves of pair number at[i], for each row. It also reads the pairs on either side. */
EBCI_INLINE void ebci_read_pairs(const double *pairs, const uint64_t *at, ptrdiff_t n,
                                 double *first, double *second) {
    ptrdiff_t i = 0;
#ifdef EBCI_EXTENSIONS
    for (; i + 4 <= n; i += 4) {
        ebci_quad row[4];
        EBCI_EACH(j, 4) row[j] = *(const ebci_quad *)(pairs + 2 * at[i + j] - (j & 2));
        ebci_quad even = EBCI_SHUFFLE(row[0], row[2], 0, 1, 6, 7);
        ebci_quad odd = EBCI_SHUFFLE(row[1], row[3], 0, 1, 6, 7);
        *(ebci_quad *)(first + i) = EBCI_SHUFFLE(even, odd, 0, 4, 2, 6);
        *(ebci_quad *)(second + i) = EBCI_SHUFFLE(even, odd, 1, 5, 3, 7);
    }
#endif
    for (; i < n; i++) first[i] = pairs[2 * at[i]], second[i] = pairs[2 * at[i] + 1];
}

#endif
