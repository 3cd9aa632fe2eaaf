from ebci._utils.types import Column, Floats

def squared_distances(x: Column, centre: Floats, sigma: Floats, out: Floats) -> bool:
    """|x - centre|² / sigma² for each row of float32 or float64. True means all are finite."""

def mean_deviations(x: Column, centre: Floats, out: Floats) -> None:
    """The mean of x - centre in each row."""

def move(x: Column, centre: Floats, factor: Floats, out: Floats) -> None:
    """x - factor (x - centre), with one factor a row; exact for 0 and 1. `out` may be `centre`."""

def strawderman_factors(t: Floats, s: float, out: Floats) -> None:
    """E[L] under the density proportional to L^(s - 1) exp(-t L / 2) on (0, 1)."""

def posterior_moments(
    t: Floats, level: Floats, log_prior: Floats, used: Column, mean: Floats, variance: Floats
) -> None:
    """Moments of the first used[i] levels L under the weights exp(log_prior - t[i] L / 2)."""
