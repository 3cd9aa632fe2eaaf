from libc.math cimport fabs

ctypedef double (*Equation)(double x, void* context) noexcept nogil


cdef inline double falling_root(
    Equation f, void* context, double low, double high, double scale
) noexcept nogil:
    """Where f falls through zero, to the last bit of max(|x|, scale), by Chandrupatla's method.

    Returns `low` if f is not positive there, and `high` if f is not negative there.
    """
    cdef double new = low, f_new = f(low, context), other = high, f_other, old, f_old
    cdef double x, f_x, best = low, least, position, height, fraction
    if not f_new > 0:
        return low
    f_other = f(high, context)
    if not f_other < 0:
        return high
    fraction = 0.5
    for _ in range(200):
        x = new + fraction * (other - new)
        f_x = f(x, context)
        if (f_x > 0) == (f_new > 0):
            old, f_old = new, f_new
        else:
            old, f_old, other, f_other = other, f_other, new, f_new
        new, f_new = x, f_x
        best = new if fabs(f_new) < fabs(f_other) else other
        least = 1.2e-16 * max(fabs(best), scale) / fabs(other - new)
        if f_new == 0 or least > 0.5:
            break
        # Interpolate the inverse function by a quadratic, where that is monotone.
        position, height = (new - other) / (old - other), (f_new - f_other) / (f_old - f_other)
        fraction = 0.5
        if height * height < position and (1 - height) * (1 - height) < 1 - position:
            fraction = f_new / (f_other - f_old) * (
                f_old / (f_other - f_new)
                - (old - new) / (other - new) * f_other / (f_old - f_new)
            )
        fraction = min(max(fraction, least), 1 - least)
    return best
