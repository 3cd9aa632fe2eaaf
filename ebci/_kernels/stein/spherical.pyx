"""The passes over the data that Stein's rules share, and Strawderman's posterior mean.

`x` is one problem, or a matrix with a problem in each column, of float32 or float64 with any
aligned strides. The other arguments are floats or float64 arrays that broadcast against it.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython cimport floating
from libc.math cimport floor, sqrt

from ebci._kernels.common.vector cimport wide

cdef object empty, float64
from numpy import empty, float64

cdef enum:
    LANES = 8


cdef struct Operand:
    double* data
    double number  # what `data` points to, if the argument is a float
    bint single
    Py_ssize_t shape[2]
    Py_ssize_t step[2]  # in elements; 0 along an axis that repeats


cdef int read(values, int axes, Operand* a) except -1:
    """Align `values` with the last of x's `axes`. Memoryviews would cost more than a small job."""
    cdef Py_buffer view
    cdef int axis, to
    a.shape, a.step, a.single = [1, 1], [0, 0], False
    if isinstance(values, float):
        a.number, a.data = values, &a.number
        return 0
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    a.data, a.single, axes = <double*>view.buf, view.itemsize == 4, axes or view.ndim
    for axis in range(view.ndim):
        to = axes - view.ndim + axis
        a.shape[to] = view.shape[axis]
        a.step[to] = view.strides[axis] // view.itemsize if view.shape[axis] > 1 else 0
    axes = view.ndim
    PyBuffer_Release(&view)  # the caller keeps the array alive
    return axes


cdef inline double term(double z, bint square) noexcept nogil:
    return z * z if square else z


cdef inline double sum_line(
    const floating* x, Py_ssize_t step, const double* m, Py_ssize_t m_step, Py_ssize_t n,
    double scale, bint square,
) noexcept nogil:
    cdef double[8] lane = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef double rest = 0
    cdef Py_ssize_t _, j
    for _ in range(n // LANES):
        for j in range(LANES):
            lane[j] += term((x[j * step] - m[j * m_step]) * scale, square)
        x, m = x + LANES * step, m + LANES * m_step
    for j in range(n % LANES):
        rest += term((x[j * step] - m[j * m_step]) * scale, square)
    for j in range(LANES):
        rest += lane[j]
    return rest


cdef wide sum_problems(
    const floating* data, Operand* x, Operand* m, Operand* scale, bint square, double* out
) noexcept nogil:
    cdef Py_ssize_t i, p = x.shape[0]
    cdef const floating* line
    cdef const double* centre
    cdef double inverse
    for i in range(x.shape[1]):
        line, centre = data + i * x.step[1], m.data + i * m.step[1]
        inverse = 1 / scale.data[i * scale.step[1]]
        if x.step[0] == 1 and m.step[0] == 0:  # constant steps let the loop vectorise
            out[i] = sum_line(line, 1, centre, 0, p, inverse, square)
        else:
            out[i] = sum_line(line, x.step[0], centre, m.step[0], p, inverse, square)


def totals(values, centre, scale, bint square):
    cdef Operand x, m, unit, out
    cdef int axes = read(values, 0, &x)
    read(centre, axes, &m)
    read(scale, axes, &unit)
    result = empty(x.shape[1]) if axes == 2 else 0.0
    read(result, 1, &out)
    with nogil:
        if x.single:
            sum_problems(<float*>x.data, &x, &m, &unit, square, out.data)
        else:
            sum_problems(x.data, &x, &m, &unit, square, out.data)
    return result if axes == 2 else float64(out.number)


cdef inline void move_line(
    const floating* x, Py_ssize_t step, const double* m, Py_ssize_t m_step, const double* factor,
    Py_ssize_t factor_step, Py_ssize_t n, double* out,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value, centre, b, far
    for i in range(n):
        value, centre, b = x[i * step], m[i * m_step], factor[i * factor_step]
        # Starting from the nearer end makes factors of 0 and 1 exact.
        far = 1.0 if b > 0.5 else 0.0
        out[i] = (value * (1 - far) + centre * far) + (far - b) * (value - centre)


cdef wide move_problems(
    const floating* data, Operand* x, Operand* m, Operand* b, int inner, double* out
) noexcept nogil:
    cdef Py_ssize_t i, outer = 1 - inner, n = x.shape[inner]
    cdef const floating* line
    cdef const double* centre
    cdef const double* factor
    for i in range(x.shape[outer]):
        line, centre = data + i * x.step[outer], m.data + i * m.step[outer]
        factor = b.data + i * b.step[outer]
        if x.step[inner] == 1 and m.step[inner] == b.step[inner] == 0:
            move_line(line, 1, centre, 0, factor, 0, n, out + i * n)
        else:
            move_line(
                line, x.step[inner], centre, m.step[inner], factor, b.step[inner], n, out + i * n
            )


def move(values, centre, factor):
    cdef Operand x, m, b, out
    cdef int axes = read(values, 0, &x)
    # The inner loop follows memory, which may lead across the problems.
    cdef int inner = x.shape[1] >= LANES and abs(x.step[1]) < abs(x.step[0])
    read(centre, axes, &m)
    read(factor, axes, &b)
    result = empty(values.shape, order="C" if inner else "F") if axes == 2 else empty(x.shape[0])
    read(result, axes, &out)
    with nogil:
        if x.single:
            move_problems(<float*>x.data, &x, &m, &b, inner, out.data)
        else:
            move_problems(x.data, &x, &m, &b, inner, out.data)
    return result


cdef wide count_outside(
    const double* x, Py_ssize_t n, double low, double high, bint whole, Py_ssize_t* count
) noexcept nogil:
    cdef Py_ssize_t i, outside = 0
    for i in range(n):
        outside += not ((low <= x[i]) & (x[i] <= high) & (not whole or x[i] == floor(x[i])))
    count[0] = outside


def within(values, double low, double high, bint whole=False):
    cdef Operand x
    cdef Py_ssize_t outside
    flat = values if isinstance(values, float) else values.ravel("K")
    read(flat, 1, &x)
    count_outside(x.data, x.shape[0], low, high, whole, &outside)
    return outside == 0


cdef inline double strawderman_factor(double y, double s) noexcept nogil:
    """s / (y + (s + 1) / 1F1(1; s + 2; y)). The series has positive terms only.

    SciPy's hyp1f1 loses a digit or two when s is large.
    """
    cdef double series = 1, part = 1, k = s + 2
    if not y <= s + 10 * sqrt(s) + 50:  # 1F1 is past 1e20
        return s / y
    while part > 1e-19 * series:
        part *= y / k
        series += part
        k += 1
    return s / (y + (s + 1) / series)


def strawderman_factors(distances, double s):
    cdef Operand t, out
    cdef Py_ssize_t i
    cdef int axes = read(distances, 0, &t)
    result = empty(t.shape[0]) if axes else 0.0
    read(result, 1, &out)
    with nogil:
        for i in range(t.shape[0]):
            out.data[i] = strawderman_factor(t.data[i * t.step[0]] / 2, s)
    return result if axes else float64(out.number)
