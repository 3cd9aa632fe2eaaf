"""Positive definite matrices, held as Cholesky factors. A vector stands for a diagonal matrix."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import stein_families
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import EPSILON, SMALLEST, as_floats, finite_array
from ebci.stein._memory import empty_like


def square_root(matrix: ArrayLike, name: str, batch: Batch) -> Floats:
    """The lower Cholesky factor, as a vector if it is diagonal."""
    values, p = finite_array(matrix, name), batch.size
    if values.shape not in ((), (p,), (p, p)):
        raise ValueError(
            f"{name} must be a {p} x {p} matrix, its diagonal or a number, but its shape is "
            f"{values.shape}."
        )
    batch.require_labels(matrix, name, [batch.axis] * 2)
    if values.ndim == 2:
        if np.count_nonzero(values) > np.count_nonzero(values.diagonal()):
            return cholesky(values, name)
        values = values.diagonal()
    return np.sqrt(np.broadcast_to(finite_array(values, f"diag({name})", least=SMALLEST), p))


def cholesky(matrices: Floats, name: str) -> Floats:
    """The lower factor of each matrix in a stack."""
    try:
        lower = as_floats(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be symmetric and positive definite.") from None
    scales = np.sqrt(matrices.diagonal(axis1=-2, axis2=-1))
    asymmetry = np.abs(matrices - matrices.swapaxes(-1, -2)) / scales[..., None]
    if (asymmetry > 1e-6 * scales[..., None, :]).any():
        raise ValueError(f"{name} must be symmetric.")
    if is_singular(lower, scales):
        raise ValueError(f"{name} must be positive definite, but it is singular up to rounding.")
    return lower


def is_singular(lower: Floats, scales: Floats) -> bool:
    """Whether some coordinate, of standard deviation `scales`, is a combination of the others."""
    pivots = np.abs(lower.diagonal(axis1=-2, axis2=-1))
    return bool((pivots <= np.sqrt(8 * lower.shape[-1] * EPSILON) * scales).any())


def dense(root: Floats) -> Floats:
    return np.diag(root) if root.ndim == 1 else root


def solve(lower: Floats, right: Floats, *, transposed: bool = False) -> Floats:
    from scipy.linalg import solve_triangular

    return solve_triangular(lower, right, "T" if transposed else "N", True, check_finite=False)


def mapped(batch: Batch, centre: Floats, matrix: Floats) -> Floats:
    """(x - centre) @ matrix for each problem, in a new contiguous array."""
    rows = batch.packed()
    out = empty_like(rows)
    if matrix.ndim == 2:
        return np.matmul(rows - centre if centre.any() else rows, matrix, out=out)
    stein_families.weighted_deviations(rows, batch.packed(centre), batch.packed(matrix[None]), out)
    return out


def whiten(batch: Batch, centre: Floats, root: Floats) -> Floats:
    """Solve root y = x - centre; `root` is shared, or a stack with one for each problem."""
    if root.ndim == 1:
        return mapped(batch, centre, 1 / root)
    if root.ndim == 3:
        return as_floats(np.linalg.solve(root, (batch.rows - centre)[..., None]))[..., 0]
    if len(batch.rows) > len(root):  # one product is then faster than the solves
        return mapped(batch, centre, solve(root, np.eye(len(root))).T)
    return solve(root, (batch.rows - centre).T).T
