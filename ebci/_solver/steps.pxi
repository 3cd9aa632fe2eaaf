# One joint Newton step in chi and the high point v, and in the bias when w is being optimised.
#
# The law is the widest one on two points with v = m2 + rise and u = m2 - fall. A rise of zero is
# the point regime and (kappa - 1) m2 the corner; the slack regime lies between them and the
# interior one beyond. Each step stays within one of these, or stops on its border.


cdef struct Iterate:
    double bias  # sqrt(m2)
    double chi
    double rise
    double level  # rho: given, unless it is what is sought
    double error  # what the step that led here may have left, in units of the tolerance


cdef struct Bracket:  # of the optimal bias
    double low
    double high


cdef struct Shape:  # of the law, and how it changes with v
    double inverse_width  # 1 / (v - u)
    double low_mass
    double high_mass
    double interior  # 1 if u moves with v, else 0
    double drag  # du/dv


cdef struct Ridge:  # the stationary v, and the worst non-coverage along it
    double shift  # from the current v
    double per_chi
    double per_scale  # beyond what scaling the whole law does, per unit of log(bias)
    double climb  # d(E r)/dv
    double decay  # -d(rho)/dchi
    double bend  # d2(rho)/dchi2
    double least_rise
    double greatest_rise
    double leeway  # the step in chi or log(bias) up to which the regime is certain
    double doubt  # the relative size of the shift; large unless it came from Newton's method


cdef inline double log_ratio(double a, double b) noexcept nogil:
    """log(a / b) to second order about a = b, which is all that the steps need."""
    return 2 * (a - b) / (a + b)


cdef inline double mean(Shape shape, double at_low, double at_high) noexcept nogil:
    return shape.low_mass * at_low + shape.high_mass * at_high


cdef inline double mean_slope(
    Shape shape, double difference, double low_slope, double high_slope
) noexcept nogil:
    """d(E f)/dv, from f(v) - f(u) and f' at both points."""
    cdef double chord = difference * shape.inverse_width
    return shape.high_mass * (high_slope - chord + shape.interior * (low_slope - chord))


cdef inline Ridge find_ridge(
    Iterate now, double excess, double fall, double b, Terms low, Terms high, Shape* shape
) noexcept nogil:
    """Choose the regime, and take Newton's step on log(mean slope at the points / chord)."""
    cdef Ridge ridge
    cdef double chi = now.chi, width = now.rise + fall, inverse_width = 1 / width
    cdef double corner = excess * (now.bias * now.bias)
    cdef double chord = (high.miss - low.miss) * inverse_width
    # For small v the chord is rounding noise, and the series of r0 gives these two signs.
    cdef bint tiny = high.t < 1e-4
    cdef double steep = chi * chi - 3 - 0.4 * high.t if tiny else high.slope - chord
    cdef double peaked = chi - LEAST_INTERIOR_CHI if tiny else high.slope + low.slope - 2 * chord
    cdef double onward = smaller(steep, peaked)
    cdef bint interior = (now.rise > corner) | ((now.rise == corner) & (onward > 0))
    cdef double moving = 1.0 if interior else 0.0
    cdef double drag = moving * fall / larger(now.rise, 1e-300)
    cdef double push = onward if interior else steep
    shape[0] = Shape(inverse_width, now.rise * inverse_width, fall * inverse_width, moving, drag)
    ridge.least_rise = corner if interior else 0
    ridge.greatest_rise = INFINITY if interior else corner
    cdef bint held = (
        (corner == 0)
        | ((now.rise == 0) & (push <= 0))
        | ((now.rise == corner) & (not interior) & (push >= 0))
    )

    # The residual, and its derivatives in v, chi and log(bias).
    cdef double slopes = high.slope + moving * low.slope, per_slopes = 1 / slopes
    cdef double per_lift = 1 / larger(high.miss - low.miss, 1e-200)
    cdef double residual = log_ratio(slopes, (1 + moving) * chord)
    cdef double in_v = (high.curvature + drag * low.curvature) * per_slopes - (
        high.slope - chord + drag * (chord - low.slope)
    ) * per_lift
    # The residual also vanishes at v = u, as a power of the width. Divide that root out.
    in_v -= residual * (1 + moving) * (1 - drag) * inverse_width
    cdef double in_chi = (twist(high, chi) + moving * twist(low, chi)) * per_slopes - (
        low.decay - high.decay
    ) * per_lift
    cdef double in_scale = 2 * (
        (high.t * high.curvature + moving * low.t * low.curvature) * per_slopes
        - (high.t * high.slope - low.t * low.slope) * per_lift + 1
    )

    # Where Newton's step cannot be trusted, go uphill by a fixed distance.
    cdef bint sound = (in_v < 0) & (not tiny) & (residual * push >= 0) & (not held)
    cdef double inverse = -1 / in_v if sound else 0
    cdef double limit = smaller(b + 0.25, (b + 0.25 + 0.5 * width) / (1 + drag))
    cdef double shift = residual * inverse if sound else 0 if held else copysign(limit, push)
    shift = smaller(larger(shift, -limit), limit)
    cdef double relative = fabs(shift) * (1 + drag) * (inverse_width + 1 / (2 * b + 1))
    ridge.doubt = relative if sound | held else 1
    ridge.doubt = larger(ridge.doubt, moving if width < 0.5 * NARROW * b else 0)
    ridge.shift = shift
    ridge.per_chi, ridge.per_scale = in_chi * inverse, in_scale * inverse
    ridge.climb = 0 if held else mean_slope(shape[0], high.miss - low.miss, low.slope, high.slope)
    cdef double decay = mean(shape[0], low.decay, high.decay)
    ridge.decay = larger(decay - ridge.climb * ridge.per_chi, 0.25 * decay)
    ridge.bend = mean(shape[0], low.bend, high.bend) + (
        shape.high_mass * slopes * in_chi * ridge.per_chi
    )
    # A v held on a border stays there while the signs above last; they change more slowly than
    # this. A free v must find the ridge inside its regime.
    cdef double margin = 0.01 * smaller(fabs(steep), fabs(peaked)) * per_slopes
    cdef double inside = smaller(
        now.rise + shift - ridge.least_rise, ridge.greatest_rise - now.rise - shift
    )
    ridge.leeway = margin if held else INFINITY if inside > 0 else -1
    if held:
        ridge.least_rise = ridge.greatest_rise = now.rise
    return ridge


