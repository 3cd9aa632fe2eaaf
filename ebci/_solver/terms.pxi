# r and its derivatives at one point, without branches or library calls, so that loops vectorise.
# Tails are cut off near 1e-136, far below the least alpha, which keeps subnormal numbers away.


cdef struct Terms:
    double b
    double t
    double miss  # r0(t)
    double slope  # r0'(t)
    double curvature  # r0''(t), to 1e-6: it only steers the steps
    double decay  # -dr/dchi
    double bend  # d2r/dchi2
    double twist  # dr0'/dchi


cdef inline double mills_ratio(double x) noexcept nogil:
    """The normal tail over the density: a rational fit, within 3e-17 on [0, 26]."""
    cdef double x2 = x * x, x4 = x2 * x2
    cdef double top = (1.2533141373155003 + x * 1.910798534584836) + (
        x2 * (1.443711220614631 + x * 0.6930683793133886)
        + x4 * (
            (0.23054367163777437 + x * 0.054857031656134696)
            + x2 * (0.009331961427875344 + x * 0.0010975508015755937)
            + x4 * (8.15288894759672e-05 + x * 2.9516967304996015e-06)
        )
    )
    cdef double bottom = (1.0 + x * 2.322481210352844) + (
        x2 * (2.50498679368165 + x * 1.6563997622184032)
        + x4 * (
            (0.7457602696488961 + x * 0.2397125513316527)
            + x2 * (0.0559486800603194 + x * 0.009413490286789799)
            + x4 * (
                0.0011005024989539506 + x * 8.152888946754101e-05 + x2 * 2.9516967305500105e-06
            )
        )
    )
    return top / bottom


cdef inline double slope_factor(double b, double chi, double echo) noexcept nogil:
    """(1 - echo) / (2 b), where echo = exp(-2 b chi). A Padé form (to 1e-18) avoids cancelling."""
    cdef double x = 2 * b * chi, y = x * x
    cdef double odd = 8648640 + y * (277200 + y * (1512 + y))
    cdef double even = 17297280 + y * (1995840 + y * (25200 + y * 56))
    return (2 * chi * odd if x < 0.7 else 1 - echo) / (even + x * odd if x < 0.7 else 2 * b)


cdef inline Terms terms_at(
    double b, double offset, double chi, double near, double echo
) noexcept nogil:
    """`near` is phi(b - chi) / phi(0), and `echo` is phi(b + chi) / phi(b - chi)."""
    cdef Terms terms
    near *= density_at_zero()
    cdef double far = near * echo, tail = near * mills_ratio(smaller(fabs(offset), 25))
    terms.b, terms.t = b, b * b
    terms.miss = (1 - tail if offset > 0 else tail) + far * mills_ratio(smaller(b + chi, 26))
    terms.slope = near * slope_factor(b, chi, echo)
    terms.decay = near + far
    terms.bend = (b + chi) * far - offset * near
    terms.twist = 0.5 * terms.decay - chi * terms.slope
    terms.curvature = (
        (terms.bend - 2 * terms.slope) / (4 * larger(terms.t, 1e-9))
        if terms.t > 1e-9 else terms.slope * (chi * chi - 3) * (1.0 / 6)
    )
    return terms
