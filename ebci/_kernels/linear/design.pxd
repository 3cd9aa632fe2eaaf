from ebci._kernels.linear.prepared cimport Prepared
from ebci._kernels.common.tiles cimport TILE, Input, Tiles


cdef inline double* column(Prepared model, Tiles tiles, Py_ssize_t j) noexcept nogil:
    """Column j of the design, of which y is the last. NULL stands for the constant."""
    return NULL if j < model.intercept else tiles.design + (j - model.intercept) * TILE


cdef Input residuals(Prepared model, Tiles tiles) noexcept nogil
cdef void baselines(Prepared model, Tiles tiles, double* out) noexcept nogil
cdef void orthogonalise(Prepared model, Tiles tiles) noexcept nogil
cdef void leverages(Prepared model, Tiles tiles, Input inflation, double* out,
                    double* outside) noexcept nogil
