/* The scorer's last step: shrink a tile's rows, write the results, and add up the summary's totals.
 * It is one loop so that the arithmetic runs while the stores drain. */
#ifndef LANES

/* The half-length is (1 - w) length scale. `usual` is NaN in the rows that the totals leave out. */
typedef struct {
    const double *y, *baseline, *odds, *length, *scale, *usual, *s, *v;
    double least_variance;
} ebci_rows;

typedef struct {
    double *estimate, *lower, *upper, *shrinkage;
    double total_shrinkage, total_half, total_usual;
} ebci_output;

#define EBCI_TEMPLATE "output.h"
#include "widths.h"
#define ebci_write(...) EBCI_RUN(ebci_write, __VA_ARGS__)

#else

/* `first` is the tile's place in the output, a multiple of its length. */
EBCI_LOOP(ebci_write)(ptrdiff_t i, ptrdiff_t n, ebci_rows rows, ebci_output *out, ptrdiff_t first) {
    double *to[4] = {out->estimate, out->lower, out->upper, out->shrinkage};
    /* Long outputs start on a cache line. Streaming takes them past the caches, unread. */
    const int stream =
        ((uintptr_t)to[0] | (uintptr_t)to[1] | (uintptr_t)to[2] | (uintptr_t)to[3]) % 64 == 0;
    const double per_least_error = 1 / sqrt(rows.least_variance);
    lanes zero = {0}, sum_w = zero, sum_half = zero, sum_usual = zero;
    for (; i + LANES <= n; i += LANES) {
        lanes y = EBCI_AT(rows.y + i), baseline = EBCI_AT(rows.baseline + i), gap = y - baseline;
        lanes odds = EBCI_AT(rows.odds + i), rest = 1 / (1 + odds), w = odds * rest;
        /* Start from whichever is nearer, so that both limits are exact. */
        lanes centre = EBCI_CHOOSE(odds > 1, y - rest * gap, baseline + w * gap);
        lanes half = EBCI_AT(rows.length + i) * rest * EBCI_AT(rows.scale + i);
        /* Where v was raised to its least value and w is 1, the length is in proportion to s. */
        half = EBCI_CHOOSE((EBCI_AT(rows.v + i) == rows.least_variance) & (odds > 1e40),
                           half * (EBCI_AT(rows.s + i) * per_least_error), half);
        lanes results[4] = {centre, centre - half, centre + half, w};
        EBCI_EACH(j, 4) {
            if (stream) EBCI_STREAM(to[j] + first + i, results[j]);
            else EBCI_AT(to[j] + first + i) = results[j];
        }
        lanes usual = EBCI_AT(rows.usual + i);
        sum_w += EBCI_CHOOSE(usual >= 0, w, zero);
        sum_half += EBCI_CHOOSE(usual >= 0, half, zero);
        sum_usual += EBCI_CHOOSE(usual >= 0, usual, zero);
    }
    out->total_shrinkage += ebci_sum((double *)&sum_w, LANES);
    out->total_half += ebci_sum((double *)&sum_half, LANES);
    out->total_usual += ebci_sum((double *)&sum_usual, LANES);
    return i;
}

#endif
