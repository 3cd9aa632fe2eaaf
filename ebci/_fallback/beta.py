"""Quantiles of the beta law, from SciPy."""

import numpy as np
from scipy import special

from ebci._utils.types import Floats


def quantiles(a: Floats, b: Floats, p: float, upper: bool, rough: bool) -> Floats:
    of_gamma = special.gammainccinv if upper else special.gammaincinv
    of_beta = special.betainccinv if upper else special.betaincinv
    # With so vast a second shape, a beta law is a scaled gamma law.
    vast = b > 1e15 * np.maximum(a, 1)
    found: Floats = np.empty(len(a))
    found[vast] = of_gamma(a[vast], p) / b[vast]
    found[~vast] = of_beta(a[~vast], b[~vast], p)
    return np.where((b if upper else a) > 0, found, upper)
