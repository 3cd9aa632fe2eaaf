"""A saved linear model's parameters. docs/methods/linear.md explains each field."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ebci._inputs import Layout
from ebci._linear import parameters as records
from ebci._linear.options import Options
from ebci._linear.parameters import Parameters
from ebci._linear.passes import columns

# The sections that hold a record, with the file's names for its fields in the record's order.
RECORDS: dict[str, tuple[type, str]] = {
    "options": (Options, "correction tstat given_mu2 given_kappa"),
    "estimates": (records.Estimates, "mu2 kappa gamma mu2_at_floor kappa_at_floor"),
    "prior_variance": (
        records.PriorVariance,
        "log_level exponent least_log_df_plus_1 greatest_log_df_plus_1",
    ),
    "optimal_margins": (records.OptimalMargins, "added_kurtosis baseline_variance_factor"),
    "spread": (
        records.Spread,
        "log_level exponent least_log_variance greatest_log_variance optimal_tilt optimal_pivot "
        "audit",
    ),
    "audit": (
        records.Audit,
        "middle_knot knot_spacing excess_variance margin missing_noise standard_error "
        "extra_kurtosis",
    ),
}
# The file's names for the fields of `Parameters`: in its baseline, and at its top level.
BASELINE = {
    "absorbed_levels": "levels",
    "column_centres": "centre",
    "column_factors": "stretch",
    "orthogonalising_matrix": "transform",
    "inverse_sums_of_squares": "precision",
    "variance_factor": "inflation",
}
TOP = {"unit_factor": "unit", "kurtosis_bound": "kappa", "estimates": "estimates"}
TOP |= {name: name for name in ("prior_df", "prior_variance", "spread", "optimal_margins")}


def _written(name: str, value: Any) -> Any:
    if name not in RECORDS or value is None:
        return value
    return {n: _written(n, each) for n, each in zip(RECORDS[name][1].split(), value, strict=True)}


def _read(name: str, section: Mapping[str, Any]) -> Any:
    if name not in RECORDS or section[name] is None:
        return section[name]
    kind, names = RECORDS[name]
    return kind(*(_read(each, section[name]) for each in names.split()))


def write(options: Options, p: Parameters) -> dict[str, Any]:
    return {
        "options": _written("options", options),
        "rows": {"usable": p.n, "by_status": np.array(p.statuses), "group_is_fitted": p.fitted},
        "baseline": {name: getattr(p, field) for name, field in BASELINE.items()},
    } | {name: _written(name, getattr(p, field)) for name, field in TOP.items()}


def read(layout: Layout, state: Mapping[str, Any]) -> tuple[Options, Parameters]:
    options, rows = _read("options", state).checked(layout), state["rows"]
    own = {field: state["baseline"][name] for name, field in BASELINE.items()}
    own |= {field: _read(name, state) for name, field in TOP.items()}
    levels, category = own["levels"], layout.design.absorbable
    if len(rows["usable"]) != layout.group_count or levels not in (1, category and category.levels):
        raise ValueError("the parameters do not match the columns")
    own.update(fitted=rows["group_is_fitted"], n=rows["usable"], statuses=[*rows["by_status"]])
    return options, Parameters(*columns(layout, levels), options.tstat, **own)


def from_format_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 had no audit and absorbed no category. Entries that are not ours pass through."""

    def fields(prefix: str, names: str) -> Any:
        values = [state.get(prefix + name) for name in names.split()]
        return None if values[0] is None else values

    own: dict[str, Any] = {name: state.get(f"scorer_{name}") for name in Parameters.__match_args__}
    law = fields("scorer_second_moment_", "level slope low high")
    own["spread"] = [*law, *(fields("scorer_caution_", "tilt pivot") or [None, None]), None]
    own["prior_variance"] = fields("scorer_prior_variance_", "level slope low high")
    own["optimal_margins"], own["levels"] = fields("scorer_caution_", "kappa baseline"), 1
    own["estimates"] = fields("", "mu2 kappa gamma mu2_floored kappa_floored")
    own["n"], own["statuses"] = state["n"], state["statuses"]
    return {**state, **write(fields("option_", "correction tstat mu2 kappa"), Parameters(**own))}
