# One joint Newton step in chi and the high point v, and in the bias when w is being optimised.
#
# The law is the widest one on two points with v = m2 + rise and u = m2 - fall. A rise of zero is
# the point regime and (kappa - 1) m2 the corner; the slack regime lies between them and the
# interior one beyond. Each step stays within one of these, or stops on its border.

cdef double LEAP = 0.4  # After a longer step in log(bias), a fresh start beats the prediction.


cdef enum Job:
    NONCOVERAGE
    CRITICAL
    OPTIMAL


cdef struct Lane:  # one row's problem, and how far it has been solved
    double bias  # sqrt(m2). For this and the next two, -1 asks for a starting value.
    double chi
    double rise
    double level  # rho: given, unless it is what is sought
    double error  # the relative error that the last step may have left
    double excess  # kappa - 1
    double z  # roughly
    double signal  # sqrt(snr). This and the bracket of the bias serve only the optimal w.
    double least_bias
    double greatest_bias


cdef struct Ridge:  # the law, its stationary v, and the worst non-coverage along that
    double low_mass
    double high_mass
    double inverse_width  # 1 / (v - u)
    double interior  # 1 if u moves with v, else 0
    double drag  # du/dv
    double least_rise  # of the regime
    double greatest_rise
    double shift  # from the current v
    double per_chi
    double per_scale  # beyond what scaling the whole law does, per unit of log(bias)
    double climb  # d(E r)/dv
    double decay  # -d(rho)/dchi
    double bend  # d2(rho)/dchi2
    double leeway  # the step in chi or log(bias) up to which the regime is certain
    double distance  # the relative size of the shift; large unless it came from Newton's method


cdef inline double clamp(double x, double low, double high) noexcept nogil:
    return smaller(larger(x, low), high)


cdef inline double log_ratio(double a, double b) noexcept nogil:
    """log(a / b) to second order about a = b, which is all that the steps need."""
    return 2 * (a - b) / (a + b)


cdef inline double mean(Ridge ridge, double at_low, double at_high) noexcept nogil:
    return ridge.low_mass * at_low + ridge.high_mass * at_high


cdef inline double mean_slope(Ridge ridge, double gap, double low, double high) noexcept nogil:
    """d(E f)/dv, from the gap f(v) - f(u) and f' at both points."""
    cdef double chord = gap * ridge.inverse_width
    return ridge.high_mass * (high - chord + ridge.interior * (low - chord))


