"""Allocation of large results, whose page faults can cost more than the arithmetic."""

from typing import Literal

import numpy as np

from ebci._utils.arrays import HUGE_PAGE, aligned_empty
from ebci._utils.types import Column, Floats


def empty_like(rows: Column) -> Floats:
    """Floats laid out like `rows`. A large array lies on whole huge pages, which NumPy asks for."""
    if rows.size < 2 * HUGE_PAGE:
        return np.empty_like(rows, float)
    order: Literal["C", "F"] = "F" if abs(rows.strides[0]) < abs(rows.strides[1]) else "C"
    return aligned_empty(rows.size, HUGE_PAGE).reshape(rows.shape, order=order)
