/* The scorer's last step: shrink a tile's rows, write the results, and add up the summary's totals.
 * It is one loop so that the arithmetic runs while the stores drain. */
#ifndef LANES
#include "vector.h"

/* The half-length is (1 - w) length scale. `usual` is NaN in the rows that the totals leave out.
 * The totals of w, of the half-length and of `usual` are kept lane by lane. */
typedef struct {
    ebci_tile baseline, odds, length, scale;
    double totals[3][8], *results[4];
} ebci_output;

#define EBCI_TEMPLATE "output.h"
#include "widths.h"
#define ebci_write(...) EBCI_RUN(ebci_write, __VA_ARGS__)

#else

/* `first` is the tile's place in the results, a multiple of its length. */
EBCI_LOOP(ebci_write)(ptrdiff_t i, ptrdiff_t n, const double *ys, const double *usuals,
                      ebci_output *out, ptrdiff_t first) {
    double *to[4];
    uintptr_t addresses = 0;
    lanes zero = {0}, totals[3];
    EBCI_EACH(j, 4) to[j] = out->results[j] + first, addresses |= (uintptr_t)to[j];
    EBCI_EACH(j, 3) totals[j] = EBCI_AT(out->totals[j]);
    for (; i + LANES <= n; i += LANES) {
        lanes y = EBCI_AT(ys + i), baseline = EBCI_AT(out->baseline + i), gap = y - baseline;
        lanes odds = EBCI_AT(out->odds + i), rest = 1 / (1 + odds), w = odds * rest;
        /* Start from whichever is nearer, so that both limits are exact. */
        lanes centre = EBCI_CHOOSE(odds > 1, y - rest * gap, baseline + w * gap);
        lanes half = EBCI_AT(out->length + i) * rest * EBCI_AT(out->scale + i);
        lanes results[4] = {centre, centre - half, centre + half, w};
        /* Long results start on a cache line. Streaming takes them past the caches, unread. */
        if (addresses % 64 == 0) EBCI_EACH(j, 4) EBCI_STREAM(to[j] + i, results[j]);
        else EBCI_EACH(j, 4) EBCI_AT(to[j] + i) = results[j];
        lanes usual = EBCI_AT(usuals + i), terms[3] = {w, half, usual};
        EBCI_EACH(j, 3) totals[j] += EBCI_CHOOSE(usual >= 0, terms[j], zero);
    }
    EBCI_EACH(j, 3) EBCI_AT(out->totals[j]) = totals[j];
    return i;
}

#endif
