"""Intervals for binomial proportions under a beta working prior, and their worst non-coverage.

Poisson counts are the case of vastly many trials, each with a tiny chance.
"""

from statistics import NormalDist

import numpy as np

from libc.math cimport INFINITY, exp, fabs, floor, log1p, sqrt

from ebci._kernels.counts.beta cimport Level, level_of, lower_tail
from ebci._kernels.counts.count_ends cimport Memo, Memos, lower_end, upper_end
from ebci._kernels.common.moments cimport Solution, solve_two_moments, start_two_moments

cdef enum:
    MOST_MEMOS = 32768
    # Up to this count a tail is summed term by term.
    FEW = 60


cdef Level half_level(double alpha, bint rough):
    return level_of(alpha / 2, NormalDist().inv_cdf(alpha / 2), rough)


def ends(
    const double[:] y, const double[:] n, const double[:] a, const double[:] b, const double[:] t,
    double alpha,
):
    cdef Py_ssize_t size = y.shape[0], i
    if not size == n.shape[0] == a.shape[0] == b.shape[0] == t.shape[0]:
        raise ValueError("the columns must have one length")
    found = np.empty((2, size))
    cdef double[:, ::1] out = found
    cdef double[:, ::1] store = np.zeros((min(2 * size + 1, MOST_MEMOS), 3))
    cdef Memos memos = Memos(<Memo*> &store[0, 0], store.shape[0])
    cdef Level level = half_level(alpha, False)
    with nogil:
        for i in range(size):
            out[0, i] = lower_end(y[i], n[i], a[i], b[i], t[i], &level, &memos)
            out[1, i] = upper_end(y[i], n[i], a[i], b[i], t[i], &level, &memos)
    return found


cdef struct Problem:
    # One row of `problems`; see the stub.
    double fewest
    double n
    double most
    double a
    double b
    double drift
    double smooth


cdef struct Knot:
    # A count, its interval, and the chances of a count as low at the upper end (`under`) and as
    # high at the lower end (`over`).
    double y
    double lower
    double upper
    double under
    double over


cdef struct Program:
    # Cell i runs from z[2i] to z[2i + 1]; counts up to missed[2i] and from missed[2i + 1] miss it.
    double* z
    double* risk
    double* missed
    Py_ssize_t cells
    Py_ssize_t room
    double mean
    double sd
    bint tail
    # Past `stepped` some counts were stepped over. `reach` is the worst law's farthest point.
    double stepped
    double reach


cdef inline double at_most(double y, double n, double theta) noexcept nogil:
    if y < 0 or y >= n:
        return y >= 0
    if y > FEW or theta > 0.9:
        return lower_tail(n - y, y + 1, 1 - theta, theta)
    cdef double odds = theta / (1 - theta), term = 1, total = 1
    cdef int j
    if n * odds > 1e4:
        return 0
    for j in range(<int> y):
        term *= (n - j) * odds / (j + 1)
        total += term
    return total * exp(n * log1p(-theta))


cdef inline double at_least(double y, double n, double theta) noexcept nogil:
    if y > n:
        return 0
    cdef double rest = 1 - at_most(y - 1, n, theta) if y <= FEW else 0
    return rest if rest > 1e-7 else lower_tail(y, n - y + 1, theta, 1 - theta)


cdef double stride(
    const Problem* problem, const Program* program, const Knot* knot, double alpha, double spacing
) noexcept nogil:
    # How many counts to step over. Far from the mean the dual parabola leaves room for long steps.
    cdef double mean = problem.n * program.mean, y = knot.y, far = 1 / sqrt(alpha), sd, z, step
    if not problem.smooth:
        z = (knot.upper - program.mean) / program.sd
        return 1 + floor(0.25 * spacing * sqrt(y) * max(z / far - 0.9, 0))
    sd = sqrt(mean * (1 - program.mean) + (problem.n * program.sd) ** 2)
    z = fabs(y - mean) / sd
    step = sd * (0.1 + z * min(0.07 + 0.03 * z / far, 0.25))
    if z < 3 * far:
        step = min(step, 0.25 * (min(y, problem.n - y) + 4))
    return max(floor(step), 1) if y else 1


