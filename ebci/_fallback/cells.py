"""Sums and products of columns by cell, in NumPy."""

from typing import Any

import numpy as np


def _usable(columns: Any, weights: Any, cells: Any) -> tuple[Any, Any, Any]:
    z = np.array([*columns, np.ones(len(cells)) if weights is None else weights], float).T
    kept = np.isfinite(z).all(axis=1) & (z[:, -1] > 0) & (cells >= 0)
    return z[kept, :-1], z[kept, -1], cells[kept]


def add_sums(
    columns: Any, weights: Any, cells: Any, sums: Any, gram: Any = None, centres: Any = None
) -> None:
    z, w, cells = _usable(columns, weights, cells)
    z -= 0 if centres is None else centres[cells]
    np.add.at(sums, cells, np.column_stack([w**0, w[:, None] * z, w])[:, : sums.shape[1]])
    for j, column in enumerate(() if gram is None else w * z.T):
        np.add.at(gram[:, j], np.int64(len(gram)) * cells // max(len(sums), 1), column[:, None] * z)


def add_squares(columns: Any, weights: Any, cells: Any, sums: Any, slopes: Any, means: Any) -> None:
    z, w, cells = _usable(columns, weights, cells)
    r = z @ slopes - means[cells]
    terms = np.column_stack([w**0, (w * r) ** 2, (w * r) ** 3, w * r * r, w**2, w**3])
    np.add.at(sums, cells, terms[:, : sums.shape[1]])


def forms(X: Any, cells: Any, vectors: Any, matrices: Any) -> Any:
    z, (group, level) = np.insert(X, 0, 1, axis=0).T, np.divmod(cells, vectors.shape[1])
    quadratic = sum(x * np.sum(matrices[group, level, j] * z, 1) for j, x in enumerate(z.T))
    return np.array([np.sum(z * vectors[group, level], 1), quadratic])
