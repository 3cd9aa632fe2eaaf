# The ends of one count's interval under a beta working prior. `memos`, unless NULL, spares
# repeating a quantile.

from libc.stdint cimport uint64_t

from ebci._kernels.counts.beta cimport Level, quantile_odds
from ebci._kernels.common.vector cimport bits


cdef struct Memo:
    double a
    double b
    double odds


cdef struct Memos:
    Memo* entries
    uint64_t count


cdef inline double odds_at(double a, double b, const Level* level, Memos* memos) noexcept nogil:
    if memos == NULL:
        return quantile_odds(a, b, level)
    # A vast shape only scales the odds, so Poisson rows of any exposure share one entry.
    cdef double scale = 1
    if b > 1e18 * (a + 1):
        scale, b = 1e40 / b, 1e40
    elif a > 1e18 * (b + 1):
        scale, a = a / 1e40, 1e40
    cdef uint64_t key = bits(a) ^ (bits(b) >> 29) ^ (bits(b) << 3)
    key = ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15ULL) >> 32
    cdef Memo* memo = memos.entries + ((key * memos.count) >> 32)
    if memo.a != a or memo.b != b:
        memo.a, memo.b, memo.odds = a, b, quantile_odds(a, b, level)
    return memo.odds * scale


cdef inline double lower_end(
    double y, double n, double a, double b, double t, const Level* level, Memos* memos
) noexcept nogil:
    if y == 0:
        return 0
    cdef double odds = odds_at(y + t * a, max(n - y, 0) + (1 - t) + t * b, level, memos)
    return odds / (1 + odds)


cdef inline double upper_end(
    double y, double n, double a, double b, double t, const Level* level, Memos* memos
) noexcept nogil:
    if y >= n:
        return 1
    return 1 / (1 + odds_at(n - y + t * b, y + (1 - t) + t * a, level, memos))
