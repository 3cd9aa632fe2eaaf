"""One row for each unit, from passes over a source of observations."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._base.rules import Rule, first_invalid
from ebci._inputs import Layout
from ebci._inputs.coding import code
from ebci._units.effects import unit_means, unit_ratios
from ebci._units.passes import Columns, Panel, blocks
from ebci._units.slopes import Link, identified, log_exposure
from ebci._utils.options import check_choice
from ebci._utils.rows import Rows
from ebci._utils.types import Column, Floats, Mask

MOST_COVARIATES = 2000
LARGEST = np.float64(1e150)
FINITE = "finite", -np.finfo(float).max, np.finfo(float).max
NOT_NEGATIVE = "finite and not negative", 0, LARGEST
OUTCOMES = {"normal": FINITE, "binomial": ("from 0 to 1", 0, 1), "poisson": NOT_NEGATIVE}
POSITIVE = "finite and positive", 5e-324, LARGEST
RANGES = OUTCOMES | {"weights": NOT_NEGATIVE, "offset": FINITE, "exposure": POSITIVE}


class Estimates(NamedTuple):
    """The table of units, and the regression behind it."""

    labels: dict[str, Column]
    columns: dict[str, Column]
    coefficients: dict[str, float]
    coefficient_errors: dict[str, float]
    left_out: int = 0
    cov: Floats | None = None


def _outside(role: str, ends: list[float], rows: Rows) -> Mask:
    column = getattr(rows.values, role)
    return np.asarray((column < np.float64(ends[0])) | (column > np.float64(ends[1])))


def read_observations(family: str, rows: Rows) -> Columns:
    y = rows.values.y
    with np.errstate(all="ignore"):
        if family != "normal":
            _, low, high = OUTCOMES[family]
            y = np.where((y >= low) & (y <= high) & np.isfinite(log_exposure(rows)), y, np.nan)
            y = y.astype(np.float64, copy=False)
        elif rows.values.offset is not None:
            y = np.subtract(y, rows.values.offset, dtype=np.float64)
    return Columns([*rows.covariates(), y], rows.values.weights, rows.size)


def _refuse_invalid(family: str, layout: Layout, rows: Rows) -> list[ValueError]:
    ranges = {role: RANGES[family if role == "y" else role] for role in layout.roles}
    rules = [Rule(r, text, partial(_outside, r, ends)) for r, (text, *ends) in ranges.items()]
    for chunk in blocks(rows):
        masks = (*(rule.broken(chunk) for rule in rules), *map(np.isinf, chunk.covariates()))
        if any(map(np.any, masks)) and (error := first_invalid(chunk, rules, layout)):
            return [error]
    return []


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
    if len(names) > MOST_COVARIATES:
        raise ValueError(
            f"There are {len(names):,} covariates, and the limit is {MOST_COVARIATES:,}. Leave "
            "identifiers out of the formula, or merge their levels."
        )
    cluster = labels.popitem()[1] if clustered else None
    panel, read = _panel(source, labels, cluster), partial(read_observations, family)
    with np.errstate(all="ignore"):
        cells, rows = panel.means(read)
        left_out = int(rows - cells.n.sum())
        if left_out and not flag:
            for error in source.total(partial(_refuse_invalid, family, layout)):
                raise error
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
            columns, slopes, kept, cov = unit_means(panel, read, cells, kept)
        else:
            link = Link(read, family == "binomial", np.zeros(len(names)), np.zeros(len(cells.n)))
            columns, slopes, kept, cov = unit_ratios(panel, link, cells, layout)
    for column in columns.values():
        column[units.n == 0] = np.nan
    coefficients, errors = np.where(kept, [slopes, abs(cov.diagonal()) ** 0.5], np.nan).tolist()
    return Estimates(
        {name: column[panel.starts] for name, column in labels.items()},
        columns | {"n": units.n.astype(np.int64)},
        dict(zip(names, coefficients, strict=True)),
        dict(zip(names, errors, strict=True)),
        left_out,
    )
