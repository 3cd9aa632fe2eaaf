/* The loop of `band_sums` that compilers do not vectorise. */
#include "vector.h"

/* Adds each row's four powers times r^0 to r^4, and times any tail, to the sums at its band. That
 * leaves the memory bus idle, so it also fetches a tile's worth from four addresses `ahead`. */
EBCI_INLINE void ebci_scatter(const double *powers, const double *r, const double *tail,
                              const uint64_t *band, ptrdiff_t n, const char *const *ahead,
                              double *sums) {
#ifdef EBCI_EXTENSIONS
    typedef ebci_quad lanes;
#else
    typedef double lanes;
#endif
    const int parts = 4 * sizeof(double) / sizeof(lanes);
    for (ptrdiff_t i = 0; i < n; i++) EBCI_EACH(k, parts) {
        lanes term = ((const lanes *)powers)[parts * i + k], *into = (lanes *)(sums + band[i]) + k;
        const double ratio = r[i];
        if (i % 2 == 0) ebci_prefetch(ahead[i / 2 % 4] + i / 8 * 64);
        if (tail) into[5 * parts] += term * tail[i];
        EBCI_EACH(j, 5) into[j * parts] += term, term *= ratio;
    }
}
