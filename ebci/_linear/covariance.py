"""A dense covariance matrix of the errors, as independent noise plus what is left of it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ebci._base.rules import classify
from ebci._inputs import Origin
from ebci._inputs.tables import library_of
from ebci._linear.model import Model
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Column, Counts, Floats, Mask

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
    sd[sd == 0] = sd.max(initial=0) or 1
    scaled /= sd
    scaled /= sd[:, None]
    for first in range(0, len(sd), BLOCK):
        part = slice(first, first + BLOCK)
        for i, j in np.argwhere(abs(scaled[part, first:] - scaled[first:, part].T) > ROUNDING)[:1]:
            i, j = known[[first + i, first + j]]
            raise ValueError(
                f"cov must be symmetric, but its entries {i}, {j} and {j}, {i} differ."
            )
    from scipy.linalg.lapack import dpotrf

    np.fill_diagonal(scaled, scaled.diagonal() + ROUNDING * len(sd) ** 0.5)
    if failed := dpotrf(scaled.T, overwrite_a=True, clean=False)[1]:
        raise ValueError(
            f"cov must be positive semi-definite, but a combination of its first "
            f"{known[failed - 1] + 1:,} rows has a negative variance."
        )
    return matrix


class Hat(NamedTuple):
    """The hat matrix of a weighted regression, as left @ right.T."""

    left: Floats
    right: Floats

    @classmethod
    def of(cls, design: Floats, weights: Floats) -> "Hat":
        root = np.sqrt(np.maximum(weights / weights.max(), 1e-100))[:, None]
        scaled = design * root
        norms = np.linalg.norm(scaled, axis=0)
        basis, sizes, _ = np.linalg.svd(scaled[:, norms > 0] / norms[norms > 0], False)
        basis = basis[:, sizes > 1e-9]
        return cls(basis / root, basis * root)

    def diagonals(self, times_right: Floats) -> tuple[Floats, Floats]:
        """Those of H D and H D H', given D @ right for a symmetric D."""
        inner = self.left @ (self.right.T @ times_right)
        return np.sum(self.left * times_right, axis=1), np.sum(self.left * inner, axis=1)


def _independent_part(matrix: Floats, design: Floats) -> tuple[Floats, Floats]:
    """The variances of independent errors that would leave residuals as variable as `matrix` does.

    Also, for each row, the sum of its residual's squared correlations that these do not explain.
    """
    total = matrix.diagonal()
    if not total.any():
        return total, total
    hat = Hat.of(design, 1 / (total + np.median(total[total > 0])))
    times_right = matrix @ hat.right

    def residual_variances(diagonal: Floats, times_right: Floats) -> Floats:
        cross, baseline = hat.diagonals(times_right)
        return np.maximum(diagonal - 2 * cross + baseline, 0)

    target, own = residual_variances(total, times_right), total
    free = 1 - np.sum(hat.left * hat.right, axis=1)
    floor, gain = 1e-6 * np.minimum(target, total), (free > 1e-9) / np.maximum(free, 1e-9)
    for _ in range(100):
        step = gain * (target - residual_variances(own, own[:, None] * hat.right))
        own, before = np.maximum(own + step, floor), own
        if np.all(abs(own - before) <= 1e-10 * own):
            break
    # With D = matrix - diag(own), the residuals' covariance is D - left half' - half left'.
    times_right -= own[:, None] * hat.right
    half = times_right - hat.left @ (hat.right.T @ times_right) / 2
    left, right = np.hstack([hat.left, half]), np.hstack([half, hat.left])
    scale = np.where((target > 0) & (gain > 0), np.maximum(target, own), np.inf) ** -0.5
    overlap = np.empty(len(own))
    for first in range(0, len(own), BLOCK):
        part = slice(first, first + BLOCK)
        rest = (matrix[part] - left[part] @ right.T) * scale * scale[part, None]
        np.fill_diagonal(rest[:, part], 0)
        overlap[part] = np.einsum("ij,ij->i", rest, rest)
    return own, overlap


class Split(NamedTuple):
    """What a dense covariance matrix says of each row."""

    se: Column
    """Of the independent noise."""
    overlap: Column
    cross: Column
    baseline: Column


class WithSplit(NamedTuple):
    """`Rows.expand` for rows whose last factors are a `Split`, which so travels with them."""

    expand: Any

    def __call__(self, factors: Sequence[Column]) -> Sequence[Column]:
        given = factors[: -len(Split._fields)]
        return given if self.expand is None else self.expand(given)


def split_of(rows: Rows) -> Split | None:
    dense = isinstance(rows.expand, WithSplit)
    return Split(*rows.factors[-len(Split._fields) :]) if dense else None


class Dense:
    """Makes `rows` with their `Split`, whose last columns `finish` fills once there is a fit."""

    def __init__(self, cov: Any, rows: Rows, origin: Origin, intercept: bool) -> None:
        self._matrix = covariance_matrix(cov, rows.size, _labels(cov, origin))
        columns = [np.ones(rows.size)] * intercept + [*rows.covariates()]
        self._design = np.column_stack([np.empty((rows.size, 0)), *columns])
        self._group = rows.group_codes()
        se = np.sqrt(abs(self._matrix.diagonal()))
        self._split = split = Split(se.copy(), *np.zeros((3, rows.size)))
        usable = (classify(rows, Model._rules) == Status.OK.value) & ~np.isnan(se)
        for members, block in self._blocks(usable):
            own, split.overlap[members] = _independent_part(block, self._design[members])
            split.se[members] = np.sqrt(own)
        self.rows = rows.replace(
            values=rows.values._replace(se=se),
            factors=[*rows.factors, *split],
            expand=WithSplit(rows.expand),
        )

    def _blocks(self, usable: Mask) -> Iterator[tuple[Counts, Floats]]:
        """Each group's usable rows, and their part of the matrix."""
        for group in np.unique(self._group[usable]):
            members = np.flatnonzero(usable & (self._group == group))
            yield (
                members,
                self._matrix
                if len(members) == len(usable)
                else self._matrix[np.ix_(members, members)],
            )

    def finish(self, weights: Floats, groups: int) -> Floats:
        """Given the baseline's weights. Returns the error left in each group's baseline."""
        split, errors = self._split, np.zeros(groups)
        for members, block in self._blocks(weights > 0):
            hat = Hat.of(self._design[members], weights[members])
            times_right = block @ hat.right - split.se[members, None] ** 2 * hat.right
            split.cross[members], split.baseline[members] = hat.diagonals(times_right)
            errors[self._group[members[0]]] = max(split.baseline[members].mean(), 0) ** 0.5
        return errors


def _labels(cov: Any, origin: Origin) -> list[Any]:
    """The estimates' names: their index, or else a column of the table that holds cov's labels."""
    index = [] if origin.index is None else [*origin.index]
    if library_of(cov) == library_of(origin.data) == "pandas" and index == [*range(origin.size)]:
        columns = ([*column] for _, column in origin.data.items() if column.isin(cov.index).all())
        return next(
            (each for each in columns if len({*each}) == len(index) and {*each} != {*index}), index
        )
    return index
