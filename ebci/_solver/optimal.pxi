# The shrinkage that minimises the half-length, by a bracketed search.
#
# With signal = sqrt(snr) and bias = sqrt(m2), w = signal / (signal + bias), and the half-length
# w chi(bias) is least where (signal + bias) chi' = chi. By the envelope theorem that is
#     signal bias E[2 t r0'(t)] / m2 = E[(chi - b) phi(chi - b) + (chi + b) phi(chi + b)]
# under the least favourable law.
#
# The root is unique where chi is convex in the bias. That fails only in the corner regime, when
# its high point lies beyond chi: the half-length can then have a minimum on either side.

# Above this, the optimal m2 is proportional to 1 / snr when (kappa - 1) / snr is held fixed.
cdef double LINEAR_SIGNAL = 1e30


cdef struct Tradeoff:
    double signal
    double kappa
    double alpha
    double z  # roughly


cdef inline double point_benefit(Point point, double chi) noexcept nogil:
    return (chi + point.b) * density(chi + point.b) - point.offset * density(point.offset)


cdef inline double point_cost(Point point, double chi, double bias) noexcept nogil:
    return 2 * point.b * (point.b / bias) * miss_slope(point, chi)


cdef Problem solved(Tradeoff* tradeoff, double bias) noexcept nogil:
    cdef double m2 = bias * bias, chi
    solve_critical_values(&m2, &tradeoff.kappa, tradeoff.alpha, &chi, 1)
    return pose(m2, tradeoff.kappa, tradeoff.alpha, chi)


cdef double length_equation(double bias, void* context) noexcept nogil:
    """Positive when more bias would shorten the interval."""
    cdef Tradeoff* tradeoff = <Tradeoff*>context
    cdef Problem problem = solved(tradeoff, bias)
    cdef Law law = worst_law(&problem)
    cdef double chi = problem.chi
    cdef double benefit = expected(law, point_benefit(law.low, chi), point_benefit(law.high, chi))
    cdef double cost = expected(
        law, point_cost(law.low, chi, bias), point_cost(law.high, chi, bias)
    )
    return benefit / cost - tradeoff.signal


cdef double valley_equation(double bias, void* context) noexcept nogil:
    return length_equation(bias, context) - length_equation(bias * (1 + 1e-6), context)


cdef double corner_equation(double bias, void* context) noexcept nogil:
    """Positive until the fourth moment becomes slack."""
    cdef Problem problem = solved(<Tradeoff*>context, bias)
    return tangent_point(problem.chi).offset - corner_law(&problem).high.offset


cdef double descend(Tradeoff* tradeoff, double bias) noexcept nogil:
    """A minimum of the half-length that lies downhill from `bias`."""
    cdef bint onward = length_equation(bias, tradeoff) > 0
    cdef double factor = 4 if onward else 1.0 / 16
    for _ in range(64):
        if (length_equation(bias * factor, tradeoff) > 0) != onward:
            break
        bias *= factor
    return falling_root(
        length_equation, tradeoff, min(bias, bias * factor), max(bias, bias * factor), 0
    )


cdef inline bint may_have_rival(Tradeoff tradeoff, double bias, double chi) noexcept nogil:
    """Whether the half-length may have another minimum than the one at `bias`.

    That needs the tangent point to lie beyond chi, so z > 2.4. Over the corner r0'(v) at most
    halves, which keeps both minima near the place where sqrt(kappa m2) = chi.
    """
    if tradeoff.z < 2.4 or tradeoff.kappa * tradeoff.alpha < 1:
        return False
    cdef double margin = 0.05 + 0.35 * (tradeoff.z - 2.4)
    return -min(margin, 0.25) < sqrt(tradeoff.kappa) * bias / chi - 1 < min(margin, 1.5)


cdef double better_minimum(Tradeoff* tradeoff) noexcept nogil:
    """Search on both sides of the stretch where `length_equation` rises."""
    cdef double unit = 1 / sqrt(tradeoff.kappa), first = 0.8 * tradeoff.z * unit
    cdef double crest = falling_root(corner_equation, tradeoff, first, (tradeoff.z + 4) * unit, 0)
    cdef double valley = falling_root(valley_equation, tradeoff, first, crest * (1 - 2e-6), 0)
    if length_equation(valley, tradeoff) > 0:
        return descend(tradeoff, crest)
    cdef double left = descend(tradeoff, valley)
    if length_equation(crest, tradeoff) <= 0:
        return left
    cdef double right = descend(tradeoff, crest), signal = tradeoff.signal
    cdef double growth = solved(tradeoff, right).chi / solved(tradeoff, left).chi - 1
    return right if growth < (right - left) / (signal + left) else left


cdef inline bint shrinks_fully(Tradeoff tradeoff) noexcept nogil:
    """With kappa = 1, benefit / cost only falls to the one-sided critical value."""
    return tradeoff.kappa == 1 and upper_tail(tradeoff.signal) >= tradeoff.alpha


cdef double search_optimal_bias(Tradeoff tradeoff) noexcept nogil:
    """sqrt(m2) at the optimal w; infinite where w = 0 is best."""
    cdef double scale = 1, bias
    if isnan(tradeoff.signal + tradeoff.kappa + tradeoff.alpha):
        return NAN
    if tradeoff.signal == INFINITY:
        return 0
    if shrinks_fully(tradeoff):
        return INFINITY
    if tradeoff.signal > LINEAR_SIGNAL:
        scale, tradeoff.signal = LINEAR_SIGNAL / tradeoff.signal, LINEAR_SIGNAL
        tradeoff.kappa = 1 + (tradeoff.kappa - 1) * scale * scale
    bias = descend(&tradeoff, 1 / (1 + tradeoff.signal))
    if may_have_rival(tradeoff, bias, solved(&tradeoff, bias).chi):
        bias = better_minimum(&tradeoff)
    return scale * bias
