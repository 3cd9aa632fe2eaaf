"""The covariates' coefficients, from the differences between observations of the same unit."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._units.passes import Cells, Read, Working, cell_means
from ebci._utils.rows import Rows
from ebci._utils.types import Codes, Column, Counts, Floats, Mask

MOST_STEPS = 200


class Nesting(NamedTuple):
    """Each cell's unit, and each unit's first cell. The cells of a unit are consecutive."""

    unit: Counts
    starts: Counts
    cluster: Codes | None = None
    """Numbers the clusters' labels, which may recur in other units."""

    def add(self, values: Column) -> Floats:
        return values if len(self.starts) == len(values) else np.add.reduceat(values, self.starts)

    def pooled(self, cells: Cells) -> Cells:
        """The same sums by unit."""
        if len(self.starts) == len(self.unit):
            return cells
        n, weight = self.add(cells.n), self.add(cells.weight)
        means = self.add(cells.weight[:, None] * cells.means) / np.where(n > 0, weight, 1)[:, None]
        within = cells.within + scatter(cells.means - means[self.unit], cells.weight)
        return cells._replace(n=n, weight=weight, means=means, within=within)


def scatter(deviations: Floats, weights: Floats) -> Floats:
    return np.asarray(deviations.T * weights @ deviations)


def _independent(products: Floats, floor: Floats) -> Mask:
    """Which columns keep more than `floor` once the earlier ones are taken out (Cholesky)."""
    factor = np.zeros_like(products)
    for j in range(len(products)):
        left = products[j:, j] - factor[j:, :j] @ factor[j, :j]
        if left[0] > floor[j] + 1e-11 * products[j, j]:
            factor[j:, j] = left / np.sqrt(left[0])
    return factor.diagonal() > 0


def identified(units: Cells, names: Sequence[str], where: str = "units") -> Mask:
    """Which covariates are kept. One that only repeats others is dropped, as in every fit."""
    within, means = units.within[:-1, :-1], units.means[:, :-1]
    floor = 1e-26 * units.squares[:-1]
    kept = _independent(within, floor)
    if kept.all():
        return kept
    between = scatter(means - units.weight @ means / units.weight.sum(), units.weight)
    if not (lost := _independent(within + between, floor) & ~kept).any():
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


def inverse(units: Cells, kept: Mask) -> Floats:
    """Of the covariates' cross-products within units, with zeros for those that are dropped."""
    block, found = np.ix_(kept, kept), np.zeros((len(kept), len(kept)))
    products = units.within[:-1, :-1][block]
    scale = np.outer(*[np.maximum(products.diagonal(), 1e-300) ** -0.5] * 2)
    found[block] = np.linalg.pinv(products * scale, 1e-15, hermitian=True) * scale
    return found


class Link(NamedTuple):
    """A logistic or log-linear model, with an intercept for each cell."""

    read: Read
    logistic: bool
    slopes: Floats
    intercepts: Floats

    def fitted(self, rows: Rows) -> tuple[Working, Floats, Floats]:
        """The rows, their linear predictors and their means."""
        found = self.read(rows)
        eta = self.intercepts[found.cells] + log_exposure(rows)
        for slope, column in zip(self.slopes, found.columns, strict=False):
            eta += slope * column
        odds = np.exp(np.minimum(eta, 300))
        return found, eta, odds / (1 + odds) if self.logistic else odds

    def newton(self, rows: Rows) -> Working:
        """The weighted regression that is Newton's step."""
        with np.errstate(all="ignore"):
            ((*x, y), weights, codes, _), eta, mean = self.fitted(rows)
            w = (codes >= 0) * (1.0 if weights is None else weights)
            variance = mean * (1 - mean) if self.logistic else mean
            terms = w * (y * eta - (np.logaddexp(0, eta) if self.logistic else mean))
            total = terms.sum(where=np.isfinite(terms))
            return Working([*x, (y - mean) / variance], w * variance, codes, total)

    def ratios(self, rows: Rows) -> Working:
        """Outcomes over their means, whose weighted mean in a cell is observed over expected."""
        with np.errstate(all="ignore"):
            (columns, weights, codes, _), _, mean = self.fitted(rows)
            return Working([columns[-1] / mean], mean if weights is None else weights * mean, codes)


def log_exposure(rows: Rows) -> Any:
    offset, exposure = rows.values.offset, rows.values.exposure
    return (0 if offset is None else offset) + (0 if exposure is None else np.log(exposure))


def maximise(source: Source, link: Link, nesting: Nesting, kept: Mask) -> tuple[Link, Cells]:
    """Newton's method for the slopes that are `kept` and one intercept for each unit."""
    passes = partial(cell_means, source, count=len(nesting.unit))
    cells, length = passes(link.newton), 1.0
    for _ in range(MOST_STEPS):
        units = nesting.pooled(cells)
        step = inverse(units, kept) @ units.within[:-1, -1]
        shift = units.means[:, -1] - units.means[:, :-1] @ step
        gain = step @ units.within[:-1, -1] + units.weight @ units.means[:, -1] ** 2
        if gain <= 1e-16 * units.weight.sum():
            return link, cells
        # One unit's wild step could hide in the likelihood of all, so each is held back.
        shift -= units.means[:, -1] - units.means[:, -1].clip(-3, 3)
        trial = link._replace(
            slopes=link.slopes + length * step,
            intercepts=link.intercepts + length * shift[nesting.unit],
        )
        found = passes(trial.newton)
        if found.log_likelihood >= cells.log_likelihood - 1e-9 * abs(cells.log_likelihood):
            link, cells, length = trial, found, 1.0
        else:
            length /= 2
    raise ValueError(
        "The regression did not converge. Some covariates may predict the outcome perfectly "
        "within units: leave them out, or merge rare levels."
    )
