"""The per-row quantities that both the fit and the scorer need, in each group's own units."""

from libc.math cimport INFINITY, fabs

from ebci._kernels.common.tiles cimport SE, Input, Output, Tile, multiply
from ebci._kernels.common.vector cimport larger, smaller, vector_exp, vector_log, wide

from numpy import exp

cdef enum:
    MOST_TABULATED_GROUPS = 128
    # The rows a group needs to repay a table: of the solver's results, and of cheaper functions.
    SOLVER_ROWS = 4000
    FORMULA_ROWS = 50_000


cdef struct PowerLaw:
    # exp(level + slope * log(x)), with log(x) clamped to [low, high]; each has one entry per group.
    Input level, slope, low, high
    Input tilt, pivot  # unless NULL, they add tilt * |log(x) - pivot| to the exponent


cdef PowerLaw power_law(Buffers owner, object law, Py_ssize_t groups) except *:
    return PowerLaw(owner.doubles(law.level, groups), owner.doubles(law.slope, groups),
                    owner.doubles(law.low, groups), owner.doubles(law.high, groups), NULL, NULL)


cdef wide raise_power(PowerLaw law, Input x, double shift, double power, const int32_t* group,
                      Py_ssize_t n, Output out) noexcept nogil:
    """The law at x + shift, to the given power."""
    cdef Py_ssize_t i
    cdef int32_t g
    cdef double clamped
    for i in range(n):
        out[i] = vector_log(larger(x[i] + shift, least_variance()))
    for i in range(n):
        g = group[i]
        clamped = smaller(larger(out[i], law.low[g]), law.high[g])
        out[i] = law.level[g] + law.slope[g] * clamped
        if law.tilt != NULL:
            out[i] += law.tilt[g] * fabs(clamped - law.pivot[g])
    for i in range(n):
        out[i] = vector_exp(power * out[i])


cdef wide signal_to_noise(Input v, Input inverse_root, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = 1 / (v[i] * (inverse_root[i] * inverse_root[i]))


cdef class Signal(Curve):
    """From v to tau/v and 1/sqrt(tau), where tau is the second moment of the effects."""

    cdef PowerLaw law

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        raise_power(self.law, x, 0, -0.5, group, n, second)
        signal_to_noise(x, second, n, first)


cdef class Moderation(Curve):
    """From d to the two numbers in v = d0 s0^2/(d0 + d) + s^2 d/(d0 + d)."""

    cdef PowerLaw law
    cdef Input prior_df

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        cdef double prior_df
        raise_power(self.law, x, 1, 1, group, n, first)
        for i in range(n):
            prior_df = self.prior_df[group[i]]
            first[i] *= prior_df / (prior_df + x[i])
            second[i] = x[i] / (prior_df + x[i]) if x[i] < INFINITY else 1


cdef wide scale_errors(Input se, Input unit, const int32_t* group, Py_ssize_t n,
                       Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = smaller(se[i] * unit[0 if group == NULL else group[i]], largest_error())


cdef wide square(Input s, Input base, Input share, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    if base == NULL:
        for i in range(n):
            out[i] = larger(s[i] * s[i], least_variance())
    else:
        for i in range(n):
            out[i] = larger(base[i] + share[i] * (s[i] * s[i]), least_variance())


cpdef Py_ssize_t size_class(Py_ssize_t size, Py_ssize_t groups) noexcept:
    """The least number of rows that gets the same tables as `size`."""
    if groups == 1 and size >= FORMULA_ROWS:
        return FORMULA_ROWS
    if groups <= MOST_TABULATED_GROUPS and size >= SOLVER_ROWS * groups:
        return SOLVER_ROWS * groups
    return 0


cdef class Terms(Buffers):
    """A set of `Parameters`, ready for about `size` rows. Threads may share it."""

    def __cinit__(self, parameters, Py_ssize_t size):
        cdef Py_ssize_t groups = len(parameters.fitted), k, j
        cdef Signal signal
        cdef bint varies = False
        cdef Moderation moderation
        self.parameters, self.size, self.groups = parameters, size, groups
        self.covariates, self.intercept = parameters.covariates, parameters.intercept
        self.coefficients = k = self.covariates + self.intercept
        self.tstat = parameters.tstat
        self.tabulate_solver = size_class(size, groups) > 0
        self.tabulate_formulas = groups == 1 and size_class(size, groups) == FORMULA_ROWS
        if groups < 1 or self.covariates < 0:
            raise ValueError("parameters need at least one group")
        self.fitted = <const uint8_t*>self.typed(parameters.fitted, b"?", 1, groups, 0)
        self.unit = self.doubles(parameters.unit, groups)
        self.centre = self.doubles(parameters.centre, groups * (self.covariates + 1))
        self.stretch = self.doubles(parameters.stretch, groups * (self.covariates + 1))
        self.transform = self.doubles(parameters.transform, groups * (k + 1) * (k + 1))
        self.precision = self.doubles(parameters.precision, groups * k)
        self.prior_df = self.doubles(parameters.prior_df, groups)
        if self.precision != NULL:
            for j in range(groups * k):
                self.drops_columns |= self.precision[j] == 0 and self.fitted[j // k]
        if parameters.second_moment is not None:
            self.signal = signal = Signal()
            signal.law = power_law(self, parameters.second_moment, groups)
            for j in range(groups):
                varies |= signal.law.slope[j] != 0
            if not varies:
                self.constant_moment = self.doubles(exp(parameters.second_moment.level), groups)
            if self.tabulate_formulas:
                signal.tabulate(groups)
        if self.prior_df != NULL:
            self.moderation = moderation = Moderation()
            moderation.law = power_law(self, parameters.prior_variance, groups)
            moderation.prior_df = self.prior_df
            if self.tabulate_formulas:
                moderation.tabulate(groups)

    def __reduce__(self):
        return Terms, (self.parameters, self.size)

    cdef Curve tilted_signal(self, object tilt, object pivot):
        cdef Signal signal = Signal()
        signal.law = power_law(signal, self.parameters.second_moment, self.groups)
        signal.law.tilt = signal.doubles(tilt, self.groups)
        signal.law.pivot = signal.doubles(pivot, self.groups)
        if self.tabulate_formulas:
            signal.tabulate(self.groups)
        return signal

    cdef Tiles tiles(self, object rows):
        return Tiles.__new__(Tiles, rows, self.covariates, self.groups)

    cdef void errors(self, Tiles tiles, double* out) noexcept nogil:
        """The standard errors s."""
        if self.tstat:
            tiles.gather(self.unit, 1, out)
        elif tiles.only >= 0:
            scale_errors(tiles.values[SE], self.unit + tiles.only, NULL, tiles.size, out)
        else:
            scale_errors(tiles.values[SE], self.unit, tiles.group, tiles.size, out)

    cdef void variances(self, const double* errors, const double* df, const int32_t* group,
                        Py_ssize_t n, double* out) noexcept nogil:
        """The variances v: s^2, moderated if s has degrees of freedom."""
        cdef Tile base, share
        if df == NULL or self.prior_df == NULL:
            square(errors, NULL, NULL, n, out)
        else:
            self.moderation.evaluate(df, group, n, base, share)
            square(errors, base, share, n, out)

    cdef void second_moments(self, Tiles tiles, const double* v, double* out) noexcept nogil:
        cdef Tile snr
        if self.constant_moment != NULL:
            tiles.gather(self.constant_moment, 1, out)
        else:
            self.signal.evaluate(v, tiles.group, tiles.size, snr, out, tiles.ahead)
            multiply(snr, v, tiles.size, out)
