from ebci._utils.types import Floats

def calibrate(threshold: Floats, alpha: float, depth: Floats) -> None:
    """Fill in the depths at which the worst law with E t² = 2 / threshold² misses alpha."""

def covering(threshold: Floats, depth: Floats, t: Floats, below: Floats, above: Floats) -> None:
    """Fill in the range of z - t, cut to ±10, whose sets hold t >= 0; both are 10 if none does."""

def interpolate(edges: Floats, coefficients: Floats, at: Floats, values: Floats) -> None:
    """Evaluate a piecewise polynomial, held constant outside its edges.

    Each piece has ten coefficients, the constant first, in a variable that runs from -1 to 1.
    """

def sets(z: Floats, threshold: Floats, depth: Floats, below: Floats, above: Floats) -> None:
    """Fill in how far each set reaches below and above the posterior mode; NaN if it is empty."""
