from ebci._utils.types import Floats

def ends(y: Floats, n: Floats, a: Floats, b: Floats, t: Floats, alpha: float) -> Floats:
    """Lower and upper ends, as two rows, for y successes in n trials.

    t = 0 gives Clopper and Pearson's interval, and t = 1 the credible interval of a beta(a, b)
    prior. A y above n counts as y successes in y trials.
    """

def worst_case(
    problems: Floats, t: Floats, alpha: float, tolerance: float, decide: bool = False
) -> Floats:
    """Upper bounds on the non-coverage of `ends`, over all laws with the prior's two moments.

    A row of `problems` holds fewest, n, most, a, b, drift and smooth. The ends are built for n
    trials and serve any number from fewest to most. The mean may be off by `drift` standard
    deviations. With `smooth`, the saw-toothed risk is replaced by the curve through its peaks.
    With `decide`, a bound is only tight enough to compare with alpha.
    """
