"""A saved linear model's parameters. docs/methods/linear.md explains each field."""

from collections.abc import Mapping
from typing import Any

from ebci._inputs import Layout
from ebci._linear.options import Options
from ebci._linear.parameters import (
    Audit,
    Estimates,
    Fit,
    OptimalMargins,
    Parameters,
    PriorVariance,
    Spread,
)
from ebci._linear.passes import columns

# The file's names for the fields of each record, in the record's order.
NAMES: dict[type, tuple[str, ...]] = {
    Options: ("correction", "tstat", "given_mu2", "given_kappa"),
    Estimates: ("mu2", "kappa", "gamma", "mu2_at_floor", "kappa_at_floor"),
    PriorVariance: ("log_level", "exponent", "least_log_df_plus_1", "greatest_log_df_plus_1"),
    OptimalMargins: ("added_kurtosis", "baseline_variance_factor"),
    Spread: (
        "log_level",
        "exponent",
        "least_log_variance",
        "greatest_log_variance",
        "optimal_tilt",
        "optimal_pivot",
        "audit",
    ),
    Audit: (
        "middle_knot",
        "knot_spacing",
        "excess_variance",
        "margin",
        "missing_noise",
        "standard_error",
        "extra_kurtosis",
    ),
}
BASELINE = (
    "column_centres",
    "column_factors",
    "orthogonalising_matrix",
    "inverse_sums_of_squares",
    "variance_factor",
)


def _section(record: Any) -> Any:
    names = NAMES.get(type(record))
    return record if names is None else dict(zip(names, map(_section, record), strict=True))


def _record(kind: type, section: Mapping[str, Any] | None) -> Any:
    return None if section is None else kind(*(section[name] for name in NAMES[kind]))


def write(options: Options, fit: Fit) -> dict[str, Any]:
    p = fit.parameters
    baseline = p.centre, p.stretch, p.transform, p.precision, p.inflation
    return {
        "options": _section(options),
        "rows": {"usable": fit.n, "by_status": fit.statuses, "group_is_fitted": p.fitted},
        "estimates": _section(fit.estimates),
        "unit_factor": p.unit,
        "baseline": {"absorbed_levels": p.levels, **dict(zip(BASELINE, baseline, strict=True))},
        "prior_df": p.prior_df,
        "prior_variance": _section(p.prior_variance),
        "spread": _section(p.spread),
        "kurtosis_bound": p.kappa,
        "optimal_margins": _section(p.optimal_margins),
    }


def read(layout: Layout, state: Mapping[str, Any]) -> tuple[Options, Fit]:
    options = _record(Options, state["options"]).checked(layout)
    rows, spread = state["rows"], _record(Spread, state["spread"])
    levels, category = state["baseline"]["absorbed_levels"], layout.design.absorbable
    if len(rows["usable"]) != layout.group_count or levels not in (1, category and category.levels):
        raise ValueError("the parameters do not match the columns")
    centre, stretch, transform, precision, inflation = (state["baseline"][n] for n in BASELINE)
    parameters = Parameters(
        *columns(layout, levels),
        options.tstat,
        levels,
        rows["group_is_fitted"],
        state["unit_factor"],
        centre,
        stretch,
        transform,
        precision,
        inflation,
        prior_df=state["prior_df"],
        prior_variance=_record(PriorVariance, state["prior_variance"]),
        spread=spread._replace(audit=_record(Audit, spread.audit)),
        kappa=state["kurtosis_bound"],
        optimal_margins=_record(OptimalMargins, state["optimal_margins"]),
    )
    estimates = _record(Estimates, state["estimates"])
    return options, Fit(parameters, estimates, rows["usable"], rows["by_status"])


def from_format_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 had no audit and absorbed no category. Entries that are not ours pass through."""

    def fields(prefix: str, names: str) -> list[Any]:
        return [state.get(prefix + name) for name in names.split()]

    tilt, pivot, margin, factor = fields("scorer_caution_", "tilt pivot kappa baseline")
    prior = fields("scorer_prior_variance_", "level slope low high")
    law = fields("scorer_second_moment_", "level slope low high")
    same: dict[str, Any] = {name: state.get(f"scorer_{name}") for name in Parameters._fields}
    parameters = Parameters(**same)._replace(
        levels=1,
        prior_variance=None if prior[0] is None else PriorVariance(*prior),
        spread=Spread(*law)._replace(tilt=tilt, pivot=pivot),
        optimal_margins=None if margin is None else OptimalMargins(margin, factor),
    )
    estimates = Estimates(*fields("", "mu2 kappa gamma mu2_floored kappa_floored"))
    options = Options(*fields("option_", "correction tstat mu2 kappa"))
    return {**state, **write(options, Fit(parameters, estimates, state["n"], state["statuses"]))}
