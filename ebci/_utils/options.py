"""Checks of the options that several public functions take."""

from collections.abc import Sequence
from numbers import Integral, Real

from ebci._utils.broadcast import GREATEST_ALPHA, LEAST_ALPHA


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
