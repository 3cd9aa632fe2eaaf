"""How the spread of the effects depends on the variance v: the fit, its audit, and its use.

docs/methods/linear.md has the formulas. The fit reads `Points`, and a `law` with a line for each
group: (b, gamma, L), which give t = exp(b + gamma l) for l = log v - L.
"""

from libc.math cimport INFINITY, M_PI, erfc, exp, fabs, log1p, pow, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from ebci._kernels.common.tiles cimport TILE, Buffers
from ebci._kernels.common.vector cimport larger, smaller, total, vector_exp, vector_log, wide

from numpy import empty, zeros

cdef enum:
    KNOTS = 5
    MIDDLE = 2
    HEAVY_KURTOSIS = 16  # allowed to whatever the audit adds
    MOST_STEPS = 200

cdef enum:
    # The objective, its gradient, its Hessian and the information, without the penalty.
    VALUE, BY_B, BY_GAMMA, BY_BB, BY_B_GAMMA, BY_GAMMA_GAMMA, INFORMATION
    OBJECTIVE_SUMS = 9

cdef enum:
    # With the share w = t/(t + v), the weight o = w^2 and the noise N = v/t.
    ROWS, SUM_L, SUM_LL, SUM_W, SUM_O, SUM_OO, SUM_ON, SUM_ON2, SUM_OON, SUM_ON4, SECOND, FOURTH
    MOMENT_SUMS

cdef enum:
    SUM_H, SUM_HH, SUM_HE, SUM_HW, KNOT_SUMS
    AUDIT_SUMS = 20


cdef inline double ease(double h) noexcept nogil:
    """From 0 to 1 with two continuous derivatives. The weights of two neighbours add up to 1."""
    return h * h * h * (10 + h * (6 * h - 15))


cdef inline double place_among_knots(double steps) noexcept nogil:
    return smaller(larger(steps + <int>MIDDLE, 0), <int>KNOTS - 1)


cdef wide raise_power(SpreadCurve curve, Input v, const int32_t* group, Py_ssize_t n,
                      RowSpread* row) noexcept nogil:
    cdef Py_ssize_t i, g
    for i in range(n):
        row.log_v[i] = vector_log(v[i])
    for i in range(n):
        g = group[i]
        row.log_v[i] = smaller(larger(row.log_v[i], curve.low[g]), curve.high[g])
        row.power_law[i] = curve.level[g] + curve.gamma[g] * row.log_v[i]
    for i in range(n):
        row.power_law[i] = vector_exp(row.power_law[i])


cdef inline double between(Input knots, double share) noexcept nogil:
    return knots[0] + share * (knots[1] - knots[0])


cdef wide apply_audit(SpreadCurve curve, const int32_t* group, Py_ssize_t n,
                      RowSpread* row) noexcept nogil:
    cdef Tile seen, margin, beyond, heavy
    cdef Py_ssize_t i, g, knot
    cdef double place, share, v, tau, T, allowed, shrinking, bound, rest, trusted
    for i in range(n):
        g = group[i]
        place = place_among_knots((row.log_v[i] - curve.centre[g]) / curve.step[g])
        knot = min(<int>place, <int>KNOTS - 2)
        share, knot = ease(place - knot), <int>KNOTS * g + knot
        seen[i], margin[i] = between(curve.seen + knot, share), between(curve.margin + knot, share)
        row.missing_noise[i], heavy[i] = between(curve.missing + knot, share), curve.heavy[g]
        beyond[i] = larger(row.log_v[i] - curve.centre[g] - <int>MIDDLE * curve.step[g], 0)
    for i in range(n):
        v, tau = vector_exp(row.log_v[i]), row.power_law[i]
        T, allowed = tau + v, margin[i] * vector_exp(-beyond[i])
        shrinking, bound = tau + T * (seen[i] + allowed * allowed), tau + T * (seen[i] + allowed)
        rest, trusted = v / (shrinking + v), tau / shrinking
        trusted *= trusted * (tau / bound)
        row.shrinking[i], row.bound[i] = shrinking, bound
        # A bound sqrt(k) times as large has the fourth moment of a kurtosis k times as large.
        row.robust_bound[i] = bound * (1 + rest * rest * (sqrt(1 + heavy[i] * (1 - trusted)) - 1))
        row.missing_noise[i] *= T


