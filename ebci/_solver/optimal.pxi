# The shrinkage that minimises the half-length, where Newton's method alone does not find it.
#
# With signal = sqrt(snr) and bias = sqrt(m2), w = signal / (signal + bias), and the half-length
# w chi(bias) is least where (signal + bias) chi' = chi. By the envelope theorem that is
#     signal bias E[2 t r0'(t)] / m2 = E[(chi - b) phi(chi - b) + (chi + b) phi(chi + b)]
# under the least favourable law. The root is unique where chi is convex in the bias. That fails
# only in the corner regime, when its high point lies beyond chi: the half-length can then have one
# minimum before that stretch, and one in the slack regime after it.

# Above this, the optimal m2 is proportional to 1 / snr when (kappa - 1) / snr is held fixed.
cdef double LINEAR_SIGNAL = 1e30


cdef inline Lane optimal_lane(double signal, double kappa, double alpha, double z) noexcept nogil:
    cdef double scale = LINEAR_SIGNAL / signal if LINEAR_SIGNAL < signal < INFINITY else 1
    cdef double scaled_kappa = 1 + (kappa - 1) * scale * scale
    cdef Lane lane = new_lane(-1, -1, scaled_kappa, alpha, z, signal + alpha >= 0)
    lane.signal = signal * scale
    if lane.error > 0 and signal == INFINITY:
        lane.bias, lane.chi, lane.error = 0, normal_critical_value(alpha), 0
    elif kappa == 1 and upper_tail(signal) >= alpha:  # The length falls all the way to w = 0.
        lane.bias, lane.error = INFINITY, 0
    return lane


cdef inline double point_benefit(Point point, double chi) noexcept nogil:
    return (chi + point.b) * density(chi + point.b) - point.offset * density(point.offset)


cdef inline double point_cost(Point point, double chi) noexcept nogil:
    return 2 * point.b * point.b * miss_slope(point, chi)


cdef double length_equation(double bias, void* context) noexcept nogil:
    """Positive when more bias would shorten the interval. It leaves the lane at this bias."""
    cdef Lane* lane = <Lane*>context
    cdef double m2 = bias * bias, kappa = 1 + lane.excess, chi
    solve_critical_values(&m2, &kappa, lane.level, &chi, 1)
    cdef Problem problem = pose(m2, kappa, NAN, chi)
    cdef Law law = worst_law(&problem)
    cdef double benefit = expected(law, point_benefit(law.low, chi), point_benefit(law.high, chi))
    cdef double cost = expected(law, point_cost(law.low, chi), point_cost(law.high, chi)) / bias
    lane.bias, lane.chi = bias, chi
    return benefit / cost - lane.signal


cdef Lane descend(Lane lane, double bias) noexcept nogil:
    """The lane if it has settled, or else a minimum that lies downhill from `bias`."""
    if lane.error < TOLERANCE:
        return lane
    cdef bint onward = length_equation(bias, &lane) > 0
    cdef double factor = 4 if onward else 1.0 / 16
    for _ in range(64):
        if (length_equation(bias * factor, &lane) > 0) != onward:
            break
        bias *= factor
    cdef double low = min(bias, bias * factor), high = max(bias, bias * factor)
    length_equation(falling_root(length_equation, &lane, low, high, 0), &lane)
    return lane


cdef Lane shortest(Lane lane) noexcept nogil:
    """The lower minimum, from a lane that has run."""
    cdef double signal = lane.signal, kappa = 1 + lane.excess, first = 0.8 * lane.z / sqrt(kappa)
    lane = descend(lane, 1 / (1 + signal))
    if lane.z < 2.4 or kappa * lane.level < 1:  # The tangent point is not beyond chi.
        return lane
    # Over the corner r0'(v) at most halves, which keeps both minima near sqrt(kappa m2) = chi.
    cdef double margin = 0.05 + 0.35 * (lane.z - 2.4)
    if not -min(margin, 0.25) < sqrt(kappa) * lane.bias / lane.chi - 1 < min(margin, 1.5):
        return lane
    # Approach the first minimum from below, in steps too short to pass over it. The second is
    # also the only one without a bound on kappa.
    cdef Lane[2] rivals
    cdef Lane rival
    rivals[0] = optimal_lane(signal, kappa, lane.level, lane.z)
    rivals[1] = optimal_lane(signal, INFINITY, lane.level, lane.z)
    rivals[0].bias, rivals[0].greatest_bias = first, (lane.z + 1) / sqrt(kappa)
    settle(rivals, 2, OPTIMAL)
    for rival in rivals:
        rival = descend(rival, first)
        if rival.chi / lane.chi - 1 < (rival.bias - lane.bias) / (signal + lane.bias):
            lane = rival
    return lane
