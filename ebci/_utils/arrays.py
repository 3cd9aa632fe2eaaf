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


def aligned_empty(size: int) -> Floats:
    """Floats that start on a page, which keeps stores from delaying the loads of the inputs.

    A long array fills whole huge pages, which spares it a thousand small page faults.
    """
    boundary = PAGE if size < HUGE_PAGE else HUGE_PAGE
    padded = np.empty(size + 2 * boundary)
    start = -(padded.ctypes.data // 8) % boundary
    return padded[start : start + size]
