"""The table of docs/methods/local.md: python -m bench.study_local [ROWS_PER_CELL]"""

import sys

import numpy as np

import ebci
from bench.studies import LAWS, covered, table


def constant(rng, n):
    return np.exp(0.4 * rng.standard_normal(n)), None, np.full(n, 0.7)


def with_covariate(rng, n):
    x = rng.random(n)
    return np.ones(n), x, 0.2 + 1.5 * x


def against_error(rng, n):
    se = np.exp(0.4 * rng.standard_normal(n))
    return se, None, 0.7 / se


def three_levels(rng, n):
    level = rng.integers(3, size=n)
    return np.ones(n), level, np.array([0.3, 1.5, 0.7])[level]


def five_covariates(rng, n):
    X = rng.random((n, 5))
    return np.exp(0.3 * rng.standard_normal(n)), X, 0.2 + 1.5 * X[:, 0]


# Each gives the standard errors, the covariates and the effects' standard deviations.
DESIGNS = {
    "constant": constant,
    "grows with a covariate": with_covariate,
    "falls with the error": against_error,
    "by a covariate of three values": three_levels,
    "grows with one of five covariates": five_covariates,
}


def draw(rng, design, law, n, samples):
    """Samples of n rows, as groups; then the effects, and the 30% with the largest spread."""
    se, X, spread = design(rng, n * samples)
    theta = spread * law(rng, se.size)
    y = theta + se * rng.standard_normal(se.size)
    inputs = {"y": y, "se": se, "X": X, "by": np.arange(se.size) // n}
    return inputs, theta, spread >= np.quantile(spread, 0.7)


def cell(rng, design, law, n, samples):
    fitted, new = (draw(rng, design, law, n, samples) for _ in range(2))
    local, linear = (family.fit(**fitted[0]) for family in (ebci.local, ebci))
    ours, theirs = (model.intervals(**fitted[0]) for model in (local, linear))
    return (
        covered(ours, fitted[1]).mean(),
        covered(local.intervals(**new[0]), new[1]).mean(),
        covered(ours, fitted[1])[fitted[2]].mean(),
        covered(theirs, fitted[1])[fitted[2]].mean(),
        ours.half_length.mean() / theirs.half_length.mean(),
    )


def study(rng, rows):
    for name, design in DESIGNS.items():
        for n in (200, 1000, 20_000):
            cells = np.array(
                [cell(rng, design, law, n, max(rows // n, 1)) for law in LAWS.values()]
            )
            lowest = (f"{share:.1%}" for share in cells[:, :4].min(0))
            yield name, f"{n:,}", *lowest, f"{cells[:, 4].min():.2f} to {cells[:, 4].max():.2f}"


if __name__ == "__main__":
    header = [
        "Spread",
        "n",
        "Fitted rows",
        "New rows",
        "Widest",
        "The same, linear",
        "Length",
    ]
    table(header, study(np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 20_000))
