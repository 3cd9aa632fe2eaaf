"""The special functions that scoring needs, so that it never waits for SciPy to import."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_PI, NAN, exp, fabs, hypot, log, log1p, pow, sqrt

from ebci._core cimport normal_critical_value
from ebci._kernels.common.roots cimport falling_root

import numpy as np

# From here on the asymptotic series below are within 1e-16.
cdef double SERIES_START = 12


cdef double digamma(double x) noexcept nogil:
    if not x > 0:
        return NAN
    cdef double skipped = 0
    while x < SERIES_START:
        skipped += 1 / x
        x += 1
    cdef double q = 1 / (x * x)
    cdef double tail = 1.0 / 240 - q * (1.0 / 132 - q * (691.0 / 32760 - q / 12))
    tail = q * (1.0 / 12 - q * (1.0 / 120 - q * (1.0 / 252 - q * tail)))
    return log(x) - skipped - 0.5 / x - tail


cdef double trigamma(double x) noexcept nogil:
    cdef double skipped = 0
    while 0 <= x < SERIES_START:
        skipped += 1 / (x * x)
        x += 1
    cdef double q = 1 / (x * x)
    cdef double tail = 1.0 / 30 - q * (5.0 / 66 - q * (691.0 / 2730 - q * (7.0 / 6)))
    tail = q * (1.0 / 6 - q * (1.0 / 30 - q * (1.0 / 42 - q * tail)))
    return skipped + (1 + 0.5 / x + tail) / x


cdef double trigamma_equation(double x, void* y) noexcept nogil:
    return 1 - (<double*>y)[0] / trigamma(x)


cdef double inverse_trigamma(double y) noexcept nogil:
    cdef double low = max(1 / y, 1 / sqrt(y))
    return falling_root(trigamma_equation, &y, low, 2 * low, 0)


cdef double gamma_ratio(double a) noexcept nogil:
    """Gamma(a + 1/2) / Gamma(a + 1), without the cancellation of a difference of logarithms."""
    cdef double above = 1, below = 1
    while a < SERIES_START:
        above *= a + 1
        below *= a + 0.5
        a += 1
    cdef double q = 1 / (a * a)
    cdef double tail = 17.0 / 14336 - q * (31.0 / 18432 - q * (691.0 / 180224))
    return above / below * exp((q * (1.0 / 192 - q * (1.0 / 640 - q * tail)) - 0.125) / a) / sqrt(a)


cdef double beta_fraction(double a, double b, double x, double y, double precision) noexcept nogil:
    """DiDonato and Morris's continued fraction (1992), which does not cancel when a is large."""
    cdef double lead = a * y - b * x + 1, behind, ahead = 1 / (a + 1), part, top, bottom
    cdef double numerator = a * lead * ahead, old_numerator = 1
    cdef double denominator = 1, old_denominator = 0, change = 1, m = 0
    while m < 100000:
        m += 1
        behind, ahead = ahead, 1 / (a + (2 * m + 1))
        part = m * (b - m) * x * behind
        top = (a + (m - 1)) * (a + b + (m - 1)) * x * behind * part
        bottom = m + part + (a + m) * (lead + m * (1 + y)) * ahead
        numerator, old_numerator = bottom * numerator + top * old_numerator, numerator
        denominator, old_denominator = bottom * denominator + top * old_denominator, denominator
        change *= top
        if not fabs(change) > precision * fabs(numerator * old_denominator):
            break
        if numerator > 1e100:
            numerator, old_numerator = numerator * 1e-100, old_numerator * 1e-100
            denominator, old_denominator = denominator * 1e-100, old_denominator * 1e-100
            change *= 1e-200
    return numerator / denominator


cdef double student_step(double t, double df, double alpha, double ratio) noexcept nogil:
    """Newton's step in log t on the logarithm of the two-sided tail, or of its complement."""
    cdef double a = 0.5 * df, length = hypot(t, sqrt(df))
    cdef double cosine = sqrt(df) / length, sine = t / length, y = sine * sine, factor
    cdef double power = pow(cosine, df) if y > 0.5 else exp(-a * log1p(t * t / df))
    cdef double front = power * sine * a * ratio / sqrt(M_PI)  # t times the density
    if y < 0.5 and t < 1.7:
        factor = 1 / beta_fraction(0.5, a, y, cosine * cosine, 1e-16)
        if alpha > 0.5:
            return -0.5 * factor * log(front * factor / (1 - alpha))
        factor = 1 / front - factor
    else:
        factor = 1 / beta_fraction(a, 0.5, cosine * cosine, y, 1e-16)
    return 0.5 * factor * log(front * factor / alpha)


cdef double student_expansion(double z, double df) noexcept nogil:
    """Fisher's expansion in 1 / df. Within 2e-16 when df > 300 (z^2 + 3)."""
    cdef double s = z * z
    cdef double first = (s + 1) / 4, second = (3 + s * (16 + 5 * s)) / 96
    cdef double third = (s * (17 + s * (19 + 3 * s)) - 15) / 384
    cdef double fourth = (s * (s * (1482 + s * (776 + 79 * s)) - 1920) - 945) / 92160
    cdef double fifth = (17955 + s * (s * (s * (930 + s * (339 + 27 * s)) - 1782) - 765)) / 368640
    return z + z * (first + (second + (third + (fourth + fifth / df) / df) / df) / df) / df


cdef double student_critical_value(double df, double alpha) noexcept nogil:
    if not (df > 0 and 0 < alpha < 1):
        return NAN
    cdef double z = normal_critical_value(alpha), t = student_expansion(z, df), step
    if df > 300 * (z * z + 3):
        return t
    cdef double ratio = gamma_ratio(0.5 * df)
    if df < 0.5 * (z * z + 1):  # The tail is nearly a power of t, and this an upper bound.
        t = sqrt(df) * pow(ratio / sqrt(M_PI) / alpha, 1 / df)
        if not t < DBL_MAX:
            return INFINITY
    for _ in range(50):
        step = student_step(t, df, alpha, ratio)
        t *= exp(step)
        if not fabs(step) > 1e-9:
            break
    return t


def student_critical_values(const double[:] df, double alpha):
    return np.array([student_critical_value(each, alpha) for each in df])


def digammas(const double[:] x):
    return np.array([digamma(each) for each in x])


def trigammas(const double[:] x):
    return np.array([trigamma(each) for each in x])


def inverse_trigammas(const double[:] y):
    return np.array([inverse_trigamma(each) for each in y])
