"""The per-row quantities that both the fit and the scorer need, in each group's own units."""

from libc.math cimport INFINITY
from libc.string cimport memset

from ebci._kernels.tiles cimport SE, TILE, X, Y, Input, Output, Tile
from ebci._kernels.vector cimport larger, smaller, vector_exp, vector_log, wide

cdef enum:
    MOST_TABULATED_GROUPS = 128
    # The rows a group needs to repay a table: of the solver's results, and of cheaper functions.
    SOLVER_ROWS = 4000
    FORMULA_ROWS = 50_000

cdef double SMALLEST_VARIANCE = 1e-280


cdef struct PowerLaw:
    # exp(level + slope * log(x)), with log(x) clamped to [low, high]; each has one entry per group.
    Input level, slope, low, high


cdef PowerLaw power_law(Buffers owner, object law, Py_ssize_t groups) except *:
    return PowerLaw(owner.doubles(law.level, groups), owner.doubles(law.slope, groups),
                    owner.doubles(law.low, groups), owner.doubles(law.high, groups))


cdef wide raise_power(PowerLaw law, Input x, double shift, const int32_t* group, Py_ssize_t n,
                      Output out) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t g
    for i in range(n):
        out[i] = vector_log(larger(x[i] + shift, SMALLEST_VARIANCE))
    for i in range(n):
        g = group[i]
        out[i] = law.level[g] + law.slope[g] * smaller(larger(out[i], law.low[g]), law.high[g])
    for i in range(n):
        out[i] = vector_exp(out[i])


cdef class SecondMoment(Curve):
    """From v to the effects' second moment and its reciprocal."""

    cdef PowerLaw law

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        raise_power(self.law, x, 0, group, n, first)
        invert(first, n, second)


cdef class Constant(SecondMoment):
    """The same when it does not depend on v, for a single group."""

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        repeat(vector_exp(self.law.level[0]), n, first, second)


cdef class Moderation(Curve):
    """From d to the two numbers in v = d0 s0^2/(d0 + d) + s^2 d/(d0 + d)."""

    cdef PowerLaw law
    cdef Input prior_df

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        cdef double prior_df
        raise_power(self.law, x, 1, group, n, first)
        for i in range(n):
            prior_df = self.prior_df[group[i]]
            first[i] *= prior_df / (prior_df + x[i])
            second[i] = x[i] / (prior_df + x[i]) if x[i] < INFINITY else 1


cdef wide invert(Input x, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = 1 / x[i]


cdef wide repeat(double value, Py_ssize_t n, Output out, Output inverse) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i], inverse[i] = value, 1 / value


cdef wide scale_errors(Input se, Py_ssize_t n, Output unit) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        unit[i] = smaller(se[i] * unit[i], largest_error())


