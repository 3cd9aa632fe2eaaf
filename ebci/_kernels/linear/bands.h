/* The loop of `band_sums` that compilers do not vectorise. */
#include "vector.h"

#ifdef EBCI_EXTENSIONS
typedef ebci_quad ebci_part;
#else
typedef double ebci_part;
#endif

/* Adds each row's four powers times r^0 to r^4, and times any tail, to the sums at its band. That
 * leaves the memory bus idle, so it also fetches a tile's worth from four addresses `ahead`. */
EBCI_INLINE void ebci_scatter(const double *powers, const double *r, const double *tail,
                              const uint64_t *band, ptrdiff_t n, const char *const *ahead,
                              double *sums) {
    const int parts = 4 * sizeof(double) / sizeof(ebci_part);
    for (ptrdiff_t first = 0; first < n; first += 8) {
        EBCI_EACH(j, 4) ebci_prefetch(ahead[j] + 8 * first);
        EBCI_EACH(row, 8) EBCI_EACH(k, parts) if (first + row < n) {
            const ptrdiff_t i = first + row;
            const double ratio = r[i];
            ebci_part term = ((const ebci_part *)powers)[parts * i + k];
            ebci_part *into = (ebci_part *)(sums + band[i]) + k;
            if (tail) into[5 * parts] += term * tail[i];
            EBCI_EACH(j, 5) into[j * parts] += term, term *= ratio;
        }
    }
}
