"""What a linear model's summary says."""

import numpy as np

from ebci._base.summary import NAMES_SHOWN, Fact, figure, fitted_on, listing, moment
from ebci._inputs import Layout
from ebci._linear.fit import Fit
from ebci._linear.options import Options
from ebci._utils.types import Floats, Mask


def coefficient_names(layout: Layout) -> tuple[str, ...]:
    return ("intercept",) * layout.intercept + layout.covariate_names


def _baseline_facts(layout: Layout, fit: Fit, delta: Floats) -> list[Fact]:
    """The rows that were fitted, and the baseline."""
    parameters, names = fit.parameters, coefficient_names(layout)
    fitted = parameters.fitted
    facts = [fitted_on(fit.n.sum(where=fitted), fitted, fit.statuses, layout.grouped)]
    if not names:
        facts.append(("baseline", "the offset" if "offset" in layout.roles else "zero"))
    elif layout.grouped and len(names) > 1:
        facts.append(("baseline", f"by group: {listing(names)}"))
    else:
        shown = [f"{name} {figure(delta[:, j])}" for j, name in enumerate(names[:NAMES_SHOWN])]
        facts.append(("baseline", listing([*shown, *names[NAMES_SHOWN:]])))
    dropped = np.any((parameters.precision == 0) & fitted[:, None], axis=0)
    if dropped.any():
        where = " in some groups" if layout.grouped else ""
        gone = [name for name, drop in zip(names, dropped, strict=True) if drop]
        facts.append(("dropped", f"{listing(gone)} (collinear{where})"))
    return facts


def linear_facts(layout: Layout, options: Options, fit: Fit, delta: Floats) -> list[Fact]:
    def stated(values: Floats, given: float | None, floored: Mask) -> str:
        return moment(values, floored, layout.grouped) if given is None else f"{given:.4g} (given)"

    default = options.correction == "finite"
    estimator = f"{options.correction} ({'the default' if default else 'published'})"
    estimator += ", weighted" * ("weights" in layout.roles) + ", on t-statistics" * options.tstat
    moments, law = fit.moments, fit.parameters.second_moment
    equal = law is not None and bool(law.slope.any() and np.array_equal(law.low, law.high))
    facts = [
        ("estimator", estimator),
        *_baseline_facts(layout, fit, delta),
        ("mu2", stated(moments.mu2, options.mu2, moments.mu2_floored)),
        ("kappa", stated(moments.kappa, options.kappa, moments.kappa_floored)),
        ("gamma", figure(moments.gamma) + " (not identified: the errors are equal)" * equal),
    ]
    if fit.parameters.prior_df is not None:
        facts.append(("prior df", figure(fit.parameters.prior_df[fit.parameters.fitted])))
    return facts
