"""Least squares with an intercept for each cell, from sums that add up across chunks.

A cell is a set of rows, such as a unit or one level of a category. The response is the last column.
Every array may have a first axis of groups, each with its own slopes.
"""

from typing import NamedTuple

import numpy as np

from ebci._utils.types import Floats, Mask


class Solution(NamedTuple):
    slopes: Floats
    intercepts: Floats
    inverse: Floats
    """Of the covariates' products, with zeros for the dropped ones."""
    explained: Floats
    """The fitted values' sum of squares. For a step of Newton's method, twice its gain."""


class Cells(NamedTuple):
    """`n`, `weight` and `means` are by cell, and describe its usable rows.

    `within` sums, over all cells, the products around those means; `squares` the plain squares.
    """

    n: Floats
    weight: Floats
    means: Floats
    within: Floats
    squares: Floats

    @staticmethod
    def of(sums: Floats, gram: Floats, intercepts: bool = True) -> "Cells":
        """From the totals of the kernel's `add_sums`. Without intercepts, the means are 0."""
        n, totals = sums[..., 0], sums[..., 1 : 1 + gram.shape[-1]]
        weight = sums[..., -1] if sums.shape[-1] > 1 + gram.shape[-1] else n
        means = totals / np.where((n > 0) & intercepts, weight, np.inf)[..., None]
        within = gram - totals.swapaxes(-1, -2) @ means
        return Cells(n, weight, means, within, gram.diagonal(0, -1, -2))

    def solve(self, kept: Mask) -> Solution:
        """The regression on the covariates that are kept."""
        products, response = self.within[..., :-1, :-1], self.within[..., :-1, -1:]
        scale = kept / np.sqrt(np.maximum(products.diagonal(0, -1, -2), 1e-300))
        scale = scale[..., None] * scale[..., None, :]
        ridge = np.where(kept, 1e-15, 1)[..., None] * np.eye(kept.shape[-1])
        inverse = np.linalg.inv(products * scale + ridge) * scale
        slopes, means = inverse @ response, self.means[..., -1]
        explained = np.sum(slopes * response, (-1, -2)) + np.sum(self.weight * means**2, -1)
        intercepts = means - (self.means[..., :-1] @ slopes)[..., 0]
        return Solution(slopes[..., 0], intercepts, inverse, explained)


def independent(products: Floats, floor: Floats) -> Mask:
    """Which columns keep more than `floor` once the earlier ones are taken out (Cholesky)."""
    factor = np.zeros_like(products)
    for j in range(products.shape[-1]):
        left = products[..., j:, j] - (factor[..., j:, :j] @ factor[..., j, :j, None])[..., 0]
        kept = left[..., 0] > floor[..., j] + 1e-11 * products[..., j, j]
        factor[..., j:, j] = left / np.sqrt(np.where(kept, left[..., 0], np.inf))[..., None]
    return factor.diagonal(0, -1, -2) > 0
