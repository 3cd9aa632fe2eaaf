"""Robust intervals for counts: the rates that a test accepts when it is tilted toward a baseline.

An end solves score(rate) + bias(rate) = -chi or chi; the stub defines both. Newton's method runs on
a tile of rows at a time, in the log odds of the rate (for Poisson counts, its logarithm).
"""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs, log1p, sqrt

from ebci._kernels.common.vector cimport larger, smaller, vector_exp, vector_log, wide

cdef enum:
    TILE = 32


cdef struct Tile:
    # The count, and the rate at which its score is 0.
    double count[TILE]
    double centre[TILE]
    double baseline[TILE]
    # The bias is tilt * (rate - baseline), eased where a trial's variance passes `least`.
    double tilt[TILE]
    double least[TILE]
    double target[TILE]
    # The log odds ratio of the rate to the centre, bounds on its root, and 1 until it is found.
    double shift[TILE]
    double low[TILE]
    double high[TILE]
    double moving[TILE]


cdef inline void start(Tile* tile, int i, double bounded) noexcept nogil:
    # Wilson's interval around the shrunk estimate, which takes the count as normal.
    cdef double centre = tile.centre[i], root = sqrt(tile.count[i] / centre)
    cdef double mean = tile.baseline[i], tilt = tile.tilt[i] * sqrt(mean * (1 - bounded * mean))
    cdef double total = 1 / (root + tilt), z = tile.target[i] * total
    mean = (root * centre + tilt * mean) * total
    cdef double reach = fabs(z) * (0.5 * fabs(z) + sqrt(mean * (1 - bounded * mean) + 0.25 * z * z))
    cdef double factor = 1 + reach / larger(mean * (1 - bounded * mean), 1e-300)
    cdef double odds = mean * (1 - bounded * centre) / (centre * larger(1 - bounded * mean, 1e-16))
    tile.shift[i] = vector_log(odds * (factor if z > 0 else 1 / factor))
    tile.low[i], tile.high[i] = -INFINITY, INFINITY


cdef inline void improve(Tile* tile, int i, double bounded) noexcept nogil:
    cdef double d = tile.shift[i], p = bounded * tile.centre[i], count = tile.count[i]
    cdef double odds = vector_exp(d), grown = odds - 1, total = 1 + p * grown, share = 1 / total
    cdef double rate = tile.centre[i] * odds * share, rest = (1 - p) * share
    # log1p(x) / x, without cancellation.
    cdef double flattening = 1
    if bounded:
        flattening = vector_log(total) / (total - 1)
        flattening = 1 if total == 1 else flattening
    cdef double score = copysign(sqrt(2 * count * larger(grown * flattening - d, 0)), d)
    cdef double rise = count * grown * rest / score, scale = sqrt(count * (1 - p))
    # Near the centre the deviance cancels, and its series takes over.
    cdef double series = 1 + d * ((1 - 2 * p) * (1.0 / 6) + d * (1 - 7 * p * (1 - p)) * (1.0 / 36))
    score = scale * d * series if fabs(d) < 2e-3 else score
    rise = scale * (2 * series - 1) if fabs(d) < 2e-3 else rise

    cdef double variance = rate * rest, least = tile.least[i], mean = tile.baseline[i]
    cdef double eased = sqrt(least / larger(variance, least)), tilt = tile.tilt[i]
    cdef double bias = tilt * (rate - mean), relief = fabs(bias) * (1 - eased)
    cdef double slope = eased * (tilt * variance - bias * (rest - 0.5))
    relief -= fabs(tile.target[i]) * (1.0 / 3)
    rise += slope if relief > 0 else tilt * variance
    bias -= copysign(larger(relief, 0), bias)

    cdef double miss = score + bias - tile.target[i], limit = 2 + fabs(d)
    cdef double low = d if miss < 0 else tile.low[i], high = tile.high[i] if miss < 0 else d
    cdef double moved = d - smaller(larger(miss / rise, -limit), limit)
    cdef bint inside = (moved >= low) & (moved <= high)
    moved = moved if inside else 0.5 * (low + high)
    tile.low[i], tile.high[i] = low, high
    # A row that has arrived stays put, so that its answer does not depend on its neighbours.
    tile.shift[i] = moved if tile.moving[i] else d
    tile.moving[i] = tile.moving[i] if fabs(moved - d) > (1e-5 if inside else 1e-9) else 0


cdef wide solve(Tile* tile, bint bounded) noexcept nogil:
    # Leaves each root in `centre`.
    cdef int i, moving
    cdef double odds
    for i in range(TILE):
        start(tile, i, bounded)
    for _ in range(100):
        if bounded:
            for i in range(TILE):
                improve(tile, i, 1)
        else:
            for i in range(TILE):
                improve(tile, i, 0)
        moving = 0
        for i in range(TILE):
            moving += tile.moving[i] != 0
        if not moving:
            break
    for i in range(TILE):
        odds = vector_exp(tile.shift[i])
        tile.centre[i] *= odds / (1 + bounded * tile.centre[i] * (odds - 1))


def ends(
    const double[:] y, const double[:] size, const double[:] baseline, const double[:] pull,
    const double[:] chi, bint bounded,
):
    cdef Py_ssize_t n = y.shape[0], first = 0, row
    if not n == size.shape[0] == baseline.shape[0] == pull.shape[0] == chi.shape[0]:
        raise ValueError("the columns must have one length")
    found = np.empty((2, n))
    cdef double[:, ::1] out = found
    cdef Tile tile
    cdef int i, side
    cdef bint mirrored[TILE]
    cdef bint empty[TILE]
    cdef double rare, mean, end, score
    with nogil:
        while first < n:
            for side in range(2):
                for i in range(TILE):
                    row = min(first + i, n - 1)
                    # Work with the rarer outcome, whose rate keeps its digits.
                    mirrored[i] = bounded and 2 * y[row] > size[row]
                    rare = size[row] - y[row] if mirrored[i] else y[row]
                    empty[i] = not side and rare < 0.5
                    tile.count[i], tile.moving[i] = max(rare + side, 0.5) - 1.0 / 3, not empty[i]
                    tile.centre[i] = tile.count[i] / (size[row] + bounded * (1.0 / 3))
                    mean = baseline[row]
                    tile.baseline[i] = 1 - mean if mirrored[i] else mean
                    tile.tilt[i] = pull[row] * sqrt(size[row] / (mean * (1 - bounded * mean)))
                    tile.least[i] = max(mean * (1 - bounded * mean), 1 / size[row])
                    tile.target[i] = chi[row] if side else -chi[row]
                solve(&tile, bounded)
                for i in range(min(<Py_ssize_t> TILE, n - first)):
                    row, end, mean = first + i, tile.centre[i], tile.baseline[i]
                    if empty[i]:
                        score = sqrt(2 * size[row] * (-log1p(-mean) if bounded else mean))
                        end = larger(mean - (chi[row] + larger(score, 3)) / tile.tilt[i], 0)
                    out[side ^ mirrored[i], row] = 1 - end if mirrored[i] else end
            first += TILE
    return found
