# Matrices with one problem a row. They may have any aligned strides, and an axis of length one
# is repeated.

from cython cimport floating


cdef struct Steps:
    Py_ssize_t problem
    Py_ssize_t value


cdef inline Steps steps_of(const floating[:, :] a) noexcept:
    cdef Steps steps
    cdef Py_ssize_t width = sizeof(floating)
    steps.problem = a.strides[0] // width if a.shape[0] > 1 else 0
    steps.value = a.strides[1] // width if a.shape[1] > 1 else 0
    return steps
