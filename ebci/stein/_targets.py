"""What to shrink toward: a fixed point, or the projection of the data on a subspace."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Column, Floats
from ebci.stein._arguments import EPSILON, SMALLEST, Batch, Numbers, finite_array


class Subspace:
    """The span of some covariates, as the `target` of a rule.

    Parameters
    ----------
    X : array_like, optional
        One row for each coordinate. Collinear columns count once. Without `X` the target is the
        grand mean.
    intercept : bool
        Whether to add a constant column.

    Attributes
    ----------
    rank : int
        The dimensions that the subspace takes away from the rule.

    Examples
    --------
    >>> from ebci import stein
    >>> line = stein.Subspace([1, 2, 3, 4, 5, 6])
    >>> line
    <Subspace of rank 2>
    >>> stein.strawderman([1.2, 1.9, 3.4, 3.6, 5.5, 5.8], target=line).estimate.round(2)
    array([1.17, 2.  , 3.25, 3.81, 5.27, 5.89])
    """

    __slots__ = ("_basis", "_source", "rank")

    def __init__(self, X: ArrayLike | None = None, *, intercept: bool = True) -> None:
        if X is None and not intercept:
            raise ValueError("A subspace needs X or an intercept. To shrink to 0, use target=0.")
        self._source = X
        self._basis = None if X is None else _orthonormal_basis(X, intercept)
        self.rank: int = 1 if self._basis is None else self._basis.shape[1]

    def __repr__(self) -> str:
        return f"<Subspace of rank {self.rank}>"

    def _project(self, batch: Batch) -> Numbers:
        if self._basis is None:
            return _means(batch.x)
        if len(self._basis) != batch.size:
            raise ValueError(
                f"X must have a row for each of the {batch.size} values of x, but it has "
                f"{len(self._basis)}."
            )
        batch.require_labels(self._source, "X", [batch.axis])
        coefficients = batch.x.T @ self._basis
        fitted = (coefficients @ self._basis.T).T
        # A residual of mere rounding error would send an unclipped rule anywhere.
        rounding = np.abs(coefficients) @ np.full(self.rank, 32 * EPSILON)
        inside = spherical.totals(batch.x, fitted, rounding, True) < 1
        return np.where(inside, batch.x, fitted) if np.count_nonzero(inside) else fitted


Target: TypeAlias = ArrayLike | Subspace


def locate(target: Target, batch: Batch, rule: str, name: str = "target") -> tuple[Numbers, int]:
    """The centre of each problem, to broadcast against x, and the dimensions that it uses up."""
    if isinstance(target, Subspace):
        batch.require_size(target.rank + 3, rule, f" toward a subspace of rank {target.rank}")
        return target._project(batch), target.rank
    batch.require_size(3, rule)
    return batch.per_coordinate(target, name), 0


def fixed_point(target: ArrayLike, batch: Batch, rule: str) -> Numbers:
    if isinstance(target, Subspace):
        raise TypeError(f"{rule} needs a fixed point as its target, not a Subspace.")
    return locate(target, batch, rule)[0]


def _means(columns: Column) -> Numbers:
    """Measuring from the first value makes the mean of a constant column exact."""
    first = columns[0].astype(np.float64)
    return first + spherical.totals(columns, first, float(len(columns)), False)


def _orthonormal_basis(X: ArrayLike, intercept: bool) -> Floats:
    design = finite_array(X, "X")
    if design.ndim not in (1, 2) or not len(design):
        raise ValueError(f"X must be a vector or a matrix, but its shape is {design.shape}.")
    rows = np.ascontiguousarray(np.atleast_2d(design.T))
    if intercept:
        rows = np.concatenate([np.ones((1, len(design))), (rows.T - _means(rows.T)).T])
    # Equal scales keep the rank from depending on the units of a covariate.
    rows = rows / np.abs(rows).max(axis=1, keepdims=True, initial=SMALLEST)
    basis, singular, _ = np.linalg.svd(rows.T, False)
    return basis[:, singular > singular.max(initial=0) * max(rows.shape) * EPSILON]
