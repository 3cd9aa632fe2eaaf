# Runs Newton's method on a block of rows side by side. Rows leave as they settle. No arithmetic
# joins two lanes, so a row's result does not depend on its neighbours.

cdef enum:
    LANES = 96  # A block stays in the first-level cache.
    VECTOR = 8
    MOST_STEPS = 40


cdef enum Job:
    NONCOVERAGE
    CRITICAL
    OPTIMAL


cdef struct Side:  # the low or the high point of each lane
    double b[LANES]
    double offset[LANES]
    double near[LANES]
    double echo[LANES]
    double miss[LANES]
    double slope[LANES]
    double curvature[LANES]
    double decay[LANES]
    double bend[LANES]


cdef struct Lanes:
    int count
    int row[LANES]
    double excess[LANES]  # kappa - 1
    double level[LANES]
    double bias[LANES]
    double chi[LANES]
    double rise[LANES]
    # Once the lanes have started, only the optimal w needs these four.
    double z[LANES]
    double signal[LANES]
    double least_bias[LANES]
    double greatest_bias[LANES]
    # These last for one step. A narrow flag in a loop has compilers interleave two vectors, which
    # hides the delay of the divisions.
    double fall[LANES]
    int settled[LANES]
    Side low
    Side high


cdef inline int add_lane(Lanes* lanes, int row, double kappa, double level) noexcept nogil:
    cdef int i = lanes.count
    lanes.count += 1
    lanes.row[i], lanes.excess[i], lanes.level[i] = row, smaller(kappa - 1, 1e150), level
    lanes.bias[i] = lanes.chi[i] = lanes.z[i] = lanes.signal[i] = 0
    lanes.rise[i], lanes.least_bias[i], lanes.greatest_bias[i] = -1, 1e-100, 1e100
    return i


cdef inline void copy_lane(Lanes* lanes, int source, int to, bint whole) noexcept nogil:
    lanes.row[to], lanes.excess[to] = lanes.row[source], lanes.excess[source]
    lanes.level[to], lanes.bias[to] = lanes.level[source], lanes.bias[source]
    lanes.chi[to], lanes.rise[to] = lanes.chi[source], lanes.rise[source]
    if whole:
        lanes.z[to], lanes.signal[to] = lanes.z[source], lanes.signal[source]
        lanes.least_bias[to] = lanes.least_bias[source]
        lanes.greatest_bias[to] = lanes.greatest_bias[source]


cdef inline int fill_last_vector(Lanes* lanes) noexcept nogil:
    """Repeat the first lane up to a whole vector, which costs less than two scalar lanes."""
    cdef int n = lanes.count
    while n > 1 and n % VECTOR:
        copy_lane(lanes, 0, n, True)
        n += 1
    return n


cdef wide start_biases(Lanes* lanes, int n) noexcept nogil:
    cdef int i
    for i in range(n):
        lanes.bias[i] = guess_bias(lanes.signal[i], lanes.excess[i], lanes.level[i], lanes.z[i])


cdef wide start_lanes(Lanes* lanes, int n) noexcept nogil:
    """Guess chi where it is zero, and the rise there and where it is negative."""
    cdef double[LANES] chi, rise
    cdef int i
    for i in range(n):
        chi[i] = guess_chi(lanes.bias[i], lanes.excess[i], lanes.level[i], lanes.z[i])
    for i in range(n):
        chi[i] = lanes.chi[i] if lanes.chi[i] > 0 else chi[i]
    for i in range(n):
        rise[i] = guess_rise(lanes.bias[i], lanes.excess[i], lanes.level[i], chi[i])
    for i in range(n):
        if not lanes.chi[i] > 0 or lanes.rise[i] < 0:
            lanes.chi[i], lanes.rise[i] = chi[i], rise[i]


cdef inline void place_points(Lanes* lanes, int n) noexcept nogil:
    cdef int i
    cdef double bias, m2, rise, corner, fall, offset
    for i in range(n):
        bias, rise = lanes.bias[i], lanes.rise[i]
        m2, offset = bias * bias, bias - lanes.chi[i]
        corner = lanes.excess[i] * m2
        fall = m2 * (corner / rise) if rise > corner else m2
        lanes.fall[i] = fall
        lanes.low.b[i], lanes.high.b[i] = sqrt(m2 - fall), sqrt(m2 + rise)
        lanes.low.offset[i] = offset - fall / (bias + lanes.low.b[i])
        lanes.high.offset[i] = offset + rise / (bias + lanes.high.b[i])