cdef Py_ssize_t place_knots(
    const Problem* problem, Program* program, double t, const Level* level,
    double tolerance, double spacing, Knot* knots, Py_ssize_t room,
) noexcept nogil:
    cdef double alpha = 2 * level.p, y = 0
    cdef double farthest = program.mean + program.sd * 3 / sqrt(tolerance)
    cdef Knot* knot = knots
    cdef Py_ssize_t i
    program.stepped = INFINITY
    for i in range(room):
        knot = knots + i
        knot.y = y
        knot.lower = lower_end(y, problem.n, problem.a, problem.b, t, level, NULL)
        knot.upper = upper_end(y, problem.n, problem.a, problem.b, t, level, NULL)
        knot.under = at_most(y, problem.fewest, knot.upper) if y < problem.n else knots[i - 1].under
        if problem.smooth and i:
            knot.over = at_least(y, problem.most, knot.lower)
        if y >= problem.most or knot.upper > farthest:
            break
        # Higher counts are taken to miss wherever this one's lower end does not.
        if knot.upper > program.mean and 1 - knot.under < tolerance / alpha:
            if at_least(y + 1, problem.most, knot.upper) < tolerance:
                break
        y = min(y + stride(problem, program, knot, alpha, spacing), problem.most)
        if y > knot.y + 1 and not problem.smooth:
            program.stepped = min(program.stepped, (knot.lower - program.mean) / program.sd)
    return knot - knots + 1


cdef inline double chord(double x, double x0, double y0, double x1, double y1) noexcept nogil:
    return y0 + (y1 - y0) * ((x - x0) / (x1 - x0)) if x1 > x0 else max(y0, y1)


cdef void lift_concave_peaks(Knot* knots, Py_ssize_t count) noexcept nogil:
    # A chord falls below a concave curve by about a quarter of what the chord of two steps does.
    cdef Knot before, here, after
    cdef Py_ssize_t i
    knots[0].over = knots[1].over if count > 1 else 1
    here = knots[0]
    for i in range(1, count - 1):
        before, here, after = here, knots[i], knots[i + 1]
        knots[i].under += 0.5 * max(
            here.under - chord(here.upper, before.upper, before.under, after.upper, after.under), 0
        )
        knots[i].over += 0.5 * max(
            here.over - chord(here.lower, before.lower, before.over, after.lower, after.over), 0
        )


cdef inline double risk_under(
    const Problem* problem, const Knot* knots, Py_ssize_t i, double theta
) noexcept nogil:
    # The chance of an interval wholly below theta, which lies past the upper ends of i knots.
    if i == 0:
        return 0
    if problem.smooth:
        return chord(theta, knots[i - 1].upper, knots[i - 1].under, knots[i].upper, knots[i].under)
    if theta == knots[i - 1].upper and knots[i].y == knots[i - 1].y + 1:
        return knots[i - 1].under
    return at_most(knots[i].y - 1, problem.fewest, theta)


cdef inline double risk_over(
    const Problem* problem, const Knot* knots, Py_ssize_t count, Py_ssize_t j, double theta
) noexcept nogil:
    # The chance of an interval wholly above theta, which lies past the lower ends of j knots.
    if problem.smooth and j < count:
        return chord(theta, knots[j - 1].lower, knots[j - 1].over, knots[j].lower, knots[j].over)
    return at_least(knots[j - 1].y + 1, problem.most, theta)


cdef void build_cells(
    const Problem* problem, Program* program, const Knot* knots, Py_ssize_t count
) noexcept nogil:
    # Walks up through the ends. Between two of them the same counts miss.
    cdef Py_ssize_t i = 0, j = 1, node = 0
    cdef double left = 0, right, last = max(knots[count - 1].upper, program.mean)
    cdef double under = 0, over = risk_over(problem, knots, count, j, 0)
    while left < last and i < count:
        right = min(knots[i].upper, knots[j].lower if j < count else INFINITY)
        if left < program.mean < right:
            right = program.mean
        right = max(left, right)
        program.z[node], program.risk[node] = (left - program.mean) / program.sd, under + over
        under = risk_under(problem, knots, i, right)
        over = risk_over(problem, knots, count, j, right)
        program.z[node + 1] = (right - program.mean) / program.sd
        program.risk[node + 1] = under + over
        program.missed[node], program.missed[node + 1] = knots[i].y - 1, knots[j - 1].y + 1
        node, left = node + 2, right
        if j < count and knots[j].lower <= left:
            j += 1
            over = risk_over(problem, knots, count, j, left)
        elif knots[i].upper <= left:
            i += 1
            under = risk_under(problem, knots, i, left) if i < count else 1
    program.tail = left < 1
    if program.tail:
        # All that lies beyond counts as missed. The cell's far node only ensures one at the mean.
        program.z[node] = (left - program.mean) / program.sd
        program.z[node + 1] = max(program.z[node], 0)
        program.risk[node] = program.risk[node + 1] = 1
        node += 2
    program.cells = node // 2


cdef inline double cell_gap(
    const Program* program, Py_ssize_t cell, bint smooth, const double* dual
) noexcept nogil:
    # How far the parabola falls short of the risk. On the lattice the risk falls and then rises
    # within a cell, so its larger end bounds it; the smooth envelope is a chord.
    cdef double left = program.z[2 * cell], right = program.z[2 * cell + 1]
    cdef double start = program.risk[2 * cell], stop = program.risk[2 * cell + 1], slope = 0, z
    if smooth and right > left:
        slope = (stop - start) / (right - left)
    else:
        start = max(start, stop)
    if dual[1] + 2 * dual[2] * left >= slope:
        z = left
    elif dual[1] + 2 * dual[2] * right <= slope:
        z = right
    else:
        z = (slope - dual[1]) / (2 * dual[2])
    return start + slope * (z - left) - (dual[0] + z * (dual[1] + z * dual[2]))


