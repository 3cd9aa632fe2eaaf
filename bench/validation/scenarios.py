"""The samples behind the manual's tables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ebci._utils.types import Floats
from ebci.simulate._draws import PUBLISHED_MU2
from ebci.simulate._runs import FixedRows


class Scenario(NamedTuple):
    n: int
    units: Callable[[np.random.Generator, int], FixedRows]
    """Gives the units of that many replications."""
    covariates: int = 0
    gamma: float = 0.0
    errors: str = "normal"
    alpha: float = 0.05


class Case(NamedTuple):
    """A line of a table."""

    label: str
    scenario: Scenario
    mu2: tuple[float, ...] = PUBLISHED_MU2
    effort: int = 1
    """Times the usual number of rows, where coverage varies widely between replications."""


def scenario(
    n: int,
    *,
    draws: int | None = None,
    coefficients: int = 1,
    spread: float = 0.0,
    gamma: float = 0.0,
    errors: str = "normal",
    alpha: float = 0.05,
) -> Scenario:
    """Means of `draws` observations, with normal covariates and log se of deviation `spread`."""

    def units(rng: np.random.Generator, count: int) -> FixedRows:
        size = n * count
        return FixedRows(
            np.exp(spread * rng.standard_normal(size)) if spread else np.ones(size),
            None if draws is None else np.full(size, draws - 1.0),
            rng.standard_normal((coefficients - 1, size)).T if coefficients > 1 else None,
        )

    return Scenario(n, units, coefficients - 1, gamma, errors, alpha)


def with_errors(se: Floats) -> Scenario:
    return Scenario(se.size, lambda rng, count: FixedRows(np.tile(se, count)))


def with_degrees(n: int, pool: Floats) -> Scenario:
    """Schools whose sizes are drawn from a list, and whose pupils have a variance of 9."""

    def units(rng: np.random.Generator, count: int) -> FixedRows:
        df = rng.choice(pool, n * count)
        return FixedRows(np.sqrt(9 / (df + 1)), df)

    return Scenario(n, units)


def default_cases(zone_errors: Floats | None, school_df: Floats | None) -> list[Case]:
    """The designs for which the default estimator was made. Two of them need real data."""
    cases = [
        *(Case(f"n = {n}", scenario(n)) for n in (5, 20, 100, 500)),
        Case("n = 100, T = 10", scenario(100, draws=10)),
        Case("n = 20, T = 3", scenario(20, draws=3)),
        *(Case(f"n = 20, p = {p}", scenario(20, coefficients=p)) for p in (5, 10)),
        *(Case(f"n = 200, spread {each}", scenario(200, spread=each)) for each in (0.5, 1)),
        Case("n = 200, spread 0.5, T = 5", scenario(200, spread=0.5, draws=5)),
        Case("n = 30, spread 0.5, γ = 1", scenario(30, spread=0.5, gamma=1)),
        Case("n = 200, spread 1, γ = 1", scenario(200, spread=1, gamma=1)),
        Case("n = 100, one error of 1,000", with_errors(np.append(np.ones(99), 1000))),
        Case("n = 1,000, μ2 = 0.03", scenario(1000), (0.03,), effort=15),
        Case("n = 100, nominal 90%", scenario(100, alpha=0.1)),
        Case("n = 100, nominal 99%", scenario(100, alpha=0.01)),
    ]
    if zone_errors is not None:
        zones = with_errors(zone_errors / np.median(zone_errors))
        cases.append(Case("commuting zones' errors", zones, (0.03, 0.1, 0.5)))
    if school_df is not None:
        cases.append(Case("n = 300, schools' sizes", with_degrees(300, school_df)))
    return cases


def further_cases() -> list[Case]:
    """Designs away from those, including some that break the assumptions."""
    return [
        Case("n = 3,000", scenario(3000), effort=4),
        Case("n = 100, p = 30", scenario(100, coefficients=30)),
        Case(
            "n = 100, p = 4, spread 0.7, γ = 1", scenario(100, coefficients=4, spread=0.7, gamma=1)
        ),
        Case("n = 150, spread 1, γ = 1, T = 8", scenario(150, spread=1, gamma=1, draws=8)),
        Case("n = 200, spread 4, γ = 1", scenario(200, spread=4, gamma=1)),
        Case("n = 100, skewed estimates", scenario(100, errors="chi2")),
        *(
            Case(f"n = 100, T = {draws}, skewed", scenario(100, draws=draws, errors="chi2"))
            for draws in (3, 10, 50)
        ),
    ]