cdef wide apply_tilt(SpreadCurve curve, const int32_t* group, Py_ssize_t n,
                     RowSpread* row) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        row.log_v[i] = curve.tilt[group[i]] * fabs(row.log_v[i] - curve.pivot[group[i]])
    for i in range(n):
        row.robust_bound[i] *= vector_exp(row.log_v[i])


cdef wide ratio_and_root(Input v, Input moment, Input bound, Py_ssize_t n, double* ratio,
                         double* inverse_root) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        ratio[i] = moment[i] / v[i]
    for i in range(n):
        inverse_root[i] = 1 / sqrt(bound[i])


cdef class SpreadCurve(Curve):
    """A `Spread` as a function of v. With B for the moment that bounds the bias, it gives

    ROBUST: w/(1 - w) and 1/sqrt(B).  OPTIMAL: B/v and 1/sqrt(B).  MISSING_NOISE: that variance.
    """

    def __cinit__(self, spread, Kind kind):
        cdef Py_ssize_t groups = len(spread.level)
        self.kind, audit = kind, spread.audit
        self.level, self.low = self.doubles(spread.level, groups), self.doubles(spread.low, groups)
        self.gamma = self.doubles(spread.gamma, groups)
        self.high = self.doubles(spread.high, groups)
        self.tilt = self.doubles(spread.tilt, groups)
        self.pivot = self.doubles(spread.pivot, groups)
        if audit is not None:
            self.centre = self.doubles(audit.centre, groups)
            self.step = self.doubles(audit.step, groups)
            self.heavy = self.doubles(audit.heavy, groups)
            self.seen = self.doubles(audit.seen, <int>KNOTS * groups)
            self.margin = self.doubles(audit.margin, <int>KNOTS * groups)
            self.missing = self.doubles(audit.missing, <int>KNOTS * groups)

    cdef void power_law(self, Input v, const int32_t* group, Py_ssize_t n,
                        RowSpread* row) noexcept nogil:
        raise_power(self, v, group, n, row)

    cdef void describe(self, Input v, const int32_t* group, Py_ssize_t n,
                       RowSpread* row) noexcept nogil:
        cdef Py_ssize_t i
        raise_power(self, v, group, n, row)
        if self.seen != NULL:
            apply_audit(self, group, n, row)
        for i in range(n if self.seen == NULL else 0):
            row.shrinking[i] = row.bound[i] = row.robust_bound[i] = row.power_law[i]
            row.missing_noise[i] = 0

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef RowSpread row
        self.describe(x, group, n, &row)
        if self.kind == MISSING_NOISE:
            memcpy(first, row.missing_noise, n * sizeof(double))
            memcpy(second, row.missing_noise, n * sizeof(double))
        elif self.kind == OPTIMAL:
            apply_tilt(self, group, 0 if self.tilt == NULL else n, &row)
            ratio_and_root(x, row.robust_bound, row.robust_bound, n, first, second)
        else:
            ratio_and_root(x, row.shrinking, row.robust_bound, n, first, second)


cdef struct Batch:
    # A tile of points, with its groups' entries of the law, and u = 1/(t + v).
    Py_ssize_t size, runs
    Input v, log_v, r, a, tail
    Tile ell, t, u
    Tile law[5]
    Tile terms[<int>AUDIT_SUMS]

cdef Tile NO_TAIL

ctypedef void (*Formula)(Batch* batch) noexcept nogil


cdef wide read_law(Input law, Py_ssize_t width, const int32_t* group, Batch* x) noexcept nogil:
    cdef Py_ssize_t i, j, n = x.size
    cdef int32_t changes = 0
    cdef double value
    for i in range(1, n):
        changes += group[i] != group[i - 1]
    x.runs = changes + 1
    for j in range(width):
        value = law[group[0] * width + j]
        for i in range(0 if changes else n):
            x.law[j][i] = value
        for i in range(n if changes else 0):
            x.law[j][i] = law[group[i] * width + j]
    for i in range(n):
        x.ell[i] = x.log_v[i] - x.law[2][i]
        x.t[i] = vector_exp(x.law[0][i] + x.law[1][i] * x.ell[i])
        x.u[i] = 1 / (x.t[i] + x.v[i])


