"""Prints the tables of lengths in docs/methods/counts.md: `python -m bench.count_lengths`."""

import numpy as np

import ebci
from bench import studies

DRAWS = 100_000
rng = np.random.default_rng(0)


def mean_length(result):
    return np.mean(result.upper - result.lower)


def ratio(model, y, size):
    robust = model.intervals(y, size)
    return mean_length(robust) / mean_length(model.intervals(y, size, method="unshrunk"))


def table(corner, columns, rows):
    studies.table([corner, *columns], ([label, *cells] for label, cells in rows))


def poisson_cell(shape, mean):
    y = rng.poisson(mean * rng.gamma(shape, 1 / shape, DRAWS))
    return f"{ratio(ebci.poisson.fit(y, mean), y, mean):.2f}"


def binomial_cell(a, b, trials):
    y = rng.binomial(trials, rng.beta(a, b, DRAWS))
    return f"{ratio(ebci.binomial.fit(y, trials), y, trials):.2f}"


def against_linear(shape, count, rows=DRAWS):
    """The Poisson result, the linear one for y / exposure with the pooled error, and the rates."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(shape, 1 / shape, rows)
    y = rng.poisson(count * rates)
    linear = ebci.intervals(y / count, np.sqrt(y.mean()) / count)
    return ebci.poisson.intervals(y, count), linear, rates


def linear_cell(shape, count):
    *results, rates = against_linear(shape, count)
    ours, theirs = (studies.covered(result, rates).mean() for result in results)
    return f"{mean_length(results[0]) / mean_length(results[1]):.2f} ({ours:.1%}, {theirs:.1%})"


def main():
    means = (0.1, 1, 5, 20, 100, 10_000)
    shapes = (0.05, 0.5, 2, 10, 100)
    table(
        "shape \\ expected count", means, [(k, [poisson_cell(k, m) for m in means]) for k in shapes]
    )

    trials = (2, 5, 20, 200, 5000)
    priors = ((0.5, 0.5), (2, 8), (20, 20), (1, 99), (100, 900))
    rows = [(f"beta{prior}", [binomial_cell(*prior, n) for n in trials]) for prior in priors]
    table("proportions \\ trials", trials, rows)

    means, shapes = (1, 5, 20, 100), (0.5, 2, 10, 100)
    rows = [(k, [linear_cell(k, m) for m in means]) for k in shapes]
    table("shape \\ expected count", means, rows)


if __name__ == "__main__":
    main()
