# The standard normal law, for scalar code.

from libc.math cimport M_SQRT1_2, erfc, exp


cdef inline double density_at_zero() noexcept nogil:
    return 0.3989422804014327


cdef inline double density(double x) noexcept nogil:
    return density_at_zero() * exp(-0.5 * x * x)


cdef inline double upper_tail(double x) noexcept nogil:
    return 0.5 * erfc(M_SQRT1_2 * x)