cdef wide add_by_group(Batch* x, const int32_t* group, Py_ssize_t count,
                       double* sums) noexcept nogil:
    cdef Py_ssize_t i, k, start = 0, end, n = x.size
    if 8 * x.runs > n:
        for i in range(n):
            for k in range(count):
                sums[count * group[i] + k] += x.terms[k][i]
        return
    while start < n:
        end = n if x.runs == 1 else start + 1
        while end < n and group[end] == group[start]:
            end += 1
        for k in range(count):
            sums[count * group[start] + k] += total(&x.terms[k][start], end - start)
        start = end


cdef object apply(Formula formula, Py_ssize_t count, law, points, bint add=True):
    """The formula's first `count` terms: their sums by group, or else a line for each term."""
    cdef Buffers held = Buffers()
    cdef Py_ssize_t k, groups, width, first = 0, n = len(points.v)
    groups, width = law.shape
    cdef Input lines = held.doubles(law, groups * width)
    cdef Input v = held.doubles(points.v, n), log_v = held.doubles(points.log_v, n)
    cdef Input r = held.doubles(points.r, n), a = held.doubles(points.a, n)
    cdef Input tail = held.doubles(points.tail, n)
    cdef const int32_t* group = <const int32_t*>held.typed(points.group, b"il", 4, n, 0)
    cdef Batch x
    results = zeros((groups, count)) if add else empty((count, n))
    cdef double* out = held.output(results, count * (groups if add else n))
    with nogil:
        while first < n:
            x.size = min(<Py_ssize_t>TILE, n - first)
            x.v, x.log_v, x.r, x.a = v + first, log_v + first, r + first, a + first
            x.tail = <Input>NO_TAIL if tail == NULL else tail + first
            read_law(lines, width, group + first, &x)
            formula(&x)
            if add:
                add_by_group(&x, group + first, count, out)
            for k in range(0 if add else count):
                memcpy(out + k * n + first, x.terms[k], x.size * sizeof(double))
            first += x.size
    return results


cdef wide mean_terms(Batch* x) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(x.size):
        x.terms[0][i] = x.a[i] * x.u[i]
        x.terms[1][i] = x.a[i] * x.u[i] * x.r[i]


cdef wide centred_terms(Batch* x) noexcept nogil:
    cdef Py_ssize_t i
    cdef double kept
    for i in range(x.size):
        kept = larger(1 - x.u[i] * x.law[4][i], 1e-15)
        x.terms[0][i], x.terms[1][i] = (x.r[i] - x.law[3][i]) / sqrt(kept), x.a[i] * kept


cdef wide objective_terms(Batch* x) noexcept nogil:
    cdef Py_ssize_t i
    cdef double a, ell, w, ratio, slope, bend
    for i in range(x.size):
        a, ell, w, ratio = x.a[i], x.ell[i], x.t[i] * x.u[i], x.r[i] * x.r[i] * x.u[i]
        slope = a * w * (1 - ratio)
        bend = x.v[i] * x.u[i] * slope + a * w * w * ratio
        x.terms[<int>VALUE][i] = a * (ratio - vector_log(x.u[i]))
        x.terms[<int>BY_B][i], x.terms[<int>BY_GAMMA][i] = slope, slope * ell
        set_matrix(x, BY_BB, i, bend, ell)
        set_matrix(x, INFORMATION, i, a * w * w, ell)


cdef inline void set_matrix(Batch* x, int k, Py_ssize_t i, double term, double ell) noexcept nogil:
    x.terms[k][i], x.terms[k + 1][i], x.terms[k + 2][i] = term, term * ell, term * ell * ell


cdef wide moment_terms(Batch* x) noexcept nogil:
    cdef Py_ssize_t i
    cdef double a, w, o, oR, oN
    for i in range(x.size):
        a, w = x.a[i], x.t[i] * x.u[i]
        o, oR, oN = w * w, w * (x.r[i] * x.r[i] * x.u[i]), w * (x.v[i] * x.u[i])
        set_matrix(x, ROWS, i, a, x.ell[i])
        x.terms[<int>SUM_W][i], x.terms[<int>SUM_O][i] = a * w, a * o
        x.terms[<int>SUM_OO][i], x.terms[<int>SUM_OON][i] = a * o * o, a * o * oN
        x.terms[<int>SUM_ON][i], x.terms[<int>SUM_ON2][i] = a * oN, a * oN * oN
        x.terms[<int>SUM_ON4][i] = a * (oN * oN) * (oN * oN)
        x.terms[<int>SECOND][i] = a * (oR - oN * (1 + x.tail[i]))
        x.terms[<int>FOURTH][i] = a * (oR * (oR - 6 * oN) + 3 * oN * oN)