cdef void halve(const Problem* problem, Program* program, Py_ssize_t cell) noexcept nogil:
    cdef Py_ssize_t old = 2 * cell, new = 2 * program.cells
    cdef double z = (program.z[old] + program.z[old + 1]) / 2, theta = program.mean + z * program.sd
    cdef double risk = (program.risk[old] + program.risk[old + 1]) / 2
    if not problem.smooth:
        risk = at_most(program.missed[old], problem.fewest, theta)
        risk += at_least(program.missed[old + 1], problem.most, theta)
    program.z[new + 1], program.risk[new + 1] = program.z[old + 1], program.risk[old + 1]
    program.missed[new], program.missed[new + 1] = program.missed[old], program.missed[old + 1]
    program.z[new] = program.z[old + 1] = z
    program.risk[new] = program.risk[old + 1] = risk
    program.cells += 1


cdef double certify(
    const Problem* problem, Program* program, double tolerance, double target
) noexcept nogil:
    # The loop of ebci._solver.certify, with the same bound.
    cdef Solution best
    cdef Py_ssize_t cell, cells
    cdef double value, bound = 1, gap, widest, weighted, nearest
    cdef double edge = program.z[2 * program.cells - 1]
    for _ in range(60):
        cells = program.cells
        start_two_moments(program.z, 2 * cells, &best)
        solve_two_moments(program.z, program.risk, 2 * cells, 0.01 * tolerance, &best)
        program.reach = max(program.z[best.support[0]], program.z[best.support[1]])
        if best.support[2] >= 0:
            program.reach = max(program.reach, program.z[best.support[2]])
        if program.tail:
            # The parabola must not turn down again past the last cell.
            best.dual[1] = max(best.dual[1], -2 * best.dual[2] * edge)
        value = best.dual[0] + best.dual[2] + problem.drift * fabs(best.dual[1])
        if value > target >= 0:
            return 1
        widest = weighted = 0
        for cell in range(cells):
            gap = cell_gap(program, cell, problem.smooth != 0, best.dual)
            if gap != gap:
                return 1
            if gap > 0:
                nearest = max(program.z[2 * cell], min(program.z[2 * cell + 1], 0))
                widest, gap = max(widest, gap), 2 * gap / (1 + nearest * nearest)
                weighted = max(weighted, gap)
                if gap > tolerance and program.cells < program.room:
                    halve(problem, program, cell)
        bound = value + min(widest, weighted)
        if bound <= max(target, value + tolerance) or program.cells == cells:
            break
    return bound if bound < 1 else 1


def worst_case(
    const double[:, ::1] problems, const double[::1] t, double alpha, double tolerance,
    bint decide=False,
):
    cdef Py_ssize_t size = t.shape[0], room = 1000 + int(50 * sqrt(alpha / tolerance)), count, i
    cdef double target = alpha if decide else -1, spacing
    if problems.shape[0] != size or problems.shape[1] * sizeof(double) != sizeof(Problem):
        raise ValueError("each t needs a whole problem")
    bounds = np.empty(size)
    cdef double[::1] out = bounds
    cdef double[::1] knot_store = np.empty(room * sizeof(Knot) // sizeof(double))
    cdef double[:, ::1] cell_store = np.empty((3, 6 * room))
    cdef Knot* knots = <Knot*> &knot_store[0]
    cdef const Problem* problem
    # Rough quantiles narrow the intervals, which can only raise the bound.
    cdef Level level = half_level(alpha, decide)
    cdef Program program
    program.z, program.risk = &cell_store[0, 0], &cell_store[1, 0]
    program.missed, program.room = &cell_store[2, 0], 3 * room
    with nogil:
        for i in range(size):
            problem = <const Problem*> &problems[i, 0]
            program.mean = problem.a / (problem.a + problem.b)
            program.sd = sqrt(program.mean * (1 - program.mean) / (problem.a + problem.b + 1))
            out[i], spacing = 1, 1
            while True:
                count = place_knots(
                    problem, &program, t[i], &level, tolerance, spacing, knots, room
                )
                if problem.smooth:
                    lift_concave_peaks(knots, count)
                build_cells(problem, &program, knots, count)
                out[i] = min(out[i], certify(problem, &program, tolerance, target))
                spacing /= 8
                # Shorter steps can only help if the worst law leans on a long one.
                if out[i] <= target or program.reach <= program.stepped or count == room:
                    break
                if decide and spacing < 0.1:
                    break
    return bounds
