"""Formulas on one number per group that stay quick when there is only one group.

Arithmetic on a NumPy scalar takes a tenth of the time that it takes on an array of one, and in a
fit of a few hundred rows such arithmetic is much of the work.
"""

from typing import Any

import numpy as np

from ebci._utils.types import Floats


def per_group(table: Floats) -> Any:
    """The columns of a table with a line per group; scalars if there is only one line."""
    return table[0] if len(table) == 1 else table.T


def larger(a: Any, b: Any) -> Any:
    """`np.fmax`, which passes over NaN."""
    if isinstance(a, float):
        return b if a < b or a != a else a
    return np.fmax(a, b)


def as_arrays(*numbers: Any) -> Any:
    """Back to one array for each of these, which are all scalars or all arrays."""
    return np.array(numbers).reshape(len(numbers), -1)
