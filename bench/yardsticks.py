"""What ebci is timed against."""

from functools import cache

import numpy as np
from scipy import special

# Python's floats let NumPy reuse its temporary arrays, and keep float32 as it is.
Z = float(special.ndtri(0.975))
NDTR_VALUES = 100_000


@cache
def _normals():
    return np.random.default_rng(0).standard_normal(NDTR_VALUES)


def ndtr():
    special.ndtr(_normals())


def plain_score(y, se, mu2, baseline):
    mu2, baseline = float(mu2), baseline if np.ndim(baseline) else float(baseline)
    w = mu2 / (mu2 + se**2)
    estimate = baseline + w * (y - baseline)
    half = Z * np.sqrt(w) * se
    return estimate, estimate - half, estimate + half


def plain_fit(y, se, X=None):
    """X, when given, includes the constant."""
    baseline = y.mean() if X is None else X @ np.linalg.lstsq(X, y, rcond=None)[0]
    mu2 = np.mean((y - baseline) ** 2 - se**2)
    return plain_score(y, se, mu2, baseline)


def copies(y):
    return y.copy(), y.copy(), y.copy()
