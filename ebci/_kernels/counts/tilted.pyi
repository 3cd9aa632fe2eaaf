from ebci._utils.types import Floats

def ends(
    y: Floats, size: Floats, baseline: Floats, pull: Floats, chi: Floats, bounded: bool
) -> Floats:
    """Lower and upper ends, as two rows: the rates at which score + bias is -chi and chi.

    The counts are binomial if `bounded`, and Poisson if not. With V the variance of one trial or
    one unit of exposure, the bias is pull * (rate - baseline) * sqrt(size / V), where V is taken at
    the baseline. It is eased, to keep the intervals of far counts around their estimates: where V
    at the rate is r > 1 times the larger of V and 1 / size, it is at most bias / sqrt(r) + chi / 3.

    The score is the signed root of the deviance of y - 1/3 (lower end) or y + 2/3 (upper end) in
    size + 1/3 trials. That is close to the normal quantile of the count's exact tail probability.
    Zero has no lower tail. Its score there is the root of its deviance at the baseline, and at
    least 3. The same holds for zero failures.
    """
