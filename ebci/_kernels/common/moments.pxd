# The moment problem with one constraint, for loops that hold no GIL. Nodes may come in any order.


cdef struct Solution:
    Py_ssize_t support[2]  # the worst law's nodes; the second is -1 if one is enough
    double value
    double dual[2]  # the constant and the slope of a line above the risk


cdef inline void solve_one_moment(
    const double* x, const double* risk, Py_ssize_t n, double moment, Solution* best
) noexcept nogil:
    # Maximises E[risk] given E[x] <= moment, which some node must meet: the concave hull's value.
    cdef Py_ssize_t left = -1, right = -1, i, top
    cdef double slope = 0, highest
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
    best.support, best.dual = [left, right], [risk[left] - slope * x[left], slope]
    best.value = risk[left] + slope * (moment - x[left])
