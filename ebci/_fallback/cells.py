"""Sums of observations by cell."""

from typing import Any

import numpy as np


def _usable(columns: Any, weights: Any, cells: Any) -> tuple[Any, Any, Any]:
    z = np.array([*columns, np.ones(len(cells)) if weights is None else weights], float).T
    kept = np.isfinite(z).all(axis=1) & (z[:, -1] > 0) & (cells >= 0)
    return z[kept, :-1], z[kept, -1], cells[kept]


def add_sums(columns: Any, weights: Any, cells: Any, centres: Any, sums: Any, gram: Any) -> None:
    z, w, cells = _usable(columns, weights, cells)
    z -= 0 if centres is None else centres[cells]
    np.add.at(sums, cells, np.column_stack([w**0, w[:, None] * z, w])[:, : sums.shape[1]])
    gram += np.tril(w * z.T @ z)


def add_squares(columns: Any, weights: Any, cells: Any, slopes: Any, means: Any, sums: Any) -> None:
    z, w, cells = _usable(columns, weights, cells)
    r = z @ slopes - means[cells]
    terms = np.column_stack([w**0, (w * r) ** 2, (w * r) ** 3, w * r * r, w**2, w**3])
    np.add.at(sums, cells, terms[:, : sums.shape[1]])
