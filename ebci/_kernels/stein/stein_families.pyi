from ebci._utils.types import Floats

def are_valid(x: Floats, largest: float, whole: bool) -> bool:
    """Whether every value is at most `largest`, and is a count (if `whole`) or else positive."""

def weighted_deviations(x: Floats, centre: Floats, weight: Floats, out: Floats) -> None:
    """weight (x - centre)."""

def step(x: Floats, factor: Floats, direction: Floats) -> None:
    """Overwrite each row of `direction` with x + factor direction."""

def scale_rows(x: Floats, weight: Floats, out: Floats) -> None:
    """Each row times its weight. `out` may be x."""

def hwang(x: Floats, r: Floats | None, estimate: Floats, ratio: Floats) -> None:
    """Hwang's rule (Poisson if r is None) and its ratio to the baseline. `estimate` may be x."""

def log_ratios(x: Floats, centre: Floats, weight: Floats, out: Floats) -> None:
    """weight log(x / centre), for positive x and centre."""

def hudson(x: Floats, scale: Floats, c: float, floor: float, b: Floats, ratio: Floats) -> bool:
    """Overwrite b with max(floor, x - c b scale²); give its ratio to x. Returns whether finite."""

def expand_scales(
    x: Floats, shape: Floats, c: float, squared_error: bool, estimate: Floats, ratio: Floats
) -> None:
    """Berger's gamma rule for k = 0 (squared error) or k = 1, and its ratio to x / (shape + 1)."""

def shrink_scales(
    x: Floats, inverse: Floats, c: float, b: Floats, estimate: Floats, ratio: Floats
) -> None:
    """The same for k = 2, given 1 / (shape + 1). `ratio` comes in holding the weighted logs."""
