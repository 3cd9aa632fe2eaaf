"""Weighted least squares from sums of products, for every group at once.

Such sums square the condition number. So when columns are nearly dependent, the pass is repeated
on the columns as orthogonalised so far, which restores the accuracy of a QR factorisation.
"""

import numpy as np

from ebci._backend import sums
from ebci._base.model import in_design_order
from ebci._inputs import Layout
from ebci._linear.parameters import Parameters
from ebci._linear.passes import Passes
from ebci._utils.types import Floats, Mask

# Shares of a column's sum of squares that remain once the columns before it are taken out.
COLLINEAR, MEASURABLE, ACCURATE = 1e-12, 1e-7, 1e-3
MOST_PASSES = 6


def regress(passes: Passes) -> None:
    """Set `transform` and `precision`. If they are set already, keep the same columns."""
    parameters, levels, floor = passes.parameters, passes.levels, None
    first = int(levels > 1)  # the first column that the levels share
    if parameters.precision is not None:
        floor = np.where(parameters.precision[::levels, first:] != 0, 0, np.inf)
    for _ in range(MOST_PASSES):
        products = passes.total(sums.cross_products)
        squares = passes.pooled(products.diagonal(0, 1, 2))[:, first:]
        floor = COLLINEAR * squares if floor is None else floor
        least = np.maximum(MEASURABLE * squares, floor)
        if levels == 1:
            transform, precision, pivots = sums.eliminate(products, least)
        else:
            by_level = products.reshape(-1, levels, *products.shape[1:])
            transform, precision, pivots = _eliminate_within_levels(by_level, least)
        if parameters.transform is not None:
            transform = transform @ parameters.transform
        parameters.transform, parameters.precision = transform, precision
        inexact = pivots < ACCURATE * squares
        if np.count_nonzero(inexact):  # a column that is surely collinear needs no more digits
            inexact &= (pivots > floor) | (COLLINEAR * squares > ACCURATE * floor)
        if not np.count_nonzero(inexact):
            return


def _eliminate_within_levels(products: Floats, least: Floats) -> tuple[Floats, Floats, Floats]:
    """`sums.eliminate` where each level has its own intercept, and the levels share the slopes."""
    (groups, levels, _, k), weight = products.shape, products[..., 0, 0]
    transform, precision = np.zeros((groups, levels, k + 1, k + 1)), np.zeros((groups, levels, k))
    np.divide(1, weight, out=precision[..., 0], where=weight > 0)
    means = products[..., 1:, :1] * precision[..., :1, None]
    within = products[..., 1:, 1:] - means * products[..., None, 1:-1, 0]
    slopes, shared, pivots = sums.eliminate(within.sum(axis=1), least)
    transform[..., 0, 0], transform[..., 1:, :1] = 1, -slopes[:, None] @ means
    transform[..., 1:, 1:], precision[..., 1:] = slopes[:, None], shared[:, None]
    return transform.reshape(-1, k + 1, k + 1), precision.reshape(-1, k), pivots


def set_mean(parameters: Parameters, mean: Floats, variance: Floats) -> None:
    """The regression on a constant alone, given the mean of the standardised y."""
    parameters.transform, parameters.precision = np.zeros((len(mean), 2, 2)), variance[:, None]
    parameters.transform.reshape(-1, 4)[:, ::3], parameters.transform[:, 1, 0] = 1, -mean


def coefficients(parameters: Parameters, layout: Layout) -> tuple[Floats, Mask]:
    """delta in the user's units, the intercept first, and which entries were kept (else 0)."""
    transform, centre, stretch = parameters.transform, parameters.centre, parameters.stretch
    assert transform is not None and centre is not None and stretch is not None  # noqa: PT018
    last = transform[:, -1, :-1].reshape(len(centre), parameters.levels, transform.shape[1] - 1)
    delta = (0 - last) / parameters.unit[:, None, None]
    slopes = delta[:, 0, parameters.intercept :] * stretch[:, :-1]
    present, kept = parameters.kept_columns()
    if not parameters.intercept:
        return slopes, kept
    means = delta[..., 0] + (centre[:, -1] - np.sum(slopes * centre[:, :-1], axis=1))[:, None]
    if layout.intercept:  # it is the mean of the first level that has rows
        base = np.arange(len(means)), present.argmax(axis=1)
        constant, any_present = means[base], present[base]
        present[base] = False
        means = np.where(present, means - constant[:, None], 0)
        means[:, 0], present[:, 0] = constant, any_present
    else:
        means = np.where(present, means, 0)
    return in_design_order(layout, means, slopes), in_design_order(layout, present, kept)
