from libc.stdint cimport int32_t, uint32_t, uint64_t

from ebci._kernels.common.tiles cimport Address, Buffers


cdef class Curve(Buffers):
    cdef uint32_t* index
    cdef void* memory
    cdef double* slots
    cdef uint32_t used, room
    cdef bint grouped
    cdef int shift

    cdef void tabulate(self, Py_ssize_t groups, bint fine=*) except *
    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil
    cdef void evaluate(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                       double* second, const Address* ahead=*) noexcept nogil
    cdef bint refine(self, double x, int32_t group, uint64_t key, double* first,
                     double* second) noexcept nogil
    cdef bint interpolate(self, uint64_t pattern, int shift, int32_t group,
                          double* cell) noexcept nogil
    cdef uint32_t store(self, uint32_t* entry, const double* cell, bint split) noexcept nogil
