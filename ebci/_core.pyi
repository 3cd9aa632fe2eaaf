"""Arrays are one-dimensional and of one length, with any stride. Callers check their ranges."""

from ebci._utils.types import Floats

def z_value(alpha: float) -> float:
    """The normal distribution's 1 - alpha/2 quantile."""

def noncoverage(b: Floats, chi: Floats) -> Floats: ...
def max_noncoverage(m2: Floats, chi: Floats, kappa: Floats) -> Floats: ...
def least_favorable(m2: Floats, chi: Floats, kappa: Floats) -> Floats:
    """Three rows: the lower |b|, the higher |b|, and the odds of the higher."""

def critical_values(m2: Floats, kappa: Floats, alpha: Floats) -> Floats: ...
def one_critical_value(m2: float, kappa: float, alpha: float) -> float: ...
def optimal_weights(snr: Floats, kappa: Floats, alpha: Floats) -> Floats:
    """Three rows: w, 1 - w, and the half-length over sigma."""

def one_optimal_shrinkage(snr: float, kappa: float, alpha: float) -> tuple[float, float]:
    """w and the half-length over sigma."""
