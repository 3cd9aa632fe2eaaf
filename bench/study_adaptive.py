"""The tables of docs/methods/adaptive.md: python -m bench.study_adaptive [TABLE ...]"""

import sys

import numpy as np
from scipy import stats

import ebci
from bench.studies import covered, table
from ebci import adaptive


def sparse(share, sd):
    return lambda rng, n: rng.normal(0, sd, n) * (rng.random(n) < share)


LAWS = {
    "N(0, 1)": sparse(1, 1),
    "50% N(0, 4), else 0": sparse(0.5, 2),
    "10% N(0, 9), else 0": sparse(0.1, 3),
    "2% N(0, 25), else 0": sparse(0.02, 5),
    "Student, 3 degrees": lambda rng, n: rng.standard_t(3, n),
    "±2": lambda rng, n: rng.choice([-2.0, 2.0], n),
    "χ²(1)": lambda rng, n: rng.chisquare(1, n),
}


def draw(law, n, samples, seed=0):
    """Estimates, errors, effects, and the sample that each row belongs to."""
    rng, size = np.random.default_rng(seed), n * samples
    se, theta = np.exp(0.5 * rng.normal(size=size)), law(rng, size)
    return rng.normal(theta, se), se, theta, np.arange(size) // n


def intervals():
    def cell(law, n, samples):
        y, se, theta, by = draw(law, n, samples)
        both = adaptive.intervals(y, se, by=by), ebci.intervals(y, se, by=by)
        length = np.divide(*(np.mean(each.half_length / se) for each in both))
        error = np.divide(*(np.mean(((each.estimate - theta) / se) ** 2) for each in both))
        return f"{100 * covered(both[0], theta).mean():.1f}, {length:.2f}, {error:.2f}"

    sizes = (200, 100), (1000, 40), (10_000, 20)
    rows = ((name, *(cell(law, *size) for size in sizes)) for name, law in LAWS.items())
    table(["Effects", *(f"n = {n:,}" for n, _ in sizes)], rows)


def lists(n=2000, samples=100):
    def row(law, df=None):
        found = []
        for seed in range(samples):
            y, se, theta, _ = draw(law, n, 1, seed)
            if df:
                se = se * np.sqrt(np.random.default_rng([seed, 1]).chisquare(df, n) / df)
            listed = adaptive.intervals(y, se, df=df).apart_from(0)
            k, own = max(len(listed), 1), theta[listed.rows]
            usual = stats.false_discovery_control(2 * stats.t.sf(abs(y / se), df or np.inf)) < 0.05
            wrong, missed = np.sum(own * y[listed.rows] <= 0), np.sum(~covered(listed, own))
            found.append([100 * wrong / k, 100 * missed / k, len(listed), usual.sum()])
        return [f"{each:.1f}" for each in np.mean(found, axis=0)]

    laws = {"all 0": sparse(0, 1)} | dict(list(LAWS.items())[:4])
    cases = [(name, law, None) for name, law in laws.items()]
    cases.append(("10% N(0, 9), errors on 4 degrees", sparse(0.1, 3), 4))
    header = ["Effects", "Wrong signs, %", "Intervals missed, %", "Listed", "Benjamini-Hochberg"]
    table(header, ((name, *row(law, df)) for name, law, df in cases))


def probabilities():
    def row(law, n, samples):
        y, se, theta, by = draw(law, n, samples)
        result = adaptive.intervals(y, se, by=by)
        pairs = (1 - result.lfsr, theta * result.estimate > 0), (result.prob_above(1), theta > 1)
        return [f"{100 * truth[abs(p - 0.9) < 0.03].mean():.0f}" for p, truth in pairs]

    header = [f"{what}, n = {n}" for n in ("1,000", "10,000") for what in ("Sign", "Above 1")]
    rows = ((name, *row(law, 1000, 200), *row(law, 10_000, 30)) for name, law in LAWS.items())
    table(["Effects", *header], rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("intervals", "lists", "probabilities"):
        globals()[name]()
