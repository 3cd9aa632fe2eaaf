"""Products of a design matrix, group by group, in NumPy."""

from collections.abc import Sequence

import numpy as np

from ebci._utils.types import Counts, Floats


def products(
    X: Floats, weight: Floats, terms: Sequence[Floats], group: Counts, groups: int
) -> Floats:
    right = np.column_stack([X * weight[:, None], *terms])
    found = np.zeros((groups, X.shape[1], right.shape[1]))
    for j, column in enumerate(X.T):
        np.add.at(found[:, j], group, column[:, None] * right)
    return found


def forms(X: Floats, vectors: Floats, matrices: Floats, group: Counts) -> Floats:
    quadratic = sum(x * np.sum(matrices[group, j] * X, 1) for j, x in enumerate(X.T))
    return np.array([np.sum(X * vectors[group], 1), quadratic])