cdef inline Ridge find_ridge(Lane now, double fall, Terms low, Terms high) noexcept nogil:
    """Choose the regime, and take Newton's step on log(mean slope at the points / chord)."""
    cdef Ridge ridge
    cdef double chi = now.chi, b = high.b, width = now.rise + fall, inverse_width = 1 / width
    cdef double corner = now.excess * (now.bias * now.bias), lift = high.miss - low.miss
    cdef double chord = lift * inverse_width
    # For small v the chord is rounding noise, and the series of r0 gives these two signs.
    cdef bint tiny = high.t < 1e-4
    cdef double steep = chi * chi - 3 - 0.4 * high.t if tiny else high.slope - chord
    cdef double peaked = chi - LEAST_INTERIOR_CHI if tiny else high.slope + low.slope - 2 * chord
    cdef double onward = smaller(steep, peaked)
    cdef bint interior = (now.rise > corner) | ((now.rise == corner) & (onward > 0))
    cdef double moving = 1.0 if interior else 0.0, push = onward if interior else steep
    cdef double drag = moving * fall / larger(now.rise, 1e-300)
    cdef bint held = (  # on a border
        (corner == 0)
        | ((now.rise == 0) & (push <= 0))
        | ((now.rise == corner) & (not interior) & (push >= 0))
    )
    ridge.low_mass, ridge.high_mass = now.rise * inverse_width, fall * inverse_width
    ridge.inverse_width, ridge.interior, ridge.drag = inverse_width, moving, drag
    ridge.least_rise = now.rise if held else corner if interior else 0
    ridge.greatest_rise = now.rise if held else INFINITY if interior else corner

    # The residual, and its derivatives in v, chi and log(bias).
    cdef double slopes = high.slope + moving * low.slope, per_slopes = 1 / slopes
    cdef double per_lift = 1 / larger(lift, 1e-200)
    cdef double residual = log_ratio(slopes, (1 + moving) * chord)
    cdef double in_v = (high.curvature + drag * low.curvature) * per_slopes
    in_v -= (high.slope - chord + drag * (chord - low.slope)) * per_lift
    # The residual also vanishes at v = u, as a power of the width. Divide that root out.
    in_v -= residual * (1 + moving) * (1 - drag) * inverse_width
    cdef double in_chi = (high.twist + moving * low.twist) * per_slopes
    in_chi -= (low.decay - high.decay) * per_lift
    cdef double in_scale = (high.t * high.curvature + moving * low.t * low.curvature) * per_slopes
    in_scale = 2 * (in_scale - (high.t * high.slope - low.t * low.slope) * per_lift + 1)

    # Where Newton's step cannot be trusted, go uphill by a fixed distance.
    cdef bint sound = (in_v < 0) & (not tiny) & (residual * push >= 0) & (not held)
    cdef double inverse = -1 / in_v if sound else 0
    cdef double limit = smaller(b + 0.25, (b + 0.25 + 0.5 * width) / (1 + drag))
    cdef double shift = residual * inverse if sound else 0 if held else copysign(limit, push)
    ridge.shift = shift = clamp(shift, -limit, limit)
    cdef double relative = fabs(shift) * (1 + drag) * (inverse_width + 1 / (2 * b + 1))
    cdef double blurred = moving if width < 0.5 * NARROW * b else 0
    ridge.distance = larger(relative if sound | held else 1, blurred)
    ridge.per_chi, ridge.per_scale = in_chi * inverse, in_scale * inverse
    ridge.climb = 0 if held else mean_slope(ridge, lift, low.slope, high.slope)
    cdef double decay = mean(ridge, low.decay, high.decay)
    ridge.decay = larger(decay - ridge.climb * ridge.per_chi, 0.25 * decay)
    ridge.bend = mean(ridge, low.bend, high.bend)
    ridge.bend += ridge.high_mass * slopes * in_chi * ridge.per_chi
    # A v held on a border stays there while the signs above last; they change more slowly than
    # this. A free v must find the ridge inside its regime.
    cdef double margin = 0.01 * smaller(fabs(steep), fabs(peaked)) * per_slopes
    cdef double rise = now.rise + shift
    cdef double inside = smaller(rise - ridge.least_rise, ridge.greatest_rise - rise)
    ridge.leeway = margin if held else INFINITY if inside > 0 else -1
    return ridge


cdef inline double level_step(Lane now, Ridge ridge, double rho) noexcept nogil:
    """Halley's step in chi on log(rho / alpha)."""
    cdef double per_decay = 1 / ridge.decay, residual = log_ratio(rho, now.level)
    cdef double bending = 1 - 0.5 * residual * (ridge.bend * rho * per_decay * per_decay - 1)
    cdef double limit = smaller(0.5 * now.chi, 2)
    return clamp(residual * rho * per_decay / clamp(bending, 0.5, 2), -limit, limit)


cdef inline double bias_step(
    Lane* now, Terms low, Terms high, Ridge ridge, double step, double chi_per_scale
) noexcept nogil:
    """The step in log(bias) toward chi E[decay] = (1 + signal / bias) E[2 t r0'].

    It narrows the lane's bracket, and sets its error to what the shift of v may leave in the bias.
    """
    # The residual of that condition in logarithms, and its derivatives in chi, v and log(bias).
    cdef double low_cost = low.t * low.slope, high_cost = high.t * high.slope
    cdef double low_growth = low.slope + low.t * low.curvature
    cdef double high_growth = high.slope + high.t * high.curvature
    cdef double per_cost = 1 / mean(ridge, low_cost, high_cost), sigma = now.signal / now.bias
    cdef double per_decay = 1 / mean(ridge, low.decay, high.decay)
    cdef double benefit = mean(ridge, low.bend, high.bend)
    cdef double twisting = mean(ridge, low.t * low.twist, high.t * high.twist)
    cdef double share = 1 / (1 + sigma), surplus = (0.5 * benefit * per_cost - sigma) * share
    cdef double residual = vector_log(larger(1 + surplus, 1e-15))
    residual = surplus * (1 - 0.5 * surplus) if fabs(surplus) < 1e-4 else residual
    cdef double in_chi = 1 / now.chi - benefit * per_decay - twisting * per_cost
    cdef double cost_slope = mean_slope(ridge, high_cost - low_cost, low_growth, high_growth)
    cdef double decay_slope = mean_slope(ridge, high.decay - low.decay, -low.twist, -high.twist)
    cdef double in_v = decay_slope * per_decay - cost_slope * per_cost
    cdef double growing = mean(ridge, low.t * low_growth, high.t * high_growth)
    cdef double in_scale = sigma * share - 2 * (twisting * per_decay + growing * per_cost)

    # Eliminate v, then chi, and solve for the change in log(bias).
    in_chi += in_v * ridge.per_chi
    in_scale += in_v * ridge.per_scale + in_chi * chi_per_scale
    cdef double correction = in_v * ridge.shift + in_chi * step
    residual += correction
    # The residual falls off as 1 / bias when the bias is large. Divide that out.
    in_scale += residual * now.bias / (now.bias + 2)
    cdef double scale = -residual / in_scale if in_scale < 0 else copysign(1, residual)
    scale = 0 if larger(2 * fabs(step), ridge.distance) > 0.4 else clamp(scale, -3, 1)
    now.error = fabs(in_v * ridge.shift / in_scale) if in_scale < 0 else INFINITY

    # Long steps can cycle. Those that near the far end of the bracket go to its middle instead.
    cdef double sign = residual if fabs(correction) < 0.5 * fabs(residual) else 0
    now.least_bias = now.bias if smaller(sign, scale - 1e-3) > 0 else now.least_bias
    now.greatest_bias = now.bias if larger(sign, scale + 1e-3) < 0 else now.greatest_bias
    cdef double end = now.greatest_bias if scale > 0 else now.least_bias
    cdef double room = fabs(vector_log(end / now.bias))
    cdef bint rash = fabs(scale) > larger(0.7 * room, 1e-2)
    return copysign(larger(0.5 * room, 1e-2), scale) if rash else scale


