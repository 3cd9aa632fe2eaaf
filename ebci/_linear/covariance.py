"""A dense covariance matrix of the errors, as independent noise plus what is left of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ebci._base.rules import classify
from ebci._inputs import Layout, Origin
from ebci._inputs.tables import library_of
from ebci._linear.model import Model
from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Column, Floats

MOST_ROWS = 20_000
BLOCK = 256
ROUNDING = 1e-6
"""What a correlation may be off by, as in a matrix that was saved with few digits."""


def covariance_matrix(cov: Any, size: int, labels: Any = None) -> Floats:
    """Check `cov`. A row whose variance is missing is not checked."""
    if np.shape(cov) != (size, size):
        raise ValueError(
            f"cov has shape {np.shape(cov)}, but it needs a row and a column for each of the "
            f"{size:,} estimates. Pass independent errors as se."
        )
    if size > MOST_ROWS:
        raise ValueError(
            f"cov has {size:,} rows, and the limit is {MOST_ROWS:,}. An error that all rows, or "
            "all of a group, have in common can be given as shared_se, which has no limit."
        )
    if library_of(cov) == "pandas":
        axes = [[*each] for each in (cov.index, cov.columns, labels or ())]
        texts = {tuple(map(str, each)) for each in axes if each and each != [*range(size)]}
        if len(texts) > 1:
            raise ValueError(
                "The labels of cov's rows, of its columns and of the estimates disagree. Put them "
                "in one order, as with cov.loc[labels, labels]."
            )
    matrix = np.asarray(cov.toarray() if hasattr(cov, "toarray") else cov, np.float64)
    known = np.flatnonzero(~np.isnan(matrix.diagonal()))
    scaled = matrix[np.ix_(known, known)]
    if not np.isfinite(scaled).all():
        raise ValueError("cov must be finite, apart from rows whose variance is missing.")
    sd = np.sqrt(abs(scaled.diagonal()))
    # A variance that is zero but for rounding must not magnify the rounding beside it.
    sd = np.maximum(sd, 1e-4 * np.median(sd[sd > 0]) if sd.any() else 1)
    scaled /= sd
    scaled /= sd[:, None]
    for first in range(0, len(sd), BLOCK):
        part = slice(first, first + BLOCK)
        if np.any(abs(scaled[part, first:] - scaled[first:, part].T) > ROUNDING):
            raise ValueError("cov must be symmetric, but it differs from its transpose.")
    from scipy.linalg.lapack import dpotrf

    np.fill_diagonal(scaled, scaled.diagonal() + ROUNDING * len(sd) ** 0.5)
    if dpotrf(scaled.T, overwrite_a=True, clean=False)[1]:
        raise ValueError("cov must be positive semi-definite, but it has a negative eigenvalue.")
    return matrix


class Split(NamedTuple):
    """What a covariance matrix says of each row. D is the matrix less diag(se^2), H the hat."""

    se: Column
    """Of independent errors that would leave the residuals as variable as the matrix does."""
    cross: Column
    baseline: Column
    """The diagonals of H D, with a margin, and of H D H'."""
    overlap: Column
    """The sum of the squared correlations that D gives the row's residual."""


class WithSplit(NamedTuple):
    """`Rows.expand` for rows whose last four factors are a `Split`, which so travels with them."""

    expand: Any

    def __call__(self, factors: Sequence[Column]) -> Sequence[Column]:
        return factors[:-4] if self.expand is None else self.expand(factors[:-4])


def split_of(rows: Rows) -> Split | None:
    return Split(*rows.factors[-4:]) if isinstance(rows.expand, WithSplit) else None


def _split(matrix: Floats, design: Floats, weights: Floats) -> Split:
    root = np.sqrt(np.maximum(weights / weights.max(), 1e-100))[:, None]
    norms = np.maximum(np.linalg.norm(design * root, axis=0), 1e-300)
    basis, sizes, _ = np.linalg.svd(design * root / norms, full_matrices=False)
    left, right = (basis[:, sizes > 1e-9] * root**power for power in (-1, 1))  # H = left right'
    whole = matrix @ right
    free = 1 - np.sum(left * right, axis=1)
    gain, own = (free > 1e-9) / np.maximum(free, 1e-9), matrix.diagonal()
    # Jacobi's iteration, until D adds nothing to any residual's variance.
    for _ in range(100):
        product = whole - own[:, None] * right
        inner = left @ (right.T @ product)
        cross, baseline = np.sum(left * product, axis=1), np.sum(left * inner, axis=1)
        added = matrix.diagonal() - own - 2 * cross + baseline
        own, before = np.maximum(own + gain * added, 1e-6 * matrix.diagonal()), own
        if np.all(abs(own - before) <= 1e-10 * own):
            break
    # Off its diagonal, the residuals' share of D is matrix - left half' - half left'.
    half = product - left @ (right.T @ product) / 2
    left, right = np.hstack([left, half]), np.hstack([half, left])
    scale, overlap = np.where(own * gain > 0, own + np.abs(added), np.inf) ** -0.5, 0 * own
    for first in range(0, len(own), BLOCK):
        part = slice(first, first + BLOCK)
        rest = (matrix[part] - left[part] @ right.T) * scale * scale[part, None]
        np.fill_diagonal(rest[:, part], 0)
        overlap[part] = np.minimum(rest * rest, 1).sum(axis=1)
    # An error that many residuals share passes for signal when it is large, and is shrunk less.
    return Split(np.sqrt(own), cross + own * overlap / len(own) / 2, baseline, overlap)


def with_covariance(cov: Any, correction: str, layout: Layout, rows: Rows, origin: Origin) -> Rows:
    """The rows with their standard errors and their `Split`."""
    labels = [] if origin.index is None else [*origin.index]
    if library_of(cov) == library_of(origin.data) == "pandas" and labels == [*range(rows.size)]:
        for _, column in origin.data.items():  # a column may hold the labels instead
            if {*column} == {*cov.index} != {*range(rows.size)}:
                labels = [*column]
    matrix, group = covariance_matrix(cov, rows.size, labels), rows.group_codes()
    design = np.column_stack([np.full(rows.size, float(layout.intercept)), *rows.covariates()])
    variance = abs(matrix.diagonal())
    split = np.sqrt(variance) * [[1], [0], [0], [0]]
    usable = (classify(rows, Model._rules) == Status.OK.value) & ~np.isnan(variance)
    for each in np.unique(group[usable & (variance > 0)]):
        at = np.flatnonzero(usable & (group == each))
        # The default's weights depend on the fit, but these are near enough for D's sake.
        weights = 1 / (variance[at] + np.median(variance[at][variance[at] > 0]))
        if correction != "finite":
            weights = np.ones(len(at)) if rows.values.weights is None else rows.values.weights[at]
        block = matrix if len(at) == rows.size else matrix[np.ix_(at, at)]
        split[:, at] = _split(block, design[at], weights)
    values, expand = rows.values._replace(se=np.sqrt(variance)), WithSplit(rows.expand)
    return rows.replace(values=values, factors=[*rows.factors, *split], expand=expand)
