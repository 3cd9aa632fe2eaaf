"""Positive definite matrices, held as Cholesky factors. A vector or a number is a diagonal one."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._arguments import EPSILON, SMALLEST, Batch, Numbers, finite, finite_array


def square_root(matrix: ArrayLike, name: str, batch: Batch) -> Numbers:
    """The lower Cholesky factor: a vector if it is diagonal, and a number if `matrix` is one."""
    values, p = finite(matrix, name), batch.size
    if isinstance(values, float):
        return finite(values, name, SMALLEST) ** 0.5
    if values.shape not in ((p,), (p, p)):
        raise ValueError(
            f"{name} must be a {p} x {p} matrix, its diagonal or a number, but its shape is "
            f"{values.shape}."
        )
    batch.require_labels(matrix, name, [batch.axis] * 2)
    if values.ndim == 2:
        if np.count_nonzero(values) > np.count_nonzero(values.diagonal()):
            return cholesky(values, name)
        values = values.diagonal()
    return np.sqrt(finite_array(values, f"diag({name})", SMALLEST))


def cholesky(matrices: Floats, name: str) -> Floats:
    """The lower factor of each matrix in a stack."""
    try:
        lower = np.asarray(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be symmetric and positive definite.") from None
    scales = np.sqrt(matrices.diagonal(axis1=-2, axis2=-1))
    asymmetry = (matrices - matrices.swapaxes(-1, -2)) / scales[..., None] / scales[..., None, :]
    if not spherical.within(asymmetry, -1e-6, 1e-6):
        raise ValueError(f"{name} must be symmetric.")
    if is_singular(lower, scales):
        raise ValueError(f"{name} must be positive definite, but it is singular up to rounding.")
    return lower


def is_singular(lower: Floats, scales: Floats) -> bool:
    """Whether some coordinate, of standard deviation `scales`, is a combination of the others."""
    pivots = np.abs(lower.diagonal(axis1=-2, axis2=-1)) / scales
    return not spherical.within(pivots, (8 * lower.shape[-1] * EPSILON) ** 0.5, np.inf)


def invert(lower: Floats) -> Floats:
    from scipy.linalg.lapack import dtrtri

    return np.asarray(dtrtri(lower, lower=True)[0])


def times(matrix: Numbers, z: Floats) -> Numbers:
    """matrix @ z, laid out in memory like a batch that has a problem in each row."""
    return (z.T @ matrix.T if is_dense(matrix) else z.T * matrix).T


def is_dense(matrix: Numbers) -> bool:
    return getattr(matrix, "ndim", 0) == 2


def whiten(root: Floats, z: Floats) -> Floats:
    """Solve root y = z; `root` is shared, or a stack with one for each problem."""
    if root.ndim == 3:
        return np.asarray(np.linalg.solve(root, z.T[..., None]))[..., 0].T
    return np.asarray((z.T / root).T if root.ndim == 1 else times(invert(root), z))
