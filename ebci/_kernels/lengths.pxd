from libc.stdint cimport int32_t

from ebci._kernels.tables cimport Curve
from ebci._kernels.terms cimport Terms
from ebci._kernels.tiles cimport Buffers

cdef enum Method:
    ROBUST, OPTIMAL, PARAMETRIC, UNSHRUNK_METHOD


cdef class Lengths(Buffers):
    cdef Terms terms
    cdef Method method
    cdef double z
    cdef Curve critical, optimal, quantiles

    cdef void evaluate(self, const double* s, const double* df, const double* q,
                       const int32_t* group, Py_ssize_t n, double* odds, double* half,
                       double* usual) noexcept nogil
    cdef void robust(self, const double* s, const double* odds, const double* bias,
                     const double* doubt, const int32_t* group, Py_ssize_t n,
                     double* half) noexcept nogil
    cdef double usual_quantile(self, double df, int32_t group) noexcept nogil
