"""Highest-posterior-density sets under a Laplace prior, in units of the standard error.

The estimate is z ~ N(t, 1), and the prior is proportional to exp(-threshold |t|). The set holds the
t whose log posterior density is at least -chi. As the threshold grows chi runs off to minus
infinity, so these functions work with depth = chi + log((1 + threshold) / 2).
"""

from libc.math cimport NAN, copysign, exp, fabs, log, log1p, sqrt
from libc.stdint cimport int32_t

from ebci._kernels.common.moments cimport Solution, solve_one_moment
from ebci._kernels.common.normal cimport density, upper_tail
from ebci._kernels.common.roots cimport falling_root
from ebci._kernels.common.tables cimport Curve
from ebci._kernels.common.tiles cimport TILE, Input, Output
from ebci._kernels.common.vector cimport larger, smaller, vector_exp, vector_log, wide

from functools import lru_cache

import numpy as np

from ebci._kernels.linear.lengths import student_table

cdef enum:
    MAX_NODES = 256
    STARTS = 6

# Noise beyond REACH has probability 8e-24. Rounding such roots inward only overstates the misses.
cdef double REACH = 10
cdef double LOG_ROOT_TWO_PI = 0.9189385332046727

# The posterior density is exp(-t²/2 + z t - threshold |t| - mode²/2) / mass.
cdef struct Posterior:
    double log_mass  # log(mass (1 + threshold) / 2): positive, and bounded near z = 0
    double mean

cdef struct Node:
    double t
    double below  # z covers t exactly when below <= z - t <= above
    double above
    double miss
    double slope  # of miss in t

cdef struct Problem:
    double threshold, alpha
    double all_empty  # the log depth up to which every set is empty
    Node nodes[<int>STARTS]

cdef struct Root:
    double noise, slope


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


cdef Root find_root(double threshold, double depth, double t, double side,
                    double noise) noexcept nogil:
    """Where t leaves the set as z - t moves to `side` (±1); NaN if t is in no set.

    The log density is concave in z, so Newton's method converges from any start on that side of
    its peak, and crosses the peak only if there is no root.
    """
    cdef double z, height, mode, gradient, step
    cdef bint approaching = False
    cdef Posterior at
    for _ in range(200):
        z = t + noise
        at = posterior(threshold, fabs(z))
        mode = larger(fabs(z) - threshold, 0)
        height = depth - at.log_mass - 0.5 * (t - mode) * (t - mode)
        height += t * (z - threshold - mode)
        gradient = t - copysign(at.mean, z)
        if side * noise >= REACH and (height >= 0 or side * gradient >= 0):
            return Root(noise, 0)
        if side * gradient >= 0:
            if approaching:
                break
            noise = side * REACH
            continue
        step = -height / gradient
        if fabs(step) < 1e-7 or (approaching and height >= 0):
            return Root(noise + step, (threshold - noise) / gradient - 1)
        approaching = height < 0
        noise = side * smaller(side * (noise + step), REACH)
        if side * noise < -REACH:
            break
    return Root(NAN, 0)


cdef Node node_at(double threshold, double depth, double t, double below,
                  double above) noexcept nogil:
    """The non-coverage of t >= 0, given guesses at the two roots."""
    cdef Root low = find_root(threshold, depth, t, -1, below), high = low
    if low.noise == low.noise:
        high = find_root(threshold, depth, t, 1, above)
    if high.noise != high.noise:
        return Node(t, REACH, REACH, 1, 0)
    return Node(
        t, low.noise, high.noise,
        upper_tail(-low.noise) + upper_tail(high.noise),
        density(low.noise) * low.slope - density(high.noise) * high.slope,
    )


