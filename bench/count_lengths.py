"""Prints the tables of docs/guides/counts.md: `python -m bench.count_lengths`."""

import numpy as np

import ebci
from bench import studies

DRAWS = 100_000
rng = np.random.default_rng(0)


def mean_length(result):
    return np.mean(result.upper - result.lower)


def ratio(model, y, size, **options):
    robust = model.intervals(y, size, **options)
    return mean_length(robust) / mean_length(model.intervals(y, size, method="unshrunk", **options))


def table(corner, columns, rows):
    studies.table([corner, *columns], ([label, *cells] for label, cells in rows))


def poisson_cell(shape, mean):
    y = rng.poisson(mean * rng.gamma(shape, 1 / shape, DRAWS))
    return f"{ratio(ebci.poisson.fit(y, mean, mean=1.0, variance=1 / shape), y, mean):.2f}"


def binomial_cell(a, b, trials):
    y, mean = rng.binomial(trials, rng.beta(a, b, DRAWS)), a / (a + b)
    model = ebci.binomial.fit(y, trials, mean=mean, variance=mean * (1 - mean) / (a + b + 1))
    return f"{ratio(model, y, trials):.2f}"


def coverage(result, rates):
    return studies.covered(result, rates).mean()


def estimated_cell(rows, draw_rates):
    """Coverage and length over separate fits, with expected counts of 3, 10, 30 and 100."""
    size = 8000  # few enough that no group's moments are rounded
    exposure, sample = np.resize([3.0, 10, 30, 100], size), np.arange(size) // rows
    rates = draw_rates(size)
    y = rng.poisson(rates * exposure)
    result = ebci.poisson.intervals(y, exposure, by=sample)
    return f"{coverage(result, rates):.1%}, {ratio(result.model, y, exposure, by=sample):.2f}"


def linear_cell(shape, mean):
    """Against the linear interval for y / exposure, with the pooled standard error."""
    rates = rng.gamma(shape, 1 / shape, DRAWS)
    y = rng.poisson(mean * rates)
    linear = ebci.intervals(y / mean, np.sqrt(y.mean()) / mean)
    length = mean_length(ebci.poisson.intervals(y, mean)) / mean_length(linear)
    return f"{length:.2f} ({coverage(linear, rates):.1%})"


def grid_cell(shape, groups):
    """The length with binned exposures, over that with each exposure calibrated alone."""
    exposure = np.resize(np.geomspace(0.11, 33, 25), DRAWS)
    y = rng.poisson(exposure * rng.gamma(shape, 1 / shape, DRAWS))
    moments = {"mean": 1.0, "variance": 1 / shape}
    binned = ebci.poisson.intervals(y, exposure, by=np.arange(DRAWS) % groups, **moments)
    alone = ebci.poisson.intervals(y, exposure, by=exposure, **moments)
    return f"{mean_length(binned) / mean_length(alone):.3f}"


def main():
    means = (0.1, 1, 5, 20, 100, 10_000)
    shapes = (0.05, 0.5, 2, 10, 100, 10_000)
    table(
        "shape \\ expected count", means, [(k, [poisson_cell(k, m) for m in means]) for k in shapes]
    )

    trials = (1, 5, 20, 200, 5000)
    priors = ((0.5, 0.5), (2, 8), (20, 20), (1, 99), (100, 900))
    rows = [(f"beta{prior}", [binomial_cell(*prior, n) for n in trials]) for prior in priors]
    table("proportions \\ trials", trials, rows)

    laws = {
        "gamma, shape 25": lambda size: rng.gamma(25, 1 / 25, size),
        "0.8 or 1.2": lambda size: rng.choice([0.8, 1.2], size),
        "0.95, and 6% at 1.8": lambda size: rng.choice([0.95, 1.8], size, p=[0.94, 0.06]),
        "all 1": np.ones,
    }
    sizes = (8, 32, 100, 1000)
    rows = [(name, [estimated_cell(n, law) for n in sizes]) for name, law in laws.items()]
    table("rates \\ rows", sizes, rows)

    means, shapes = (1, 5, 20, 100), (0.5, 2, 10, 100)
    rows = [(k, [linear_cell(k, m) for m in means]) for k in shapes]
    table("shape \\ expected count", means, rows)

    rows = [(f"{groups:,}", [grid_cell(k, groups) for k in shapes]) for groups in (1, 1001)]
    table("groups \\ shape", shapes, rows)


if __name__ == "__main__":
    main()
