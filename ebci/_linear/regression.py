"""Weighted least squares from sums of products, for every group at once.

Such sums square the condition number. So when columns are nearly dependent, the pass is repeated
on the columns as orthogonalised so far, which restores the accuracy of a QR factorisation.
"""

from functools import partial

import numpy as np

from ebci._backend import sums, terms
from ebci._linear.parameters import Parameters
from ebci._passes import Source
from ebci._types import Floats

# Shares of a column's sum of squares that remain once the columns before it are taken out.
COLLINEAR = 1e-12
MEASURABLE = 1e-7
ACCURATE = 1e-3
MOST_PASSES = 6


def regress(source: Source, parameters: Parameters, size: int) -> Parameters:
    """Set `transform` and `precision`. If they are set already, keep the same columns."""
    groups, k = len(parameters.fitted), parameters.covariates + parameters.intercept
    if parameters.transform is None:
        transform = np.zeros((groups, k + 1, k + 1))
        transform.reshape(groups, -1)[:, :: k + 2] = 1
    else:
        transform = parameters.transform
    floor = None if parameters.precision is None else np.where(parameters.precision, 0, np.inf)
    for _ in range(MOST_PASSES):
        products = np.zeros((groups, 1, 0))
        if k:
            products = source.total(partial(sums.cross_products, terms.Terms(parameters, size)))
        squares = products.diagonal(0, 1, 2).copy()
        if floor is None:
            floor = COLLINEAR * squares
        transform = transform.copy()
        precision = _eliminate(products, transform, np.maximum(MEASURABLE * squares, floor))
        parameters = parameters._replace(transform=transform, precision=precision)
        remaining = products.diagonal(0, 1, 2)
        accurate = remaining >= ACCURATE * squares
        if accurate.all():
            break
        surely_collinear = (remaining <= floor) & (COLLINEAR * squares <= ACCURATE * floor)
        if np.all(accurate | surely_collinear | ~np.isfinite(squares)):
            break
    return parameters


def constant(parameters: Parameters, mean: Floats, weight: Floats) -> Parameters:
    """The regression on a constant alone, given the mean and the total weight."""
    assert parameters.centre is not None
    transform = np.zeros((len(mean), 2, 2))
    transform[:, 0, 0] = transform[:, 1, 1] = 1
    transform[:, 1, 0] = (parameters.centre[:, 0] - mean) * parameters.unit
    return parameters._replace(transform=transform, precision=1 / np.maximum(weight, 1)[:, None])


def _eliminate(products: Floats, transform: Floats, least: Floats) -> Floats:
    """Take each column out of the later ones, in place, unless under `least` of it remains."""
    precision = np.zeros(least.shape)
    k = least.shape[1]
    for j in range(k):
        pivot = products[:, j, j]
        np.divide(1, pivot, out=precision[:, j], where=pivot > least[:, j])
        factors = products[:, j + 1 :, j, None] * precision[:, j, None, None]
        transform[:, j + 1 :, : j + 1] -= factors * transform[:, j, None, : j + 1]
        if j + 1 < k:
            products[:, j + 1 :, j + 1 :] -= factors * products[:, None, j + 1 : k, j]
    return precision


def coefficients(parameters: Parameters) -> Floats:
    """delta in the user's units, the intercept first, with 0 for a dropped column."""
    transform, centre, stretch = parameters.transform, parameters.centre, parameters.stretch
    assert transform is not None and centre is not None and stretch is not None  # noqa: PT018
    delta: Floats = (0 - transform[:, -1, :-1]) / parameters.unit[:, None]
    slopes = delta[:, parameters.intercept :]
    slopes *= stretch[:, :-1]
    if parameters.intercept:
        delta[:, 0] += centre[:, -1] - np.sum(slopes * centre[:, :-1], axis=1)
    return delta
