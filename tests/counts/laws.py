"""The worst law of the rates, found from a model's output alone."""

import numpy as np
from scipy import stats

from ebci._solver.program import worst_law


def worst_rates(model, size, alpha=0.05):
    """The largest non-coverage on a grid that brackets every end, and the law that attains it."""
    mean, sd = model.mean, np.sqrt(model.variance)
    poisson = model.family == "poisson"
    reach = 3 * sd / np.sqrt(alpha)
    low, high = max(mean - reach, 0), mean + reach if poisson else min(mean + reach, 1)
    margin = 10 * np.sqrt(size * high) + 30
    top = size * high + margin if poisson else min(size * high + margin, size)
    y = np.arange(np.floor(max(size * low - margin, 0)), np.floor(top) + 1)
    result = model.intervals(y, size, alpha=alpha)
    # Narrowing the intervals until their ends rise with y can only overstate the risk.
    lower = np.maximum.accumulate(result.lower)
    upper = np.minimum.accumulate(result.upper[::-1])[::-1]

    rates = np.concatenate([lower - 1e-9 * sd, upper + 1e-9 * sd])
    rates = np.append(rates[(rates > low) & (rates < high)], [mean, *np.linspace(low, high, 50)])
    law = stats.poisson(size * rates) if poisson else stats.binom(size, rates)
    first = y[0] + np.searchsorted(upper, rates)
    last = y[0] + np.searchsorted(lower, rates, "right") - 1
    risk = np.minimum(law.cdf(first - 1) + law.sf(last), 1)
    z = (rates - mean) / sd
    probability, _ = worst_law(np.array([z, z * z]), risk, np.array([0, 1.0]), at_most=True)
    used = probability > 0
    return probability @ risk, rates[used], probability[used] / probability[used].sum()
