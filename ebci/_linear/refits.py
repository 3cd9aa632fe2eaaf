"""The fit of b and gamma, repeated where the pilot's residuals cannot be trusted.

When the errors span many orders of magnitude, the pilot baseline can be further off than the whole
spread of the most precise rows. Their residuals then measure that error, gamma comes out far too
low, and the noisy rows are shrunk onto the baseline. Each new regression is closer for those rows.
"""

import numpy as np

from ebci._base.passes import Source
from ebci._linear.numbers import per_group
from ebci._linear.parameters import Parameters, PowerLaw
from ebci._linear.regression import regress
from ebci._linear.spread import fit_spread
from ebci._utils.types import Floats

# The pilot baseline's variance over the least v, beyond which a group is fitted again.
SUSPECT = 1000.0
# Changes in log t: the one that ends the rounds, and the least that overrules the first fit.
SETTLED, MATERIAL = 0.1, 2.0
MOST_ROUNDS = 30


def pilot_error(pilot: Parameters, count: Floats, mean_log: Floats) -> Floats:
    """The pilot baseline's typical variance. It weighs a typical row by 1/(2 e^L)."""
    error: Floats = 2 * pilot.rank() * np.exp(per_group(mean_log)) / per_group(count)
    return error


def settled_spread(
    source: Source,
    pilot: Parameters,
    count: Floats,
    mean_log: Floats,
    variance_range: tuple[Floats, Floats],
    size: int,
) -> tuple[Floats, Floats, Floats]:
    """b, gamma and their information, for each group."""
    first = fit_spread(source, pilot, count, mean_log, variance_range, size)
    active = pilot.fitted & (pilot_error(pilot, count, mean_log) > SUSPECT * variance_range[0])
    if not np.count_nonzero(active):
        return first

    ends = np.log(variance_range)
    b, gamma, information = (each.copy() for each in first)

    def change(other_b: Floats, other_gamma: Floats) -> Floats:
        return np.asarray(abs(b - other_b + (gamma - other_gamma) * (ends - mean_log)).max(0))

    for _ in range(MOST_ROUNDS):
        law = PowerLaw(b - gamma * mean_log, gamma.copy(), ends[0], ends[1])
        closer = regress(source, pilot._replace(fitted=active, second_moment=law), size)
        found = fit_spread(source, closer, count, mean_log, variance_range, size)
        moving = change(*found[:2]) > SETTLED
        for kept, new in zip((b, gamma, information), found, strict=True):
            kept[active] = new[active]
        active = active & moving
        if not active.any():
            break
    slight = ~(change(*first[:2]) > MATERIAL)
    for kept, original in zip((b, gamma, information), first, strict=True):
        kept[slight] = original[slight]
    return b, gamma, information
