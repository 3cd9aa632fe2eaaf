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


cdef wide ratio_and_root(SpreadCurve curve, Input v, const int32_t* group, Py_ssize_t n,
                         RowSpread* row, double* ratio, double* inverse_root) noexcept nogil:
    cdef Py_ssize_t i
    cdef Input moment = &row.shrinking[0] if curve.kind == ROBUST else &row.robust_bound[0]
    if curve.kind == OPTIMAL and curve.tilt != NULL:
        for i in range(n):
            row.log_v[i] = curve.tilt[group[i]] * fabs(row.log_v[i] - curve.pivot[group[i]])
        for i in range(n):
            row.robust_bound[i] *= vector_exp(row.log_v[i])
    for i in range(n):
        ratio[i], inverse_root[i] = moment[i] / v[i], 1 / sqrt(row.robust_bound[i])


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
        else:
            ratio_and_root(self, x, group, n, &row, first, second)


cdef struct Line:
    # One group's fit: the fields of `Law` and `Moments` in default.py, then the knots of `Audit`.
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
    # `r` and `a` are `given_r` and `given_a`, or what remains of them once the mean is fitted.
    Py_ssize_t size
    Tile v, ell, tail, given_r, given_a, r, a

cdef struct Work:
    # A group's batches, and for the current one t, u = 1/(t + v) and the terms of each sum.
    Batch* batches
    Py_ssize_t count
    Tile t, u
    Tile terms[5 * <int>KNOTS]

ctypedef void (*Formula)(Batch* x, const Line* line, Work* work) noexcept nogil


cdef wide load(const Point* points, Py_ssize_t size, double mean_log, Work* work) noexcept nogil:
    cdef Py_ssize_t i, j, n
    cdef Batch* x
    cdef Point point
    work.count = (size + TILE - 1) // TILE
    for j in range(work.count):
        x, n = work.batches + j, min(<Py_ssize_t>TILE, size - j * TILE)
        x.size = (n + 15) // 16 * 16
        for i in range(x.size):
            point = points[j * TILE + i] if i < n else Point(x.v[0], 0, 0, 0)
            x.v[i], x.r[i], x.a[i], x.tail[i] = point.v, point.r, point.a, point.tail
        for i in range(x.size):
            x.ell[i], x.given_r[i], x.given_a[i] = vector_log(x.v[i]) - mean_log, x.r[i], x.a[i]


