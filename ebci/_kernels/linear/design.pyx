"""The regression's arithmetic on a tile: residuals, baselines and leverage.

`residuals` or `baselines` comes first, and leaves the standardised covariates in `tiles.design`
for `orthogonalise` or `leverages`. A tile of mixed groups goes row by row, to the same bits.
"""

from libc.string cimport memset

from ebci._kernels.common.tiles cimport X, Y, Address


cdef extern from "regression.h" nogil:
    ctypedef struct Regression "ebci_regression":
        Input centre, stretch, transform, precision
        Py_ssize_t covariates, intercept
        double* design

    void standardise_all "ebci_standardise"(
        Py_ssize_t n, Regression m, const Input* x, Input y, double* out)
    void standardise_from "ebci_standardise_1"(
        Py_ssize_t i, Py_ssize_t n, Regression m, const Input* x, Input y, double* out)
    void orthogonalise_all "ebci_orthogonalise"(
        Py_ssize_t n, Regression m, double inflation, double* q, const Address* ahead,
        Py_ssize_t spans)
    void orthogonalise_from "ebci_orthogonalise_1"(
        Py_ssize_t i, Py_ssize_t n, Regression m, double inflation, double* q,
        const Address* ahead, Py_ssize_t spans)


cdef inline Regression regression(Prepared model, Tiles tiles, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t p = model.covariates, k = model.coefficients
    cdef Regression m = Regression(model.centre + group * (p + 1), model.stretch + group * (p + 1),
                                   NULL, NULL, p, model.intercept, tiles.design)
    if model.transform != NULL:
        m.transform = model.transform + (group * (k + 1) + model.intercept) * (k + 1)
    if model.precision != NULL:
        m.precision = model.precision + group * k
    return m


cdef void standardise(Prepared model, Tiles tiles, Input y, double* out) noexcept nogil:
    cdef Py_ssize_t i
    if tiles.only >= 0:
        standardise_all(tiles.size, regression(model, tiles, tiles.only), tiles.values + X, y, out)
        return
    for i in range(tiles.size):
        standardise_from(i, i + 1, regression(model, tiles, tiles.group[i]), tiles.values + X, y,
                         out)


cdef Input residuals(Prepared model, Tiles tiles) noexcept nogil:
    cdef double* out = column(model, tiles, model.coefficients)
    standardise(model, tiles, tiles.values[Y], out)
    return out


cdef void baselines(Prepared model, Tiles tiles, double* out) noexcept nogil:
    """x'delta, in the units of y."""
    standardise(model, tiles, NULL, out)


cdef void orthogonalise(Prepared model, Tiles tiles) noexcept nogil:
    if model.transform != NULL:
        leverages(model, tiles, NULL, NULL, NULL)


cdef void leverages(Prepared model, Tiles tiles, Input inflation, double* out,
                    double* outside) noexcept nogil:
    """x'(X'UX)^-1 x times any `inflation`, and the squared distance of x from the fitted span."""
    cdef Py_ssize_t i, j, g = tiles.only, n = tiles.size, spans = 2 * model.covariates // 3
    cdef const Address* ahead
    cdef Input z
    if g >= 0:
        ahead = tiles.delegate(&spans)
        orthogonalise_all(n, regression(model, tiles, g), 1 if inflation == NULL else inflation[g],
                          out, ahead, spans)
    for i in range(0 if g >= 0 else n):
        j = tiles.group[i]
        orthogonalise_from(i, i + 1, regression(model, tiles, j),
                           1 if inflation == NULL else inflation[j], out, NULL, 0)
    if outside == NULL:
        return
    memset(outside, 0, n * sizeof(double))
    for j in range(model.intercept, model.coefficients):
        z = column(model, tiles, j)
        for i in range(n if g < 0 or model.precision[g * model.coefficients + j] == 0 else 0):
            if model.precision[tiles.group[i] * model.coefficients + j] == 0:
                outside[i] += z[i] * z[i]
