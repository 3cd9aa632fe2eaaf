from libc.stdint cimport int32_t, uint64_t

from ebci._kernels.common.tiles cimport Address, Buffers

ctypedef double* Cell


cdef class Curve(Buffers):
    cdef Cell* index  # NULL until `tabulate` is called
    cdef double* last_block  # of a chain that holds all the cells
    cdef Py_ssize_t groups, levels
    cdef double noise  # the relative error of `exact`, where that is more than rounding

    cdef void tabulate(self, Py_ssize_t groups, Py_ssize_t levels=*) except *
    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil
    cdef void evaluate(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                       double* second, const Address* ahead=*) noexcept nogil
    cdef Cell build(self, Cell* entry, int splits, int shift, double x,
                    int32_t group) noexcept nogil


cdef class DegreesCurve(Curve):
    cdef double* listed
