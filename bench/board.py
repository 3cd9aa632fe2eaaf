"""``python -m bench.board [FAMILY]``: coverage where effects and errors are related.

Each design is crossed with six laws of the effects and three variances. Its line gives the lowest
coverage of those 18 cells, in per cent: of all rows, of the noisiest fifth and of the most precise
fifth. Then come the mean length and squared error, over those of the raw estimates.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import ebci
from ebci._utils.types import Floats

VARIANCES = (0.1, 0.5, 2.0)
LAWS = (
    stats.norm(),
    stats.chi2(1),
    stats.bernoulli(0.1),
    *(stats.rv_discrete(values=([-1, 0, 1], [p / 2, 1 - p, p / 2])) for p in (0.5, 0.15, 0.05)),
)


def noisiest(se: Floats) -> Any:
    return se >= np.quantile(se, 0.8, axis=1, keepdims=True)


# How the effects' mean, or their standard deviation, follows the true standard error.
SHAPES: dict[str, Callable[[Floats], Any]] = {
    "0": lambda se: 0,
    "1": lambda se: 1,
    "se": lambda se: se,
    "se/3": lambda se: se / 3,
    "√se": np.sqrt,
    "1/√se": lambda se: se**-0.5,
    "log se/2": lambda se: np.log(se) / 2,
    "a wave": lambda se: 0.7 * np.sin(2 * np.log(se)),
    "a step": lambda se: 1 + 2 * noisiest(se),
}


class Design(NamedTuple):
    n: int
    spread: float
    """The standard deviation of the logarithm of the standard errors."""
    mean: str = "0"
    sd: str = "1"
    covariates: int = 0
    levels: int = 0
    df: int = 0
    """Of a row with a typical error. Others have more or fewer, as their sample size implies."""
    method: str = "robust"
    twist: str = ""

    def __str__(self) -> str:
        parts = [f"n = {self.n:,}", f"spread {self.spread:g}"]
        for name, default in self._field_defaults.items():
            if (value := getattr(self, name)) != default:
                parts.append(value if name in ("method", "twist") else f"{name} {value}")
        return ", ".join(parts)


PLAIN = (
    Design(10, 0.5),
    Design(100, 0),
    Design(300, 1),
    Design(30, 0.5, sd="se"),
    Design(60, 1.5, sd="se"),
    Design(300, 1, sd="1/√se"),
    Design(2000, 0.3, sd="a step"),
    Design(500, 1, "se", "se"),
    Design(2000, 0.7, "log se/2", "√se"),
    Design(1000, 1, "a wave"),
    Design(100, 1, "a step"),
    Design(300, 2.5, "se/3", "√se"),
    Design(500, 1, "se/3", twist="new rows"),
    Design(50, 1, sd="se", twist="new rows"),
)
NORMAL = (
    *PLAIN,
    Design(500, 0.5, twist="placeholders"),
    Design(500, 0.5, twist="a covariate made from y"),
    Design(500, 0.7, "se", twist="two unlike groups"),
    Design(40, 0.5, sd="se", covariates=10),
    Design(500, 1, "se/3", "√se", covariates=3),
    Design(200, 1, "a step", covariates=2, twist="new rows"),
    Design(400, 0.7, "log se/2", "√se", levels=40),
    Design(20, 0, df=2),
    Design(300, 0.5, df=4),
    Design(1000, 0.7, "log se/2", "√se", df=10),
    Design(500, 0.5, "se", "se", df=5),
    Design(300, 0.5, sd="a step", covariates=2, df=5),
    Design(2000, 0.7, "se/3", df=3, twist="unequal variances"),
    Design(500, 0.3, sd="se", df=8, twist="unequal variances"),
    Design(1000, 1, df=3),
    Design(300, 1.5, df=30),
)
OVERSTATED = tuple(
    Design(n, spread, twist=f"errors overstated by {excess}%")
    for n, spread in ((300, 0), (30_000, 0), (300, 0.5), (30_000, 0.5))
    for excess in (5, 40)
)
OPTIMAL = tuple(design._replace(method="optimal") for design in NORMAL[1::2])
FAMILIES = {
    "normal": NORMAL + OPTIMAL,
    "pmt": PLAIN,
    "soft_threshold": NORMAL,
    "local": NORMAL,
    "poisson": PLAIN,
    "binomial": PLAIN,
}


class Sample(NamedTuple):
    """The first arguments and the options of a call, with the truth. A line is one replication."""

    columns: tuple[Any, ...]
    options: dict[str, Any]
    effect: Floats
    se: Floats


class Line(NamedTuple):
    coverage: float
    noisiest: float
    most_precise: float
    length: float
    squared_error: float


def draw(design: Design, family: str, replications: int, rng: np.random.Generator) -> Sample:
    """Every cell in turn. Each replication is a group of the fit."""
    cell = replications, design.n
    draws = [
        (law.rvs(size=cell, random_state=rng) - law.mean()) * (variance / law.var()) ** 0.5
        for law in LAWS
        for variance in VARIANCES
    ]
    shape = len(draws) * replications, design.n
    se = np.exp(design.spread * rng.standard_normal(shape))
    group, df, X = np.repeat(np.arange(shape[0]), design.n), None, None
    if design.df:
        df = np.maximum(np.rint(design.df / se**2), 1)
    if design.twist == "unequal variances":
        se *= np.exp(0.6 * rng.standard_normal(shape))
    effect = SHAPES[design.mean](se) + SHAPES[design.sd](se) * np.concatenate(draws)
    if family in ("poisson", "binomial"):
        rate, size = np.minimum(0.2 * np.exp(effect / 4), 0.95), np.ceil(64 / se**2).astype(int)
        counts = rng.poisson(rate * size) if family == "poisson" else rng.binomial(size, rate)
        return Sample((counts.ravel(), size.ravel()), {"by": group}, rate, np.sqrt(0.2 / size))

    if design.twist == "two unlike groups":
        kind = rng.random(shape) < 0.2
        effect, group = np.where(kind, 3 * effect + 2, effect), 2 * group + kind.ravel()
    if design.covariates:  # the first is related to the error
        X = rng.standard_normal((se.size, design.covariates))
        X[:, 0] += np.log(se).ravel()
        effect = effect + X.sum(axis=1).reshape(shape)
    if design.levels:
        level = rng.permuted(np.arange(se.size).reshape(shape) % design.levels, axis=1)
        effect, X = effect + np.sin(level), pd.DataFrame({"level": pd.Categorical(level.ravel())})
    y = effect + se * rng.standard_normal(shape)
    reported = se if df is None else se * np.sqrt(rng.chisquare(df) / df)
    if design.twist.startswith("errors overstated"):
        reported = reported * (1 + float(design.twist.split()[-1][:-1]) / 100)
    if design.twist == "placeholders":
        absent = rng.random(shape) < 0.4
        y, reported = np.where(absent, 0, y), np.where(absent, 1e6, se)
        se = np.where(absent, np.nan, se)
    if design.twist == "a covariate made from y":
        X = (y / se).ravel()
    options = {"by": group} if df is None else {"by": group, "df": df.ravel()}
    return Sample((y.ravel(), reported.ravel(), X), options, effect, se)


def judge(design: Design, family: str, rows: int, seed: int = 0, adaptive: bool = False) -> Line:
    """Run one design, with about `rows` rows in each cell."""
    rng, replications = np.random.default_rng(seed), max(rows // design.n, 4)
    sample = draw(design, family, replications, rng)
    module = ebci if family in ("normal", "pmt") else getattr(ebci, family)
    options = {"correction": "pmt"} if family == "pmt" else {}
    if adaptive:
        module, options = ebci.adaptive, {"family": family}
    model = module.fit(*sample.columns, **sample.options, **options)
    if design.twist == "new rows":
        sample = draw(design, family, replications, rng)
    result = model.intervals(*sample.columns, **sample.options, method=design.method)
    cells = len(LAWS) * len(VARIANCES), -1
    truth, se = sample.effect.ravel(), sample.se.ravel()
    covered = (result.lower <= truth) & (truth <= result.upper)
    low, high = np.nanquantile(sample.se, [0.2, 0.8], axis=1, keepdims=True)
    lowest = (
        100 * covered.reshape(cells).mean(axis=1, where=part.reshape(cells)).min()
        for part in (sample.se > 0, sample.se >= high, sample.se <= low)
    )
    length = np.nanmean((result.upper - result.lower) / (2 * stats.norm.isf(0.025) * se))
    return Line(*lowest, length, np.nanmean(((result.estimate - truth) / se) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.board", description=__doc__)
    parser.add_argument("family", nargs="?", choices=FAMILIES, default="normal")
    parser.add_argument("--adaptive", action="store_true", help="ebci.adaptive for that family")
    parser.add_argument("--rows", type=int, default=40_000, help="in each cell")
    parser.add_argument("--only", default="", help="the designs whose name holds this text")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--overstated", action="store_true", help="designs with wrong errors")
    given = parser.parse_args()
    print("| Design | All rows | Noisiest fifth | Most precise fifth | Length | Squared error |")
    print("|---" * 6 + "|")
    for design in OVERSTATED if given.overstated else FAMILIES[given.family]:
        if given.only in str(design) and not (given.adaptive and design.method == "optimal"):
            line = judge(design, given.family, given.rows, given.seed, given.adaptive)
            row = "| {} | {:.1f} | {:.1f} | {:.1f} | {:.2f} | {:.2f} |"
            print(row.format(design, *line), flush=True)


if __name__ == "__main__":
    main()
