from libc.stdint cimport int32_t

from ebci._kernels.common.tables cimport Curve
from ebci._kernels.linear.terms cimport Terms
from ebci._kernels.common.tiles cimport Address, Buffers, Input

cdef enum Method:
    ROBUST, OPTIMAL, PARAMETRIC, UNSHRUNK_METHOD

cdef struct Batch:
    # `df`, `q` and the two lists of addresses to fetch on the way may be NULL.
    Py_ssize_t size
    const int32_t* group
    Input s, df, q
    const Address* inputs_ahead
    const Address* outputs_ahead


cdef class Lengths(Buffers):
    cdef Terms terms
    cdef Method method
    cdef double z
    cdef Curve critical, quantiles, optimal, cautious_signal
    cdef Input baseline_factor

    cdef void evaluate(self, const Batch* rows, double* odds, double* length,
                       double* usual) noexcept nogil
    cdef void interval(self, const Batch* rows, Input v, Input quantile, bint optimal, double* odds,
                       double* length) noexcept nogil
