"""Coverage of count intervals where rates and sizes are related: `python -m bench.count_board`.

Each design is crossed with six laws of the rates and three spreads. A line gives the lowest
coverage of those 18 cells, and the mean length and squared error over the classical method's.
"""

import sys
from typing import NamedTuple

import numpy as np

import ebci
from bench import studies

# How the log rate's mean and standard deviation move with the noise, which is 1 for a typical row.
RELATIONS = {
    "none": lambda noise, small: (0, 1),
    "small rows higher": lambda noise, small: (0.6 * noise * small, 1),
    "trend with size": lambda noise, small: (0.5 * np.log(noise), 1),
    "small rows more spread": lambda noise, small: (0, 1 + 3 * small),
    "spread grows with noise": lambda noise, small: (0, np.sqrt(noise)),
    "three vast rows at the mean": lambda noise, small: (0, noise > 0.1),
}


class Design(NamedTuple):
    rows: int
    count: float
    """The typical expected count."""
    sizes: float
    """The standard deviation of the logarithm of the size."""
    relation: str = "none"
    covariates: int = 0
    levels: int = 0
    rate: float = 0.1


DESIGNS = [
    Design(5, 30, 1),
    Design(10, 30, 0),
    Design(30, 2, 0.7),
    Design(100, 13, 0),
    Design(3000, 13, 2),
    Design(200, 0.1, 0, rate=0.01),
    Design(300, 1, 1, rate=0.3),
    Design(200, 16, 0, "three vast rows at the mean"),
    Design(50, 10, 2, "small rows higher"),
    Design(1000, 1, 2, "small rows higher", rate=0.01),
    Design(1000, 13, 2, "trend with size"),
    Design(200, 13, 2, "small rows more spread"),
    Design(500, 30, 3, "spread grows with noise"),
    Design(30, 20, 1.5, covariates=5),
    Design(30, 1, 1, covariates=5),
    Design(30, 500, 1, covariates=5),
    Design(200, 10, 2, "trend with size", covariates=3),
    Design(200, 3, 1, covariates=1, levels=40),
]


def cell(design, family, law, variance, rows, rng):
    """Coverage of all rows, of the smallest fifth and of the largest; length; squared error."""
    shape = max(rows // design.rows, 4), design.rows
    size = np.ceil(design.count / design.rate * np.exp(design.sizes * rng.normal(size=shape)))
    size[:, :3] *= 2500 if design.relation.startswith("three") else 1
    noise = np.sqrt(design.count / design.rate / size)
    small, large = np.quantile(size, [0.2, 0.8], axis=1, keepdims=True)
    small, large = size <= small, size >= large
    mean, sd = RELATIONS[design.relation](noise, small)
    effect = mean + sd * np.sqrt(variance) * law(rng, shape)
    effect = (0.25 if design.count > 5 else 0.5) * effect.ravel()

    size, table = size.ravel(), {}
    for at in range(design.covariates):
        table[f"x{at}"] = rng.random(len(size)) < 0.2 if at % 2 else rng.normal(size=len(size))
        effect += 0.3 * table[f"x{at}"]
    if design.levels:
        level = rng.integers(design.levels, size=len(size))
        table["level"], effect = level.astype(str), effect + 0.5 * np.sin(level)
    rate = np.minimum(design.rate * np.exp(effect), 0.95)
    y = rng.poisson(rate * size) if family is ebci.poisson else rng.binomial(size.astype(int), rate)
    columns = {"X": list(table), "data": table} if table else {}
    columns["by"] = np.arange(len(y)) // design.rows

    result = family.intervals(y, size, **columns)
    raw = result.model.intervals(y, size, method="unshrunk", **columns)
    hit = studies.covered(result, rate)
    lengths = [np.mean((each.upper - each.lower) * np.sqrt(size)) for each in (result, raw)]
    errors = [np.mean((each.estimate - rate) ** 2 * size) for each in (result, raw)]
    fifths = hit[small.ravel()].mean(), hit[large.ravel()].mean()
    return hit.mean(), *fifths, lengths[0] / lengths[1], errors[0] / errors[1]


def judge(design, family, rows, variances=(0.1, 0.5, 2)):
    rng, laws = np.random.default_rng(0), studies.LAWS.values()
    cells = np.array([cell(design, family, law, v, rows, rng) for law in laws for v in variances])
    return *cells[:, :3].min(0), *cells[:, 3:].mean(0)


def line(design, family, rows):
    *coverage, length, error = judge(design, family, rows)
    terms = f"{design.covariates}" + f" and {design.levels} levels" * bool(design.levels)
    figures = *(f"{each:.1%}" for each in coverage), f"{length:.2f}", f"{error:.2f}"
    return *design[:4], terms, *figures


def main(rows=20_000):
    header = ["rows", "count", "sd of log size", "relation", "covariates", "coverage"]
    header += ["smallest fifth", "largest fifth", "length", "squared error"]
    for family in (ebci.poisson, ebci.binomial):
        studies.table(header, (line(design, family, rows) for design in DESIGNS))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
