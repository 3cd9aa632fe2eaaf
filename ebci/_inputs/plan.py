"""What a call asks for, before any row has been seen."""

from typing import NamedTuple

from ebci._inputs.factors import Factor, Number, Numeric


class Plan(NamedTuple):
    """A formula, or a list of columns. A bare column is a Number until it proves to hold labels."""

    factors: tuple[Factor, ...] = ()
    terms: tuple[tuple[int, ...], ...] = ()
    intercept: bool = True
    response: Numeric | None = None
    offset: Numeric | None = None


def plan_columns(names: list[str]) -> Plan:
    names = list(dict.fromkeys(names))
    return Plan(tuple(Number(n, n) for n in names), tuple((at,) for at in range(len(names))))
