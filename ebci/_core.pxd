# Every function needs 1e-50 <= alpha <= 0.999, m2 and snr >= 0 and kappa >= 1, which callers
# check. Infinite values give the limit and NaN gives NaN. A row's result depends on that row alone.

cdef double normal_critical_value(double alpha) noexcept nogil
cdef void solve_critical_values(
    const double* m2, const double* kappa, double alpha, double* chi, Py_ssize_t n
) noexcept nogil
# `complement` is 1 - w, to full relative accuracy.
cdef void solve_optimal_weights(
    const double* snr, const double* kappa, double alpha, double* w, double* complement,
    Py_ssize_t n
) noexcept nogil
