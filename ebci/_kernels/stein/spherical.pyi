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

def posterior_moments(
    t: Floats, level: Floats, log_prior: Floats, used: Column, mean: Floats, variance: Floats
) -> None:
    """Moments of the first used[i] levels L under the weights exp(log_prior - t[i] L / 2)."""