cdef inline void evaluate(Side* side, const double* chi, int n) noexcept nogil:
    cdef int i
    cdef Terms terms
    for i in range(n):
        side.near[i] = near_density(side.offset[i])
    for i in range(n):
        side.echo[i] = echo_factor(side.b[i], chi[i])
    for i in range(n):
        terms = terms_at(side.b[i], side.offset[i], chi[i], side.near[i], side.echo[i])
        side.miss[i], side.slope[i], side.curvature[i] = terms.miss, terms.slope, terms.curvature
        side.decay[i], side.bend[i] = terms.decay, terms.bend


cdef wide evaluate_lanes(Lanes* lanes, int n) noexcept nogil:
    place_points(lanes, n)
    evaluate(&lanes.low, lanes.chi, n)
    evaluate(&lanes.high, lanes.chi, n)


cdef inline Terms terms_of(Side* side, int i) noexcept nogil:
    return Terms(
        side.b[i] * side.b[i], side.miss[i], side.slope[i], side.curvature[i], side.decay[i],
        side.bend[i],
    )


cdef inline void step_lane(Lanes* lanes, int i, Job job) noexcept nogil:
    cdef Iterate now = Iterate(lanes.bias[i], lanes.chi[i], lanes.rise[i], lanes.level[i], 0)
    cdef Terms low = terms_of(&lanes.low, i), high = terms_of(&lanes.high, i)
    cdef double excess = lanes.excess[i], fall = lanes.fall[i], b = lanes.high.b[i]
    cdef Bracket bracket = Bracket(lanes.least_bias[i], lanes.greatest_bias[i])
    if job == NONCOVERAGE:
        now = noncoverage_step(now, excess, fall, b, low, high)
    elif job == CRITICAL:
        now = critical_step(now, excess, fall, b, low, high)
    else:
        now = optimal_step(now, excess, lanes.signal[i], fall, b, low, high, &bracket)
        lanes.least_bias[i], lanes.greatest_bias[i] = bracket.low, bracket.high
    lanes.bias[i], lanes.chi[i], lanes.rise[i] = now.bias, now.chi, now.rise
    lanes.level[i], lanes.settled[i] = now.level, <float>now.error < 1


cdef wide step_lanes(Lanes* lanes, int n, Job job) noexcept nogil:
    """One loop for each job, as a choice inside the loop would keep it from vectorising."""
    cdef int i
    if job == NONCOVERAGE:
        for i in range(n):
            step_lane(lanes, i, NONCOVERAGE)
    elif job == CRITICAL:
        for i in range(n):
            step_lane(lanes, i, CRITICAL)
    else:
        for i in range(n):
            step_lane(lanes, i, OPTIMAL)


cdef inline void settle(Lanes* lanes, Job job, double* result, double* bias) noexcept nogil:
    """Write rho or chi to each lane's row, NaN if it does not converge; for OPTIMAL, the bias."""
    cdef int i, kept, n = fill_last_vector(lanes)
    cdef bint unstarted = True
    if job == OPTIMAL:
        start_biases(lanes, n)
    for _ in range(MOST_STEPS):
        if lanes.count == 0:
            return
        if unstarted:
            start_lanes(lanes, n)
        evaluate_lanes(lanes, n)
        step_lanes(lanes, n, job)
        kept, unstarted = 0, False
        for i in range(lanes.count):
            result[lanes.row[i]] = lanes.level[i] if job == NONCOVERAGE else lanes.chi[i]
            if job == OPTIMAL:
                bias[lanes.row[i]] = lanes.bias[i]
                unstarted |= lanes.chi[i] == 0
            copy_lane(lanes, i, kept, job == OPTIMAL)
            kept += not lanes.settled[i]
        lanes.count = kept
        n = fill_last_vector(lanes)
    for i in range(lanes.count):
        result[lanes.row[i]] = NAN
