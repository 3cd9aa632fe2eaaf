from libc.stdint cimport int32_t

from ebci._kernels.common.tables cimport Curve
from ebci._kernels.common.tiles cimport Address, Input
from ebci._kernels.linear.prepared cimport Prepared


cdef class Lengths(Curve):
    cdef bint parametric
    cdef double z
    cdef Curve spread, critical, missing_noise, optimal_spread, optimal
    cdef Input constant_q, optimal_q_factor

    cdef void tabulate_parts(self, Py_ssize_t groups, Py_ssize_t levels) except *
    cdef void evaluate_with(self, Input v, Input q, const int32_t* group, Py_ssize_t n,
                            double* odds, double* length, const Address* ahead) noexcept nogil
    cdef void measure(self, Input v, Input q, Input odds, Input inverse_root, const int32_t* group,
                      Py_ssize_t n, double* length, const Address* ahead) noexcept nogil


cdef Curve student_quantiles(Prepared model, double alpha)
