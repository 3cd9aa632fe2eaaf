"""The per-row quantities that both the fit and the scorer need, in each group's own units."""

from libc.math cimport INFINITY

from ebci._kernels.common.tables cimport DegreesCurve
from ebci._kernels.common.tiles cimport DF, SE, Input, Output, Tile
from ebci._kernels.common.vector cimport larger, smaller, vector_exp, vector_log, wide
from ebci._kernels.linear.spread cimport MISSING_NOISE, OPTIMAL, ROBUST

cdef enum:
    TABLE_ROWS = 50_000  # in each group, to repay a table of the moderation


cdef class Moderation(DegreesCurve):
    """From d to the two numbers in v = d0 s0^2/(d0 + d) + s^2 d/(d0 + d)."""

    cdef Input prior_df, level, slope, low, high

    def __cinit__(self, prior_df, prior, Py_ssize_t groups):
        self.prior_df = self.doubles(prior_df, groups)
        self.slope = self.doubles(prior.slope, groups)
        self.level = self.doubles(prior.level, groups)
        self.low, self.high = self.doubles(prior.low, groups), self.doubles(prior.high, groups)

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        moderate(self, x, group, n, first, second)


cdef wide moderate(Moderation prior, Input d, const int32_t* group, Py_ssize_t n, Output base,
                   Output share) noexcept nogil:
    cdef Py_ssize_t i, g
    for i in range(n):
        base[i] = vector_log(d[i] + 1)
    for i in range(n):
        g = group[i]
        base[i] = smaller(larger(base[i], prior.low[g]), prior.high[g])
        base[i], share[i] = prior.level[g] + prior.slope[g] * base[i], prior.prior_df[g]
    for i in range(n):
        base[i] = vector_exp(base[i]) * (share[i] / (share[i] + d[i]))
        share[i] = d[i] / (share[i] + d[i]) if d[i] < INFINITY else 1


cdef inline double own_error(double se, double unit) noexcept nogil:
    return smaller(se * unit, largest_error())


cdef wide scale_errors(Input se, Input unit, const int32_t* group, Py_ssize_t n,
                       Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = own_error(se[i], unit[0 if group == NULL else group[i]])


cdef wide square(Input se, double unit, Input base, Input share, Py_ssize_t n,
                 Output out) noexcept nogil:
    cdef Py_ssize_t i
    cdef double s
    for i in range(n):
        s = own_error(se[i], unit)
        out[i] = larger(s * s if base == NULL else base[i] + share[i] * (s * s), least_variance())


cdef class Prepared(Buffers):
    """A set of `Parameters`, ready for about `size` rows. Threads may share it."""

    def __cinit__(self, parameters, Py_ssize_t size):
        cdef Py_ssize_t groups = len(parameters.fitted), k, j
        self.parameters, self.size, self.groups = parameters, size, groups
        self.covariates, self.intercept = parameters.covariates, parameters.intercept
        self.coefficients = k = self.covariates + self.intercept
        self.tstat = parameters.tstat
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
        if parameters.spread is not None:
            if len(parameters.spread.level) != groups:
                raise ValueError(f"expected a spread for each of {groups} groups")
            self.spread = SpreadCurve(parameters.spread, ROBUST)
        if self.prior_df != NULL:
            self.moderation = Moderation(parameters.prior_df, parameters.prior_variance, groups)
            if size >= TABLE_ROWS * groups:
                self.moderation.tabulate(groups)

    def __reduce__(self):
        return Prepared, (self.parameters, self.size)

    cdef Curve optimal_spread(self):
        return SpreadCurve(self.parameters.spread, OPTIMAL)

    cdef Curve missing_noise(self):
        """None if no row has any."""
        spread = self.parameters.spread
        return SpreadCurve(spread, MISSING_NOISE) if spread.lacks_noise() else None

    cdef Tiles tiles(self, object rows):
        return Tiles.__new__(Tiles, rows, self.covariates, self.groups)

    cdef double interval_df(self, double d, int32_t group) noexcept nogil:
        """d0 is measured on rows with many degrees of freedom, so those with few borrow less."""
        cdef double d0 = self.prior_df[group]
        return d + (d0 if self.spread.seen == NULL else 1 / (1 / d0 + 2 / (d0 * d0) + 0.1 / d))

    cdef void errors(self, Tiles tiles, double* out) noexcept nogil:
        """The standard errors s."""
        if self.tstat:
            tiles.gather(self.unit, 1, out)
        elif tiles.only >= 0:
            scale_errors(tiles.values[SE], self.unit + tiles.only, NULL, tiles.size, out)
        else:
            scale_errors(tiles.values[SE], self.unit, tiles.group, tiles.size, out)

    cdef void variances(self, Tiles tiles, double* out) noexcept nogil:
        """The variances v: s^2, moderated if s has degrees of freedom."""
        cdef Tile s, base, share
        cdef Input se = tiles.values[SE], df = tiles.values[DF]
        cdef double unit = 1
        if tiles.only >= 0 and not self.tstat:
            unit = self.unit[tiles.only]
        else:
            self.errors(tiles, s)
            se = s
        if df == NULL or self.prior_df == NULL:
            square(se, unit, NULL, NULL, tiles.size, out)
        else:
            self.moderation.evaluate(df, tiles.group, tiles.size, base, share)
            square(se, unit, base, share, tiles.size, out)
