"""Arguments of the functions that broadcast like NumPy's."""

from math import inf, prod
from typing import Any

import numpy as np

from ebci._utils.numeric import as_numbers
from ebci._utils.types import Floats

Ranges = dict[str, tuple[float, float, str]]
"""By argument: the least and the greatest value, and the rule in words."""

LEAST_ALPHA = 1e-50
GREATEST_ALPHA = 0.999

RANGES: Ranges = {
    "b": (-inf, inf, ""),
    "chi": (0, inf, "at least 0: it is a half-length in standard errors"),
    "m2": (0, inf, "at least 0: it is the mean squared bias"),
    "snr": (0, inf, "at least 0: it is a ratio of variances"),
    "kappa": (1, inf, "at least 1: it is the kurtosis (3 for a normal law), not the excess"),
    "alpha": (
        LEAST_ALPHA,
        GREATEST_ALPHA,
        f"between 0 and 1 (from {LEAST_ALPHA} to {GREATEST_ALPHA}), such as 0.05 for 95% coverage",
    ),
}


def _checked(name: str, value: Any, ranges: Ranges) -> Floats:
    low, high, rule = ranges[name]
    if isinstance(value, float) and low <= value <= high:
        return np.array(value)
    try:
        array = as_numbers(value, "it").astype(np.float64, copy=False)
    except ValueError as error:
        raise TypeError(f"{name} must be a real number or an array of them: {error}") from None
    outside = (array < low) | (array > high)
    if outside.any():
        index = tuple(np.argwhere(outside)[0].tolist())
        place = str(list(index)) if index else ""
        raise ValueError(f"{name}{place} is {float(array[index])!r}, but it must be {rule}.")
    return array if array.flags.aligned else array.copy()


def _flattened(array: Floats, shape: tuple[int, ...]) -> Floats:
    if array.shape == shape:
        return array.reshape(-1)
    if array.ndim == 0:  # The same view as below, several times as quickly.
        return np.ndarray(prod(shape), np.float64, array.reshape(1), strides=(0,))
    return np.broadcast_to(array, shape).reshape(-1)


def broadcast(ranges: Ranges, /, **arguments: Any) -> tuple[tuple[int, ...], list[Floats]]:
    """The common shape, and each argument checked and flattened to that size."""
    arrays = [_checked(name, value, ranges) for name, value in arguments.items()]
    try:
        shape = np.broadcast(*arrays).shape
    except ValueError:
        shapes = ", ".join(f"{name} {a.shape}" for name, a in zip(arguments, arrays, strict=True))
        raise ValueError(
            f"The shapes do not broadcast together: {shapes}. Give them one shape, or scalars."
        ) from None
    return shape, [_flattened(array, shape) for array in arrays]


def shaped(values: Floats, shape: tuple[int, ...]) -> Any:
    return values.reshape(shape) if shape else float(values[0])
