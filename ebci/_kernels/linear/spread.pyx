"""How the spread of the effects depends on the variance v: the fit, its audit, and its use.

docs/methods/linear.md has the formulas. The law is t = exp(b + gamma l), with l = log v - L.
"""

from libc.math cimport INFINITY, M_PI, erfc, exp, fabs, isnan, log1p, pow, sqrt
from libc.string cimport memcpy, memset

from ebci._kernels.common.tiles cimport TILE, Buffers, on_cache_line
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
    SUM_H, SUM_HH, SUM_HE, SUM_HW, SUM_H_TAIL, KNOT_SUMS
    AUDIT_SUMS = 25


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
    cdef Tile seen, margin, beyond, heavy, share
    cdef int32_t knot[TILE]
    cdef Py_ssize_t i, at
    cdef double place, v, tau, T, allowed, shrinking, bound, rest, trusted
    for i in range(n):
        beyond[i], share[i] = row.log_v[i] - curve.centre[group[i]], curve.step[group[i]]
    for i in range(n):
        place = place_among_knots(beyond[i] / share[i])
        knot[i] = min(<int32_t>place, <int32_t>KNOTS - 2)
        beyond[i], share[i] = larger(beyond[i] - <int>MIDDLE * share[i], 0), ease(place - knot[i])
    for i in range(n):
        at, heavy[i] = <int>KNOTS * group[i] + knot[i], curve.heavy[group[i]]
        seen[i] = between(curve.seen + at, share[i])
        margin[i] = between(curve.margin + at, share[i])
        row.missing_noise[i] = between(curve.missing + at, share[i])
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


cdef struct Line:
    # One group's fit: the fields of `GroupFit`, then the knots of `Audit`.
    double b, gamma, mean_log, mean, mean_variance, factor, kappa, factor_floored, kappa_floored
    double inflation, kappa_error, tilt, pivot, centre, step, kappa_bound, heavy
    double seen[<int>KNOTS]
    double margin[<int>KNOTS]
    double missing[<int>KNOTS]
    double error[<int>KNOTS]

cdef struct Point:
    double v, r, a, tail

cdef struct Batch:
    # A tile of one group's points. Points that count 0 times fill it to a multiple of 16.
    Py_ssize_t size
    Tile v, ell, r, a, tail

cdef struct Work:
    # A group's batches, and for the current one t, u = 1/(t + v) and the terms of each sum.
    Batch* batches
    Py_ssize_t count
    Tile t, u
    Tile terms[<int>AUDIT_SUMS]

ctypedef void (*Formula)(Batch* x, const Line* line, Work* work) noexcept nogil


cdef wide load(const Point* points, Py_ssize_t size, double mean_log, Work* work) noexcept nogil:
    cdef Py_ssize_t i, j, n
    cdef Batch* x
    work.count = (size + TILE - 1) // TILE
    for j in range(work.count):
        x, n = work.batches + j, min(<Py_ssize_t>TILE, size - j * TILE)
        x.size = (n + 15) // 16 * 16
        for i in range(n):
            x.v[i], x.r[i] = points[i].v, points[i].r
            x.a[i], x.tail[i] = points[i].a, points[i].tail
        for i in range(n, x.size):
            x.v[i], x.r[i], x.a[i], x.tail[i] = x.v[0], 0, 0, 0
        for i in range(x.size):
            x.ell[i] = vector_log(x.v[i]) - mean_log
        points += n


cdef wide add_up(Formula formula, Py_ssize_t count, const Line* line, Work* work,
                 double* sums) noexcept nogil:
    cdef Py_ssize_t i, j, k
    cdef double b = line.b, gamma = line.gamma
    cdef Batch* x
    memset(sums, 0, count * sizeof(double))
    for j in range(work.count):
        x = work.batches + j
        for i in range(x.size):
            work.t[i] = vector_exp(b + gamma * x.ell[i])
            work.u[i] = 1 / (work.t[i] + x.v[i])
        formula(x, line, work)
        for k in range(count):
            sums[k] += total(work.terms[k], x.size)


cdef wide mean_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(x.size):
        work.terms[0][i], work.terms[1][i] = x.a[i] * work.u[i], x.a[i] * work.u[i] * x.r[i]


