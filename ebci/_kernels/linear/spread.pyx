"""How the spread of the effects depends on their precision.

With l = log v - L and t = exp(b + gamma l), the default estimator minimises

    sum [a log(t + v) + r^2/(t + v)] - b + 2 (gamma - 1/2)^2    over b and 0 <= gamma <= 1.

A point is (v, a, r^2, group). The objective is linear in a and r^2, so a point can stand for many.
"""

from libc.math cimport INFINITY, fabs, log1p, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from ebci._kernels.common.tiles cimport TILE, Buffers, Input, Tile
from ebci._kernels.common.vector cimport dot, larger, smaller, total, vector_exp, vector_log, wide

import numpy as np

cdef enum:
    # The objective, its gradient, its Hessian and the information, without the penalty.
    VALUE, BY_B, BY_GAMMA, BY_BB, BY_B_GAMMA, BY_GAMMA_GAMMA, INFORMATION
    SUMS = 9
    MOST_STEPS = 200

cdef object zeros = np.zeros


cdef class Points(Buffers):
    cdef Py_ssize_t size
    cdef Input v, a, squared
    cdef const int32_t* group

    def __cinit__(self, points, Py_ssize_t groups):
        cdef Py_ssize_t i
        cdef bint outside = False
        self.size = len(points[0])
        self.v = self.doubles(points[0], self.size)
        self.a = self.doubles(points[1], self.size)
        self.squared = self.doubles(points[2], self.size)
        self.group = <const int32_t*>self.typed(points[3], b"il", 4, self.size, 0)
        for i in range(self.size if groups > 1 else 0):
            outside |= (self.group[i] < 0) | (self.group[i] >= groups)
        if outside:
            raise ValueError(f"group numbers must be below {groups}")


cdef wide add_terms(Input v, Input a, Input squared, const int32_t* group, Py_ssize_t n,
                    Input guess, double* sums) noexcept nogil:
    """`guess` has (b, gamma, L) for each group; `group` is NULL when there is only one."""
    cdef Tile ell, ell2
    cdef Tile t, value
    cdef Tile slope, bend, information
    cdef double u, o, ratio
    cdef double* own
    cdef Input mine
    cdef Py_ssize_t i
    for i in range(n):
        ell[i] = vector_log(v[i])
    for i in range(n):
        mine = guess if group == NULL else guess + 3 * group[i]
        ell[i] -= mine[2]
        t[i] = mine[0] + mine[1] * ell[i]
    for i in range(n):
        t[i] = vector_exp(t[i])
    for i in range(n):
        value[i] = a[i] * vector_log(t[i] + v[i])
    for i in range(n):
        u = 1 / (t[i] + v[i])
        o, ratio = t[i] * u, squared[i] * u
        value[i] += ratio
        slope[i] = o * (a[i] - ratio)
        bend[i] = v[i] * u * slope[i] + o * o * ratio
        information[i] = a[i] * o * o
        ell2[i] = ell[i] * ell[i]
    if group == NULL:
        sums[<int>VALUE] += total(value, n)
        sums[<int>BY_B] += total(slope, n)
        sums[<int>BY_GAMMA] += dot(slope, ell, n)
        add_matrix(bend, ell, ell2, n, sums + <int>BY_BB)
        add_matrix(information, ell, ell2, n, sums + <int>INFORMATION)
        return
    for i in range(n):
        own = sums + <int>SUMS * group[i]
        own[<int>VALUE] += value[i]
        own[<int>BY_B] += slope[i]
        own[<int>BY_GAMMA] += slope[i] * ell[i]
        add_entry(bend[i], ell[i], ell2[i], own + <int>BY_BB)
        add_entry(information[i], ell[i], ell2[i], own + <int>INFORMATION)


cdef inline void add_matrix(Input x, Input ell, Input ell2, Py_ssize_t n,
                            double* matrix) noexcept nogil:
    matrix[0] += total(x, n)
    matrix[1] += dot(x, ell, n)
    matrix[2] += dot(x, ell2, n)


cdef inline void add_entry(double x, double ell, double ell2, double* matrix) noexcept nogil:
    matrix[0] += x
    matrix[1] += x * ell
    matrix[2] += x * ell2


def objective(guesses, points):
    cdef Py_ssize_t first = 0, groups = len(guesses)
    cdef Points held = Points.__new__(Points, points, groups)
    cdef Input guess = held.doubles(guesses, 3 * groups)
    totals = zeros((groups, <int>SUMS))
    cdef double* sums = held.output(totals, groups * <int>SUMS)
    with nogil:
        while first < held.size:
            add_terms(held.v + first, held.a + first, held.squared + first,
                      held.group + first if groups > 1 else NULL,
                      min(<Py_ssize_t>TILE, held.size - first), guess, sums)
            first += TILE
    return totals


