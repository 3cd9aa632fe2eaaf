"""What a linear model's summary says."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ebci._base.summary import Fact, figure, fitted_on
from ebci._inputs import Layout
from ebci._linear.options import Options
from ebci._linear.parameters import BEYOND_CHANCE, KNOTS, Parameters
from ebci._utils.scores import Status
from ebci._utils.types import Floats, Mask

HEAVY_TAILS, ADAPTIVE_ROWS = 8, 500
WEAK_SIGNAL = 0.1  # mu2 over a typical squared error


def facts(layout: Layout, options: Options, fit: Parameters, baseline: list[Fact]) -> list[Fact]:
    def stated(values: Floats, given: float | None, floored: Mask) -> str:
        if given is not None:
            return f"{given:.4g} (given)"
        where = f" in {floored.sum():,} of the groups" * layout.grouped
        return figure(values) + f" (set by its floor{where})" * bool(floored.any())

    if not (layout.intercept or layout.covariate_names):
        baseline = [("baseline", "the offset" if "offset" in layout.roles else "zero")]
    default = options.is_default
    estimator = f"{options.correction} ({'the default' if default else 'published'})"
    estimator += ", weighted" * ("weights" in layout.roles) + ", on t-statistics" * options.tstat
    moments, spread = fit.estimates, fit.spread
    equal = (
        spread is not None and bool(spread.gamma.any()) and np.array_equal(spread.low, spread.high)
    )
    allowance = "; an upper allowance, not a best estimate" * (default and options.mu2 is None)
    lines = [
        ("estimator", estimator),
        fitted_on(fit.n.sum(where=fit.fitted), fit.fitted, fit.statuses, layout.grouped),
        *baseline,
        ("mu2", stated(moments.mu2, options.mu2, moments.mu2_floored) + allowance),
        ("kappa", stated(moments.kappa, options.kappa, moments.kappa_floored)),
        ("gamma", figure(moments.gamma) + " (not identified: the errors are equal)" * equal),
    ]
    if fit.prior_df is not None:
        lines.append(("prior df", figure(fit.prior_df[fit.fitted])))
    return lines


def cautions(layout: Layout, options: Options, fit: Parameters) -> list[str]:
    spread, estimates, said = fit.spread, fit.estimates, []
    assert spread is not None
    if options.is_default and options.mu2 is None and spread.audit is None:
        said.append(
            "This model was fitted by ebci 0.1, and scores as it did then. Its intervals can cover "
            "too few effects where noisy rows differ from precise ones. Fit it again."
        )
    errors = layout.sources.get("se")
    if errors is not None and errors.name in layout.design.columns:
        said.append(
            f"The baseline uses the standard error, {errors.name}. If that is computed from the "
            "same noise as the estimate, the intervals cover too few effects. Use the logarithm "
            "of the sample size instead."
        )
    said += _misfits(layout, fit)
    heavy = (estimates.kappa > HEAVY_TAILS) & ~estimates.kappa_floored & (fit.n >= ADAPTIVE_ROWS)
    if fit.prior_df is not None:  # with a weak signal, the tails may be the noise's
        heavy &= estimates.mu2 * fit.unit**2 > 2
    if options.kappa is None and heavy.any():
        said.append(
            f"The effects have heavy tails{_in_groups(layout, heavy)} (kurtosis "
            f"{estimates.kappa[heavy].max():.3g}; normal effects have 3), so the largest are "
            "shrunk too far. ebci.adaptive fits their distribution, and may do better."
        )
    if exact := fit.statuses[Status.EXACT]:
        said.append(
            f"A standard error of 0 was taken for an exact value, in {exact:,} of the rows. If "
            "these are proportions of 100%, give the counts to the binomial family instead."
        )
    return said


def _in_groups(layout: Layout, groups: Mask) -> str:
    return f" in {groups.sum():,} of the {len(groups):,} groups" * layout.grouped


def _misfits(layout: Layout, fit: Parameters) -> Iterator[str]:
    """Where the audit found variance beyond the power law's, and where it found too little."""
    spread: Any = fit.spread
    if (audit := spread.audit) is None:
        return
    log_v = audit.centre[:, None] + audit.step[:, None] * (np.arange(KNOTS) - KNOTS // 2)
    inside = np.clip(log_v.T, spread.low, spread.high)
    factor = 1 + audit.seen * (1 + np.exp(inside - spread.level - spread.gamma * inside).T)
    # More groups have more chances.
    chance = np.sqrt(BEYOND_CHANCE**2 + 2 * np.log(len(log_v))) * audit.error

    def which_rows(found: Mask, size: Floats) -> str:
        """Those at the knots around the first group's greatest finding, up to any gap."""
        groups = np.asarray(found.any(axis=1))
        g = int(groups.argmax())
        peak, gaps = np.where(found[g], size[g], 0).argmax(), log_v[g, ~found[g]]
        low = gaps[gaps < log_v[g, peak]].max(initial=-np.inf) + audit.step[g] / 2
        high = gaps[gaps > log_v[g, peak]].min(initial=np.inf) - audit.step[g] / 2
        least, greatest = np.exp([low / 2, high / 2]) / fit.unit[g]
        limits = [f"above {least:.2g}"] * bool(low > spread.low[g])
        limits += [f"below {greatest:.2g}"] * bool(high < spread.high[g])
        rows = f"rows with a standard error {' and '.join(limits)}"
        rows = rows if limits else "rows of any precision"
        if not layout.grouped:
            return rows
        return f"some rows{_in_groups(layout, groups)} (in {layout.group_label(g)}, {rows})"

    if (wider := (audit.seen > chance) & (factor > 1.25)).any():
        yield (
            f"The intervals were widened for {which_rows(wider, factor)}: their effects lie up to "
            f"{factor[wider].max() ** 0.5:.1f} times as far from the baseline as mu2 and gamma "
            "suggest. To shorten them, add a covariate that explains the difference, such as the "
            "logarithm of the sample size (never the standard error itself), or fit rows that are "
            "alike as groups."
        )
    if (lacking := audit.missing > np.maximum(chance, 0.05)).any():
        rows = which_rows(lacking, audit.missing)
        yield (
            f"The estimates vary less than their errors allow, for {rows}, so those intervals were "
            "widened. The errors may be overstated or shared (one control for all rows), the rows "
            "may be placeholders, or a covariate may be computed from the estimates."
        )
    elif (weak := fit.estimates.mu2 * fit.unit**2 < WEAK_SIGNAL * np.exp(audit.centre)).any():
        yield (
            f"The effects are small beside the noise{_in_groups(layout, weak)}, so the intervals "
            "rest on the exact size of the standard errors. Errors that are 5% too large would "
            "hide half of the effects' variance or more, and make the intervals too short. Do not "
            "round them up or inflate them for safety."
        )
