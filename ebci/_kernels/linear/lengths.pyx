"""From a row's variance to its shrinkage and half-length.

Shrinkage is carried as the odds w/(1 - w), which keep their accuracy at both ends. With the
variance v, the baseline's variance q, and B the second moment that bounds the bias,

    1/m2 = (odds^2 v + q)/B,    half-length = (1 - w) sqrt(B) cva(m2)/sqrt(m2).

A `length` here is the half-length over 1 - w. Where q is the same for all rows of a group, one
table by v gives it. Otherwise it takes two, by v and by 1/m2.
"""

from libc.math cimport sqrt

from ebci._core cimport normal_critical_value, solve_critical_values, solve_optimal_weights
from ebci._kernels.common.special cimport student_critical_value
from ebci._kernels.common.tables cimport DegreesCurve
from ebci._kernels.common.tiles cimport AHEAD, Output, Tile
from ebci._kernels.common.vector cimport larger, smaller, wide

from functools import lru_cache

# An infinite error is capped so that v stays finite, above this.
cdef double UNINFORMATIVE = 1e130


cdef inline double within_range(double x) noexcept nogil:
    return smaller(1e260, larger(1e-260, x))


cdef class Critical(Curve):
    """From 1/m2 to cva(m2)/sqrt(m2)."""

    cdef Input kappa
    cdef double alpha

    def __cinit__(self, kappa, Py_ssize_t groups, double alpha):
        self.kappa, self.alpha = self.doubles(kappa, groups), alpha

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile m2
        cdef Py_ssize_t i
        for i in range(n):
            m2[i], second[i] = 1 / within_range(x[i]), self.kappa[group[i]]
        solve_critical_values(m2, second, self.alpha, first, n)
        for i in range(n):
            first[i] /= sqrt(m2[i])


cdef class Optimal(Critical):
    """From B/v to the odds of the shortest interval."""

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile snr, complement
        cdef Py_ssize_t i
        for i in range(n):
            snr[i], second[i] = within_range(x[i]), self.kappa[group[i]]
        solve_optimal_weights(snr, second, self.alpha, first, complement, n)
        for i in range(n):
            first[i] /= complement[i]


cdef class Student(Curve):
    """From degrees of freedom to Student's critical value over the normal one."""

    cdef double alpha, z

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            first[i], second[i] = student_critical_value(x[i], self.alpha) / self.z, 0


@lru_cache(maxsize=8)
def student_table(double alpha):
    cdef Student table = Student()
    table.alpha, table.z = alpha, normal_critical_value(alpha)
    table.tabulate(1)
    return table


cdef class Quantiles(DegreesCurve):
    """From d to Student's critical values over z, for the moderated error and for the raw one."""

    cdef Student student
    cdef Prepared model

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile pooled, unused
        cdef Py_ssize_t i
        for i in range(n):
            pooled[i] = self.model.interval_df(x[i], group[i])
        self.student.evaluate(pooled, NULL, n, first, unused)
        self.student.evaluate(x, NULL, n, second, unused)


cdef Curve student_quantiles(Prepared model, double alpha):
    cdef Quantiles curve = Quantiles()
    curve.student, curve.model = student_table(alpha), model
    return curve


cdef wide noise_over_bias(Input v, Input q, Input odds, Input inverse_root, Py_ssize_t n,
                          Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = (odds[i] * v[i] * odds[i] + q[i]) * (inverse_root[i] * inverse_root[i])


cdef wide normal_length(Input inverse_m2, double z, Py_ssize_t n, Output length) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        length[i] = z * sqrt(1 + inverse_m2[i])


cdef wide divide(Input by, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] /= by[i]


cdef wide keep_shorter(Input v, Input other_odds, Input other_length, Py_ssize_t n, Output odds,
                       Output length) noexcept nogil:
    """The optimal interval wins ties. It leans on the noise in y, so se = inf cannot have it."""
    cdef Py_ssize_t i
    cdef bint shorter
    cdef double new_odds, new, old_odds, old, limit = UNINFORMATIVE
    for i in range(n):
        new_odds, new, old_odds, old = other_odds[i], other_length[i], odds[i], length[i]
        shorter = (new / (1 + new_odds) <= (1 + 1e-13) * old / (1 + old_odds)) & (v[i] < limit)
        odds[i] = new_odds if shorter else old_odds
        length[i] = new if shorter else old


cdef class Lengths(Curve):
    """From v to the odds and the length. `constant_q` is the baseline's variance in each group."""

    def __cinit__(self, Prepared model, double alpha, method, constant_q):
        kappa, margins = model.parameters.kappa, model.parameters.optimal_margins
        self.parametric, self.z = method == "parametric", normal_critical_value(alpha)
        self.constant_q = self.doubles(constant_q, model.groups)
        self.spread, self.critical = model.spread, Critical(kappa, model.groups, alpha)
        self.missing_noise = model.missing_noise()
        if method == "optimal":
            self.optimal_spread = model.optimal_spread()
            if margins is not None:
                kappa = kappa + margins.kappa
                self.optimal_q_factor = self.doubles(margins.baseline, model.groups)
            self.optimal = Optimal(kappa, model.groups, alpha)

    cdef void tabulate_parts(self, Py_ssize_t groups, Py_ssize_t levels) except *:
        """Make `evaluate_with` fast, as `tabulate` does `evaluate`."""
        cdef Curve part
        for part in (self.spread, self.critical, self.missing_noise, self.optimal_spread,
                     self.optimal):
            if part is not None:
                part.tabulate(groups, levels)

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile q
        cdef Py_ssize_t i
        for i in range(n):
            q[i] = 0 if self.constant_q == NULL else self.constant_q[group[i]]
        self.evaluate_with(x, q, group, n, first, second, NULL)

    cdef void evaluate_with(self, Input v, Input q, const int32_t* group, Py_ssize_t n,
                            double* odds, double* length, const Address* ahead) noexcept nogil:
        """As `evaluate`, with each row's own q, and twice as many addresses `ahead`."""
        cdef Tile inverse_root, snr, total_q, other_q, other_odds, other_length
        cdef Py_ssize_t i
        if self.missing_noise is not None:
            self.missing_noise.evaluate(v, group, n, total_q, other_q)
            for i in range(n):
                total_q[i] += q[i]
            q = total_q
        self.spread.evaluate(v, group, n, odds, inverse_root, ahead)
        self.measure(v, q, odds, inverse_root, group, n, length, ahead + AHEAD if ahead else NULL)
        if self.optimal is None:
            return
        self.optimal_spread.evaluate(v, group, n, snr, inverse_root)
        self.optimal.evaluate(snr, group, n, other_odds, other_length)
        if self.optimal_q_factor != NULL:
            for i in range(n):
                other_q[i] = q[i] * self.optimal_q_factor[group[i]]
            q = other_q
        self.measure(v, q, other_odds, inverse_root, group, n, other_length, NULL)
        keep_shorter(v, other_odds, other_length, n, odds, length)

    cdef void measure(self, Input v, Input q, Input odds, Input inverse_root, const int32_t* group,
                      Py_ssize_t n, double* length, const Address* ahead) noexcept nogil:
        """The length for given odds. `inverse_root` is 1/sqrt(B)."""
        cdef Tile inverse_m2, unused
        noise_over_bias(v, q, odds, inverse_root, n, inverse_m2)
        if self.parametric:
            normal_length(inverse_m2, self.z, n, length)
        else:
            self.critical.evaluate(inverse_m2, group, n, length, unused, ahead)
        divide(inverse_root, n, length)
