"""Non-coverage, the least favourable laws, and the critical values that they imply.

b is a bias and chi a critical value, both in standard errors; t = b^2 and r0(t) = r(b, chi).
The searches here are bracketed, so they always end at the right root. Most rows take the faster
Newton iteration in `_solver`, which hands back those that it does not settle.
"""

from libc.math cimport (
    INFINITY, M_SQRT1_2, NAN, copysign, erf, erfc, expm1, fabs, fma, isnan, log, sqrt
)

from ebci._kernels.common.normal cimport density, density_at_zero, upper_tail
from ebci._kernels.common.roots cimport falling_root
from ebci._kernels.common.vector cimport larger, smaller, vector_exp, vector_log, wide

# The root of the fifth Hermite polynomial: below it r0'' falls at zero, and u = 0 always.
cdef double LEAST_INTERIOR_CHI = 2.8569700138728056
# Above this the noise, which moves chi by less than 20, is lost in rounding.
cdef double NOISELESS_CHI = 1e18
# With m2 below this times alpha, the bias is lost in rounding.
cdef double NEGLIGIBLE_M2 = 1e-17
# Between points much closer than this in b, rounding hides which way the objective slopes.
cdef double NARROW = 2e-3


cdef struct Point:
    double b
    double offset  # b - chi, kept apart because the subtraction loses it when chi is large


cdef struct Law:  # of |b|
    Point low  # at t = u
    Point high  # at t = v
    double odds  # of high against low


cdef struct Problem:
    double m2
    double kappa
    double alpha
    double chi
    Point centre  # at t = m2


cdef inline double rough_z(double alpha) noexcept nogil:
    """Odeh and Evans's approximation (1974): within 3e-8 for alpha > 1e-20, 1e-5 to 1e-50."""
    cdef double x = sqrt(-2 * log(0.5 * alpha))
    return x - (
        0.322232431088
        + x * (1 + x * (0.342242088547 + x * (0.0204231210245 + x * 0.453642210148e-4)))
    ) / (
        0.099348462606
        + x * (0.588581570495 + x * (0.531103462366 + x * (0.10353775285 + x * 0.0038560700634)))
    )


cdef double normal_critical_value(double alpha) noexcept nogil:
    """z, by Halley's method."""
    cdef double z = rough_z(alpha), excess, step
    for _ in range(1 if alpha > 1e-20 else 2):
        excess = erfc(M_SQRT1_2 * z) - alpha if alpha < 0.5 else 1 - alpha - erf(M_SQRT1_2 * z)
        step = excess / (2 * density(z))
        z += step / (1 - 0.5 * z * step)
    return z


cdef inline double miss(Point point, double chi) noexcept nogil:
    """r(b, chi)."""
    return upper_tail(-point.offset) + upper_tail(point.b + chi)


cdef inline double miss_slope(Point point, double chi) noexcept nogil:
    """r0'(t), in a form that neither overflows nor cancels."""
    if point.b == 0:
        return chi * density(chi)
    return density(point.offset) * -expm1(-2 * point.b * chi) / (2 * point.b)


cdef inline Point at_offset(double offset, double chi) noexcept nogil:
    return Point(chi + offset, offset)


cdef inline double over_chord(double slope, Point low, Point high, double rise) noexcept nogil:
    """The logarithm of a slope in t over that of a chord which rises by `rise`."""
    return log(slope * (high.offset - low.offset) * (high.b + low.b) / rise)


cdef double tangent_equation(double offset, void* context) noexcept nogil:
    cdef double chi = (<double*>context)[0]
    cdef Point origin = Point(0, -chi), point = at_offset(offset, chi)
    return over_chord(miss_slope(point, chi), origin, point, miss(point, chi) - miss(origin, chi))


cdef inline double small_tangent(double d) noexcept nogil:
    """t0 for d = chi^2 - 3 in (0, 0.2), where its equation cancels: a fit within 1e-16."""
    cdef double tail = 0.0014326650412649787 - d * (4.679134484099304e-4 - d * 1.2099996587799e-4)
    tail = 0.040388087971070234 - d * (0.013272635452787004 - d * (0.0043271505727101 - d * tail))
    return d * (2.5 - d * (0.32738095238082365 - d * (0.11674461449527324 - d * tail)))


cdef Point tangent_point(double chi) noexcept nogil:
    """Where the tangent to r0 passes through (0, r0(0)); zero when r0 is concave."""
    cdef double b
    if chi * chi < 3.2:
        b = sqrt(small_tangent(max(fma(chi, chi, -3), 0)))
        return Point(b, b - chi)
    cdef double low = max(0.5 - chi, -2), high = sqrt(2 * log(chi))
    return at_offset(falling_root(tangent_equation, &chi, low, high, 1), chi)


cdef Law corner_law(Problem* problem) noexcept nogil:
    cdef Point centre = problem.centre
    cdef double above = centre.b * ((problem.kappa - 1) / (sqrt(problem.kappa) + 1))
    cdef Point high = Point(centre.b + above, centre.offset + above)
    return Law(Point(0, -problem.chi), high, 1 / (problem.kappa - 1))