cdef wide square(Input s, Input base, Input share, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    if base == NULL:
        for i in range(n):
            out[i] = larger(s[i] * s[i], SMALLEST_VARIANCE)
    else:
        for i in range(n):
            out[i] = larger(base[i] + share[i] * (s[i] * s[i]), SMALLEST_VARIANCE)


cdef wide shift_and_scale(Input x, double centre, double unit, Py_ssize_t n,
                          Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = (x[i] - centre) * unit


cdef wide add_columns(Input columns, Input factors, Py_ssize_t count, Py_ssize_t n,
                      Output out) noexcept nogil:
    """Add the first `count` columns, each times its factor, from left to right."""
    cdef Py_ssize_t i, j = 0
    cdef Input x
    while j + 4 <= count:
        x = columns + j * TILE
        for i in range(n):
            out[i] = (out[i] + factors[j] * x[i] + factors[j + 1] * x[TILE + i]
                      + factors[j + 2] * x[2 * TILE + i] + factors[j + 3] * x[3 * TILE + i])
        j += 4
    for j in range(j, count):
        for i in range(n):
            out[i] += factors[j] * columns[j * TILE + i]


cdef wide add_squares(Input z, Input weight, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] += weight[i] * (z[i] * z[i])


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
        cdef SecondMoment second_moment
        cdef Moderation moderation
        self.parameters, self.size, self.groups = parameters, size, groups
        self.covariates, self.intercept = parameters.covariates, parameters.intercept
        self.coefficients = k = self.covariates + self.intercept
        self.tstat = parameters.tstat
        self.tabulate_solver = size_class(size, groups) > 0
        self.tabulate_formulas = groups == 1 and size >= FORMULA_ROWS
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
            law = power_law(self, parameters.second_moment, groups)
            if groups == 1 and law.slope[0] == 0:
                second_moment = Constant()
            else:
                second_moment = SecondMoment()
                if self.tabulate_formulas:
                    second_moment.tabulate(groups)
            second_moment.law = law
            self.second_moment = second_moment
        if self.prior_df != NULL:
            self.moderation = moderation = Moderation()
            moderation.law = power_law(self, parameters.prior_variance, groups)
            moderation.prior_df = self.prior_df
            if self.tabulate_formulas:
                moderation.tabulate(groups)

    def __reduce__(self):
        return Terms, (self.parameters, self.size)

    cdef Tiles tiles(self, object rows):
        return Tiles.__new__(Tiles, rows, self.covariates, self.groups)

    cdef void errors(self, Tiles tiles, double* out) noexcept nogil:
        """The standard errors s."""
        tiles.gather(self.unit, 1, out)
        if not self.tstat:
            scale_errors(tiles.values[SE], tiles.size, out)

    cdef void variances(self, const double* errors, const double* df, const int32_t* group,
                        Py_ssize_t n, double* out) noexcept nogil:
        """The variances v: s^2, moderated if s has degrees of freedom."""
        cdef Tile base, share
        if df == NULL or self.prior_df == NULL:
            square(errors, NULL, NULL, n, out)
        else:
            self.moderation.evaluate(df, group, n, base, share)
            square(errors, base, share, n, out)

    cdef void standardise(self, Tiles tiles, Py_ssize_t columns) noexcept nogil:
        """Fill `tiles.design`: the constant, then the first `columns` of (covariates, y)."""
        cdef Py_ssize_t i, j, at, width = self.covariates + 1
        cdef double one = 1
        cdef double* out = tiles.design
        cdef Input x
        if self.intercept:
            tiles.gather(&one, 0, out)
            out += TILE
        for j in range(columns):
            x = tiles.values[X + j if j < self.covariates else Y]
            if tiles.only >= 0:
                at = tiles.only * width + j
                shift_and_scale(x, self.centre[at], self.stretch[at], tiles.size, out)
            else:
                for i in range(tiles.size):
                    at = tiles.group[i] * width + j
                    out[i] = (x[i] - self.centre[at]) * self.stretch[at]
            out += TILE

    cdef void combine(self, Tiles tiles, Py_ssize_t row) noexcept nogil:
        """Apply one row of the transform to the design. The last turns y into the residual."""
        cdef Py_ssize_t i, j, side = self.coefficients + 1
        cdef double* out = tiles.design + row * TILE
        cdef Input factors
        if self.transform == NULL:
            return
        if tiles.only >= 0:
            factors = self.transform + (tiles.only * side + row) * side
            add_columns(tiles.design, factors, row, tiles.size, out)
        else:
            for i in range(tiles.size):
                factors = self.transform + (tiles.group[i] * side + row) * side
                for j in range(row):
                    out[i] += factors[j] * tiles.design[j * TILE + i]

    cdef void whiten(self, Tiles tiles) noexcept nogil:
        """Make the design's columns orthogonal. Last first, since each needs those before it."""
        cdef Py_ssize_t row
        for row in range(self.coefficients - 1, 0, -1):
            self.combine(tiles, row)

    cdef void leverage(self, Tiles tiles, double* out, double* outside) noexcept nogil:
        """q = x'(X'UX)^-1 x, and how far x lies outside the span of the fitted rows, squared."""
        cdef Tile weight
        cdef Py_ssize_t i, j, n = tiles.size
        self.whiten(tiles)
        memset(out, 0, n * sizeof(double))
        if outside != NULL:
            memset(outside, 0, n * sizeof(double))
        for j in range(self.coefficients):
            tiles.gather(self.precision + j, self.coefficients, weight)
            add_squares(tiles.design + j * TILE, weight, n, out)
            if outside != NULL:
                for i in range(n):
                    weight[i] = weight[i] == 0
                add_squares(tiles.design + j * TILE, weight, n, outside)
