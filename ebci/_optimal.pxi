# The shrinkage that minimises the half-length, by a bracketed search.
#
# With signal = sqrt(snr) and bias = sqrt(m2), w = signal / (signal + bias), and the half-length
# w chi(bias) is least where (signal + bias) chi' = chi. By the envelope theorem that is
#     signal bias E[2 t r0'(t)] / m2 = E[(chi - b) phi(chi - b) + (chi + b) phi(chi + b)]
# under the least favourable law.

# Above this, the optimal m2 is proportional to 1 / snr when (kappa - 1) / snr is held fixed.
cdef double LINEAR_SNR = 1e60


cdef struct Tradeoff:
    double signal
    double kappa
    double alpha
    double z


cdef inline double point_benefit(Point point, double chi) noexcept nogil:
    return (chi + point.b) * density(chi + point.b) - point.offset * density(point.offset)


cdef inline double point_cost(Point point, double chi, double bias) noexcept nogil:
    return 2 * point.b * (point.b / bias) * miss_slope(point, chi)


cdef double length_equation(double bias, void* context) noexcept nogil:
    """Positive when more bias would shorten the interval."""
    cdef Tradeoff* tradeoff = <Tradeoff*>context
    cdef double m2 = bias * bias
    cdef double chi = search_critical_value(m2, tradeoff.kappa, tradeoff.alpha, tradeoff.z)
    cdef Problem problem = pose(m2, tradeoff.kappa, tradeoff.alpha, chi)
    cdef Law law = worst_law(&problem)
    cdef double benefit = expected(law, point_benefit(law.low, chi), point_benefit(law.high, chi))
    cdef double cost = expected(
        law, point_cost(law.low, chi, bias), point_cost(law.high, chi, bias)
    )
    return benefit / cost - tradeoff.signal


cdef double search_optimal_bias(double snr, double kappa, double alpha, double z) noexcept nogil:
    """sqrt(m2) at the optimal w; infinite where w = 0 is best."""
    if isnan(snr + kappa + alpha):
        return NAN
    if snr == INFINITY:
        return 0
    if snr > LINEAR_SNR:
        kappa = 1 + (kappa - 1) * (LINEAR_SNR / snr)
        return search_optimal_bias(LINEAR_SNR, kappa, alpha, z) * sqrt(LINEAR_SNR / snr)
    cdef Tradeoff tradeoff = Tradeoff(sqrt(snr), kappa, alpha, z)
    # With kappa = 1, benefit / cost only falls to the one-sided critical value.
    if kappa == 1 and upper_tail(tradeoff.signal) >= alpha:
        return INFINITY
    cdef double bias = 1 / (1 + tradeoff.signal)
    cdef bint rising = length_equation(bias, &tradeoff) > 0
    cdef double factor = 4 if rising else 1.0 / 16
    for _ in range(64):
        if (length_equation(bias * factor, &tradeoff) > 0) != rising:
            break
        bias *= factor
    return falling_root(
        length_equation, &tradeoff, min(bias, bias * factor), max(bias, bias * factor), 0
    )
