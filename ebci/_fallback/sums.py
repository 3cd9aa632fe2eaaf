"""The passes of the linear fit, in the symbols of docs/methods/linear.md."""

import numpy as np
from scipy import special

from ebci._fallback.prepared import Chunk, Prepared
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Codes, Counts, Floats


@np.errstate(all="ignore")
def scan(model: Prepared, logs: bool, rows: Rows) -> tuple[Floats, Floats, tuple[int, ...]]:
    p = model.parameters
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
def error_sums(model: Prepared, lines: Floats, rows: Rows) -> tuple[Floats, Floats]:
    row = Chunk(model.parameters, rows)
    d, (origin, reach, cut, slope) = row.df, lines[row.group].T
    e = 2 * np.log(row.se) - special.digamma(d / 2) + np.log(d / 2) - origin
    x, w, height = np.log(d + 1), d**4 / (d**4 + 50), e + 1 + reach / d
    used = (row.se > 0) & (d < np.inf) & (height >= cut + slope * x)
    ends = np.full((len(lines), 2), np.inf)
    np.minimum.at(ends, row.group[used], np.column_stack([height, height + x])[used])
    terms = x, e, x * x, x * e, e * e, special.polygamma(1, d / 2)
    weighted = [weight * part for weight in (w, 1) for part in (1, weight, *terms)]
    return ends, row.by_group(*(np.where(used, part, 0) for part in (d, *weighted)))


def _user_weights(row: Chunk) -> Floats:
    unit = row.parameters.weight_unit
    return np.ones_like(row.s) if unit is None else row.weights * unit[row.group]


@np.errstate(all="ignore")
def cross_products(model: Prepared, rows: Rows) -> Floats:
    row = Chunk(model.parameters, rows)
    law, v = model.parameters.spread, row.variance()
    u = _user_weights(row) if law is None else 1 / (row.power(law, v) + v)
    z = row.design(row.response).T
    return np.stack([row.by_group(*(u * left * z[:-1])) for left in z], axis=1)


@np.errstate(all="ignore")
def published_sums(model: Prepared, variances: bool, rows: Rows) -> Floats:
    row = Chunk(model.parameters, rows)
    w, s, r = _user_weights(row), row.s, row.design(row.response)[:, -1]
    w2, w4 = w * (r**2 - s**2), w * (r**4 - 6 * s**2 * r**2 + 3 * s**4)
    parts = [w, w2, w4, w * s**2, (w * s**2) ** 2, w * s**4, (w * s**4) ** 2]
    return row.by_group(
        *parts, *([w**2, w * w2, w * w4, w2**2, w2 * w4, w4**2] if variances else [])
    )


@np.errstate(all="ignore")
def points(model: Prepared, rows: Rows) -> tuple[Floats, Codes]:
    p, row = model.parameters, Chunk(model.parameters, rows)
    v, design = row.variance(), row.design(row.response)
    a = np.ones_like(v)
    if p.precision is not None:
        a = np.maximum(1 - row.leverage(design) / (row.power(p.spread, v) + v), 0)
    d0 = 0 * v if p.prior_df is None else p.prior_df[row.group]
    r, tail = design[:, -1] / a**0.5, (d0 > 0) * 2 / np.maximum(d0 + row.df - 3, 2)
    return np.column_stack([v, np.where(a > 1e-9, r, 0), a, tail]), row.group


@np.errstate(all="ignore")
def band_sums(model: Prepared, origins: Counts, bands: int, rows: Rows) -> Floats:
    values, group = points(model, rows)
    v, r, a, tail = values.T
    x = 2 * (128 * np.frexp(v)[0] % 1) - 1
    weights = a[:, None] * np.column_stack([r[:, None] ** np.arange(5), tail])
    totals = np.zeros((bands, 6, 4))
    band = (v.view(np.int64) >> 46) - origins[group]
    np.add.at(totals, band, weights[..., None] * x[:, None, None] ** np.arange(4))
    return totals
