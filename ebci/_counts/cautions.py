"""What the summary of a model of counts warns of."""

import numpy as np

from ebci._base.summary import listing
from ebci._counts.fitting import Fit
from ebci._counts.spread import KNOTS
from ebci._inputs import Layout
from ebci._utils.types import Mask


def cautions(layout: Layout, fit: Fit, bounded: bool, format_1: bool) -> list[str]:
    found, finding = [], fit.spread.finding
    size = "number of trials" if bounded else "exposure"
    if format_1:
        found.append(
            "This model was fitted by ebci 0.1, which did not check that small and large rows are "
            "alike, so its intervals can cover too little. Fit it again."
        )
    if not layout.grouped and np.isnan(fit.spread.second_moment[0]):
        found.append(
            "These counts do not show how closely the rates cluster, so they are left unshrunk. "
            "That takes some events, and for proportions some failures and several trials a row."
        )
    if (finding > 0).any():
        found.append(
            f"The audit widened the intervals of {_rows(layout, fit, finding > 0, bounded)}, whose "
            "rates lie further from the baseline than the others do. A covariate such as the "
            f"logarithm of the {size}, or groups of similar rows, may shorten them again."
        )
    if (finding < 0).any():
        found.append(
            f"The counts of {_rows(layout, fit, finding < 0, bounded)} vary less than chance "
            "allows, so the audit widened their intervals. Is a covariate made from the counts? If "
            f"they are truly steadier than {'binomial' if bounded else 'Poisson'} counts, give a "
            "dispersion below 1."
        )
    return found


def _rows(layout: Layout, fit: Fit, marked: Mask, bounded: bool) -> str:
    """Names the rows at the marked knots."""
    if layout.grouped:
        groups = np.flatnonzero(marked.any(1))
        kinds = zip(("small", "middling", "large"), np.split(marked, [2, 3], 1), strict=True)
        sizes = " or ".join(name for name, knots in kinds if knots.any())
        labels = listing([layout.group_label(code) for code in groups[:3]])
        more = f" and {len(groups) - 3:,} more" * (len(groups) > 3)
        return f"the {sizes} rows of the group{'s' * (len(groups) > 1)} {labels}{more}"
    edges = np.arange(KNOTS + 1) - KNOTS / 2
    edges = np.exp(fit.spread.knot_centre[0] + edges * fit.spread.knot_step[0])
    unit = "expected events"
    if not layout.covariate_names:
        edges /= fit.baseline.mean[0] * (1 - bounded * fit.baseline.mean[0])
        unit = "trials" if bounded else "units of exposure"
        unit += " (after dividing by the dispersion)" * ("dispersion" in layout.roles)
    ranges = []
    for first, last in np.flatnonzero(np.diff(marked[0], prepend=0, append=0)).reshape(-1, 2):
        low, high = (f"{float(f'{edges[at]:.2g}'):,.12g}" for at in (first, last))
        if (first, last) == (0, KNOTS):
            return "all rows"
        within = f"over {low}" if last == KNOTS else f"{low} to {high}"
        ranges.append(f"under {high}" if first == 0 else within)
    return f"rows with roughly {' or '.join(ranges)} {unit}"
