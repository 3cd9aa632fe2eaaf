"""Array aliases for annotations."""

from typing import Any, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Codes: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]
Counts: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Statuses: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]
Column: TypeAlias = np.ndarray[Any, np.dtype[Any]]
"""One dimension of real numbers, of any width and stride, with NaN where a value is missing."""
