"""Weighted least squares from sums of products, for every group at once.

Such sums square the condition number. So when columns are nearly dependent, the pass is repeated
on the columns as orthogonalised so far, which restores the accuracy of a QR factorisation.
"""

from functools import partial

import numpy as np

from ebci._backend import elimination, sums, terms
from ebci._base.passes import Source
from ebci._linear.parameters import Parameters
from ebci._utils.types import Floats

# Shares of a column's sum of squares that remain once the columns before it are taken out:
# collinear, measurable, accurate.
SHARES = 1e-12, 1e-7, 1e-3
MOST_PASSES = 6


def regress(source: Source, parameters: Parameters, size: int) -> Parameters:
    """Set `transform` and `precision`. If they are set already, keep the same columns."""
    groups, k = len(parameters.fitted), parameters.covariates + parameters.intercept
    first = parameters.precision is None
    floor = np.zeros((groups, k))
    if not first:
        floor[parameters.precision == 0] = np.inf
    for _ in range(MOST_PASSES):
        products = np.zeros((groups, 1, 0))
        if k:
            products = source.total(partial(sums.cross_products, terms.Terms(parameters, size)))
        old = parameters.transform
        transform = _identity(groups, k + 1) if old is None else old.copy()
        precision, settled = elimination.eliminate(products, transform, floor, first, SHARES)
        parameters, first = parameters._replace(transform=transform, precision=precision), False
        if settled:
            break
    return parameters


def _identity(groups: int, side: int) -> Floats:
    matrices = np.zeros((groups, side * side))
    matrices[:, :: side + 1] = 1
    return matrices.reshape(groups, side, side)


def constant(parameters: Parameters, mean: Floats, weight: Floats) -> Parameters:
    """The regression on a constant alone, given the mean and the total weight."""
    assert parameters.centre is not None
    transform = _identity(len(mean), 2)
    transform[:, 1, 0] = (parameters.centre[:, 0] - mean) * parameters.unit
    return parameters._replace(transform=transform, precision=1 / np.maximum(weight, 1)[:, None])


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
