"""Gaussian elimination on the sums of products, one column at a time for all groups."""

import numpy as np

from ebci._utils.types import Floats


def eliminate(
    products: Floats,
    transform: Floats,
    floor: Floats,
    first: bool,
    shares: tuple[float, float, float],
) -> tuple[Floats, bool]:
    collinear, measurable, accurate = shares
    squares, products = products.diagonal(0, 1, 2), products.copy()
    if first:
        floor[:] = collinear * squares
    precision, k = np.zeros(floor.shape), floor.shape[1]
    least = np.maximum(measurable * squares, floor)
    for j in range(k):
        pivot = products[:, j, j]
        np.divide(1, pivot, out=precision[:, j], where=pivot > least[:, j])
        factors = products[:, j + 1 :, j, None] * precision[:, j, None, None]
        transform[:, j + 1 :] -= factors * transform[:, j, None]
        products[:, j + 1 :, j + 1 :] -= factors * products[:, None, j + 1 : k, j]
    remaining = products.diagonal(0, 1, 2)
    dropped = (remaining <= floor) & (collinear * squares <= accurate * floor)
    return precision, not np.any((remaining < accurate * squares) & ~dropped)
