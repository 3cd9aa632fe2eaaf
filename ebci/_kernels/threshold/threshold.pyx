"""Highest-posterior-density sets under a Laplace prior, in units of the standard error.

The set holds the t whose log posterior density is at least -chi. As the threshold grows chi runs
off to minus infinity, so these functions work with depth = chi + log((1 + threshold) / 2).
"""

from libc.math cimport NAN, copysign, exp, fabs, log, log1p, sqrt
from libc.string cimport memcpy

from ebci._kernels.threshold.laplace cimport Posterior, posterior
from ebci._kernels.common.moments cimport Solution, solve_one_moment
from ebci._kernels.common.normal cimport density, upper_tail
from ebci._kernels.common.roots cimport falling_root
from ebci._kernels.common.vector cimport larger, smaller, wide


cdef enum:
    BLOCK = 256
    MAX_NODES = 256
    STARTS = 6
    TERMS = 10

# Noise beyond REACH has probability 8e-24. Rounding such roots inward only overstates the misses.
cdef double REACH = 10
cdef double LOG_ROOT_TWO_PI = 0.9189385332046727


cdef struct Node:
    double t
    double below  # z covers t exactly when below <= z - t <= above
    double above
    double miss
    double slope  # of miss in t


cdef struct Problem:
    double threshold
    double alpha
    double all_empty  # the log depth up to which every set is empty
    Node nodes[<int>STARTS]


cdef struct Root:
    double noise
    double slope


cdef Root find_root(
    double threshold, double depth, double t, double side, double noise
) noexcept nogil:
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


cdef Node node_at(
    double threshold, double depth, double t, double below, double above
) noexcept nogil:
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
    cdef Node grid[MAX_NODES]
    cdef Node finer[MAX_NODES]
    cdef double squares[MAX_NODES]
    cdef double misses[MAX_NODES]
    cdef double snr = 2 / (threshold * threshold), t
    cdef Py_ssize_t i, count = 0, added
    cdef Solution law
    for i in range(STARTS):
        nodes[i] = node_at(threshold, depth, nodes[i].t, nodes[i].below, nodes[i].above)
        if i == 0 or nodes[i].t > grid[count - 1].t:
            grid[count] = nodes[i]
            count += 1
    while True:
        for i in range(count):
            squares[i], misses[i] = grid[i].t * grid[i].t, grid[i].miss
        solve_one_moment(squares, misses, count, snr, &law)
        added = 0
        for i in range(count):
            finer[i + added] = grid[i]
            if i + 1 < count and count + added < MAX_NODES:
                t = next_node(&grid[i], &grid[i + 1], law.dual[0], law.dual[1], slack)
                if t > 0:
                    added += 1
                    finer[i + added] = node_at(
                        threshold, depth, t,
                        0.5 * (grid[i].below + grid[i + 1].below),
                        0.5 * (grid[i].above + grid[i + 1].above),
                    )
        if not added:
            break
        count += added
        memcpy(grid, finer, count * sizeof(Node))
    nodes[1], nodes[4] = grid[law.support[0]], grid[max(law.support[0], law.support[1])]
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
    if threshold >= 1048576:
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


def calibrate(const double[::1] threshold, double alpha, double[::1] depth):
    cdef Py_ssize_t i
    with nogil:
        for i in range(threshold.shape[0]):
            depth[i] = calibrated_depth(threshold[i], alpha)


def covering(
    const double[::1] threshold, const double[::1] depth, const double[::1] t,
    double[::1] below, double[::1] above,
):
    cdef Py_ssize_t i
    cdef Node node
    with nogil:
        for i in range(t.shape[0]):
            node = node_at(threshold[i], depth[i], t[i], -2, 4)
            below[i], above[i] = node.below, node.above


def interpolate(
    const double[::1] edges, const double[:, ::1] coefficients, const double[::1] at,
    double[::1] values,
):
    cdef Py_ssize_t i, piece, span, half, pieces = coefficients.shape[0]
    cdef double x, x2, x4
    cdef const double* c
    if coefficients.shape[1] != TERMS:
        raise ValueError(f"each piece needs {TERMS} coefficients")
    with nogil:
        for i in range(at.shape[0]):
            x = smaller(larger(at[i], edges[0]), edges[pieces])
            piece, span = 0, pieces
            while span > 1:
                half = span >> 1
                piece += half * (edges[piece + half] <= x)
                span -= half
            x = (2 * x - edges[piece] - edges[piece + 1]) / (edges[piece + 1] - edges[piece])
            c, x2 = &coefficients[piece, 0], x * x
            x4 = x2 * x2
            values[i] = (c[0] + c[1] * x) + x2 * (c[2] + c[3] * x) + x4 * (
                (c[4] + c[5] * x) + x2 * (c[6] + c[7] * x) + x4 * (c[8] + c[9] * x)
            )


cdef wide block_of_sets(
    Py_ssize_t n, const double* z, const double* threshold, const double* depth,
    double* below, double* above,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double size, room, mode, short, root, across, inward, outward
    cdef double belows[BLOCK]
    cdef double aboves[BLOCK]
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
        belows[i] = inward if z[i] >= 0 else outward
        aboves[i] = outward if z[i] >= 0 else inward
    memcpy(below, belows, n * sizeof(double))
    memcpy(above, aboves, n * sizeof(double))


def sets(
    const double[::1] z, const double[::1] threshold, const double[::1] depth,
    double[::1] below, double[::1] above,
):
    cdef Py_ssize_t i = 0, n = z.shape[0]
    with nogil:
        while i < n:
            block_of_sets(min(BLOCK, n - i), &z[i], &threshold[i], &depth[i], &below[i], &above[i])
            i += BLOCK
