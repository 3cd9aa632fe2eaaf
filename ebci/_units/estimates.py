"""One row for each unit, from passes over a source of observations."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.cells import Cells
from ebci._base.passes import Source
from ebci._base.rules import refuse_invalid
from ebci._inputs import Layout
from ebci._inputs.coding import code
from ebci._units.noise import Noise, between_observations, by_unit, slopes_variance
from ebci._units.observations import OUTCOMES, Panel, Read, read_observations, rules
from ebci._units.slopes import Link, identified, maximise, without_bias
from ebci._utils.options import check_choice
from ebci._utils.types import Column, Floats, Mask

MUCH_SHARED = 0.02
"""From this mean share of the units' variance on, the slopes' error does not pass for noise."""

_Effects = tuple[dict[str, Column], Floats, Mask, Floats, Any]
"""The table's columns; the slopes, which were kept and their covariance; `Estimates.shared`."""


class Estimates(NamedTuple):
    """The table of units, and the regression behind it."""

    labels: dict[str, Column]
    columns: dict[str, Column]
    coefficients: dict[str, float]
    coefficient_errors: dict[str, float]
    left_out: int = 0
    cov: Floats | None = None
    shared: Floats | None = None
    """If the slopes' error matters: a line for each of its main directions, with what one standard
    error there adds to each unit, over the unit's own standard error."""


def _panel(source: Source, labels: dict[str, Column], cluster: Column | None) -> Panel:
    """Cells are sorted by their labels, so a unit starts wherever one of its labels changes."""
    first = np.append(True, np.any([each[1:] != each[:-1] for each in labels.values()], axis=0))
    codes = None if cluster is None else code([cluster], ["cluster"]).codes
    return Panel(source, np.cumsum(first) - 1, np.flatnonzero(first), codes)


def _as_written(layout: Layout) -> list[str]:
    """The covariates' names, with the backticks that a formula needs."""
    odd = "|".join(re.escape(name) for name in layout.design.columns if not name.isidentifier())
    pattern = rf"(?<![^:])({odd})(?![^:\[])"
    return [re.sub(pattern, r"`\1`", name) for name in layout.covariate_names]


def label_columns(unit: Any, cluster: Any) -> list[Any]:
    """The `by` with which observations are bound."""
    columns = [*unit] if isinstance(unit, list | tuple) else [unit]
    if unit is None or not columns:
        raise TypeError("unit is required: the column that says which unit a row belongs to")
    if isinstance(cluster, str) and any(cluster == c for c in columns if isinstance(c, str)):
        raise ValueError("unit and cluster must be different columns: a cluster is part of a unit")
    return columns if cluster is None else [*columns, cluster]


def estimate_units(
    source: Source, layout: Layout, family: str, clustered: bool, flag: bool
) -> Estimates:
    """The layout has the roles y, weights and exposure, and the groups of `label_columns`."""
    if check_choice("family", family, [*OUTCOMES]) != "poisson" and "exposure" in layout.roles:
        raise ValueError("exposure belongs to counts: pass family='poisson', or leave it out.")
    labels, names = layout.group_columns(), layout.covariate_names
    cluster = labels.popitem()[1] if clustered else None
    panel, read = _panel(source, labels, cluster), partial(read_observations, family)
    with np.errstate(all="ignore"):
        cells, rows = panel.means(read)
        left_out = int(rows - cells.n.sum())
        if left_out and not flag:
            refuse_invalid(source, rules(family), layout)
        units = panel.pooled(cells)
        if not np.isfinite(units.within).all():
            raise ValueError("The squares of the outcome or a covariate overflow. Rescale it.")
        spare = units.n.sum() - np.count_nonzero(units.n)
        kept = identified(units, _as_written(layout)) if spare else np.zeros(len(names), bool)
        if spare <= kept.sum():
            raise ValueError(
                f"too few observations: {units.n.sum():,.0f} usable out of {rows:,.0f}, in "
                f"{np.count_nonzero(units.n):,} units with {len(names):,} covariates, leave none "
                "to measure the noise. If each row is already a unit, use its intervals directly."
            )
        if family == "normal":
            effects = _unit_means(panel, read, cells, kept)
        else:
            effects = _unit_ratios(panel, family == "binomial", cells, layout)
    columns, slopes, kept, cov, shared = effects
    for column in columns.values():
        column[units.n == 0] = np.nan
    coefficients, errors = np.where(kept, [slopes, abs(cov.diagonal()) ** 0.5], np.nan).tolist()
    return Estimates(
        {name: column[panel.starts] for name, column in labels.items()},
        columns | {"n": units.n.astype(np.int64)},
        dict(zip(names, coefficients, strict=True)),
        dict(zip(names, errors, strict=True)),
        left_out,
        shared=shared,
    )