cdef wide add_up(Formula formula, const Line* line, Work* work, void* sums,
                 size_t size) noexcept nogil:
    """Fill `sums`, which is `size` bytes of doubles, with the totals of the formula's terms."""
    cdef Py_ssize_t i, j
    cdef size_t k
    cdef double b = line.b, gamma = line.gamma
    cdef Batch* x
    memset(sums, 0, size)
    for j in range(work.count):
        x = work.batches + j
        for i in range(x.size):
            work.t[i] = vector_exp(b + gamma * x.ell[i])
            work.u[i] = 1 / (work.t[i] + x.v[i])
        formula(x, line, work)
        for k in range(size // sizeof(double)):
            (<double*>sums)[k] += total(work.terms[k], x.size)


cdef inline void put(Input terms, int count, double a, Py_ssize_t i, Tile* into) noexcept nogil:
    """Write a times each of row i's terms to that term's tile, ready to be added up."""
    cdef int k
    for k in range(count):
        into[k][i] = a * terms[k]


cdef wide mean_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(x.size):
        put([1, x.given_r[i]], 2, x.given_a[i] * work.u[i], i, work.terms)


cdef wide subtract_mean(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    cdef double kept, mean = line.mean, q = line.mean_variance
    for i in range(x.size):
        kept = larger(1 - work.u[i] * q, 1e-15)
        x.a[i] = x.given_a[i] * kept
        x.r[i] = (x.given_r[i] - mean) / sqrt(kept) if x.a[i] != 0 else 0


cdef void fit_mean(Line* line, Work* work) noexcept nogil:
    cdef double sums[2]
    add_up(mean_terms, line, work, sums, sizeof(sums))
    line.mean, line.mean_variance = sums[1] / sums[0], 1 / sums[0]
    add_up(subtract_mean, line, work, sums, 0)


cdef struct Objective:
    # Without the penalty. Each matrix is listed as (b b, b gamma, gamma gamma).
    double value, by_b, by_gamma
    double hessian[3]
    double information[3]


cdef wide objective_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    cdef double ell, u, w, ratio, slope, bend
    for i in range(x.size):
        ell, u = x.ell[i], work.u[i]
        w, ratio = work.t[i] * u, x.r[i] * x.r[i] * u
        slope = w * (1 - ratio)
        bend = x.v[i] * u * slope + w * w * ratio
        put([ratio - vector_log(u), slope, slope * ell, bend, bend * ell, bend * ell * ell,
             w * w, w * w * ell, w * w * ell * ell], 9, x.a[i], i, work.terms)


cdef struct Position:
    double b, gamma


cdef bint newton_step(double gamma, Objective* at, Input matrix, double ridge,
                      Position* step) noexcept nogil:
    """Minimise the quadratic model with gamma in [0, 1]. False if it has no minimum there."""
    cdef double bb = matrix[0] + ridge, by_b = at.by_b - 1
    cdef double slope = at.by_gamma + 4 * (gamma - 0.5) - by_b * matrix[1] / bb
    cdef double bend = matrix[2] + 4 - matrix[1] * matrix[1] / bb
    cdef bint held = gamma == 0 and slope >= 0 or gamma == 1 and slope <= 0
    step[0] = Position(0, 0)
    if not (bb > 0 and (held or bend > 0)):
        return False
    step.gamma = 0 if held else smaller(larger(-slope / bend, -gamma), 1 - gamma)
    step.b = -(by_b + matrix[1] * step.gamma) / bb
    return True


cdef void search_law(Line* line, Work* work) noexcept nogil:
    """Newton's method with backtracking, or Fisher's scoring where the Hessian is not positive."""
    cdef Objective at
    cdef Position best, step
    cdef double value, lever, length, scale, least = INFINITY, reach = 1.5
    cdef bint newton, trusted = True  # the step is so short that rounding would decide a comparison
    line.b, line.gamma = line.mean_log, 0.5
    for _ in range(<int>MOST_STEPS):
        add_up(objective_terms, line, work, &at, sizeof(at))
        value, newton = at.value - line.b + 2 * (line.gamma - 0.5) * (line.gamma - 0.5), False
        lever, scale = sqrt((fabs(at.information[2]) + 1) / (fabs(at.information[0]) + 1)), 1
        if not (trusted or value < least):
            scale, reach = 1.0 / 3, 1
        else:
            best, least = Position(line.b, line.gamma), value
            # Far below the minimum Newton's method gains 1 a step; scoring knows the distance.
            if 1 - at.by_b > 10 * (at.information[0] + 1):
                step = Position(log1p((1 - at.by_b) / (at.information[0] + 1)), 0)
            else:
                newton = newton_step(best.gamma, &at, at.hessian, 0, &step)
                if not newton:
                    newton_step(best.gamma, &at, at.information, 1, &step)
                length = fabs(step.b) + lever * fabs(step.gamma)
                if length > reach:
                    scale, reach = reach / length, 2 * reach
        step = Position(scale * step.b, scale * step.gamma)
        line.b, line.gamma = best.b + step.b, smaller(larger(best.gamma + step.gamma, 0), 1)
        length = fabs(step.b) + larger(lever, 1) * fabs(step.gamma)
        trusted = newton and length < 1e-3
        if not length > (3e-7 if newton else 1e-12):  # Newton's 3e-7 leaves an error near 1e-13
            break
    line.pivot = at.information[1] / at.information[0]
    line.tilt = 1 / sqrt(8 + 2 * larger(at.information[2] - at.information[1] * line.pivot, 0))


cdef struct Moments:
    # With the share w = t/(t + v), the weight o = w^2 and the noise N = v/t.
    double n, ell, ell2, w, o, oo, ooN, oN, oN2, oN4, second, fourth


cdef wide moment_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i
    cdef double w, o, oR, oN
    for i in range(x.size):
        w = work.t[i] * work.u[i]
        o, oR, oN = w * w, w * (x.r[i] * x.r[i] * work.u[i]), w * (x.v[i] * work.u[i])
        put([1, x.ell[i], x.ell[i] * x.ell[i], w, o, o * o, o * oN, oN, oN * oN,
             (oN * oN) * (oN * oN), oR - oN, oR * (oR - 6 * oN) + 3 * oN * oN],
            12, x.a[i], i, work.terms)


cdef double fit_moments(bint fit_factor, Line* line, Work* work) noexcept nogil:
    """Returns the variance of l."""
    cdef Moments s
    add_up(moment_terms, line, work, &s, sizeof(s))
    cdef double m = s.second / s.o, padded = 1, floor = 1
    if fit_factor:
        padded, floor = m + sqrt(2 * s.oN2 + 4 * larger(m, 0) * s.ooN) / s.o, 2 * s.oN2 / s.oN / s.o
    cdef double c = larger(padded, floor), m4 = (s.fourth + sqrt(6 * s.oo)) / s.oo
    cdef double least_m4 = c * c + larger(32 * s.oN4 / s.oN2, sqrt(6 * s.oN4)) / s.oo
    line.factor, line.factor_floored = c, padded < floor
    line.kappa, line.kappa_floored = larger(least_m4, m4) / (c * c), m4 < least_m4
    line.inflation = 1 + larger(c - 1, 0) * s.w / s.n
    line.kappa_error, line.centre = 2 * sqrt(24 * s.n) / (c * c * s.o), s.ell / s.n
    cdef double variance = larger(s.ell2 / s.n - line.centre * line.centre, 0)
    line.step = larger(sqrt(variance), 2 * pow(100 / s.n, 0.2))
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
    # Sums with the knot's weights H: of 1, H, the share of signal, the misfit and the noise's tail.
    double rows, H, share, misfit, tail

cdef struct Finding:
    double error, share, misfit, possible, lacking


cdef wide audit_terms(Batch* x, const Line* line, Work* work) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef Tile place, misfit, tail
    cdef double H, centre = line.centre, inverse_step = 1 / line.step
    for i in range(x.size):
        place[i] = place_among_knots((x.ell[i] - centre) * inverse_step)
        tail[i] = x.tail[i] * x.v[i] * work.u[i]
        misfit[i] = x.r[i] * x.r[i] * work.u[i] - 1 - tail[i]
    for k in range(<int>KNOTS):
        for i in range(x.size):
            H = ease(larger(1 - fabs(place[i] - <int>k), 0))
            put([1, H, work.t[i] * work.u[i], misfit[i], tail[i]], 5, x.a[i] * H, i,
                work.terms + 5 * k)


cdef Finding read_knot(Knot knot) noexcept nogil:
    cdef double rows = larger(knot.rows, 0) + 1e-6
    cdef double error = smaller(sqrt(2 * larger(knot.H, 0) + 1e-12) / rows, 0.7)
    cdef double share = smaller(larger(knot.share / rows, 0), 1)
    cdef double misfit = larger(knot.misfit / rows, -1)
    cdef double possible = positive_mean(share + misfit, error * sqrt(1 - share)) - share
    cdef double lacking = -share - larger((knot.misfit + knot.tail) / rows, -1)
    return Finding(error, share, misfit, larger(possible, 0), lacking)


cdef void audit(double variance, double given_kappa, Line* line, Work* work) noexcept nogil:
    cdef Knot knots[<int>KNOTS]
    cdef Line scaled = line[0]
    cdef double extra, n = 0, share = 0, misfit = 0, added = 0, heavy = <int>HEAVY_KURTOSIS
    cdef Py_ssize_t k
    scaled.b += vector_log(line.factor)
    add_up(audit_terms, &scaled, work, knots, sizeof(knots))
    for knot in knots:
        n, share, misfit = n + knot.rows, share + knot.share, misfit + knot.misfit
    cdef double counted = read_knot(Knot(n, n, share, misfit, 0)).possible * exp(-4 * variance)
    for k in range(<int>KNOTS):
        found = read_knot(knots[k])
        line.seen[k] = larger(found.misfit - 2 * found.error * found.error, 0)
        line.margin[k] = 0.75 * larger(found.possible - counted - line.seen[k], 0)
        line.missing[k] = found.lacking if found.lacking > 2 * found.error else 0
        line.error[k], extra = found.error, line.seen[k] + line.margin[k]
        added += (larger(knots[k].rows, 0) + 1e-6) / n * extra / (found.share + extra + 1e-300)
    if not isnan(given_kappa):
        line.kappa, line.kappa_floored, heavy = given_kappa, False, 0
    line.kappa_bound = line.kappa + larger(heavy - line.kappa, 0) * added
    line.heavy = larger(heavy / line.kappa_bound - 1, 0)


cdef void sort_part(part, share, Py_ssize_t* ends, Point* into) except *:
    """Advance `ends` for each point of the share's groups, and put it there if `into` is given."""
    cdef Buffers held = Buffers()
    cdef size_t i, g, n = len(part), first = share.start, groups = len(share)
    cdef Input values = held.doubles(part, 5 * n)
    with nogil:
        for i in range(n):
            g = <Py_ssize_t>values[5 * i + 4] - first
            if g < groups:
                if into != NULL:
                    memcpy(into + ends[g], values + 5 * i, sizeof(Point))
                ends[g] += 1


def fit(parts, table, bint centre, bint search, bint fit_factor, double given_kappa, share):
    cdef Buffers held = Buffers()
    cdef Py_ssize_t g, start, n = 0, most = 0, groups = len(share)
    cdef Line* line = <Line*>held.output(table[share.start:share.stop], groups * sizeof(Line) // 8)
    cdef Py_ssize_t* ends = <Py_ssize_t*>held.output(zeros(groups), groups)
    cdef Work work
    for part in parts:
        sort_part(part, share, ends, NULL)
    for g in range(groups):  # from each group's size to its start
        most, ends[g], n = max(most, ends[g]), n, n + ends[g]
    cdef Point* points = <Point*>held.output(empty(4 * n), 4 * n)
    for part in parts:
        sort_part(part, share, ends, points)
    n = (most // TILE + 2) * sizeof(Batch) // 8
    work.batches = <Batch*>on_cache_line(held.output(empty(n), n))
    with nogil:
        for g in range(groups):
            start = ends[g - 1] if g else 0
            if ends[g] == start:
                continue
            load(points + start, ends[g] - start, line[g].mean_log, &work)
            if centre:
                fit_mean(line + g, &work)
            if search:
                search_law(line + g, &work)
            if centre and search:
                fit_mean(line + g, &work)
            if centre or not search:  # else the baseline must first be fitted under the new law
                audit(fit_moments(fit_factor, line + g, &work), given_kappa, line + g, &work)
