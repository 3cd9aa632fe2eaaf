"""Weighted least squares from sums of products, for every group at once.

Such sums square the condition number. So when columns are nearly dependent, the pass is repeated
on the columns as orthogonalised so far, which restores the accuracy of a QR factorisation.
"""

import numpy as np

from ebci._backend import sums
from ebci._inputs import Layout
from ebci._linear.parameters import Parameters
from ebci._linear.passes import Passes
from ebci._utils.types import Floats, Mask

# Shares of a column's sum of squares that remain once the columns before it are taken out.
COLLINEAR, MEASURABLE, ACCURATE = 1e-12, 1e-7, 1e-3
MOST_PASSES = 6


def regress(passes: Passes, parameters: Parameters) -> Parameters:
    """Set `transform` and `precision`. If they are set already, keep the same columns."""
    groups, levels = len(parameters.fitted), parameters.levels
    k, first = parameters.covariates + parameters.intercept, int(parameters.intercept)
    floor = (
        None if parameters.precision is None else np.where(parameters.kept_columns()[1], 0, np.inf)
    )
    for _ in range(MOST_PASSES):
        products = passes.total(sums.cross_products, parameters).reshape(groups, levels, k + 1, k)
        squares = products.diagonal(0, 2, 3).sum(axis=1)[:, first:]
        floor = COLLINEAR * squares if floor is None else floor
        transform: Floats = np.zeros((groups, levels, k + 1, k + 1))
        precision: Floats = np.zeros((groups, levels, k))
        if first:  # each level has its own intercept, and the levels share the slopes
            weight, totals = products[..., 0, 0], products[..., 1:, 0]
            np.divide(1, weight, out=precision[..., 0], where=weight > 0)
            means = totals * precision[..., :1]
            transform[..., 0, 0], transform[..., 1:, 0] = 1, -means
            products = products[..., 1:, 1:] - means[..., None] * totals[..., None, :-1]
        slopes, precision[..., first:], settled = _eliminate(products.sum(axis=1), squares, floor)
        transform[..., first:, :first] = slopes[:, None] @ transform[..., first:, :first]
        transform[..., first:, first:] = slopes[:, None]
        transform = transform.reshape(groups * levels, k + 1, k + 1)
        if parameters.transform is not None:
            transform = transform @ parameters.transform
        precision = precision.reshape(groups * levels, k)
        parameters = parameters._replace(transform=transform, precision=precision)
        if settled:
            break
    return parameters


def _eliminate(products: Floats, squares: Floats, floor: Floats) -> tuple[Floats, Floats, bool]:
    """Gram-Schmidt on the products: the transform, the precisions, and whether they are exact."""
    groups, k = squares.shape
    transform = np.zeros((groups, k + 1, k + 1))
    transform.reshape(groups, -1)[:, :: k + 2] = 1
    precision, least = np.zeros((groups, 1, k)), np.maximum(MEASURABLE * squares, floor)

    def orthogonalise(start: int, stop: int) -> None:
        """By halves, so that nearly all the work is in products of matrices."""
        if stop - start > 1:
            middle = (start + stop) // 2
            left, right = slice(start, middle), slice(middle, stop)
            orthogonalise(start, middle)
            shared = products[:, right, left] @ transform[:, left, left].swapaxes(1, 2)
            factors = shared * precision[..., left]
            products[:, right, right] -= factors @ shared[:, : k - middle].swapaxes(1, 2)
            orthogonalise(middle, stop)
            transform[:, right, left] -= (
                transform[:, right, right] @ factors @ transform[:, left, left]
            )
        elif start < k:
            pivot = products[:, start, start]
            np.divide(1, pivot, out=precision[:, 0, start], where=pivot > least[:, start])

    orthogonalise(0, k + 1)
    pivots = products.diagonal(0, 1, 2)
    inexact = pivots < ACCURATE * squares
    if np.count_nonzero(inexact):  # a column that is surely collinear needs no more digits
        inexact &= (pivots > floor) | (COLLINEAR * squares > ACCURATE * floor)
    return transform, precision, not np.count_nonzero(inexact)


def constant(parameters: Parameters, mean: Floats, precision: Floats | None) -> Parameters:
    """The regression on a constant alone, given the mean of the standardised y."""
    transform = np.zeros((len(mean), 2, 2))
    transform[:, 0, 0], transform[:, 1, 0], transform[:, 1, 1] = 1, -mean, 1
    precision = None if precision is None else precision[:, None]
    return parameters._replace(transform=transform, precision=precision)


def coefficients(parameters: Parameters, layout: Layout) -> tuple[Floats, Mask]:
    """delta in the user's units, the intercept first, and which entries were kept (else 0)."""
    transform, centre, stretch = parameters.transform, parameters.centre, parameters.stretch
    assert transform is not None and centre is not None and stretch is not None  # noqa: PT018
    last = transform[:, -1, :-1].reshape(len(centre), parameters.levels, transform.shape[1] - 1)
    delta = (0 - last) / parameters.unit[:, None, None]
    slopes, (present, kept) = (
        delta[:, 0, parameters.intercept :] * stretch[:, :-1],
        parameters.kept_columns(),
    )
    if not parameters.intercept:
        return slopes, kept
    means = delta[..., 0] + (centre[:, -1] - np.sum(slopes * centre[:, :-1], axis=1))[:, None]
    category = layout.design.absorbable if parameters.levels > 1 else None
    if layout.intercept:  # it is the mean of the first level that has rows
        base = np.arange(len(means)), present.argmax(axis=1)
        slopes, kept = (
            np.column_stack([means[base], slopes]),
            np.column_stack([present[base], kept]),
        )
        means, present[base] = means - slopes[:, :1], False
    means, skip = np.where(present, means, 0), int(layout.intercept)
    at = skip + (category.span.start if category else 0)
    delta = np.hstack([slopes[:, :at], means[:, skip:], slopes[:, at:]])
    return delta, np.hstack([kept[:, :at], present[:, skip:], kept[:, at:]])
