"""How far the rates lie from the baseline: moments over all rows, audited in ranges of size.

The audit has knots in the logarithm of the information. Its results are shares of a row's variance.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ebci import _backend
from ebci._base.passes import Source
from ebci._counts.baseline import LEAST_SPREAD, Regression, Residuals, positive_part
from ebci._counts.sample import Reader, Sample
from ebci._utils.types import Counts, Floats, Mask

KNOTS = 5
LEAST_STEP = 2.0
# Simulation chose these; `python -m bench.count_board` shows what they give.
FEW_ROWS_GUARD = 2.0
HEAVY_KAPPA = 12.0
"""The kurtosis that is assumed for what the audit adds."""
GREATEST_MARGIN = 1.5
"""A margin adds at most this times 1 + spread, since few events cannot rule out any spread."""


class Spread(NamedTuple):
    """By group. The second moments are those of u; see `baseline`."""

    second_moment: Floats
    """It sets the estimates. NaN where a group is not shrunk."""
    allowance: Floats
    """The larger second moment that the intervals allow for."""
    kappa: Floats
    knot_centre: Floats
    knot_step: Floats
    evident: Floats
    """By knot, the misfit that the rows show. It also reduces their shrinkage."""
    margin: Floats
    """By knot, the further misfit that they cannot rule out."""
    finding: Counts
    """By knot: 1 where the rows clearly vary more than the fit says, -1 less than noise would."""

    @staticmethod
    def given(second_moment: Floats, allowance: Floats) -> "Spread":
        ones, zeros = np.ones(len(allowance)), np.zeros((len(allowance), KNOTS))
        unaudited = 0 * ones, LEAST_STEP * ones, zeros, zeros, zeros.astype(np.int64)
        return Spread(second_moment, allowance, np.inf * ones, *unaudited)

    def at(
        self, information: Floats, variance: Floats, group: Counts
    ) -> tuple[Floats, Floats, Floats]:
        """Each row's second moment, allowance and kurtosis, given its baseline's variance."""
        knot, upper = _knots(information, self.knot_centre, self.knot_step, group)
        moment, pooled = self.second_moment.take(group), self.allowance.take(group)
        # Far below the lowest knot, what the audit adds stops growing with the noise.
        least = np.exp(self.knot_centre - (KNOTS // 2 + 1) * self.knot_step)
        total = moment + 1 / np.maximum(information, least.take(group))
        evident, margin = (
            total * (table.take(knot) * (1 - upper) + table.take(knot + 1) * upper)
            for table in (self.evident, self.margin)
        )
        moment += evident
        margin /= 1 + margin / (GREATEST_MARGIN * (1 + moment))
        allowance = np.maximum(moment + margin, pooled)
        kappa = self.kappa.take(group)
        kappa += np.maximum(HEAVY_KAPPA - kappa, 0) * (1 - pooled / allowance)
        leverage = np.minimum(variance / (allowance + 1 / information), 0.99)
        # The baseline's error is one in a logarithm. It only matters to the estimate for a new row
        # that lies far outside the fitted ones.
        allowance += np.expm1(np.minimum(variance, 200))
        # A row that sets its own baseline, as one alone in its category does, gains nothing by it.
        allowance /= 1 - leverage * leverage
        return moment + np.expm1(np.clip(variance - 3 * total, 0, 200)), allowance, kappa


def measure(
    source: Source, reader: Reader, fit: Regression, rows: Counts, live: Mask
) -> tuple[Spread, Floats, Floats]:
    """The spread, each group's typical baseline, and the factor that its covariance needs."""
    centre, step = fit.log_information[0], np.maximum(fit.log_information[1], LEAST_STEP)
    add = partial(_add_moments, reader.bounded, fit, centre, step)
    sums, knots = reader.total(source, add, live, (len(rows), 10), (len(rows) * KNOTS, 8))
    n, weights, rates, second, scale, second_noise, squares, fourth, scale4, fourth_noise = sums.T

    raw, error = second / scale, np.sqrt(2 * second_noise) / scale
    moment = np.maximum(positive_part(raw, 0.7 * error), LEAST_SPREAD)
    # With few rows, or a few that outweigh the rest, the error itself is often far too low.
    effective = scale**2 / squares * (1 - fit.baseline.kept.sum(1) / rows)
    allowance = np.maximum(positive_part(raw + error, error / 2), moment)
    allowance += FEW_ROWS_GUARD * np.sqrt(2 / scale / effective)
    # Rare events show these moments only through pairs and fours within a row. Allow for half a
    # pair, and half a four, more than were seen.
    allowance += (second_noise / scale) ** 2 / scale
    allowance[n < rows] = np.inf  # some row's powers overflowed
    floor = allowance**2 + np.sqrt(6 * fourth_noise) / scale4
    fourth = np.maximum(fourth / scale4, floor) + 12 * fourth_noise / scale4**2
    kappa = np.maximum(fourth / allowance**2, 3)
    kappa = np.where(kappa < 1e6, kappa, np.inf)

    knots = knots.reshape(len(rows), KNOTS, -1).T[1:].copy()
    evident, margin, finding = _audit(knots, moment, fit.spread, rows)
    excess = (allowance - fit.spread) * scale + np.sum(evident * knots[2], 0)
    spread = Spread(moment, allowance, kappa, centre, step, evident.T, margin.T, finding.T)
    return spread, rates / weights, np.maximum(1 + excess / weights, 1)


