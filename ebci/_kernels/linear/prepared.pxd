from libc.stdint cimport int32_t, uint8_t

from ebci._kernels.common.tables cimport Curve
from ebci._kernels.common.tiles cimport Buffers, Tiles
from ebci._kernels.linear.spread cimport SpreadCurve


cdef inline double largest_error() noexcept nogil:
    # An error this far above the typical one is as good as infinite, and its square is finite.
    return 1e70


cdef inline double least_variance() noexcept nogil:
    return 1e-140


cdef class Prepared(Buffers):
    cdef readonly object parameters
    cdef Py_ssize_t size, groups, covariates, coefficients
    cdef bint intercept, tstat, drops_columns
    cdef const uint8_t* fitted
    cdef const double* unit
    cdef const double* centre
    cdef const double* stretch
    cdef const double* transform
    cdef const double* precision
    cdef const double* prior_df
    cdef Curve moderation
    cdef SpreadCurve spread

    cdef Curve optimal_spread(self)
    cdef Curve missing_noise(self)
    cdef Tiles tiles(self, object rows)
    cdef double interval_df(self, double d, int32_t group) noexcept nogil
    cdef void errors(self, Tiles tiles, double* out) noexcept nogil
    cdef void variances(self, Tiles tiles, double* out) noexcept nogil
