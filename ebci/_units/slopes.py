"""The covariates' coefficients, from the differences between observations of the same unit."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebci._base.cells import Cells, independent
from ebci._units.observations import Columns, Panel, log_exposure, read_observations, scatter
from ebci._utils.rows import Rows
from ebci._utils.types import Floats, Mask

MOST_STEPS = 200


def identified(units: Cells, names: Sequence[str], where: str = "units") -> Mask:
    """Which covariates are kept. One that only repeats others is dropped, as in every fit."""
    within, means = units.within[:-1, :-1], units.means[:, :-1]
    floor = 1e-26 * units.squares[:-1]
    kept = independent(within, floor)
    if kept.all():
        return kept
    between = scatter(means - units.weight @ means / units.weight.sum(), units.weight)
    if not (lost := independent(within + between, floor) & ~kept).any():
        return kept
    terms = np.array([re.sub(r"\[.*?\](?=:|$)", "", name) for name in names])
    varies, first = within.diagonal() > floor, int(lost.argmax())
    apart = " apart from the covariates before it" * bool(varies[first])
    remedy = "Leave it out of the formula, or merge its level with another."
    if where == "units" and terms[first] not in terms[varies]:
        moved = " + ".join(dict.fromkeys(terms[~np.isin(terms, [*terms[varies], "Intercept"])]))
        remedy = (
            f"Move {moved} from the formula to the baseline of the second step: "
            f"units.intervals({'~ ' + moved!r}). With Dask or the command line, also list its "
            "columns after the unit's; `ebci intervals` then takes the formula "
            f"{'estimate ~ ' + moved!r}, or 'observed ~ ...' for counts."
        )
    raise ValueError(
        f"{names[first]} does not vary within {where}{apart}, so its coefficient cannot be told "
        f"from the units' effects. {remedy}"
    )


class Link(NamedTuple):
    """A logistic or log-linear model, with an intercept for each cell."""

    logistic: bool
    slopes: Floats
    intercepts: Floats

    def fitted(self, rows: Rows) -> tuple[Columns, Floats, Floats]:
        """The rows, their linear predictors and their means."""
        found = read_observations("binomial" if self.logistic else "poisson", rows)
        eta = self.intercepts[rows.group_codes()] + log_exposure(rows)
        for slope, column in zip(self.slopes, found.columns, strict=False):
            eta += slope * column
        odds = np.exp(np.minimum(eta, 300))
        return found, eta, odds / (1 + odds) if self.logistic else odds

    def newton(self, rows: Rows) -> Columns:
        """The weighted regression that is Newton's step, with the log likelihood."""
        with np.errstate(all="ignore"):
            ((*x, y), weights, _), eta, mean = self.fitted(rows)
            w = (rows.group_codes() >= 0) * (1.0 if weights is None else weights)
            variance = mean * (1 - mean) if self.logistic else mean
            terms = w * (y * eta - (np.logaddexp(0, eta) if self.logistic else mean))
            total = terms.sum(where=np.isfinite(terms))
            return Columns([*x, (y - mean) / variance], w * variance, total)

    def ratios(self, rows: Rows) -> Columns:
        """Outcomes over their means, whose weighted mean in a cell is observed over expected."""
        with np.errstate(all="ignore"):
            (columns, weights, _), _, mean = self.fitted(rows)
            return Columns([columns[-1] / mean], mean if weights is None else weights * mean)


def maximise(panel: Panel, link: Link, kept: Mask) -> tuple[Link, Cells]:
    """Newton's method for the slopes that are `kept` and one intercept for each unit."""
    (cells, best), length = panel.means(link.newton), 1.0
    for _ in range(MOST_STEPS):
        units = panel.pooled(cells)
        step = units.solve(kept)
        if step.explained <= 1e-16 * units.weight.sum():
            return link, cells
        # One unit's wild step could hide in the likelihood of all, so each is held back.
        shift = step.intercepts - (units.means[:, -1] - units.means[:, -1].clip(-3, 3))
        trial = link._replace(
            slopes=link.slopes + length * step.slopes,
            intercepts=link.intercepts + length * shift[panel.unit],
        )
        found, likelihood = panel.means(trial.newton)
        if likelihood >= best - 1e-9 * abs(best):
            link, cells, best, length = trial, found, likelihood, 1.0
        else:
            length /= 2
    raise ValueError(
        "The regression did not converge. Some covariates may predict the outcome perfectly "
        "within units: leave them out, or merge rare levels."
    )


def without_bias(panel: Panel, link: Link, cells: Cells) -> tuple[Link, Cells]:
    """Scale down the slopes of a logistic fit, if they are biased by over a standard error.

    The units' intercepts take up some of the noise, which inflates the slopes by about n/(n - 1).
    The modified profile likelihood makes up for that with half the logarithm of their information.
    """
    units = panel.pooled(cells)
    bias = link.slopes * np.count_nonzero(units.n) / max(units.n.sum(), 1)
    if bias @ units.within[:-1, :-1] @ bias < 0.25:
        return link, cells
    from scipy.optimize import minimize_scalar

    def scaled(factor: float) -> tuple[Link, Cells]:
        change = (factor - 1) * link.slopes
        intercepts = link.intercepts - (units.means[:, :-1] @ change)[panel.unit]
        start = Link(True, link.slopes + change, intercepts)
        return maximise(panel, start, np.zeros(len(change), bool))

    def loss(factor: float) -> float:
        found, likelihood = panel.means(scaled(factor)[0].newton)
        information = panel.add(found.weight)
        return float(-likelihood - np.log(information[information > 0]).sum() / 2)

    best = minimize_scalar(loss, bounds=(0.5, 1), options={"xatol": 0.005})
    return scaled(best.x) if loss(1) - best.fun > 0.5 else (link, cells)
