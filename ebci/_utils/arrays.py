"""Views and allocations that several layers need."""

from typing import Any, TypeVar

import numpy as np

from ebci._utils.types import Floats

Array = TypeVar("Array", bound=np.ndarray[Any, Any])
PAGE, HUGE_PAGE = 1 << 9, 1 << 18


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]  # `write`; naming it doubles the cost
    return view


def aligned_empty(size: int, boundary: int) -> Floats:
    """Floats that fill whole blocks of `boundary` values in memory."""
    padded = np.empty(size + 2 * boundary)
    start = -(padded.ctypes.data // 8) % boundary
    return padded[start : start + size]
