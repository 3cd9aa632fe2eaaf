from typing import Any

from ebci._utils.types import Column, Floats

def totals(x: Column, centre: Floats | float, scale: Floats | float, square: bool) -> Any:
    """The sum over each problem of (x - centre) / scale, or of its square."""

def move(x: Column, centre: Floats | float, factor: Floats | float) -> Floats:
    """x - factor (x - centre), with one factor a problem; exact for 0 and 1."""

def within(values: Floats | float, low: float, high: float, whole: bool = False) -> bool:
    """Whether all values lie from low to high, and are whole numbers if that is asked."""

def strawderman_factors(t: Floats | float, s: float) -> Any:
    """E[L] under the density proportional to L^(s - 1) exp(-t L / 2) on (0, 1)."""