cdef double next_node(Node* a, Node* b, double base, double tilt, double slack) noexcept nogil:
    """A t between two nodes where the misses may pass base + tilt t² + slack; 0 if none."""
    cdef double width = b.t - a.t, line = base + tilt * a.t * a.t
    if b.miss <= line + slack or width <= 1e-14 * b.t:
        return 0
    if b.below - a.below > 1 or b.miss > 2 * a.miss:
        return sqrt(a.t * b.t) if b.t > 4 * a.t > 0 else a.t + 0.5 * width
    # The cell is smooth: take the peak of the cubic through the excess and its slopes at the ends.
    cdef double start = a.miss - line, rise = b.miss - base - tilt * b.t * b.t - start
    cdef double c1 = width * (a.slope - 2 * tilt * a.t), last = width * (b.slope - 2 * tilt * b.t)
    cdef double c2 = 3 * rise - 2 * c1 - last, c3 = c1 + last - 2 * rise
    cdef double root = sqrt(c2 * c2 - 3 * c1 * c3)
    cdef double x = c1 / (root - c2) if c2 <= 0 else -(root + c2) / (3 * c3)
    if 0 < x < 1 and start + x * (c1 + x * (c2 + x * c3)) > slack:
        return a.t + x * width
    return 0


cdef double worst_miss(double threshold, double depth, double slack, Node* nodes) noexcept nogil:
    """The concave hull of the misses against t², at t² = snr, on nodes added where they matter.

    `nodes` brings six starting nodes in order, and takes back the worst law at places 1 and 4.
    """
    cdef Node[MAX_NODES] grid
    cdef double[MAX_NODES] squares, misses
    cdef Py_ssize_t[MAX_NODES] after  # the next node up; new ones are appended in any order
    cdef Py_ssize_t i, j, count = 0, solved = 0
    cdef Solution law
    cdef double t
    for i in range(STARTS):
        nodes[i] = node_at(threshold, depth, nodes[i].t, nodes[i].below, nodes[i].above)
        if i == 0 or nodes[i].t > grid[count - 1].t:
            grid[count], after[count] = nodes[i], count + 1
            count += 1
    after[count - 1] = 0
    while solved < count:
        for i in range(solved, count):
            squares[i], misses[i] = grid[i].t * grid[i].t, grid[i].miss
        solve_one_moment(squares, misses, count, 2 / (threshold * threshold), &law)
        solved = count
        for i in range(solved):
            j = after[i]
            t = next_node(&grid[i], &grid[j], law.dual[0], law.dual[1], slack) if j else 0
            if t > 0 and count < MAX_NODES:
                grid[count] = node_at(threshold, depth, t, 0.5 * (grid[i].below + grid[j].below),
                                      0.5 * (grid[i].above + grid[j].above))
                after[i], after[count] = count, j
                count += 1
    nodes[1], nodes[4] = grid[law.support[0]], grid[law.support[law.support[1] >= 0]]
    return law.value


cdef double far_excess(double reach, void* context) noexcept nogil:
    """How much more often than alpha a very large t is missed by sets of that half-length."""
    cdef Problem* p = <Problem*>context
    return log((upper_tail(reach - p.threshold) + upper_tail(reach + p.threshold)) / p.alpha)


cdef double worst_excess(double log_depth, void* context) noexcept nogil:
    cdef Problem* p = <Problem*>context
    cdef double miss = 1
    if log_depth > p.all_empty:
        miss = worst_miss(p.threshold, exp(log_depth), 1e-10 * p.alpha, p.nodes)
    return 0 if fabs(miss - p.alpha) < 5e-10 * p.alpha else log(miss / p.alpha)


