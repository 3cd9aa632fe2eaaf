from ebci._utils.types import Floats

def calibrate(threshold: Floats, alpha: Floats) -> Floats:
    """The depths at which the worst law with E t² = 2 / threshold² is missed alpha of the time."""

def depths(threshold: Floats, alpha: float) -> Floats:
    """The same from a table, which depends on alpha alone and is filled as it is needed."""

def student_factors(df: Floats, alpha: float) -> Floats:
    """Student's critical value over the normal one."""

def covering(threshold: Floats, depth: Floats, t: Floats) -> Floats:
    """Both ends of the range of z - t, cut to ±10, whose sets hold t >= 0; 10 if none does."""

def sets(z: Floats, threshold: Floats, depth: Floats) -> Floats:
    """How far each set reaches below and above the posterior mode; NaN if it is empty."""
