from ebci._kernels.linear.terms cimport Terms
from ebci._kernels.common.tiles cimport TILE, Input, Tiles


cdef inline double* column(Terms terms, Tiles tiles, Py_ssize_t j) noexcept nogil:
    """Column j of the design, of which y is the last. NULL stands for the constant."""
    return NULL if j < terms.intercept else tiles.design + (j - terms.intercept) * TILE


cdef Input residuals(Terms terms, Tiles tiles) noexcept nogil
cdef void baselines(Terms terms, Tiles tiles, double* out) noexcept nogil
cdef void orthogonalise(Terms terms, Tiles tiles) noexcept nogil
cdef void leverages(Terms terms, Tiles tiles, Input inflation, double* out,
                    double* outside) noexcept nogil