cdef double calibrated_depth(double threshold, double alpha) noexcept nogil:
    # Chebyshev's bound is the limit for a large threshold, and all but equals it from 2^20 on.
    cdef double chebyshev = sqrt(2 / alpha) + log1p(1 / threshold)
    if not threshold < 1048576:
        return chebyshev
    cdef Problem p
    p.threshold, p.alpha = threshold, alpha
    # No t is missed more often than a very large one, and up to 2^-5 a typical t is that large.
    cdef double reach = falling_root(far_excess, &p, larger(threshold - REACH, 0),
                                     threshold + REACH, 1)
    cdef double uniform = LOG_ROOT_TWO_PI + 0.5 * reach * reach + log(0.5 * (1 + threshold))
    if threshold <= 0.03125:
        return uniform
    p.all_empty = log(posterior(threshold, 0).log_mass)
    cdef double high = smaller(uniform, chebyshev)
    cdef double spread = sqrt(2) / threshold, far = larger(sqrt(2 * high) + REACH, 2 * spread)
    # A pair of nodes around the spread gives the tangent there, in case the worst law is a point.
    cdef double[6] starts = [0, 0, spread * (1 - 1e-5), spread * (1 + 1e-5), 0, far]
    for i in range(STARTS):
        p.nodes[i] = Node(starts[i], -2, 4, 0, 0)
    return exp(falling_root(worst_excess, &p, p.all_empty, log(high), 1e4))


def calibrate(const double[:] threshold, const double[:] alpha):
    cdef double[::1] depth = np.empty(threshold.shape[0])
    cdef Py_ssize_t i
    with nogil:
        for i in range(threshold.shape[0]):
            depth[i] = calibrated_depth(threshold[i], alpha[i]) if alpha[i] > 0 else NAN
    return depth.base


cdef class Depths(Curve):
    """The calibrated depth against the threshold's fourth root, which makes the cells wide."""

    cdef double alpha

    def __cinit__(self, double alpha):
        self.alpha, self.noise = alpha, 5e-8
        self.tabulate(1)

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            first[i], second[i] = calibrated_depth(x[i] ** 4, self.alpha), 0


depth_table = lru_cache(maxsize=256)(Depths)


cdef look_up(Curve curve, const double[::1] x):
    cdef double[:, ::1] values = np.empty((2, x.shape[0]))
    cdef Py_ssize_t i = 0
    with nogil:
        while i < x.shape[0]:
            curve.evaluate(&x[i], NULL, min(TILE, x.shape[0] - i), &values[0, i], &values[1, i])
            i += TILE
    return values.base[0]


def depths(threshold, alpha):
    return look_up(depth_table(alpha), np.sqrt(np.sqrt(threshold)))


def student_factors(df, alpha):
    return look_up(student_table(alpha), df)


def covering(const double[:] threshold, const double[:] depth, const double[:] t):
    cdef double[:, ::1] ends = np.empty((2, t.shape[0]))
    cdef Py_ssize_t i
    cdef Node node
    with nogil:
        for i in range(t.shape[0]):
            node = node_at(threshold[i], depth[i], t[i], -2, 4)
            ends[0, i], ends[1, i] = node.below, node.above
    return ends.base


cdef wide fill_sets(Input z, Input threshold, Input depth, Py_ssize_t n, Output below,
                    Output above) noexcept nogil:
    cdef Py_ssize_t i
    cdef double size, room, mode, short, root, across, inward, outward
    for i in range(n):
        size = smaller(1e150, fabs(z[i]))
        room = 2 * (depth[i] - posterior(threshold[i], size).log_mass)
        room = room if room > 0 else NAN
        mode, short = larger(size - threshold[i], 0), larger(threshold[i] - size, 0)
        # Each root of a quadratic is in the form that does not cancel.
        root = sqrt(short * short + room)
        outward = room / (root + short)
        across = sqrt(short * short + 4 * size * threshold[i] + room)
        inward = mode + (room - mode * mode) / (size + threshold[i] + across)
        inward = root if mode >= root else inward
        below[i] = inward if z[i] >= 0 else outward
        above[i] = outward if z[i] >= 0 else inward


def sets(const double[::1] z, const double[::1] threshold, const double[::1] depth):
    cdef double[:, ::1] ends = np.empty((2, z.shape[0]))
    with nogil:
        fill_sets(&z[0], &threshold[0], &depth[0], z.shape[0], &ends[0, 0], &ends[1, 0])
    return ends.base