cdef inline double gain_on_ridge(Iterate now, Ridge ridge) noexcept nogil:
    """What E r gains when v moves to the ridge, or to the regime's border."""
    cdef double shift = smaller(
        larger(ridge.shift, ridge.least_rise - now.rise), ridge.greatest_rise - now.rise
    )
    return 0.5 * fabs(ridge.climb * shift)


cdef inline double level_step(Iterate now, Ridge ridge, double rho) noexcept nogil:
    """Halley's step in chi on log(rho / alpha)."""
    cdef double per_decay = 1 / ridge.decay, residual = log_ratio(rho, now.level)
    cdef double bending = 1 - 0.5 * residual * (ridge.bend * rho * per_decay * per_decay - 1)
    cdef double step = residual * rho * per_decay / smaller(larger(bending, 0.5), 2)
    cdef double limit = smaller(0.5 * now.chi, 2)
    return smaller(larger(step, -limit), limit)


cdef inline double moved_rise(
    Iterate now, Shape shape, Ridge ridge, double fall, double excess, double shift,
    double scale, double bias, double size, double* crossing
) noexcept nogil:
    """The rise after v moves by `shift` and the law is scaled by 1 + `scale`, to first order.

    Inside, the step is taken in u + v, which stays smooth when kappa is near 1. `crossing`
    becomes 1 if a step of this size may have passed a border, and 0 otherwise.
    """
    cdef double m2 = bias * bias, corner = excess * m2, old_corner = excess * (now.bias * now.bias)
    cdef double skew = (now.rise - fall) * (1 + 2 * scale) + shift * (1 + shape.drag)
    cdef double free = (
        rise_with_skew(skew, corner * m2) if shape.interior > 0
        else now.rise * (1 + 2 * scale) + shift
    )
    # The corner moves with the bias.
    cdef double least = corner if ridge.least_rise == old_corner else 0
    cdef double greatest = corner if ridge.greatest_rise == old_corner else ridge.greatest_rise
    cdef double rise = smaller(larger(free, least), greatest)
    cdef double stopped = fabs(rise - free) if least < greatest else 0
    crossing[0] = 1 if larger(stopped, size - ridge.leeway) > 0 else 0
    return rise


cdef inline Iterate noncoverage_step(
    Iterate now, double excess, double fall, double b, Terms low, Terms high
) noexcept nogil:
    cdef Shape shape
    cdef Ridge ridge = find_ridge(now, excess, fall, b, low, high, &shape)
    cdef double gain = gain_on_ridge(now, ridge), crossing
    cdef double rho = smaller(mean(shape, low.miss, high.miss) + gain, 1)
    cdef double rise = moved_rise(
        now, shape, ridge, fall, excess, ridge.shift, 0, now.bias, 0, &crossing
    )
    cdef double error = (gain * ridge.doubt + crossing) / (1e-16 * rho) if ridge.doubt < 0.1 else 2
    return Iterate(now.bias, now.chi, rise, rho, error)


