"""Checks of arguments: single options, and numbers that broadcast like NumPy's."""

from collections.abc import Sequence
from math import inf, prod
from numbers import Integral, Real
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


def number(name: str, value: object) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a single number, not {value!r}")
    return float(value)


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least or (most is not None and int(value) > most):
        limit = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be {limit}, not {value}")
    return int(value)


def check_alpha(alpha: float) -> float:
    level = number("alpha", alpha)
    if LEAST_ALPHA <= level <= GREATEST_ALPHA:
        return level
    limits = f"from {LEAST_ALPHA} to {GREATEST_ALPHA}"
    rule = f"be {limits}" if 0 < level < 1 else "lie strictly between 0 and 1"
    raise ValueError(f"alpha must {rule} (0.05 gives 95% intervals), not {alpha!r}")


def check_choice(name: str, value: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_switch(name: str, value: bool) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def flags_invalid(on_invalid: str) -> bool:
    return check_choice("on_invalid", on_invalid, ("raise", "flag")) == "flag"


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
