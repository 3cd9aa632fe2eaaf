"""The worst non-coverage in 50-digit arithmetic, and random inputs from the whole range."""

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 50


def miss(b, chi):
    return mp.ncdf(mp.mpf(b) - chi) + mp.ncdf(-mp.mpf(b) - chi)


def worst_noncoverage(m2, chi, kappa):
    """Maximises over the higher point of a two-point law: a grid, then golden section."""
    m2, chi, kappa = mp.mpf(m2), mp.mpf(chi), mp.mpf(kappa)
    centre = mp.sqrt(m2)
    if kappa == 1 or m2 == 0:
        return miss(centre, chi)

    def value(b):
        rise = b * b - m2
        if b == centre:
            return miss(b, chi)
        fall = min(m2, (kappa - 1) * m2 * m2 / rise)
        return (rise * miss(mp.sqrt(m2 - fall), chi) + fall * miss(b, chi)) / (rise + fall)

    corner = min(mp.sqrt(kappa * m2), centre + chi + 20)
    near_corner = [centre + (corner - centre) * 4**k for k in range(13)]
    near_chi = [chi + mp.mpf(k) / 2 for k in range(-6, 30)]
    grid = sorted({centre, *(b for b in near_corner + near_chi if b > centre)})
    best = max(range(len(grid)), key=lambda k: value(grid[k]))
    far, near = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    ratio = (3 - mp.sqrt(5)) / 2
    inner = near + ratio * (far - near)
    peak = value(inner)
    for _ in range(42):
        trial = inner + ratio * (far - inner)
        height = value(trial)
        if height > peak:
            near, inner, peak = inner, trial, height
        else:
            near, far = trial, near
    return max(peak, value(grid[best]))


def random_problems(seed, n):
    """m2, kappa and alpha, with extra weight where the regime changes."""
    rng = np.random.default_rng(seed)

    def decades(low, high):
        return 10 ** rng.uniform(low, high, n)

    def mixture(*parts):
        return np.choose(rng.integers(len(parts), size=n), parts)

    alpha = mixture(decades(-10, -1), decades(-2.5, -1), rng.uniform(0.05, 0.9, n))
    at_the_corner = np.maximum(rng.uniform(0.5, 1.5, n) / alpha, 1)
    kappa = mixture(1 + decades(-7, 12), 1 + decades(-2, 2), at_the_corner, mixture(1.0, np.inf))
    return mixture(decades(-12, 13), decades(-2, 2)), kappa, alpha