cdef wide audit_terms(Batch* x) noexcept nogil:
    cdef Py_ssize_t i, k, knot
    cdef Tile misfit
    cdef double H
    for i in range(x.size):
        x.ell[i] = place_among_knots((x.ell[i] - x.law[3][i]) / x.law[4][i])
        misfit[i] = (x.r[i] * x.r[i] - x.tail[i] * x.v[i]) * x.u[i] - 1
    for knot in range(<int>KNOTS):
        k = <int>KNOT_SUMS * knot
        for i in range(x.size):
            H = ease(larger(1 - fabs(x.ell[i] - <int>knot), 0))
            x.terms[k + <int>SUM_H][i], x.terms[k + <int>SUM_HH][i] = x.a[i] * H, x.a[i] * H * H
            x.terms[k + <int>SUM_HE][i] = x.a[i] * H * misfit[i]
            x.terms[k + <int>SUM_HW][i] = x.a[i] * H * (x.t[i] * x.u[i])


def mean_sums(law, points):
    return apply(mean_terms, 2, law, points)


def centred(law, points):
    r, a = apply(centred_terms, 2, law, points, False)
    return points._replace(r=r, a=a)


def objective(law, points):
    return apply(objective_terms, OBJECTIVE_SUMS, law, points)


def moment_sums(law, points):
    return apply(moment_terms, MOMENT_SUMS, law, points)


def audit_sums(law, points):
    return apply(audit_terms, AUDIT_SUMS, law, points)


def moments(totals, bint fit_scale):
    cdef Buffers held = Buffers()
    cdef Py_ssize_t g, groups = len(totals)
    cdef Input s = held.doubles(totals, groups * <int>MOMENT_SUMS)
    results = empty((9, groups))
    cdef double* out = held.output(results, 9 * groups)
    cdef double n, o, noise, m, padded = 1, floor = 1, c, m4, least_m4, mean, variance
    for g in range(groups):
        n, o, noise = s[<int>ROWS], s[<int>SUM_O], s[<int>SUM_ON2]
        if fit_scale:
            m = s[<int>SECOND] / o
            padded = m + sqrt(2 * noise + 4 * larger(m, 0) * s[<int>SUM_OON]) / o
            floor = 2 * (noise / s[<int>SUM_ON]) / o
        c, least_m4 = larger(padded, floor), s[<int>SUM_ON4]
        m4 = (s[<int>FOURTH] + sqrt(6 * s[<int>SUM_OO])) / s[<int>SUM_OO]  # plus half its error
        least_m4 = c * c + larger(32 * least_m4 / noise, sqrt(6 * least_m4)) / s[<int>SUM_OO]
        mean = s[<int>SUM_L] / n
        variance = larger(s[<int>SUM_LL] / n - mean * mean, 0)
        out[g], out[groups + g] = c, larger(least_m4, m4) / (c * c)
        out[2 * groups + g], out[3 * groups + g] = padded < floor, m4 < least_m4
        out[4 * groups + g] = 1 + larger(c - 1, 0) * s[<int>SUM_W] / n
        out[5 * groups + g] = 2 * sqrt(24 * n) / (c * c * o)
        out[6 * groups + g], out[7 * groups + g] = mean, exp(-4 * variance)
        out[8 * groups + g] = larger(sqrt(variance), 2 * pow(100 / n, 0.2))
        s += <int>MOMENT_SUMS
    return results


cpdef double positive_mean(double estimate, double deviation) noexcept nogil:
    """The mean of a normal law cut off below 0: estimate + deviation phi(x)/Phi(x)."""
    cdef double x = estimate / deviation, fraction = 0
    cdef int term
    if not deviation > 0:
        return larger(estimate, 0)
    if not x < -5:
        return estimate + deviation * sqrt(2 / M_PI) * exp(-x * x / 2) / erfc(-x / sqrt(2))
    # That sum cancels in the left tail. From -5 on, Laplace's fraction errs by under 1e-16.
    for term in range(40, 0, -1):
        fraction = term / (fraction - x)
    return deviation * fraction


