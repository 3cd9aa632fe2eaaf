"""The passes of the linear fit, in the symbols of docs/methods/linear.md."""

from typing import Any

import numpy as np
from scipy import special

from ebci._fallback.prepared import Chunk, Prepared
from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Counts, Floats


@np.errstate(all="ignore")
def scan(model: Prepared, logs: bool, cuts: Any, rows: Rows) -> tuple[Floats, Floats, Counts]:
    p, row = model.parameters, Chunk(model.parameters, rows)
    noise = row.variance() if p.tstat or p.prior_df is not None else row.se
    terms = (
        [1, np.log(np.maximum(noise, 1e-308))] if logs else _published(1, noise, row.response)[:9]
    )
    d, height, x = row.df, np.nan * noise, np.log(row.df + 1)
    if cuts is not None:
        origin, reach, cut, slope = cuts[row.group].T
        e = 2 * np.log(row.se) - special.digamma(d / 2) + np.log(d / 2) - origin
        used = (row.se > 0) & (d < np.inf) & (e + 1 + reach / d >= cut + slope * x)
        height[used] = (e + 1 + reach / d)[used]
        parts = x, e, x * x, x * e, e * e, special.polygamma(1, d / 2)
        weighted = [w * part for w in (d**4 / (d**4 + 50), 1) for part in (1, w, *parts)]
        terms += [np.where(used, part, 0) for part in (d, *weighted)]
    table = np.column_stack(
        [row.x, row.response, noise, row.weights, d + 0 * d, height, height + x]
    )
    ends = np.full((len(p.fitted), table.shape[1], 2), np.inf)
    np.fmin.at(ends, row.group, np.stack([table, -table], axis=2))
    return ends, row.by_group(*terms), np.bincount(row.status, minlength=len(Status) + 1)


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
def eliminate(products: Floats, floor: Floats) -> tuple[Floats, Floats, Floats]:
    k, rest = floor.shape[1], products.copy()
    transform = np.tile(np.eye(k + 1), (len(floor), 1, 1))
    for j in range(k):
        factors = np.where(rest[:, j, j] > floor[:, j], 1 / rest[:, j, j], 0)[:, None, None]
        factors = factors * rest[:, j + 1 :, j, None]
        transform[:, j + 1 :] -= factors * transform[:, None, j]
        rest[:, j + 1 :, j + 1 :] -= factors * rest[:, None, j + 1 : k, j]
    pivots = rest.diagonal(0, 1, 2)
    return transform, np.where(pivots > floor, 1 / pivots, 0), pivots


def _published(w: Any, s: Floats, r: Floats) -> list[Any]:
    w2, w3, w4 = r**2 - s**2, r**3 - 3 * s**2 * r, r**4 - 6 * s**2 * r**2 + 3 * s**4
    by_weight = s**4, s**8, w2, w4, w2**2, w4**2, w2 * w4, 1
    return [w * part for part in (1, r, w2, w4, s**2, s**4, w3, *(w * x for x in by_weight))]


@np.errstate(all="ignore")
def published_sums(model: Prepared, variances: bool, rows: Rows) -> Floats:
    row = Chunk(model.parameters, rows)
    terms = _published(_user_weights(row), row.s, row.design(row.response)[:, -1])
    return row.by_group(*terms[: 9 + 6 * variances])


@np.errstate(all="ignore")
def points(model: Prepared, rows: Rows) -> list[Floats]:
    p, row = model.parameters, Chunk(model.parameters, rows)
    v, design = row.variance(), row.design(row.response)
    a = np.ones_like(v)
    if p.precision is not None:
        a = np.maximum(1 - row.leverage(design) / (row.power(p.spread, v) + v), 0)
    d0 = 0 * v if p.prior_df is None else p.prior_df[row.group]
    r, tail = design[:, -1] / a**0.5, (d0 > 0) * 2 / np.maximum(d0 + row.df - 3, 2)
    return [np.column_stack([v, np.where(a > 1e-9, r, 0), a, tail, row.group])]


@np.errstate(all="ignore")
def band_sums(model: Prepared, origins: Counts, bands: int, rows: Rows) -> Floats:
    v, r, a, tail, group = points(model, rows)[0].T.copy()
    x = 2 * (128 * np.frexp(v)[0] % 1) - 1
    weights = a[:, None] * np.column_stack([r[:, None] ** np.arange(5), tail])
    totals = np.zeros((bands, 6, 4))
    band = (v.view(np.int64) >> 46) - origins[group.astype(int)]
    np.add.at(totals, band, weights[..., None] * x[:, None, None] ** np.arange(4))
    return totals
