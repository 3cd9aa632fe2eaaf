"""Per-row quantities of the linear model, straight from their definitions."""

from typing import Any

import numpy as np

from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Codes, Floats, Statuses


class Prepared:
    def __init__(self, parameters: Any, size: int) -> None:
        self.parameters = parameters


class Chunk:
    """A chunk's columns under some parameters. With `usable`, only the rows that a fit uses."""

    def __init__(self, parameters: Any, rows: Rows, usable: bool = True) -> None:
        defaults = {"y": np.nan, "se": np.nan, "df": np.inf, "weights": 1, "offset": 0}
        given = rows.values.present()
        columns = [given.get(role, np.full(rows.size, x)) for role, x in defaults.items()]
        table = np.array([*columns, *rows.covariates()], float)
        self.parameters = parameters
        self.status = _classify(parameters, rows, table)
        keep = (self.status == Status.OK) & (table[3] > 0) if usable else slice(None)
        self.y, self.se, self.df, self.weights, self.offset = table[:5, keep]
        self.x: Floats = table[5:, keep].T
        self.group: Codes = np.maximum(rows.group_codes(), 0)[keep]
        self.response: Floats = (self.y - self.offset) / (self.se if parameters.tstat else 1)
        self.unit: Floats = parameters.unit[self.group]
        self.s: Floats = self.unit if parameters.tstat else np.minimum(self.se * self.unit, 1e70)

    def by_group(self, *terms: Any) -> Floats:
        totals = np.zeros((len(self.parameters.fitted), len(terms)))
        np.add.at(totals, self.group, np.stack(np.broadcast_arrays(self.s, *terms), axis=1)[:, 1:])
        return totals

    def power(self, law: Any, x: Floats) -> Floats:
        level, slope, low, high = (part[self.group] for part in law[:4])
        return np.asarray(np.exp(level + slope * np.clip(np.log(x), low, high)))

    def variance(self) -> Floats:
        v = self.s**2
        if self.parameters.prior_df is not None:
            d0 = self.parameters.prior_df[self.group]
            prior = self.power(self.parameters.prior_variance, self.df + 1)
            v = np.where(self.df < np.inf, (d0 * prior + self.df * v) / (d0 + self.df), v)
        return np.maximum(v, 1e-140)

    def design(self, response: Floats) -> Floats:
        """The orthogonal columns, then the residual."""
        p, g = self.parameters, self.group
        z = (np.column_stack([self.x, response]) - p.centre[g]) * p.stretch[g]
        z = np.column_stack([np.ones((len(z), int(p.intercept))), z])
        if p.transform is None:
            return z
        # Row by row of the transform, so that an infinite y cannot spoil the columns before it.
        rows = [(p.transform[g, j, : j + 1] * z[:, : j + 1]).sum(1) for j in range(z.shape[1])]
        return np.stack(rows, axis=1)

    def leverage(self, design: Floats) -> Floats:
        return np.asarray((design[:, :-1] ** 2 * self.parameters.precision[self.group]).sum(1))


def _classify(parameters: Any, rows: Rows, table: Floats) -> Statuses:
    y, se, df, weights = table[:4]
    group = rows.group_codes()
    unseen = ~parameters.fitted[group] | (False if rows.unseen is None else rows.unseen)
    unpooled = False if parameters.prior_df is None else parameters.prior_df[group] == 0
    impossible = (se < 0) | (df <= 0) | (weights < 0) | (np.isinf(weights) & (se > 0))
    cases = [
        (np.isnan(table).any(0) | (group < 0), Status.MISSING),
        (impossible | np.isinf(y) | np.isinf(table[4:]).any(0), Status.INVALID),
        ((se == 0) & np.isinf(df) & (y == 0), Status.INVALID),
        ((se == 0) & np.isinf(df), Status.EXACT),
        (unseen, Status.UNSHRUNK),
        ((se == 0) & unpooled, Status.EXACT),
        (np.isinf(se), Status.NO_INFORMATION),
    ]
    return np.select([c for c, _ in cases], [int(s) for _, s in cases]).astype(np.uint8)
