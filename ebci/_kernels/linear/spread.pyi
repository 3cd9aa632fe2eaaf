from ebci._utils.types import Floats

def fit(
    parts: list[Floats],
    table: Floats,
    centre: bool,
    search: bool,
    fit_factor: bool,
    given_kappa: float,
    share: range,
) -> None:
    """Fill the line of each group in `share` that has points. It starts with a law: b, gamma, L.

    `parts` are points, as `sums.points` gives them. With `centre`, their mean under the law's
    weights is taken out. With `search`, the law is then fitted, and the mean taken out afresh.
    The moments and the audit follow. `given_kappa` may be NaN.
    """

def positive_mean(estimate: float, deviation: float) -> float:
    """The mean of a normal law cut off below 0."""