cdef Law interior_law(Problem* problem, double offset) noexcept nogil:
    """The two-point law with E t = m2 and E t^2 = kappa m2^2 whose high point is at `offset`."""
    cdef Point centre = problem.centre
    cdef double above = offset - centre.offset, excess = problem.kappa - 1
    cdef double ratio = centre.b / above * (centre.b / (above + 2 * centre.b))  # m2 / (v - m2)
    if not 0 <= ratio < 1 / excess:
        return corner_law(problem)
    cdef double drop = min(excess * ratio, 1), root = sqrt(1 - drop)  # drop = 1 - u / m2
    cdef Point low = Point(centre.b * root, centre.offset - centre.b * drop / (1 + root))
    return Law(low, Point(centre.b + above, offset), drop * ratio)


cdef double peak_equation(double offset, void* context) noexcept nogil:
    """Positive when the least favourable v lies beyond `offset`, and negative when before it.

    The objective's slope has the sign of r0'(u) + r0'(v) - 2 chord. As r0''' has the signs
    +, -, + at most, so has that; in the last, false, rise r0'(v) is below the chord's slope.
    """
    cdef Problem* problem = <Problem*>context
    cdef Law law = interior_law(problem, offset)
    cdef double chi = problem.chi, middle = 0.5 * (law.low.offset + law.high.offset)
    if law.high.offset - law.low.offset < NARROW:  # A wider pair has the same sign.
        law.low, law.high = at_offset(middle - NARROW / 2, chi), at_offset(middle + NARROW / 2, chi)
    cdef double high_slope = miss_slope(law.high, chi)
    cdef double slope = min(0.5 * (miss_slope(law.low, chi) + high_slope), high_slope)
    return over_chord(slope, law.low, law.high, miss(law.high, chi) - miss(law.low, chi))


cdef Law worst_law(Problem* problem) noexcept nogil:
    cdef double chi = problem.chi, start, share
    cdef Point centre = problem.centre, tangent
    cdef Law corner
    if problem.kappa == 1 or centre.b == 0 or centre.b == INFINITY or chi == INFINITY:
        return Law(centre, centre, 0)
    tangent = tangent_point(chi)
    if centre.offset >= tangent.offset and centre.b >= tangent.b:
        return Law(centre, centre, 0)
    corner = corner_law(problem)
    if not corner.high.offset < tangent.offset:
        share = centre.b / tangent.b
        share *= centre.b / max(tangent.offset - centre.offset, 1e-16 * tangent.b) / (1 + share)
        return Law(corner.low, tangent, share)
    if chi <= LEAST_INTERIOR_CHI:
        return corner
    # The peak lies beyond that of r0'', whose offset is above -2 when chi > 4. Below b = 0.02
    # the equation is rounding noise, and the objective flat to 1e-16 unless it peaks further on.
    start = max(corner.high.offset, -2 if chi > 4 else 0.02 - chi)
    cdef double peak = falling_root(peak_equation, problem, start, tangent.offset, 1)
    return corner if peak == start else interior_law(problem, peak)


cdef inline double expected(Law law, double at_low, double at_high) noexcept nogil:
    return (at_low + law.odds * at_high) / (1 + law.odds)


cdef Problem pose(double m2, double kappa, double alpha, double chi) noexcept nogil:
    cdef double b = sqrt(m2)
    cdef double rounding = fma(-b, b, m2) / (2 * b) if 1 < b < INFINITY else 0
    return Problem(m2, kappa, alpha, chi, Point(b, (b - chi) + rounding))


cdef double search_noncoverage(double m2, double chi, double kappa) noexcept nogil:
    """rho."""
    if isnan(m2 + chi + kappa):
        return NAN
    cdef Problem problem = pose(m2, kappa, NAN, chi)
    cdef Law law = worst_law(&problem)
    return min(expected(law, miss(law.low, chi), miss(law.high, chi)), 1)


cdef double level_equation(double chi, void* context) noexcept nogil:
    cdef Problem* problem = <Problem*>context
    return log(max(search_noncoverage(problem.m2, chi, problem.kappa), 1e-300) / problem.alpha)


cdef inline double noiseless_value(double m2, double kappa, double alpha) noexcept nogil:
    """The largest upper alpha quantile of |b|, by Markov's and Cantelli's inequalities."""
    return sqrt(m2) * sqrt(min(1 / alpha, 1 + sqrt((kappa - 1) * (1 - alpha) / alpha)))


cdef double search_critical_value(double m2, double kappa, double alpha) noexcept nogil:
    if isnan(m2 + kappa + alpha):
        return NAN
    cdef double z = normal_critical_value(alpha)
    if m2 <= NEGLIGIBLE_M2 * alpha:
        return z
    cdef double noiseless = noiseless_value(m2, kappa, alpha)
    if noiseless > NOISELESS_CHI:
        return noiseless
    cdef Problem problem = pose(m2, kappa, alpha, NAN)
    # A bias of chi misses half the time; and a miss needs a large bias or a large noise.
    cdef double low = noiseless_value(m2, kappa, 2 * alpha) if alpha < 0.5 else sqrt(m2) - 4
    cdef double high = noiseless_value(m2, kappa, 0.5 * alpha) + z + 1
    return falling_root(level_equation, &problem, max(low, z), high, 0)


include "_solver/terms.pxi"
include "_solver/starts.pxi"
include "_solver/steps.pxi"
include "_solver/lanes.pxi"
include "_solver/optimal.pxi"
include "_solver/batches.pxi"