cdef wide subtract_mean(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    cdef double kept, mean = line.mean, q = line.mean_variance
    for i in range(x.size):
        kept = larger(1 - work.u[i] * q, 1e-15)
        x.r[i], x.a[i] = (x.r[i] - mean) / sqrt(kept) if x.a[i] != 0 else 0, x.a[i] * kept


cdef inline void set_powers(Work* work, int k, Py_ssize_t i, double term, double x) noexcept nogil:
    work.terms[k][i], work.terms[k + 1][i], work.terms[k + 2][i] = term, term * x, term * x * x


cdef wide objective_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    cdef double a, ell, u, w, ratio, slope
    for i in range(x.size):
        a, ell, u = x.a[i], x.ell[i], work.u[i]
        w, ratio = work.t[i] * u, x.r[i] * x.r[i] * u
        slope = a * w * (1 - ratio)
        set_powers(work, BY_BB, i, x.v[i] * u * slope + a * w * w * ratio, ell)
        set_powers(work, INFORMATION, i, a * w * w, ell)
        work.terms[<int>VALUE][i] = a * (ratio - vector_log(u))
        work.terms[<int>BY_B][i], work.terms[<int>BY_GAMMA][i] = slope, slope * ell


cdef wide moment_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    cdef double a, w, o, oR, oN
    for i in range(x.size):
        a, w = x.a[i], work.t[i] * work.u[i]
        o, oR, oN = w * w, w * (x.r[i] * x.r[i] * work.u[i]), w * (x.v[i] * work.u[i])
        set_powers(work, ROWS, i, a, x.ell[i])
        work.terms[<int>SUM_W][i], work.terms[<int>SUM_O][i] = a * w, a * o
        work.terms[<int>SUM_OO][i], work.terms[<int>SUM_OON][i] = a * o * o, a * o * oN
        work.terms[<int>SUM_ON][i], work.terms[<int>SUM_ON2][i] = a * oN, a * oN * oN
        work.terms[<int>SUM_ON4][i] = a * (oN * oN) * (oN * oN)
        work.terms[<int>SECOND][i] = a * (oR - oN)
        work.terms[<int>FOURTH][i] = a * (oR * (oR - 6 * oN) + 3 * oN * oN)


cdef wide audit_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i, k, knot
    cdef Tile place, misfit, tail
    cdef double H, aH, centre = line.centre, inverse_step = 1 / line.step
    for i in range(x.size):
        place[i] = place_among_knots((x.ell[i] - centre) * inverse_step)
        tail[i] = x.tail[i] * x.v[i] * work.u[i]
        misfit[i] = x.r[i] * x.r[i] * work.u[i] - 1 - tail[i]
    for knot in range(<int>KNOTS):
        k = <int>KNOT_SUMS * knot
        for i in range(x.size):
            H = ease(larger(1 - fabs(place[i] - <int>knot), 0))
            aH = x.a[i] * H
            work.terms[k + <int>SUM_H][i], work.terms[k + <int>SUM_HH][i] = aH, aH * H
            work.terms[k + <int>SUM_HE][i] = aH * misfit[i]
            work.terms[k + <int>SUM_H_TAIL][i] = aH * tail[i]
            work.terms[k + <int>SUM_HW][i] = aH * (work.t[i] * work.u[i])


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


cdef bint improve(Search* search, Line* line, Input sums) noexcept nogil:
    """Take in the sums at the line's law and move it on. False once it is the minimum."""
    cdef double b = line.b, gamma = line.gamma, length, scale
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
    line.b = search.b + search.step_b
    line.gamma = smaller(larger(search.gamma + search.step_gamma, 0), 1)
    # A Newton step of 3e-7 leaves an error near 1e-13.
    return length > (3e-7 if exact else 1e-12)


cdef void search_law(Line* line, Work* work) noexcept nogil:
    cdef Search search = Search(0, 0, INFINITY, 0, 0, 1.5, True)
    cdef double sums[<int>OBJECTIVE_SUMS]
    cdef Input information = sums + <int>INFORMATION
    line.b, line.gamma = line.mean_log, 0.5
    for _ in range(<int>MOST_STEPS):
        add_up(objective_terms, OBJECTIVE_SUMS, line, work, sums)
        if not improve(&search, line, sums):
            break
    line.pivot = information[1] / information[0]
    line.tilt = 1 / sqrt(8 + 2 * larger(information[2] - information[1] * line.pivot, 0))


cdef double set_moments(Input s, bint fit_factor, Line* line) noexcept nogil:
    """Returns the variance of l."""
    cdef double n = s[<int>ROWS], o = s[<int>SUM_O], oo = s[<int>SUM_OO], noise = s[<int>SUM_ON2]
    cdef double m = s[<int>SECOND] / o, padded = 1, floor = 1, noise4 = s[<int>SUM_ON4]
    if fit_factor:
        padded = m + sqrt(2 * noise + 4 * larger(m, 0) * s[<int>SUM_OON]) / o
        floor = 2 * (noise / s[<int>SUM_ON]) / o
    cdef double c = larger(padded, floor), m4 = (s[<int>FOURTH] + sqrt(6 * oo)) / oo
    cdef double least_m4 = c * c + larger(32 * noise4 / noise, sqrt(6 * noise4)) / oo
    line.factor, line.factor_floored = c, padded < floor
    line.kappa, line.kappa_floored = larger(least_m4, m4) / (c * c), m4 < least_m4
    line.inflation = 1 + larger(c - 1, 0) * s[<int>SUM_W] / n
    line.kappa_error, line.centre = 2 * sqrt(24 * n) / (c * c * o), s[<int>SUM_L] / n
    cdef double variance = larger(s[<int>SUM_LL] / n - line.centre * line.centre, 0)
    line.step = larger(sqrt(variance), 2 * pow(100 / n, 0.2))
    return variance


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
    double rows, error, misfit, share, possible, lacking


cdef Knot read_knot(Input s) noexcept nogil:
    cdef double rows = larger(s[<int>SUM_H], 0) + 1e-6
    cdef double error = smaller(sqrt(2 * larger(s[<int>SUM_HH], 0) + 1e-12) / rows, 0.7)
    cdef double misfit = larger(s[<int>SUM_HE] / rows, -1)
    cdef double without_tails = larger((s[<int>SUM_HE] + s[<int>SUM_H_TAIL]) / rows, -1)
    cdef double share = smaller(larger(s[<int>SUM_HW] / rows, 0), 1)
    cdef double possible = positive_mean(share + misfit, error * sqrt(1 - share)) - share
    return Knot(rows, error, misfit, share, larger(possible, 0), -share - without_tails)


cdef void judge(Input s, double variance, double given_kappa, Line* line) noexcept nogil:
    cdef double pooled[<int>KNOT_SUMS]
    cdef double extra, added = 0, heavy = <int>HEAVY_KURTOSIS
    cdef Py_ssize_t k
    cdef Knot knot
    memset(pooled, 0, sizeof(pooled))
    for k in range(<int>AUDIT_SUMS):
        pooled[k % <int>KNOT_SUMS] += s[k]
    pooled[<int>SUM_HH] = pooled[<int>SUM_H]
    cdef double counted = read_knot(pooled).possible * exp(-4 * variance)
    for k in range(<int>KNOTS):
        knot = read_knot(s + k * <int>KNOT_SUMS)
        line.seen[k] = larger(knot.misfit - 2 * knot.error * knot.error, 0)
        line.margin[k] = 0.75 * larger(knot.possible - counted - line.seen[k], 0)
        line.missing[k] = knot.lacking if knot.lacking > 2 * knot.error else 0
        line.error[k], extra = knot.error, line.seen[k] + line.margin[k]
        added += knot.rows / pooled[<int>SUM_H] * extra / (knot.share + extra + 1e-300)
    if not isnan(given_kappa):
        line.kappa, line.kappa_floored, heavy = given_kappa, False, 0
    line.kappa_bound = line.kappa + larger(heavy - line.kappa, 0) * added
    line.heavy = larger(heavy / line.kappa_bound - 1, 0)


cdef void fit_group(const Point* points, Py_ssize_t n, bint centre, bint search, bint fit_factor,
                    double given_kappa, Line* line, Work* work) noexcept nogil:
    cdef double sums[<int>AUDIT_SUMS]
    cdef int searching
    for searching in range(search, -1, -1):
        load(points, n, line.mean_log, work)
        if centre:
            add_up(mean_terms, 2, line, work, sums)
            line.mean, line.mean_variance = sums[1] / sums[0], 1 / sums[0]
            add_up(subtract_mean, 0, line, work, sums)
        if searching:
            search_law(line, work)
            if not centre:  # the moments wait for the baseline to be fitted under this law
                return
    add_up(moment_terms, MOMENT_SUMS, line, work, sums)
    cdef double variance = set_moments(sums, fit_factor, line)
    cdef Line scaled = line[0]
    scaled.b += vector_log(line.factor)
    add_up(audit_terms, AUDIT_SUMS, &scaled, work, sums)
    judge(sums, variance, given_kappa, line)


cdef void sort_part(values, codes, Py_ssize_t first, size_t groups, Py_ssize_t* ends,
                    Point* points) except *:
    """Advance `ends` for each point of these groups, and put it there if `points` is given."""
    cdef Buffers held = Buffers()
    cdef Py_ssize_t i, g, n = len(codes)
    cdef const int32_t* group = <const int32_t*>held.typed(codes, b"il", 4, n, 0)
    cdef const Point* unsorted = <const Point*>held.doubles(values, 4 * n)
    with nogil:
        for i in range(n):
            g = group[i] - first
            if <size_t>g < groups:
                if points != NULL:
                    points[ends[g]] = unsorted[i]
                ends[g] += 1


def fit(parts, table, bint centre, bint search, bint fit_factor, double given_kappa, share):
    cdef Buffers held = Buffers()
    cdef Py_ssize_t start = 0, size = 0, most = 0, g, first = share.start, groups = len(share)
    cdef Line* lines = <Line*>held.output(table[first:share.stop], groups * sizeof(Line) // 8)
    cdef Py_ssize_t* ends = <Py_ssize_t*>held.output(zeros(groups), groups)
    cdef Work work
    for values, codes in parts:
        sort_part(values, codes, first, groups, ends, NULL)
    for g in range(groups):  # from each group's size to its start
        most, ends[g], size = max(most, ends[g]), size, size + ends[g]
    cdef Point* points = <Point*>held.output(empty(4 * size), 4 * size)
    for values, codes in parts:
        sort_part(values, codes, first, groups, ends, points)
    size = (most // TILE + 2) * sizeof(Batch) // 8
    work.batches = <Batch*>on_cache_line(held.output(empty(size), size))
    with nogil:
        for g in range(groups):
            if ends[g] > start:
                fit_group(points + start, ends[g] - start, centre, search, fit_factor, given_kappa,
                          lines + g, &work)
            start = ends[g]
