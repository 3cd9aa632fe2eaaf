"""The fitted priors as a saved model holds them: three tables, each a dictionary of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ebci.adaptive._cells import Cells
from ebci.adaptive._fit import Fit, Group
from ebci.adaptive._mixture import Mixture

_PRIORS = (
    "group", "components", "cells", "margin",
    "baseline_shift", "error_power", "least_error", "greatest_error", "margin_error_cap",
)  # fmt: skip
_COMPONENTS = ("centre", "width", "weight")
_CELLS = (
    "rows", "z", "error", "z_of_zero", "baseline", "relative_baseline_variance", "inverse_df",
    "error_level",
)  # fmt: skip


def write(fit: Fit) -> dict[str, Any]:
    def table(names: tuple[str, ...], parts: list[Any]) -> dict[str, Any]:
        return dict(zip(names, np.hstack([np.empty((len(names), 0)), *parts]), strict=True))

    groups = fit.groups.values()
    priors = [
        np.c_[
            [code, m.lines.shape[1], len(cells.z), margin, m.shift, m.power, m.low, m.high, m.cap]
        ]
        for code, (m, cells, margin) in fit.groups.items()
    ]
    return {
        "rare_counts": fit.rare,
        "overstated_errors": fit.overstated,
        "priors": table(_PRIORS, priors),
        "components": table(_COMPONENTS, [group.mixture.lines for group in groups]),
        "cells": table(_CELLS, [group.cells for group in groups]),
    }


def read(state: Mapping[str, Any], likelihood: int, count: int) -> Fit:
    def table(name: str, names: tuple[str, ...]) -> Any:
        return np.array([state[name][column] for column in names], np.float64)

    def parts(name: str, names: tuple[str, ...], least: int) -> list[Any]:
        sizes, whole = state["priors"][name].astype(np.int64), table(name, names)
        if np.any(sizes < least) or sizes.sum() != whole.shape[1]:
            raise ValueError(f"the {name} do not match the priors")
        return [part.copy() for part in np.split(whole, sizes.cumsum(), axis=1)[:-1]]

    fit = Fit({}, state["rare_counts"], state["overstated_errors"])
    tables = (
        table("priors", _PRIORS).T,
        parts("components", _COMPONENTS, 3),
        parts("cells", _CELLS, 1),
    )
    for (code, _, _, margin, *numbers), lines, cells in zip(*tables, strict=True):
        mixture = Mixture(likelihood, *numbers, lines)
        fit.groups[int(code)] = Group(mixture, Cells(*cells), margin)
    if not set(fit.groups) <= set(range(count)) or {len(fit.rare), len(fit.overstated)} != {count}:
        raise ValueError("the priors do not match the groups")
    return fit
