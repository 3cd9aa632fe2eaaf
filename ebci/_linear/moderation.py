"""Noisy standard errors, pulled toward one another as in Smyth (2004).

As in Phipson and others (2016), a few tiny errors must not decide how far. So rows usually count by
their degrees of freedom, and an error far below what those allow is left out.
"""

import numpy as np

from ebci._backend import special
from ebci._linear import scan
from ebci._linear.parameters import PriorVariance
from ebci._linear.passes import Passes
from ebci._utils.types import Floats

OUTLYING = 4  # standard deviations of the true log variances, or as many as chance gives n rows
MOST_PASSES = 8
FAR_ORIGIN = 40  # squares of e lose digits beyond this


def first_cuts(groups: int) -> Floats:
    """The first scan cuts no row. It guesses n for the reach; a poor guess only costs a pass."""
    n = min(max(10_000 / groups, 10), 1000)
    return np.array([[0, 2 * np.log(20 * n), -np.inf, 0]]).repeat(groups, axis=0)


def moderate(passes: Passes, found: scan.Scan) -> None:
    """Set the unit, d0 and s0^2, by regressing the unbiased log s^2 on log(d + 1)."""
    (least_error, greatest_error), df = found.range(scan.NOISE), found.range(scan.DF)
    low, high = np.log1p(df)
    # In 19 samples of 20, chance takes no row's log s^2 down by more than 1 + reach/d.
    reach = 2 * np.log(20 * found.count)
    outlying = np.sqrt(np.maximum(OUTLYING**2, 2 * np.log(found.count)))
    cuts, kept = first_cuts(len(low)), None
    for _ in range(MOST_PASSES):
        total_df, count = found.totals[:, 2], found.totals[:, 11]
        x, e, slope, excess = _trend(found.totals[:, 3:].reshape(-1, 2, 8).T)
        mean_log, cut = cuts[:, 0] + e, -slope * x - outlying * np.sqrt(excess)
        # The least of height - slope x is known at the slopes 0 and -1, which bounds it at others.
        near, ends = np.clip(slope, -1, 0), found.ends[..., 0]
        least = (1 + near) * ends[:, scan.HEIGHT] - near * ends[:, scan.SLANTED_HEIGHT]
        least -= np.maximum((slope - near) * low, (slope - near) * high)
        least -= np.maximum(cuts[:, 1] - reach, 0) / df[0]
        moves = (least < e + cut) & (count != kept) | (abs(e) > FAR_ORIGIN)
        if not moves.any():
            break
        cuts[moves], kept = np.column_stack([mean_log, reach, cut, slope])[moves], count
        found = scan.scan(passes, cuts)

    solution = 2 * special.inverse_trigammas(np.where(excess > 0, excess, 1))
    prior_df = np.where(excess > 0, np.minimum(solution, total_df), total_df)
    # Equal errors are one pooled estimate, so the rows have nothing to learn from each other.
    prior_df[greatest_error - least_error <= 1e-13 * greatest_error] = 0
    unit = scan.unit_near(np.where(count > 0, mean_log / 2, found.mean()))
    half = np.where(prior_df > 0, prior_df / 2, 1)
    level = mean_log + 2 * np.log(unit) - slope * x + special.digammas(half) - np.log(half)
    p, level = passes.parameters, np.where(prior_df > 0, level, 0)
    p.unit, p.prior_df, p.prior_variance = unit, prior_df, PriorVariance(level, slope, low, high)


def _trend(totals: Floats) -> Floats:
    """The means of x and e, the slope, and the variance of the true log variances around it.

    Of the weighted regression, unless rows with few degrees of freedom lie above its line and vary
    more: then all rows count alike. Tiny errors lie below the line, so they cannot cause that.
    """
    weight, squared_weight, *weighted = totals
    x, e, xx, xe, ee, sampling_variance = weighted / np.maximum(weight, 1e-300)
    varies = xx - x * x > 1e-11 * xx
    slope = np.where(varies, (xe - x * e) / (xx - x * x), 0)
    spare = 1 - (1 + varies) * squared_weight / weight**2
    excess = (ee - e * e - slope * (xe - x * e)) / spare - sampling_variance
    fits = np.array([x, e, slope, np.where(spare > 1e-9, np.fmax(excess, 0), 0)])
    above = e[1] - e[0] - slope[0] * (x[1] - x[0]) > np.sqrt(sampling_variance[1] / weight[1])
    return np.where(above & (fits[3, 1] > fits[3, 0]), fits[:, 1], fits[:, 0])
