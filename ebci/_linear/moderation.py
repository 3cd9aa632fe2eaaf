"""Noisy standard errors, pulled toward one another as in Smyth (2004)."""

from functools import partial

import numpy as np

from ebci._backend import special, sums, terms
from ebci._base.passes import Source
from ebci._linear import survey
from ebci._linear.parameters import Parameters, PowerLaw


def moderate(source: Source, parameters: Parameters, found: survey.Survey, size: int) -> Parameters:
    """Set the unit, d0 and s0^2, by regressing the unbiased log s^2 on log(d + 1)."""
    least_error, greatest_error = found.range(survey.NOISE)
    low, high = np.log1p(found.range(survey.DF))
    origin = 2 * np.log(np.maximum(greatest_error, 1e-300))
    add_up = partial(
        sums.error_sums, terms.Terms(parameters, size), np.stack([origin, low], axis=1)
    )
    totals = source.total(add_up).T
    count, total_df = totals[0], totals[7]
    x, e, xx, xe, ee, sampling_variance = totals[1:7] / np.maximum(count, 1)

    varies = xx - x * x > 1e-12 * xx + 1e-18
    slope = np.where(varies, (xe - x * e) / (xx - x * x), 0)
    residual_df = count - 1 - varies
    excess = (ee - e * e - slope * (xe - x * e)) * count / residual_df - sampling_variance
    solvable = (residual_df > 0) & (excess > 0)
    solution = 2 * special.inverse_trigammas(np.where(solvable, excess, 1))
    prior_df = np.where(solvable, np.minimum(solution, total_df), total_df)
    # Equal errors are one pooled estimate, so the rows have nothing to learn from each other.
    prior_df[greatest_error - least_error <= 1e-13 * greatest_error] = 0

    unit = survey.unit_near(np.where(count > 0, (origin + e) / 2, found.mean_log_noise()))
    half = np.where(prior_df > 0, prior_df / 2, 1)
    level = (
        origin + 2 * np.log(unit) + e - slope * (x + low) + special.digammas(half) - np.log(half)
    )
    law = PowerLaw(np.where(prior_df > 0, level, 0), slope, low, high)
    return parameters._replace(unit=unit, prior_df=prior_df, prior_variance=law)
