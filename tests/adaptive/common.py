import numpy as np

LAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "tenth": lambda rng, n: rng.normal(0, 3, n) * (rng.random(n) < 0.1),
    "half": lambda rng, n: rng.normal(0, 2, n) * (rng.random(n) < 0.5),
    "fiftieth": lambda rng, n: rng.normal(0, 5, n) * (rng.random(n) < 0.02),
    "two points": lambda rng, n: rng.choice([-2.0, 2.0], n),
    "student": lambda rng, n: rng.standard_t(3, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "null": lambda rng, n: np.zeros(n),
}


def draw(law, n, seed=0, spread=0.5):
    """Estimates, errors and effects."""
    rng = np.random.default_rng(seed)
    se, effects = np.exp(spread * rng.normal(size=n)), LAWS[law](rng, n)
    return rng.normal(effects, se), se, effects


def coverage(result, effects):
    return np.mean((result.lower <= effects) & (effects <= result.upper))
