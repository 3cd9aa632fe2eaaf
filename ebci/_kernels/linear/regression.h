/* The loops of design.pyx. Each keeps the sums of a few vectors of rows in registers while it goes
 * through the columns. */
#ifndef LANES
#include <stddef.h>

/* One group's numbers. `transform` starts at the line of the first covariate, and may be NULL. */
typedef struct {
    const double *centre, *stretch, *transform, *precision;
    ptrdiff_t covariates, intercept;
    double *design;
} ebci_regression;

#define EBCI_TEMPLATE "regression.h"
#define EBCI_VECTORS (LANES > 1 ? 4 : 1)
#define EBCI_ROWS(r) EBCI_EACH(r, EBCI_VECTORS)
#define EBCI_DESIGN(column) EBCI_AT(m.design + (column) * EBCI_TILE + i + r * LANES)
#include "widths.h"
#define ebci_standardise(...) EBCI_RUN(ebci_standardise, __VA_ARGS__)
#define ebci_orthogonalise(...) EBCI_RUN(ebci_orthogonalise, __VA_ARGS__)

#else

/* Fills the design from the covariates x. `out` gets the standardised y less its fit or, with no y,
 * the fit in the units of y. */
EBCI_LOOP(ebci_standardise)(ptrdiff_t i, ptrdiff_t n, ebci_regression m, const double *const *x,
                            const double *y, double *out) {
    const ptrdiff_t p = m.covariates;
    const double *factors = m.transform ? m.transform + p * (m.intercept + p + 1) : NULL;
    const double scale = 1 / m.stretch[p];
    for (; i + EBCI_VECTORS * LANES <= n; i += EBCI_VECTORS * LANES) {
        lanes sum[EBCI_VECTORS], zero = {0};
        EBCI_ROWS(r) sum[r] = zero + (factors && m.intercept ? factors[0] : 0);
        for (ptrdiff_t j = 0; j < p; j++) {
            const double centre = m.centre[j], stretch = m.stretch[j], *from = x[j] + i;
            const double factor = factors ? factors[m.intercept + j] : 0;
            EBCI_ROWS(r) {
                lanes value = (EBCI_AT(from + r * LANES) - centre) * stretch;
                EBCI_DESIGN(j) = value;
                sum[r] += factor * value;
            }
        }
        EBCI_ROWS(r) EBCI_AT(out + i + r * LANES) =
            y ? (EBCI_AT(y + i + r * LANES) - m.centre[p]) * m.stretch[p] + sum[r]
              : m.centre[p] - sum[r] * scale;
    }
    return i;
}

/* Makes the design's columns orthogonal, the last first as it needs the others as they were. `q`,
 * if any, gets the leverage times `inflation`. On the way it fetches `spans` addresses `ahead`. */
EBCI_LOOP(ebci_orthogonalise)(ptrdiff_t i, ptrdiff_t n, ebci_regression m, double inflation,
                              double *q, const char *const *ahead, ptrdiff_t spans) {
    const ptrdiff_t side = m.intercept + m.covariates + 1;
    for (; i + EBCI_VECTORS * LANES <= n; i += EBCI_VECTORS * LANES) {
        lanes z[2][EBCI_VECTORS], squares[EBCI_VECTORS], zero = {0};
        EBCI_ROWS(r) squares[r] = zero + (q && m.intercept ? m.precision[0] : 0);
        /* Two columns share each load. An odd first column is paired with itself. */
        for (ptrdiff_t last = m.covariates - 1; last >= 0; last -= 2) {
            const ptrdiff_t j[2] = {last, last ? last - 1 : 0};
            const double *factors[2];
            EBCI_EACH(k, 2) {
                factors[k] = m.transform + j[k] * side + m.intercept;
                EBCI_ROWS(r) z[k][r] = EBCI_DESIGN(j[k]) + (m.intercept ? factors[k][-1] : 0);
                if (j[k] < spans) EBCI_ROWS(r) ebci_prefetch(ahead[j[k]] + 8 * (i + r * LANES));
            }
            for (ptrdiff_t c = 0; c < j[1]; c++) EBCI_ROWS(r) {
                lanes x = *(volatile lanes *)&EBCI_DESIGN(c); /* or GCC loads it twice */
                EBCI_EACH(k, 2) z[k][r] += factors[k][c] * x;
            }
            if (last) EBCI_ROWS(r) z[0][r] += factors[0][j[1]] * EBCI_DESIGN(j[1]);
            EBCI_EACH(k, 2) if (k == 0 || last) {
                const double precision = q ? m.precision[m.intercept + j[k]] : 0;
                EBCI_ROWS(r) squares[r] += precision * (z[k][r] * z[k][r]);
                EBCI_ROWS(r) EBCI_DESIGN(j[k]) = z[k][r];
            }
        }
        if (q) EBCI_ROWS(r) EBCI_AT(q + i + r * LANES) = inflation * squares[r];
    }
    return i;
}

#endif
