"""From a row's standard error to its shrinkage and half-length, for each of the four methods.

Shrinkage is carried as the odds (1 - w)/w, which keep their accuracy at both ends. With the
second moment tau, the variance v and the baseline's variance q,

    S = w^2 v g,   g = 1 + bias q/tau,   m2 = bias/g,   where bias = odds^2 tau/v.
"""

from libc.math cimport sqrt

from ebci._core cimport normal_critical_value, solve_critical_values, solve_optimal_weights
from ebci._kernels.special cimport student_critical_value
from ebci._kernels.terms cimport largest_error
from ebci._kernels.tiles cimport TILE, Input, Output, Tile
from ebci._kernels.vector cimport larger, smaller, wide

from functools import lru_cache

cdef dict METHODS = {
    "robust": ROBUST, "optimal": OPTIMAL, "parametric": PARAMETRIC, "unshrunk": UNSHRUNK_METHOD
}
cdef int32_t[TILE] ONE_GROUP


cdef class Critical(Curve):
    """From m2 to the critical value."""

    cdef Input kappa
    cdef double alpha

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            second[i] = self.kappa[group[i]]
        solve_critical_values(x, second, self.alpha, first, n)


cdef class Optimal(Critical):
    """From v/tau to the odds of the shortest interval."""

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile snr, w
        cdef Py_ssize_t i
        for i in range(n):
            snr[i], second[i] = 1 / x[i], self.kappa[group[i]]
        solve_optimal_weights(snr, second, self.alpha, w, first, n)
        for i in range(n):
            # At kappa = 1 the best w can be 0; these odds give that limit to rounding.
            first[i] = smaller(first[i] / w[i], 1e20 * sqrt(x[i]))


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
        self.student.evaluate(pooled, ONE_GROUP, n, first, unused)
        self.student.evaluate(x, ONE_GROUP, n, second, unused)


cdef wide noise_to_signal(Input v, Input inverse_tau, Input q, Py_ssize_t n, Output ratio,
                          Output doubt) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        ratio[i] = smaller(larger(v[i] * inverse_tau[i], 1e-200), 1e200)
    if q != NULL:
        for i in range(n):
            doubt[i] = q[i] * inverse_tau[i]


cdef wide standard_errors(Input s, Input odds, Input bias, Input doubt, Py_ssize_t n, Output m2,
                          Output error) noexcept nogil:
    """m2 and sqrt(S)."""
    cdef Py_ssize_t i
    cdef double g
    if doubt == NULL:
        for i in range(n):
            m2[i], error[i] = bias[i], s[i] / (1 + odds[i])
        return
    for i in range(n):
        g = 1 + bias[i] * doubt[i]
        m2[i], error[i] = bias[i] / g, s[i] * sqrt(g) / (1 + odds[i])


cdef wide parametric(Input s, Input odds, Input doubt, double z, Py_ssize_t n,
                     Output half) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        half[i] = odds[i] if doubt == NULL else odds[i] * (1 + doubt[i])
    for i in range(n):
        half[i] = z * s[i] * sqrt(1 + half[i]) / (1 + odds[i])


cdef wide scale_by(Input factor, double constant, Py_ssize_t n, Output x) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] *= factor[i] * constant


cdef wide multiples(Input x, double constant, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = x[i] * constant


cdef wide roots(Input v, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = sqrt(v[i])


cdef wide squared_bias(Input odds, Input ratio, Py_ssize_t n, Output bias) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        bias[i] = odds[i] / ratio[i] * odds[i]


cdef wide keep_shorter(Input s, Input other_odds, Input other_half, Py_ssize_t n, Output odds,
                       Output half) noexcept nogil:
    """The optimal interval wins ties. It leans on the noise in y, so se = inf cannot have it."""
    cdef Py_ssize_t i
    cdef bint shorter
    cdef double new_odds, new_half, old_odds, old_half
    for i in range(n):
        new_odds, new_half, old_odds, old_half = other_odds[i], other_half[i], odds[i], half[i]
        shorter = (new_half <= old_half * (1 + 1e-13)) & (s[i] < largest_error())
        odds[i] = new_odds if shorter else old_odds
        half[i] = smaller(new_half, old_half) if shorter else old_half


cdef class Lengths(Buffers):
    def __cinit__(self, Terms terms, double alpha, str method):
        cdef Critical critical = Critical(), optimal = Optimal()
        cdef Quantiles quantiles = Quantiles()
        self.terms, self.method, self.z = terms, METHODS[method], normal_critical_value(alpha)
        critical.kappa = optimal.kappa = critical.doubles(terms.parameters.kappa, terms.groups)
        critical.alpha = optimal.alpha = alpha
        self.critical, self.optimal = critical, optimal
        if terms.tabulate_solver and self.method in (ROBUST, OPTIMAL):
            critical.tabulate(terms.groups)
            if self.method == OPTIMAL:
                optimal.tabulate(terms.groups)
        if terms.prior_df != NULL:
            quantiles.student, quantiles.prior_df = student_table(alpha), terms.prior_df
            if terms.tabulate_formulas:
                quantiles.tabulate(1)
            self.quantiles = quantiles

    cdef void evaluate(self, const double* s, const double* df, const double* q,
                       const int32_t* group, Py_ssize_t n, double* odds, double* half,
                       double* usual) noexcept nogil:
        """`usual` is the unshrunk half-length. `df` and `q` may be NULL."""
        cdef Tile v, root
        cdef Tile factor, doubts
        cdef Tile first, second, bias
        cdef Input noise = s, doubt = NULL if q == NULL else doubts
        if df == NULL:
            multiples(s, self.z, n, usual)
        else:
            self.quantiles.evaluate(df, group, n, factor, usual)
            scale_by(s, 1, n, usual)
        if self.method == UNSHRUNK_METHOD:
            multiples(s, 0, n, odds)
            multiples(usual, 1, n, half)
            return

        self.terms.variances(s, df, group, n, v)
        if df != NULL:
            roots(v, n, root)
            noise = root
        self.terms.second_moment.evaluate(v, group, n, first, second)
        noise_to_signal(v, second, q, n, odds, doubts)
        if self.method == PARAMETRIC:
            parametric(noise, odds, doubt, self.z, n, half)
        else:
            self.robust(noise, odds, odds, doubt, group, n, half)
        if self.method == OPTIMAL:
            self.optimal.evaluate(odds, group, n, first, second)
            squared_bias(first, odds, n, bias)
            self.robust(noise, first, bias, doubt, group, n, second)
            keep_shorter(s, first, second, n, odds, half)
        if df != NULL:
            scale_by(factor, 1 / self.z, n, half)

    cdef void robust(self, const double* s, const double* odds, const double* bias,
                     const double* doubt, const int32_t* group, Py_ssize_t n,
                     double* half) noexcept nogil:
        cdef Tile m2, chi, unused
        standard_errors(s, odds, bias, doubt, n, m2, half)
        self.critical.evaluate(m2, group, n, chi, unused)
        scale_by(chi, 1, n, half)

    cdef double usual_quantile(self, double df, int32_t group) noexcept nogil:
        cdef double pooled, own
        self.quantiles.evaluate(&df, &group, 1, &pooled, &own)
        return own