cdef struct Search:
    double b, gamma, value  # the best point so far
    double step_b, step_gamma, reach
    bint trusted  # the step is Newton's and so short that rounding would decide a comparison


cdef bint newton_step(Search* search, double by_b, double by_gamma, double bb, double b_gamma,
                      double gamma_gamma) noexcept nogil:
    """Minimise the quadratic model with gamma in [0, 1]. False if it has no minimum there."""
    cdef double step = 0
    if not bb > 0:
        return False
    cdef double slope = by_gamma - by_b * b_gamma / bb, bend = gamma_gamma - b_gamma * b_gamma / bb
    if not (search.gamma == 0 and slope >= 0 or search.gamma == 1 and slope <= 0):
        if not bend > 0:
            return False
        step = smaller(larger(-slope / bend, -search.gamma), 1 - search.gamma)
    search.step_b, search.step_gamma = -(by_b + b_gamma * step) / bb, step
    return True


cdef bint improve(Search* search, double* guess, Input sums) noexcept nogil:
    """Take in the sums at `guess` and move it on. False once it is the minimum."""
    cdef double b = guess[0], gamma = guess[1], length, scale
    cdef double value = sums[<int>VALUE] - b + 2 * (gamma - 0.5) * (gamma - 0.5)
    cdef double by_b = sums[<int>BY_B] - 1, by_gamma = sums[<int>BY_GAMMA] + 4 * (gamma - 0.5)
    cdef Input information = sums + <int>INFORMATION
    cdef double lever = sqrt((fabs(information[2]) + 1) / (fabs(information[0]) + 1))
    cdef bint exact = False
    if search.trusted or value < search.value:
        search.b, search.gamma, search.value = b, gamma, value
        # Far below the minimum Newton's method gains 1 a step; scoring knows the distance.
        if -by_b > 10 * (information[0] + 1):
            search.step_b, search.step_gamma = log1p(-by_b / (information[0] + 1)), 0
        else:
            exact = newton_step(search, by_b, by_gamma, sums[<int>BY_BB], sums[<int>BY_B_GAMMA],
                                sums[<int>BY_GAMMA_GAMMA] + 4)
            if not exact:
                search.step_b = search.step_gamma = 0
                newton_step(search, by_b, by_gamma, information[0] + 1, information[1],
                            information[2] + 4)
            length = fabs(search.step_b) + lever * fabs(search.step_gamma)
            if length > search.reach:
                scale = search.reach / length
                search.step_b *= scale
                search.step_gamma *= scale
                search.reach *= 2
    else:
        search.step_b /= 3
        search.step_gamma /= 3
        search.reach = 1
    length = fabs(search.step_b) + larger(lever, 1) * fabs(search.step_gamma)
    search.trusted = exact and length < 1e-3
    guess[0] = search.b + search.step_b
    guess[1] = smaller(larger(search.gamma + search.step_gamma, 0), 1)
    # A Newton step of 3e-7 leaves an error near 1e-13.
    return length > (3e-7 if exact else 1e-12)


def minimise(evaluate, mean_log_variance, fitted):
    cdef Py_ssize_t g, groups = len(fitted)
    cdef Buffers held = Buffers(), latest
    cdef Input centre = held.doubles(mean_log_variance, groups), sums
    cdef bint searching
    guesses, informations, active = zeros((groups, 3)), zeros((groups, 3)), fitted.copy()
    cdef double* information = held.output(informations, 3 * groups)
    cdef double* guess = held.output(guesses, 3 * groups)
    cdef uint8_t* going = <uint8_t*>held.typed(active, b"?", 1, groups, 0)
    cdef Search* searches = <Search*>calloc(groups, sizeof(Search))
    if searches == NULL:
        raise MemoryError
    try:
        for g in range(groups):
            guess[3 * g], guess[3 * g + 1], guess[3 * g + 2] = centre[g], 0.5, centre[g]
            searches[g].value, searches[g].reach, searches[g].trusted = INFINITY, 1.5, True
        for _ in range(MOST_STEPS):
            latest = Buffers()
            sums = latest.doubles(evaluate(guesses, active), groups * <int>SUMS)
            searching = False
            for g in range(groups):
                if going[g]:
                    going[g] = improve(&searches[g], guess + 3 * g, sums + <int>SUMS * g)
                    memcpy(information + 3 * g, sums + <int>SUMS * g + <int>INFORMATION, 3 * 8)
                    searching |= going[g]
            if not searching:
                break
    finally:
        free(searches)
    return guesses[:, 0], guesses[:, 1], informations