cdef inline Lane advance(Lane now, double fall, Terms low, Terms high, Job job) noexcept nogil:
    """The lane after one step."""
    cdef Lane then = now
    cdef Ridge ridge = find_ridge(now, fall, low, high)
    cdef double shift = ridge.shift, distance = ridge.distance
    cdef double allowed = clamp(shift, ridge.least_rise - now.rise, ridge.greatest_rise - now.rise)
    cdef double gain = 0.5 * fabs(ridge.climb * allowed)  # in E r, up to the ridge or the border
    cdef double rho = mean(ridge, low.miss, high.miss) + gain, per_decay = 1 / ridge.decay
    cdef double step = 0 if job == NONCOVERAGE else level_step(now, ridge, rho)
    cdef double size = fabs(step), scale = 0, chi_per_scale, error
    if job == OPTIMAL:
        chi_per_scale = 2 * mean(ridge, low.t * low.slope, high.t * high.slope)
        chi_per_scale = (chi_per_scale + ridge.climb * ridge.per_scale) / ridge.decay
        scale = bias_step(&then, low, high, ridge, step, chi_per_scale)
        then.bias *= 1 + scale if fabs(scale) <= LEAP else vector_exp(scale)
        size, step = size + fabs(scale), step + chi_per_scale * scale
        shift += ridge.per_scale * scale
    then.chi = now.chi + step if fabs(scale) <= LEAP else -1
    shift += ridge.per_chi * step

    # Inside, the step is taken in u + v, which stays smooth when kappa is near 1.
    cdef double m2 = then.bias * then.bias, corner = now.excess * m2
    cdef double skew = (now.rise - fall) * (1 + 2 * scale) + shift * (1 + ridge.drag)
    cdef double free = now.rise * (1 + 2 * scale) + shift
    free = rise_with_skew(skew, corner * m2) if ridge.interior > 0 else free
    cdef double old_corner = now.excess * (now.bias * now.bias)  # It moves with the bias.
    cdef double least = corner if ridge.least_rise == old_corner else 0
    cdef double greatest = corner if ridge.greatest_rise == old_corner else ridge.greatest_rise
    then.rise = clamp(free, least, greatest)

    # What the step leaves is of an order lower if it may have crossed into another regime.
    cdef double stopped = fabs(then.rise - free) if least < greatest else 0
    cdef double crossing = 1 if larger(stopped, size - ridge.leeway) > 0 else 0
    cdef double weight = smaller(ridge.high_mass * high.decay * per_decay, 1)
    if job == NONCOVERAGE:
        then.level, error = smaller(rho, 1), (gain * distance + crossing) / rho
    elif job == CRITICAL:
        error = size * size * (size + crossing) + gain * per_decay * (distance + crossing)
        error = (error + weight * size * distance * (distance + size)) / now.chi
    else:
        error = 10 * (size * (size + crossing) + then.error * (distance + crossing))
    then.error = error if distance < 0.1 else 1
    return then