def _unit_means(panel: Panel, read: Read, cells: Cells, kept: Mask) -> _Effects:
    units = panel.pooled(cells)
    slopes, _, bread, _ = units.solve(kept)
    residual = np.append(-slopes, 1)
    means = cells.means @ residual
    sums = panel.squares(read, residual, means)
    noise = between_observations(cells, sums, float(np.sum(bread * cells.within[:-1, :-1])))
    noise, cov, shift, shift_variance = by_unit(noise, cells, means, cells, panel, bread)
    variance, apart = slopes_variance(units, cov)
    total, df = noise.variance() + shift_variance + variance, noise.df
    columns = {"estimate": apart @ residual - shift, "se": np.sqrt(total)}
    columns["df"] = np.where(df > 0, df, np.inf)
    return columns, slopes, kept, cov, _shared(apart, cov, variance, total)


def _unit_ratios(panel: Panel, logistic: bool, cells: Cells, layout: Layout) -> _Effects:
    count, units = len(cells.n), panel.pooled(cells)
    link = Link(logistic, np.zeros(len(layout.covariate_names)), np.zeros(count))
    observed = units.weight * units.means[:, -1]
    if not 0 < observed.sum() < (units.weight.sum() if logistic else np.inf):
        raise ValueError(f"{layout.label('y')} is always the same, so the units cannot differ.")
    at_zero = panel.add(panel.means(link.ratios)[0].weight) / units.weight
    own, start = (np.log(m / (1 - m * logistic)) for m in (units.means[:, -1], at_zero))
    # A unit with no events, or nothing else, gets an infinite intercept and so drops out.
    link = link._replace(intercepts=(own - start)[panel.unit])
    informative = panel.pooled(panel.means(link.newton)[0])
    kept = identified(informative, layout.covariate_names, "the units whose outcomes vary")
    link, design = maximise(panel, link, kept)
    if logistic and "weights" not in layout.roles:
        link, design = without_bias(panel, link, design)
    bread = panel.pooled(design).solve(kept).inverse

    # The average unit has the one intercept under which as many events are expected as occurred.
    finite = link.intercepts[np.isfinite(link.intercepts)]
    link = link._replace(intercepts=np.full(count, np.median(finite) if finite.size else 0.0))
    as_one = Panel(panel.source, np.zeros(count, np.int64), np.zeros(1, np.int64))
    link, average = maximise(as_one, link, np.zeros_like(kept))
    ratios = panel.means(link.ratios)[0]
    means, weighted = ratios.means[:, 0], "weights" in layout.roles
    # A binary outcome's variance follows from its mean, and a count's is at least its mean.
    least = np.where(ratios.n > 0, average.weight / ratios.weight**2, 0)
    noise = Noise(least, least, least, ratios.n)
    if weighted or not logistic:
        sums = panel.squares(link.ratios, np.ones(1), means)
        noise = between_observations(ratios, sums, kept.sum())
        if not (weighted and noise.predicted.any()):
            noise = noise._replace(predicted=np.maximum(noise.predicted, least))
    noise, cov, shift, shift_variance = by_unit(noise, ratios, means, average, panel, bread)
    expected, average = panel.add(ratios.weight), panel.pooled(average)
    of_slopes, apart = slopes_variance(average, cov)
    variance = (noise.predicted + shift_variance) * expected**2 + of_slopes * average.weight**2
    expected = expected * np.maximum(1 + shift, 0.01)
    whole = np.rint(observed)
    observed = np.where(abs(observed - whole) <= 1e-12 * whole, whole, observed)
    columns = {"observed": observed, "expected": expected, "dispersion": variance / expected}
    shared = _shared(apart, cov, of_slopes, variance / average.weight**2)
    return columns, link.slopes, kept, cov, shared


def _shared(apart: Floats, cov: Floats, variance: Floats, total: Floats) -> Floats | None:
    """`Estimates.shared`, from each unit's `slopes_variance` and its total variance."""
    if not np.mean(variance / total, where=total > 0) > MUCH_SHARED:
        return None
    sizes, directions = np.linalg.eigh(cov)
    loads = apart[:, :-1] @ (directions * np.sqrt(np.maximum(sizes, 0)))
    loads = np.where(total[:, None] > 0, loads / np.sqrt(total)[:, None], 0)
    return np.asarray((loads @ np.linalg.eigh(loads.T @ loads)[1][:, -5:]).T)
