"""What the simulation studies behind the docs share."""

import numpy as np


def spikes(share):
    return lambda rng, n: (rng.random(n) < share) * rng.choice([-1, 1], n) / np.sqrt(share)


# Each has mean 0 and variance 1.
LAWS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "Laplace": lambda rng, n: rng.laplace(0, np.sqrt(0.5), n),
    "two points": spikes(1),
    "10% spikes": spikes(0.1),
    "5% spikes": spikes(0.05),
    "skewed": lambda rng, n: ((rng.random(n) < 0.1) - 0.1) / 0.3,
}


def covered(result, theta):
    return (result.lower <= theta) & (theta <= result.upper)


def table(header, rows):
    """Print Markdown, a row as soon as it is ready."""
    for part in ([header, ["---"] * len(header)], rows):
        for row in part:
            print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
