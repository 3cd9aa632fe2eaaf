from ebci._utils.types import Floats

def one_moment(x: Floats, risk: Floats, moment: float) -> tuple[Floats, Floats]:
    """The law that maximises E[risk] given E[x] <= moment, and the dual line's coefficients."""

def two_moments(z: Floats, risk: Floats) -> tuple[Floats, Floats]:
    """The same given E[z] = 0 and E[z^2] <= 1, with the dual parabola. One node must be 0."""
