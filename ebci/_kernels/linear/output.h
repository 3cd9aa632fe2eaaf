/* The scorer's last step: shrink a tile's rows, write the results, and add up the summary's totals.
 * It is one loop so that the arithmetic runs while the stores drain. */
#ifndef EBCI_OUTPUT_H
#define EBCI_OUTPUT_H

#include "vector.h"

/* The half-length is (1 - w) length scale. `usual` is NaN in the rows that the totals leave out. */
typedef struct {
    const double *y, *baseline, *odds, *length, *scale, *usual;
} ebci_rows;

typedef struct {
    double *estimate, *lower, *upper, *shrinkage;
    double total_shrinkage, total_half, total_usual;
} ebci_output;

/* Does the rows from i on, as many at a time as `type` holds. The estimate starts from whichever of
 * y and the baseline is nearer, so that both limits are exact. */
#define EBCI_WRITE(type, pick, store)                                                           \
    const int width = sizeof(type) / sizeof(double);                                            \
    const ebci_output to = *out;                                                                \
    type zero = {0}, sum_w = zero, sum_half = zero, sum_usual = zero;                           \
    for (; i + width <= n; i += width) {                                                        \
        type y = *(type *)(rows.y + i), baseline = *(type *)(rows.baseline + i);                \
        type odds = *(type *)(rows.odds + i), usual = *(type *)(rows.usual + i);                \
        type rest = 1 / (1 + odds), w = odds * rest, gap = y - baseline;                        \
        type centre = pick(odds > 1, y - rest * gap, baseline + w * gap);                       \
        type half = *(type *)(rows.length + i) * rest * *(type *)(rows.scale + i);              \
        store(to.estimate + first + i, centre), store(to.lower + first + i, centre - half);     \
        store(to.shrinkage + first + i, w), store(to.upper + first + i, centre + half);         \
        sum_w += pick(usual >= 0, w, zero), sum_half += pick(usual >= 0, half, zero);           \
        sum_usual += pick(usual >= 0, usual, zero);                                             \
    }                                                                                           \
    out->total_shrinkage += ebci_sum((double *)&sum_w, width);                                  \
    out->total_half += ebci_sum((double *)&sum_half, width);                                    \
    out->total_usual += ebci_sum((double *)&sum_usual, width)

/* Long outputs start on a cache line. Streaming stores take those past the caches, and need not
 * first read the lines that they overwrite. */
#ifdef EBCI_X86
#define ebci_finish_writing() _mm_sfence()
#define EBCI_STORE_8(address, x) (stream ? _mm512_stream_pd(address, x) : _mm512_storeu_pd(address, x))
#define EBCI_STORE_4(address, x) (stream ? _mm256_stream_pd(address, x) : _mm256_storeu_pd(address, x))
#define EBCI_WRITER(name, instructions, type, store)                                            \
    __attribute__((target(instructions))) static ptrdiff_t name(                                \
        ebci_rows rows, ptrdiff_t i, ptrdiff_t n, ebci_output *out, ptrdiff_t first) {          \
        const int stream = ((uintptr_t)out->estimate | (uintptr_t)out->lower |                  \
                            (uintptr_t)out->upper | (uintptr_t)out->shrinkage) % 64 == 0;       \
        EBCI_WRITE(type, EBCI_PICK, store);                                                     \
        return i;                                                                               \
    }
EBCI_WRITER(ebci_write_octets, "avx512f", ebci_octet, EBCI_STORE_8)
EBCI_WRITER(ebci_write_quads, "avx2", ebci_quad, EBCI_STORE_4)
#else
#define ebci_finish_writing() ((void)0)
#endif

#define EBCI_PICK_ONE(condition, a, b) ((condition) ? (a) : (b))
#define EBCI_STORE_ONE(address, x) (*(address) = (x))

/* Writes n rows at `first`, a multiple of the tile's length. */
static void ebci_write(ebci_rows rows, ptrdiff_t n, ebci_output *out, ptrdiff_t first) {
    ptrdiff_t i = 0;
#ifdef EBCI_X86
    if (ebci_has_avx512()) i = ebci_write_octets(rows, i, n, out, first);
    else if (__builtin_cpu_supports("avx2")) i = ebci_write_quads(rows, i, n, out, first);
#endif
    EBCI_WRITE(double, EBCI_PICK_ONE, EBCI_STORE_ONE);
}

#endif
