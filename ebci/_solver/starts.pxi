# Starting values for Newton's method. They decide how many steps a row takes, never its answer.
# Their forms come from the limits of large and small chi, and their constants join those limits.


cdef inline double guess_chi(double bias, double excess, double alpha, double z) noexcept nogil:
    """A smooth maximum of the critical values for a fixed bias and for little noise."""
    cdef double m2 = bias * bias, gap = 0.72 / (z + 0.36), floor = z - gap  # one-sided
    cdef double fixed = floor + sqrt(gap * gap + m2 * (z * gap + 2 * m2) / (1 + 2 * m2))
    cdef double spread = sqrt(excess * (1 - alpha) / alpha)
    cdef bint slack = (1 + spread) * alpha > 1
    cdef double square = 1 / alpha if slack else 1 + spread
    cdef double noiseless = bias * sqrt(square)
    # The distance in b over which the mass that the moments allow at b falls by a factor e.
    cdef double reach = 1e-9 + noiseless * (0.5 if slack else spread / (4 * square * (1 - alpha)))
    cdef double pull = larger(sqrt(2 * vector_log(1 + reach)) - 0.55 / reach, -0.5 * floor)
    cdef double lead = noiseless - pull - fixed
    cdef double width = 0.3 * smaller(smaller(m2, reach * reach), 1)
    return fixed + 0.5 * (lead + sqrt(lead * lead + width * width))


cdef inline double guess_peak(double chi, double u, double onset, double rate) noexcept nogil:
    """The stationary v for a given u; it leaves zero when chi^2 - u reaches `onset`."""
    cdef double span = larger(chi * chi - u, onset), square = chi * chi * (1 - onset / span)
    cdef double reach = rate * span / chi * sqrt(square / (square + 1.4))
    cdef double b = sqrt(square) + sqrt(2 * vector_log(1 + reach))
    return b * b


cdef inline double rise_with_skew(double skew, double variance) noexcept nogil:
    """v - m2 for the two-point law of t with this variance and with u + v - 2 m2 = skew."""
    cdef double larger_arm = 0.5 * (fabs(skew) + sqrt(skew * skew + 4 * variance))
    return larger_arm if skew > 0 else variance / larger(larger_arm, 1e-300)


cdef inline double guess_rise(double bias, double excess, double alpha, double chi) noexcept nogil:
    cdef double m2 = bias * bias, corner = excess * m2
    cdef double slack = larger(guess_peak(chi, 0, 3, 0.21) - m2, 0)
    cdef double fall = m2 * corner / larger(chi * chi - m2, corner + 1e-300)
    cdef double u = m2 - smaller(fall, (sqrt(m2 * corner * alpha) + 2 * bias) / (1 - alpha))
    u = smaller(u, larger(chi * (chi - 2), 0))
    cdef double v = guess_peak(chi, u, LEAST_INTERIOR_CHI * LEAST_INTERIOR_CHI, 0.105)
    cdef double interior = larger(rise_with_skew(u + v - 2 * m2, corner * m2), corner)
    return slack if slack < corner else interior


cdef inline double guess_bias(double signal, double excess, double alpha, double z) noexcept nogil:
    """Joins the optimal bias at snr = 0 to its fall as 1 / signal."""
    cdef double square = smaller(1 / alpha, 1 + sqrt(excess * (1 - alpha) / alpha))
    cdef bint slack = larger(excess + 1, 2) * alpha > 1
    cdef double at_zero = (sqrt(square) - (0.5 if slack else 1)) / (z + 2)
    cdef double falling = signal * larger(0.8 * square / larger(z * z * z * z, 16), 1)
    return 1 / sqrt(falling * falling + at_zero * at_zero + 1e-12)
