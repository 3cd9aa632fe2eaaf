"""The tables of docs/methods/soft-threshold.md: python -m bench.study_soft_threshold [ROWS]"""

import sys

import numpy as np

import ebci
from bench.studies import LAWS, covered, table
from ebci import soft_threshold

SNR = [0.01, 0.1, 0.3, 1, 2, 4, 10, 100]


def worst_law(snr):
    worst = soft_threshold.worst_case(snr, soft_threshold.critical_value(snr), tolerance=1e-4)
    sizes = worst.support / np.sqrt(snr)
    return lambda rng, n: rng.choice(sizes, n, p=worst.probability) * rng.choice([-1, 1], n)


def lengths(rng):
    def mean_half_length(family, snr, **options):
        y = np.sqrt(snr) * LAWS["Laplace"](rng, 2_000_000) + rng.standard_normal(2_000_000)
        return (
            f"{family.intervals(y, 1, intercept=False, mu2=snr, **options).half_length.mean():.3f}"
        )

    yield "Soft threshold", *(mean_half_length(soft_threshold, snr) for snr in SNR)
    yield "Linear, μ2 only", *(mean_half_length(ebci, snr, kappa=np.inf) for snr in SNR)
    yield "Linear, κ = 6", *(mean_half_length(ebci, snr, kappa=6) for snr in SNR)


def estimated(rng, rows):
    designs = {
        "n = 20": (20, 0, 0, None),
        "n = 100": (100, 0, 0, None),
        "n = 1,000": (1000, 0, 0, None),
        "n = 30, 10 covariates": (30, 10, 0, None),
        "n = 200, unequal errors": (200, 0, 0.7, None),
        "n = 100, errors with `df` = 4": (100, 0, 0.3, 4),
    }
    for name, (n, p, spread, df) in designs.items():
        cells = []
        for snr in (0.1, 0.5, 2):
            for law in (*LAWS.values(), worst_law(snr)):
                # One call fits all the samples of a cell, as groups.
                by = np.arange(rows // n * n) // n
                theta = np.sqrt(snr) * law(rng, by.size)
                se = np.exp(spread * rng.standard_normal(by.size))
                y = theta + se * rng.standard_normal(by.size)
                if df:
                    se = se * np.sqrt(rng.chisquare(df, by.size) / df)
                X = rng.standard_normal((by.size, p)) if p else None
                soft, linear = (f.intervals(y, se, X, df=df, by=by) for f in (soft_threshold, ebci))
                ratio = soft.half_length.mean() / linear.half_length.mean()
                cells.append((covered(soft, theta).mean(), covered(linear, theta).mean(), ratio))
        low, high = np.min(cells, 0), np.max(cells, 0)
        yield name, f"{low[0]:.1%}", f"{low[1]:.1%}", f"{low[2]:.2f} to {high[2]:.2f}"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table(["μ2 / se²", *SNR], lengths(rng))
    rows = int(sys.argv[1]) if sys.argv[1:] else 100_000
    table(["Design", "Soft threshold", "Linear", "Length over linear"], estimated(rng, rows))
