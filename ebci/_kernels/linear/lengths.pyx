"""From a row's standard error to its shrinkage and half-length, for each of the four methods.

Shrinkage is carried as the odds w/(1 - w), which keep their accuracy at both ends. With the second
moment tau, the variance v and the baseline's variance q,

    1/m2 = odds^2 v/tau + q/tau,    half-length = (1 - w) sqrt(tau) cva(m2)/sqrt(m2).

So tables by v and by 1/m2 leave no square root for each row, and only the division for 1 - w.
"""

from libc.math cimport sqrt

from ebci._core cimport normal_critical_value, solve_critical_values, solve_optimal_weights
from ebci._kernels.common.special cimport student_critical_value
from ebci._kernels.linear.terms cimport largest_error, least_variance
from ebci._kernels.common.tiles cimport Output, Tile
from ebci._kernels.common.vector cimport larger, least, smaller, wide

from functools import lru_cache

cdef dict METHODS = {
    "robust": ROBUST, "optimal": OPTIMAL, "parametric": PARAMETRIC, "unshrunk": UNSHRUNK_METHOD
}


cdef inline double within_range(double x) noexcept nogil:
    return smaller(1e260, larger(1e-260, x))


cdef wide divide_by_root(Input x, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] /= sqrt(x[i])


cdef class Critical(Curve):
    """From 1/m2 to cva(m2)/sqrt(m2)."""

    cdef Input kappa
    cdef double alpha

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile m2
        cdef Py_ssize_t i
        for i in range(n):
            m2[i], second[i] = 1 / within_range(x[i]), self.kappa[group[i]]
        solve_critical_values(m2, second, self.alpha, first, n)
        divide_by_root(m2, n, first)


cdef class Optimal(Critical):
    """From tau/v to the odds of the shortest interval, and to odds^2 v/tau."""

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile snr, complement
        cdef Py_ssize_t i
        for i in range(n):
            snr[i], second[i] = within_range(x[i]), self.kappa[group[i]]
        solve_optimal_weights(snr, second, self.alpha, first, complement, n)
        for i in range(n):
            first[i] /= complement[i]
            second[i] = first[i] / snr[i] * first[i]


cdef Curve solver_curve(Critical curve, Terms terms, object kappa, double alpha):
    curve.kappa, curve.alpha = curve.doubles(kappa, terms.groups), alpha
    if terms.tabulate_solver:
        curve.tabulate(terms.groups)
    return curve


cdef class Student(Curve):
    """From degrees of freedom to Student's critical value."""

    cdef double alpha

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            first[i], second[i] = student_critical_value(x[i], self.alpha), 0


@lru_cache(maxsize=8)
def student_table(double alpha):
    cdef Student table = Student()
    table.alpha = alpha
    table.tabulate(1)
    return table


cdef class Quantiles(Curve):
    """From d to Student's critical values on d0 + d and on d degrees of freedom."""

    cdef Student student
    cdef Input prior_df

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile pooled, unused
        cdef Py_ssize_t i
        for i in range(n):
            pooled[i] = x[i] + self.prior_df[group[i]]
        self.student.evaluate(pooled, NULL, n, first, unused)
        self.student.evaluate(x, NULL, n, second, unused)