def _audit(
    knots: Floats, moment: Floats, working: Floats, rows: Counts
) -> tuple[Floats, Floats, Counts]:
    squares, pairs, weights, paired_weights, first, second, count = knots
    count, pairs, weights = count + 1e-9, pairs + 1e-9, weights + 1e-300
    error = np.minimum(np.sqrt(2 * (squares + 1e-9) / (count * pairs)), 0.7)
    # The share of the rows' variance that is not noise, as fitted and as seen.
    fitted, seen = moment * paired_weights / pairs, second / pairs
    # Rare events show a shift in their mean long before they show its square.
    shift = np.maximum(abs(first) / np.sqrt(weights) - 1.5 * np.sqrt(squares / count), 0)
    shift = shift**2 / count
    # Less variation than noise alone: the baseline has taken up that share of the noise.
    absent = np.where(seen < -2.5 * error, -seen, 0)
    evident = np.max([seen - fitted - error, shift, absent / np.maximum(1 - 2 * absent, 0.01)], 0)
    # The errors of several knots average out, so a knot's margin grows with its share of the rows.
    noise = error * np.sqrt(np.maximum(1 - working * paired_weights / count, 1e-12))
    share = count / rows
    possible = positive_part(seen + noise * share, noise * (1 - share / 2)) - fitted
    clear = (seen - fitted > 3 * error) | (shift * count > 3)
    finding = np.where(absent > 0, -1, clear & (evident > 0.2 * fitted))
    return evident, np.maximum(possible - evident, 0), finding


def _knots(
    information: Floats, centre: Floats, step: Floats, group: Counts
) -> tuple[Counts, Floats]:
    """The knot below each row, numbered through all groups, and the next knot's share of it."""
    place = (np.log(information) - centre.take(group)) / step.take(group) + KNOTS // 2
    np.fmin(np.fmax(place, 0, out=place), KNOTS - 1 - 1e-12, out=place)
    knot = place.astype(np.int64)
    return knot + KNOTS * group, place - knot


def _add_moments(
    bounded: bool, fit: Regression, centre: Floats, step: Floats, sample: Sample, *sums: Floats
) -> None:
    at, (pooled, knots) = Residuals(sample, fit.baseline, fit.spread, bounded), sums
    weight, pairs, noise, first, second = at.weight, at.pairs, at.noise, at.first, at.second
    leverage = np.minimum(at.variance * weight, 1)
    # Charlier's or Krawtchouk's recurrence gives unbiased estimates of the higher powers.
    third = (first - 2 * at.skew) * second - 2 * noise * pairs * first
    fourth = (first - 3 * at.skew) * third - 3 * noise * (2 * pairs - 1) * second
    fours = pairs * np.maximum(2 * pairs - 1, 0) * np.maximum(3 * pairs - 2, 0)
    fourth = np.where(fours > 0, fourth + 6 * leverage * noise * second * fours, 0)
    second = second + leverage * noise * pairs
    square = weight * weight * (1 - leverage)
    scale = square * pairs
    terms = [weight, weight * at.rate, second, scale, scale * at.share, scale * scale, fourth]
    terms += [square * square * fours, np.square(noise * noise) * fours]
    _backend.cells.add_sums(terms, None, sample.group, pooled)

    knot, upper = _knots(at.information, centre, step, sample.group)
    terms = [pairs, weight, weight * pairs, first, at.second / weight + leverage * pairs]
    for each, share in ((knot, 1 - upper), (knot + 1, upper)):
        _backend.cells.add_sums([share, *terms], share, each, knots)
