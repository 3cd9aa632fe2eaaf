# The two small moment problems, for loops that hold no GIL. Nodes may come in any order.

from libc.math cimport INFINITY, fabs


cdef struct Solution:
    # The worst law on the nodes: up to three of them (-1 for none), and their probabilities.
    Py_ssize_t support[3]
    double probability[3]
    double value
    # The dual polynomial's coefficients, the constant first. The top one is never negative.
    double dual[3]


cdef inline void solve_one_moment(
    const double* x, const double* risk, Py_ssize_t n, double moment, Solution* best
) noexcept nogil:
    # Maximises E[risk] given E[x] <= moment, which some node must meet: the concave hull's value.
    cdef Py_ssize_t left = -1, right = -1, i, top
    cdef double slope = 0, height, highest
    for i in range(n):
        if x[i] <= moment and (left < 0 or risk[i] > risk[left]):
            left = i
    # Swing the chord about one end, then the other, until neither end moves.
    for _ in range(n):
        top, slope = -1, 0
        for i in range(n):
            if x[i] > moment and risk[i] - risk[left] > slope * (x[i] - x[left]):
                top, slope = i, (risk[i] - risk[left]) / (x[i] - x[left])
        if top < 0 or top == right:
            right = top
            break
        right, highest = top, slope
        for i in range(n):
            if x[i] <= moment and risk[right] - risk[i] < highest * (x[right] - x[i]):
                left, highest = i, (risk[right] - risk[i]) / (x[right] - x[i])
    height = 0 if right < 0 else (moment - x[left]) / (x[right] - x[left])
    best.support[0], best.support[1], best.support[2] = left, right, -1
    best.probability[0], best.probability[1], best.probability[2] = 1 - height, height, 0
    best.dual[0], best.dual[1], best.dual[2] = risk[left] - slope * x[left], slope, 0
    best.value = risk[left] + slope * (moment - x[left])


cdef inline void _lagrange(
    const double* z, const Py_ssize_t* support, double basis[3][3]
) noexcept nogil:
    # Row i is the polynomial that is 1 at support point i and 0 at the others. Without a third
    # point, the third row stands for unused variance.
    cdef double a, b, scale
    cdef int i
    if support[2] < 0:
        a, b = z[support[0]], z[support[1]]
        basis[0][0], basis[0][1], basis[0][2] = b / (b - a), 1 / (a - b), 0
        basis[1][0], basis[1][1], basis[1][2] = a / (a - b), 1 / (b - a), 0
        basis[2][0], basis[2][1], basis[2][2] = a * b, -(a + b), 1
        return
    for i in range(3):
        a, b = z[support[(i + 1) % 3]], z[support[(i + 2) % 3]]
        scale = 1 / ((z[support[i]] - a) * (z[support[i]] - b))
        basis[i][0], basis[i][1], basis[i][2] = a * b * scale, -(a + b) * scale, scale


cdef inline void start_two_moments(const double* z, Py_ssize_t n, Solution* best) noexcept nogil:
    # A first law for `solve_two_moments`. It needs a node at 0 and one other.
    cdef Py_ssize_t left = -1, right = -1, other = -1, i
    for i in range(n):
        if -1 <= z[i] <= 0 and (left < 0 or z[i] < z[left]):
            left = i
        if 0 <= z[i] <= 1 and (right < 0 or z[i] > z[right]):
            right = i
        if z[i] != 0:
            other = i
    best.support[0], best.support[1], best.support[2] = left, right, -1
    if z[left] == z[right]:
        best.support[1] = other


cdef inline void solve_two_moments(
    const double* z, const double* risk, Py_ssize_t n, double tolerance, Solution* best
) noexcept nogil:
    # Maximises E[risk] given E[z] = 0 and E[z^2] <= 1, by exchanging one of three support points
    # at a time (the simplex method), from the support that `best` holds.
    cdef double basis[3][3]
    cdef double gap, widest, rate, step, shortest, p0, p1, p2
    cdef Py_ssize_t i, entering
    cdef int j, leaving, exchanges
    for exchanges in range(200, -1, -1):
        _lagrange(z, best.support, basis)
        p0 = p1 = p2 = 0
        for j in range(3):
            best.probability[j] = max(basis[j][0] + basis[j][2], 0)
            if best.support[j] >= 0:
                p0 += risk[best.support[j]] * basis[j][0]
                p1 += risk[best.support[j]] * basis[j][1]
                p2 += risk[best.support[j]] * basis[j][2]
        entering, widest = -1, tolerance
        if p2 >= 0:
            for i in range(n):
                gap = risk[i] - (p0 + z[i] * (p1 + z[i] * p2))
                # Far nodes can hold little mass, and their gaps carry more rounding.
                if gap > widest * (1 + fabs(z[i])):
                    entering, widest = i, gap / (1 + fabs(z[i]))
            if entering < 0:
                break
        leaving, shortest = -1, INFINITY
        for j in range(3):
            rate = _rate(z, best.support, basis[j][2], j, entering)
            if rate > 0:
                step = best.probability[j] / rate
                if step < shortest:
                    leaving, shortest = j, step
        if leaving < 0 or exchanges == 0 or best.support[leaving] == entering:
            break
        best.support[leaving] = entering
        if entering < 0:
            best.support[leaving], best.support[2] = best.support[2], -1
    if best.support[2] < 0:
        best.probability[2] = 0
    best.dual[0], best.dual[1], best.dual[2] = p0, p1, max(p2, 0)
    best.value = p0 + p2


cdef inline double _rate(
    const double* z, const Py_ssize_t* support, double top, int j, Py_ssize_t entering
) noexcept nogil:
    # How fast point j loses probability as `entering` gains it: its Lagrange polynomial there,
    # in product form, so that it is exactly 0 at a repeated node.
    if entering < 0:
        return top
    cdef double x = z[entering]
    if support[2] < 0 and j < 2:
        return (x - z[support[j == 0]]) / (z[support[j]] - z[support[j == 0]])
    return top * (x - z[support[(j + 1) % 3]]) * (x - z[support[(j + 2) % 3]])