cdef wide add_doubt(Input x, Input q, Input inverse_root, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = x[i] + q[i] * (inverse_root[i] * inverse_root[i])


cdef wide parametric(Input inverse_m2, double z, Py_ssize_t n, Output length) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        length[i] = z * sqrt(1 + inverse_m2[i])


cdef wide keep_shorter(Input s, Input other_odds, Input other_length, Py_ssize_t n, Output odds,
                       Output length) noexcept nogil:
    """The optimal interval wins ties. It leans on the noise in y, so se = inf cannot have it."""
    cdef Py_ssize_t i
    cdef bint shorter
    cdef double new_odds, new, old_odds, old
    for i in range(n):
        new_odds, new, old_odds, old = other_odds[i], other_length[i], odds[i], length[i]
        shorter = (new / (1 + new_odds) <= (1 + 1e-13) * old / (1 + old_odds)) & (
            s[i] < largest_error())
        odds[i] = new_odds if shorter else old_odds
        length[i] = new if shorter else old


cdef wide apply_spread(Input snr, Input v, Input inverse_root, Input quantile, double z,
                       Py_ssize_t n, Output length) noexcept nogil:
    """Multiply by sqrt(tau), and by Student's quantile (if any) over z."""
    cdef Py_ssize_t i
    for i in range(n):
        length[i] *= snr[i] * v[i] * inverse_root[i] * (
            1 if quantile == NULL else quantile[i] * (1 / z))


cdef wide allow_for_clamp(Input s, Input v, Input odds, Py_ssize_t n, Output length) noexcept nogil:
    """Below the least variance w is 1 to rounding, and the length is in proportion to s."""
    cdef Py_ssize_t i
    for i in range(n if least(v, n) == least_variance() else 0):
        if v[i] == least_variance() and odds[i] > 1e40:
            length[i] *= s[i] / sqrt(least_variance())


cdef class Lengths(Buffers):
    def __cinit__(self, Terms terms, double alpha, str method):
        self.terms, self.method, self.z = terms, METHODS[method], normal_critical_value(alpha)
        kappa, caution = terms.parameters.kappa, terms.parameters.caution
        self.critical = solver_curve(Critical(), terms, kappa, alpha)
        if self.method == OPTIMAL:
            self.cautious_signal = terms.signal
            if caution is not None:
                kappa = kappa + caution.kappa
                self.cautious_signal = terms.tilted_signal(caution.tilt, caution.pivot)
                self.baseline_factor = self.doubles(caution.baseline, terms.groups)
            self.optimal = solver_curve(Optimal(), terms, kappa, alpha)
        cdef Quantiles quantiles = Quantiles()
        if terms.prior_df != NULL:
            quantiles.student, quantiles.prior_df = student_table(alpha), terms.prior_df
            if terms.tabulate_formulas:
                quantiles.tabulate(1)
            self.quantiles = quantiles

    cdef void evaluate(self, const Batch* rows, double* odds, double* length,
                       double* usual) noexcept nogil:
        """`length` is the half-length over 1 - w. With `df`, `usual` gets Student's quantiles."""
        cdef Tile v, pooled, other_odds, other_length
        cdef Input quantile = NULL
        if rows.df != NULL:
            self.quantiles.evaluate(rows.df, rows.group, rows.size, pooled, usual)
            quantile = &pooled[0]
        if self.method == UNSHRUNK_METHOD:
            return
        self.terms.variances(rows.s, rows.df, rows.group, rows.size, v)
        self.interval(rows, v, quantile, False, odds, length)
        if self.method == OPTIMAL:
            self.interval(rows, v, quantile, True, other_odds, other_length)
            keep_shorter(rows.s, other_odds, other_length, rows.size, odds, length)
        allow_for_clamp(rows.s, v, odds, rows.size, length)

    cdef void interval(self, const Batch* rows, Input v, Input quantile, bint optimal, double* odds,
                       double* length) noexcept nogil:
        cdef Tile ratio, inverse_root, bias, doubt, total, unused
        cdef Py_ssize_t i, n = rows.size
        cdef Input snr = odds, inverse_m2 = odds, q = rows.q
        if optimal:
            self.cautious_signal.evaluate(v, rows.group, n, ratio, inverse_root)
            self.optimal.evaluate(ratio, rows.group, n, odds, bias)
            snr, inverse_m2 = &ratio[0], &bias[0]
            if q != NULL and self.baseline_factor != NULL:
                for i in range(n):
                    doubt[i] = q[i] * self.baseline_factor[rows.group[i]]
                q = &doubt[0]
        else:
            self.terms.signal.evaluate(v, rows.group, n, odds, inverse_root, rows.inputs_ahead)
        if q != NULL:
            add_doubt(inverse_m2, q, inverse_root, n, total)
            inverse_m2 = &total[0]
        if self.method == PARAMETRIC:
            parametric(inverse_m2, self.z, n, length)
        else:
            self.critical.evaluate(inverse_m2, rows.group, n, length, unused, rows.outputs_ahead)
        apply_spread(snr, v, inverse_root, quantile, self.z, n, length)
