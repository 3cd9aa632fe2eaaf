"""Quantiles of the beta law. They stay accurate when one shape is vast, so they serve the gamma law
too. x and y = 1 - x are passed apart, since either may be tiny.
"""

from statistics import NormalDist

import numpy as np

from libc.math cimport M_PI, exp, fabs, lgamma, log, log1p, sqrt
from libc.stdint cimport uint64_t

from ebci._kernels.common.special cimport beta_fraction
from ebci._kernels.common.vector cimport bits


cdef inline double _stirling_error(double a) noexcept nogil:
    if a < 10:
        return lgamma(a) - (a - 0.5) * log(a) + a - 0.9189385332046728
    cdef double r = 1 / a, s = r * r
    return r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s / 1188))))


cdef inline double _log_kernel(double a, double b, double x, double y) noexcept nogil:
    # The log of x^a y^b over its peak value, without cancellation.
    cdef double lead = a * y - b * x
    cdef double of_x = log1p(-lead / a) if lead < 0.5 * a else log(x * (a + b) / a)
    cdef double of_y = log1p(lead / b) if -lead < 0.5 * b else log(y * (a + b) / b)
    return a * of_x + b * of_y


cdef inline double _kernel_scale(double a, double b) noexcept nogil:
    # The peak value of x^a y^b / B(a, b).
    cdef double error = _stirling_error(a + b) - _stirling_error(a) - _stirling_error(b)
    return sqrt(a * b / (2 * M_PI * (a + b))) * exp(error)


cdef inline double _cornish_fisher(double a, double b, double z) noexcept nogil:
    # The quantile of log(x / y) - log(a / b), whose cumulants are polygamma functions. The terms of
    # the four orders are from Abramowitz and Stegun, 26.2.49.
    cdef double s = 1 / (a - 0.5), r = 1 / (b - 0.5), s2 = s * s, r2 = r * r, u = 1 / a, v = 1 / b
    cdef double s3 = s2 * s, r3 = r2 * r, s4 = s2 * s2, r4 = r2 * r2, fifth = s4 * s + r4 * r
    cdef double mean = (
        v * (0.5 + v * (1.0 / 12 - v * v * (1.0 / 120)))
        - u * (0.5 + u * (1.0 / 12 - u * u * (1.0 / 120)))
    )
    cdef double sd = sqrt(s + r - (s3 + r3) * (1.0 / 12) + fifth * (7.0 / 240))
    cdef double w = 1 / sd, w2 = w * w, w3 = w2 * w
    cdef double g1 = (r2 - s2 + (s4 - r4) * 0.25) * w3, g2 = (2 * (s3 + r3) - fifth) * w2 * w2
    cdef double g3 = 6 * (r4 - s4) * w3 * w2, g4 = 24 * fifth * w3 * w3
    cdef double q = z * z, first = (q - 1) / 6 * g1
    cdef double second = (q - 3) / 24 * g2 - (2 * q - 5) / 36 * g1 * g1
    cdef double third = (q * (q - 6) + 3) / 120 * g3 - (q * (q - 5) + 2) / 24 * g1 * g2
    third += (q * (12 * q - 53) + 17) / 324 * g1 * g1 * g1
    cdef double fourth = (q * (q - 10) + 15) / 720 * g4 - (q * (3 * q - 24) + 29) / 384 * g2 * g2
    fourth += (q * (14 * q - 103) + 107) / 288 * g1 * g1 * g2
    fourth -= (q * (2 * q - 17) + 21) / 180 * g1 * g3
    fourth -= (q * (252 * q - 1688) + 1511) / 7776 * g1 * g1 * g1 * g1
    return mean + sd * (first + third + z * (1 + second + fourth))


cdef inline double quantile_odds(double a, double b, double p, double z, bint rough) noexcept nogil:
    # x / y where I_x(a, b) = p, to nine digits or more; z is p's normal quantile. The log of that
    # tail is concave in the log odds, so Newton's method converges from any start.
    cdef double smaller = min(a, b), reach = z * z + 4, shift = 0
    cdef double odds, x, y, lead, kernel, slope, miss, step, bend, curve, twist
    if smaller > 0.1 * reach + 0.2:
        shift = _cornish_fisher(a, b, z)
        if smaller > 80 * reach:
            return a / b * exp(shift)
        if rough and smaller > 1.5 * reach:
            return a / b * exp(shift + 1.2e-3 * (reach / smaller) ** 3)
    cdef double scale = _kernel_scale(a, b)
    for _ in range(200):
        odds = a / b * exp(shift)
        y = 1 / (1 + odds)
        x = odds * y
        lead, kernel = a * y - b * x, _log_kernel(a, b, x, y)
        if lead + y > x:
            slope = beta_fraction(a, b, x, y, 1e-12)
            miss = kernel + log(scale / (slope * p))
        else:
            kernel = scale * exp(kernel)
            miss = 1 - kernel / beta_fraction(b, a, y, x, 1e-15)
            slope, miss = kernel / miss, log(miss / p)
        step, bend, curve = -miss / slope, lead - slope, (a + b) * x * y
        twist = (bend * (bend - slope) - curve) / 6
        miss = step * step * (1 + bend * bend + curve)
        if miss < 0.25:
            # Reverting the cubic Taylor series leaves an error of the fourth order.
            step *= 1 + step * (step * (0.5 * bend * bend - twist) - 0.5 * bend)
            if miss < 1e-5:
                return odds * exp(step)
        elif lead < 0.5 * a:
            step = max(step, -2)
        if fabs(shift) == 500 and step * shift > 0:
            break
        shift = min(max(shift + step, -500), 500)
    return odds


def quantiles(const double[:] a, const double[:] b, double p, bint upper, bint rough):
    if a.shape[0] != b.shape[0]:
        raise ValueError("the columns must have one length")
    if upper:
        a, b = b, a
    found = np.empty(a.shape[0])
    cdef double[::1] out = found
    # Counts repeat, so a hash table keeps the latest a, b and odds for each slot.
    cdef uint64_t slot, slots = min(2 * a.shape[0], 32768)
    cdef double[:, ::1] known = np.zeros((slots, 3))
    cdef double z = NormalDist().inv_cdf(p)
    cdef Py_ssize_t i
    with nogil:
        for i in range(a.shape[0]):
            slot = bits(a[i]) ^ (bits(b[i]) >> 29) ^ (bits(b[i]) << 3)
            slot = ((((slot ^ (slot >> 32)) * 0x9E3779B97F4A7C15ULL) >> 32) * slots) >> 32
            if known[slot, 0] != a[i] or known[slot, 1] != b[i]:
                known[slot, 0], known[slot, 1] = a[i], b[i]
                known[slot, 2] = quantile_odds(a[i], b[i], p, z, rough) if a[i] else 0
            out[i] = (1 if upper else known[slot, 2]) / (1 + known[slot, 2])
    return found