cdef struct Knot:
    double rows, error, misfit, share, possible


cdef Knot read_knot(Input s) noexcept nogil:
    cdef double rows = larger(s[<int>SUM_H], 0) + 1e-6
    cdef double error = smaller(sqrt(2 * larger(s[<int>SUM_HH], 0) + 1e-12) / rows, 0.7)
    cdef double misfit = larger(s[<int>SUM_HE] / rows, -1)
    cdef double share = smaller(larger(s[<int>SUM_HW] / rows, 0), 1)
    cdef double possible = positive_mean(share + misfit, error * sqrt(1 - share)) - share
    return Knot(rows, error, misfit, share, larger(possible, 0))


def judge(totals, equal, kappa, bint trust_kappa):
    cdef Buffers held = Buffers()
    cdef Py_ssize_t g, j, at, groups = len(totals), size = groups * <int>KNOTS
    cdef Input s = held.doubles(totals, groups * <int>AUDIT_SUMS)
    cdef Input equality = held.doubles(equal, groups), fitted = held.doubles(kappa, groups)
    by_knot, by_group = empty((4, groups, <int>KNOTS)), empty((2, groups))
    cdef double* out = held.output(by_knot, 4 * size)
    cdef double* kurtosis = held.output(by_group, 2 * groups)
    cdef double pooled[<int>KNOT_SUMS]
    cdef double counted, seen, margin, lacking, added, heavy
    cdef Knot knot
    for g in range(groups):
        for j in range(<int>KNOT_SUMS):
            pooled[j] = 0
            for at in range(j, <int>AUDIT_SUMS, <int>KNOT_SUMS):
                pooled[j] += s[at]
        pooled[<int>SUM_HH] = pooled[<int>SUM_H]
        counted, added = read_knot(pooled).possible * equality[g], 0
        for at in range(g * <int>KNOTS, (g + 1) * <int>KNOTS):
            knot, s = read_knot(s), s + <int>KNOT_SUMS
            seen = larger(knot.misfit - 2 * knot.error * knot.error, 0)
            margin = 0.75 * larger(knot.possible - counted - seen, 0)
            lacking = -knot.share - knot.misfit
            out[at], out[size + at], out[3 * size + at] = seen, margin, knot.error
            out[2 * size + at] = lacking if lacking > 2 * knot.error else 0
            added += knot.rows * (seen + margin) / (knot.share + seen + margin + 1e-300)
        heavy = 0 if trust_kappa else <int>HEAVY_KURTOSIS
        kurtosis[g] = fitted[g] + larger(heavy - fitted[g], 0) * added / pooled[<int>SUM_H]
        kurtosis[groups + g] = larger(heavy / kurtosis[g] - 1, 0)
    return by_knot, by_group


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
    law, informations, active = zeros((groups, 3)), zeros((3, groups)), fitted.copy()
    cdef double* information = held.output(informations, 3 * groups)
    cdef double* guess = held.output(law, 3 * groups)
    cdef uint8_t* going = <uint8_t*>held.typed(active, b"?", 1, groups, 0)
    cdef Py_ssize_t j, room = groups * sizeof(Search) // 8
    cdef Search* searches = <Search*>held.output(zeros(room), room)
    for g in range(groups):
        guess[3 * g], guess[3 * g + 1], guess[3 * g + 2] = centre[g], 0.5, centre[g]
        searches[g].value, searches[g].reach, searches[g].trusted = INFINITY, 1.5, True
    for _ in range(MOST_STEPS):
        latest, searching = Buffers(), False
        sums = latest.doubles(evaluate(law, active), groups * <int>OBJECTIVE_SUMS)
        for g in range(groups):
            if going[g]:
                going[g] = improve(&searches[g], guess + 3 * g, sums)
                searching |= going[g]
                for j in range(3):
                    information[j * groups + g] = sums[<int>INFORMATION + j]
            sums += <int>OBJECTIVE_SUMS
        if not searching:
            break
    return law, informations
