# The posterior of t given z ~ N(t, 1), under a prior proportional to exp(-threshold |t|).
# Its density is exp(-t²/2 + z t - threshold |t| - d²/2) / mass, with d = max(|z| - threshold, 0).
# Nothing here branches, so loops over these functions use vector instructions.

from libc.math cimport fabs

from ebci._kernels.common.vector cimport larger, smaller, vector_exp, vector_log


cdef struct Posterior:
    double log_mass  # log(mass (1 + threshold) / 2): positive, and bounded near z = 0
    double mean


cdef inline double mills(double x) noexcept nogil:
    """Phi(-x) / phi(x) for x >= 0, within a few ulp: a Chebyshev fit in (x - 5) / (x + 5)."""
    cdef double scale = 1 / (x + 5), y = (x - 5) * scale, y2 = y * y, y4 = y2 * y2, y8 = y4 * y4
    cdef double first = (
        (1.9280810471531575 - 1.66786659518896 * y)
        + y2 * (1.2415470615738775 - 0.7859110755465564 * y)
        + y4 * ((0.4136447157321585 - 0.17325473408686237 * y)
                + y2 * (0.05212550242204108 - 0.007503282824110726 * y))
    )
    cdef double second = (
        (-0.001999962068763271 + 0.0013658591836822514 * y)
        + y2 * (-0.00014883252059344195 - 0.00012473575030704642 * y)
        + y4 * ((4.1812674011026156e-05 + 9.975019887056722e-06 * y)
                + y2 * (-6.940506858753588e-06 - 8.364769829555506e-07 * y))
    )
    cdef double third = (
        (1.0865133209531299e-06 + 9.714014063729512e-08 * y)
        + y2 * (-1.6895078588786814e-07 - 1.7716963082651302e-08 * y)
        + y4 * ((2.3233082810126316e-08 + 3.314020668482012e-09 * y)
                + y2 * (-1.9658975117262993e-09 - 3.5573872689803867e-10 * y))
    )
    return scale * (first + y8 * (second + y8 * third))


cdef inline Posterior posterior(double threshold, double z) noexcept nogil:
    """For z >= 0. `near` is the mass on the side of z, and `far` that on the other."""
    cdef double excess = z - threshold, mode = smaller(larger(excess, 0), 20)
    cdef double damping = vector_exp(-0.5 * mode * mode)
    cdef double near = damping * mills(fabs(excess)), far = damping * mills(z + threshold)
    cdef Posterior result
    near = 2.5066282746310005 - near if excess > 0 else near
    result.log_mass = vector_log(0.5 * (1 + threshold) * (near + far))
    result.mean = (excess * near + (z + threshold) * far) / (near + far)
    return result
