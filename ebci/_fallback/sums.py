"""The passes of the linear fit, in the symbols of docs/methods/linear.md."""

import numpy as np
from scipy import special

from ebci._fallback.terms import Chunk, Terms
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Codes, Counts, Floats


@np.errstate(all="ignore")
def survey(terms: Terms, logs: bool, rows: Rows) -> tuple[Floats, Floats, tuple[int, ...]]:
    p = terms.parameters
    row = Chunk(p, rows)
    noise = row.s if p.tstat else row.se if p.prior_df is None else row.variance()
    finite_df = np.where(row.df < np.inf, row.df, np.nan)
    table = np.column_stack([row.x, row.response, noise, finite_df, row.weights])
    ends = np.full((len(p.fitted), table.shape[1], 2), np.inf)
    np.fmin.at(ends, row.group, np.stack([table, -table], axis=2))
    statuses = np.bincount(row.status, minlength=len(Status))
    totals = row.by_group(1, logs * np.log(np.maximum(noise, 1e-308)), (not logs) * row.response)
    return ends, totals, tuple(statuses.tolist())


@np.errstate(all="ignore")
def error_sums(terms: Terms, origins: Floats, rows: Rows) -> Floats:
    row = Chunk(terms.parameters, rows)
    d = row.df
    e = 2 * np.log(row.se) - special.digamma(d / 2) + np.log(d / 2) - origins[row.group, 0]
    x = np.log(d + 1) - origins[row.group, 1]
    parts = 1, x, e, x * x, x * e, e * e, special.polygamma(1, d / 2), d
    return row.by_group(*(np.where((row.se > 0) & (d < np.inf), part, 0) for part in parts))


def _user_weights(row: Chunk) -> Floats:
    unit = row.parameters.weight_unit
    return np.ones_like(row.s) if unit is None else row.weights * unit[row.group]


def _regression(row: Chunk) -> tuple[Floats, Floats, Floats, Floats]:
    """v, t, a and r."""
    v = row.variance()
    t = row.power(row.parameters.second_moment, v)
    design = row.design(row.response)
    return v, t, 1 - row.leverage(design) / (t + v), design[:, -1]


@np.errstate(all="ignore")
def cross_products(terms: Terms, rows: Rows) -> Floats:
    row = Chunk(terms.parameters, rows)
    law, v = terms.parameters.second_moment, row.variance()
    u = _user_weights(row) if law is None else 1 / (row.power(law, v) + v)
    z = row.design(row.response).T
    return np.stack([row.by_group(*(u * left * z[:-1])) for left in z], axis=1)


@np.errstate(all="ignore")
def published_sums(terms: Terms, variances: bool, rows: Rows) -> Floats:
    row = Chunk(terms.parameters, rows)
    w, s, r = _user_weights(row), row.s, row.design(row.response)[:, -1]
    w2, w4 = w * (r**2 - s**2), w * (r**4 - 6 * s**2 * r**2 + 3 * s**4)
    parts = [w, w2, w4, w * s**2, (w * s**2) ** 2, w * s**4, (w * s**4) ** 2]
    return row.by_group(
        *parts, *([w**2, w * w2, w * w4, w2**2, w2 * w4, w4**2] if variances else [])
    )


@np.errstate(all="ignore")
def finite_sums(terms: Terms, rows: Rows) -> Floats:
    row = Chunk(terms.parameters, rows)
    v, t, a, r = _regression(row)
    o, oR, oN, oE = (part / (t + v) for part in (t, r**2, v, row.s**2))
    second, fourth = oR - a * oE, oR**2 - 6 * a * oE * oR + 3 * (a * oE) ** 2
    signal = o, o**2, o * a, (o * a) ** 2
    return row.by_group(second, fourth, *signal, oN, oN**2, oN**4, a * oN**2, o * a * oN)


@np.errstate(all="ignore")
def pilot_points(terms: Terms, rows: Rows) -> tuple[Floats, Floats, Floats, Codes]:
    row = Chunk(terms.parameters, rows)
    v, _, a, r = _regression(row)
    return v, a * row.frequency, r**2 * row.frequency, row.group


@np.errstate(all="ignore")
def band_sums(
    terms: Terms, origins: Counts, bands: int, residual_powers: bool, rows: Rows
) -> Floats:
    row = Chunk(terms.parameters, rows)
    v, _, a, r = _regression(row)
    weights = np.array([r**power for power in range(5)] if residual_powers else [a, r**2])
    x = 2 * (32 * np.frexp(v)[0] % 1) - 1
    parts = (weights * row.frequency).T[:, :, None] * x[:, None, None] ** np.arange(8)
    totals = np.zeros((bands, len(weights), 8))
    np.add.at(totals, (v.view(np.int64) >> 48) - origins[row.group], parts)
    return totals