cdef inline Iterate critical_step(
    Iterate now, double excess, double fall, double b, Terms low, Terms high
) noexcept nogil:
    cdef Shape shape
    cdef Ridge ridge = find_ridge(now, excess, fall, b, low, high, &shape)
    cdef double gain = gain_on_ridge(now, ridge), crossing
    cdef double step = level_step(now, ridge, mean(shape, low.miss, high.miss) + gain)
    cdef double shift = ridge.shift + ridge.per_chi * step, size = fabs(step)
    cdef double rise = moved_rise(
        now, shape, ridge, fall, excess, shift, 0, now.bias, size, &crossing
    )
    # All that the step leaves is of third order, unless it crosses into another regime.
    cdef double doubt = ridge.doubt, per_decay = 1 / ridge.decay
    cdef double weight = smaller(shape.high_mass * high.decay * per_decay, 1)
    cdef double error = (
        size * size * (size + crossing) + gain * per_decay * (doubt + crossing)
        + weight * size * doubt * (doubt + size)
    )
    error = error / (1e-16 * now.chi) if doubt < 0.1 else 2
    return Iterate(now.bias, now.chi + step, rise, now.level, error)


cdef inline Iterate optimal_step(
    Iterate now, double excess, double signal, double fall, double b, Terms low, Terms high,
    Bracket* bracket
) noexcept nogil:
    """Adds the condition chi E[decay] = (1 + signal / bias) E[2 t r0'], in logarithms."""
    cdef Shape shape
    cdef Ridge ridge = find_ridge(now, excess, fall, b, low, high, &shape)
    cdef double gain = gain_on_ridge(now, ridge), crossing, chi = now.chi, sigma = signal / now.bias
    cdef double step = level_step(now, ridge, mean(shape, low.miss, high.miss) + gain)

    # The residual, and its derivatives in chi, v and log(bias).
    cdef double low_twist = twist(low, chi), high_twist = twist(high, chi)
    cdef double low_cost = low.t * low.slope, high_cost = high.t * high.slope
    cdef double low_growth = low.slope + low.t * low.curvature
    cdef double high_growth = high.slope + high.t * high.curvature
    cdef double cost = mean(shape, low_cost, high_cost), per_cost = 1 / cost
    cdef double per_decay = 1 / mean(shape, low.decay, high.decay)
    cdef double benefit = mean(shape, low.bend, high.bend)
    cdef double twisting = mean(shape, low.t * low_twist, high.t * high_twist)
    cdef double share = 1 / (1 + sigma), surplus = (0.5 * benefit * per_cost - sigma) * share
    cdef double residual = vector_log(larger(1 + surplus, 1e-15))
    residual = surplus * (1 - 0.5 * surplus) if fabs(surplus) < 1e-4 else residual
    cdef double in_chi = 1 / chi - benefit * per_decay - twisting * per_cost
    cdef double in_v = (
        mean_slope(shape, high.decay - low.decay, -low_twist, -high_twist) * per_decay
        - mean_slope(shape, high_cost - low_cost, low_growth, high_growth) * per_cost
    )
    cdef double in_scale = sigma * share - 2 * (
        twisting * per_decay + mean(shape, low.t * low_growth, high.t * high_growth) * per_cost
    )

    # Eliminate v, then chi, and solve for the change in log(bias).
    cdef double chi_per_scale = (2 * cost + ridge.climb * ridge.per_scale) / ridge.decay
    in_chi += in_v * ridge.per_chi
    in_scale += in_v * ridge.per_scale + in_chi * chi_per_scale
    cdef double correction = in_v * ridge.shift + in_chi * step
    residual += correction
    # The residual falls off as 1 / bias when the bias is large. Divide that out.
    in_scale += residual * now.bias / (now.bias + 2)
    cdef double scale = -residual / in_scale if in_scale < 0 else copysign(1, residual)
    cdef bint lost = larger(2 * fabs(step), ridge.doubt) > 0.4
    scale = 0 if lost else smaller(larger(scale, -3), 1)

    # Long steps can cycle. Those that near the far end of the bracket go to its middle instead.
    cdef double sign = residual if fabs(correction) < 0.5 * fabs(residual) else 0
    bracket.low = now.bias if smaller(sign, scale - 1e-3) > 0 else bracket.low
    bracket.high = now.bias if larger(sign, scale + 1e-3) < 0 else bracket.high
    cdef double room = fabs(vector_log((bracket.high if scale > 0 else bracket.low) / now.bias))
    cdef bint rash = fabs(scale) > larger(0.7 * room, 1e-2)
    scale = copysign(larger(0.5 * room, 1e-2), scale) if rash else scale

    # After a leap, fresh starting values are better than those that the step predicts.
    cdef bint leap = fabs(scale) > 0.4
    cdef double factor = vector_exp(scale), bias = now.bias * (factor if leap else 1 + scale)
    cdef double size = fabs(step) + fabs(scale)
    step += chi_per_scale * scale
    cdef double shift = ridge.shift + ridge.per_chi * step + ridge.per_scale * scale
    cdef double rise = moved_rise(
        now, shape, ridge, fall, excess, shift, scale, bias, size, &crossing
    )
    cdef double error = size * (size + crossing) + (
        fabs(in_v * ridge.shift / in_scale) * (ridge.doubt + crossing)
    )
    error = error * 1e17 if larger(ridge.doubt - 0.1, in_scale) < 0 else 2
    return Iterate(bias, 0 if leap else chi + step, rise, now.level, error)
