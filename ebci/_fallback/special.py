"""The special functions, from SciPy."""

import numpy as np
from scipy import special

from ebci._fallback.searches import falling_root
from ebci._utils.types import Floats


def student_critical_values(df: Floats, alpha: float) -> Floats:
    with np.errstate(all="ignore"):
        # SciPy's quantile stops growing near 1e150, long after the tail has become a power of t.
        far = np.sqrt(df) * (alpha * df / 2 * special.beta(df / 2, 0.5)) ** (-1 / df)
        return np.where((far > 1e20) & (df < 100), far, -special.stdtrit(df, alpha / 2))


def digammas(x: Floats) -> Floats:
    return np.asarray(special.digamma(x))


def trigammas(x: Floats) -> Floats:
    return np.asarray(special.zeta(2, x))


def inverse_trigammas(y: Floats) -> Floats:
    with np.errstate(all="ignore"):
        low = np.maximum(1 / y, 1 / np.sqrt(y))
        return falling_root(lambda x: np.log(trigammas(x) / y), low, 2 * low)
