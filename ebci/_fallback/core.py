"""Critical values by direct search of the objective, to check the compiled solver against."""

import numpy as np
from scipy.special import ndtr, ndtri

from ebci._fallback.searches import argmax, falling_root
from ebci._utils.types import Floats

# Infinite and missing arguments pass through the arithmetic, and are sorted out at the end.
quietly = np.errstate(all="ignore")


def z_value(alpha: float) -> float:
    return float(-ndtri(alpha / 2))


@quietly
def noncoverage(b: Floats, chi: Floats) -> Floats:
    return np.asarray(np.minimum(ndtr(b - chi) + ndtr(-b - chi), 1))


def _law(m2: Floats, chi: Floats, kappa: Floats, above: Floats) -> tuple[Floats, ...]:
    """The widest two-point law whose higher |b| is `above` sqrt(m2), and its non-coverage.

    The law is the lower |b|, the higher |b| and the odds of the higher.
    """
    centre = np.sqrt(m2)
    ratio = centre / above * (centre / (above + 2 * centre))
    drop = np.where((ratio > 0) & (ratio < 1e300), np.minimum((kappa - 1) * ratio, 1), 0)
    odds = np.where(drop > 0, drop * ratio, 0)
    low, high = centre * np.sqrt(1 - drop), centre + above
    at_low = ndtr(centre - chi - centre * drop / (1 + np.sqrt(1 - drop))) + ndtr(-low - chi)
    at_high = ndtr(centre - chi + above) + ndtr(-high - chi)
    return low, high, odds, (at_low + odds * at_high) / (1 + odds)


def _worst(m2: Floats, chi: Floats, kappa: Floats) -> Floats:
    """The best of three laws: a point, the corner, and the result of a search beside chi."""
    centre = np.sqrt(m2)
    corner = np.nan_to_num(centre * (kappa - 1) / (np.sqrt(kappa) + 1))
    low = np.maximum(chi - centre - 4, 0)
    high = np.maximum(chi * (1 + 4e-15) - centre + np.sqrt(2 * np.log1p(chi)), 0)
    # On a scale that opens up near zero, where the law changes quickly when kappa is near 1.
    scale = np.where(low > 0, high - low, np.clip(corner, 1e-12, 1))
    best = argmax(
        lambda x: _law(m2, chi, kappa, low + scale * np.expm1(x))[3],
        np.zeros_like(low),
        np.log1p((high - low) / scale),
        zooms=9,
    )
    candidates = np.array([np.zeros_like(low), corner + 0 * low, low + scale * np.expm1(best)])
    laws = np.array(_law(m2, chi, kappa, np.nan_to_num(candidates)))
    # The simpler law wins a tie.
    winner = np.argmax(laws[3].T * [1 + 2e-15, 1 + 1e-15, 1], axis=-1).T
    law = np.take_along_axis(laws, winner[None, None], axis=1)[:, 0]
    return np.where(np.isnan(m2 + chi + kappa), np.nan, law)


@quietly
def max_noncoverage(m2: Floats, chi: Floats, kappa: Floats) -> Floats:
    rho = np.minimum(_worst(m2, chi, kappa)[3], 1)
    return np.where((m2 == np.inf) & (chi < np.inf) & (kappa >= 1), 1, rho)


@quietly
def least_favorable(m2: Floats, chi: Floats, kappa: Floats) -> Floats:
    return _worst(m2, chi, kappa)[:3]


@quietly
def critical_values(m2: Floats, kappa: Floats, alpha: Floats) -> Floats:
    z, centre = -ndtri(alpha / 2), np.sqrt(m2)
    high = z + 1 + centre * np.minimum(2 / alpha, (2 * kappa / alpha) ** 0.5) ** 0.5
    high = np.where(kappa == 1, z + 1 + centre, high)
    chi = falling_root(
        lambda chi: np.log(np.maximum(_worst(m2, chi, kappa)[3], 1e-300) / alpha),
        np.maximum(z, centre - 4),
        high,
    )
    return np.where(np.isfinite(high) & (m2 > 0), chi, np.where(m2 == 0, z + 0 * high, high))


def one_critical_value(m2: float, kappa: float, alpha: float) -> float:
    return float(critical_values(*np.array([[m2], [kappa], [alpha]], float))[0])


def _optimal_bias(
    signal: Floats, kappa: Floats, alpha: Floats, low: Floats, high: Floats
) -> Floats:
    """Where the half-length stops falling, between two values of sqrt(m2)."""

    def shortening(bias: Floats) -> Floats:
        """Positive where more bias shortens the interval, by the envelope theorem."""
        chi = critical_values(bias**2, kappa, alpha)
        *points, odds, _ = _worst(bias**2, chi, kappa)
        b = np.array(points)
        near = np.array([np.ones_like(odds), odds]) * np.exp(-((b - chi) ** 2) / 2)
        growth = (near * b * -np.expm1(-2 * b * chi)).sum(axis=0)
        decay = (near * chi * (1 + np.exp(-2 * b * chi))).sum(axis=0)
        return np.asarray(-np.log(growth / decay * (1 + signal / bias)))

    return falling_root(shortening, low, high, width=1e-9)  # The law is known no better.


@quietly
def optimal_weights(snr: Floats, kappa: Floats, alpha: Floats) -> Floats:
    signal = np.sqrt(snr)
    low = alpha / (1 + signal) / 100
    high = np.minimum(10 + 10 / np.sqrt(kappa - 1), 1e9) / np.maximum(1, signal / 100) / (1 - alpha)
    bias = _optimal_bias(signal, kappa, alpha, low, high)

    # There can be a second minimum, where sqrt(kappa m2) is near z. Try that stretch piecewise.
    near_z = np.sqrt(kappa) * bias / -ndtri(alpha / 2)
    for row in np.flatnonzero((alpha < 0.02) & (kappa * alpha > 1) & (abs(near_z - 2) < 1.5)):
        ends = bias[row] * np.geomspace(1 / 3, 3, 101)
        same = [np.full(100, column[row]) for column in (signal, kappa, alpha)]
        tried = _optimal_bias(same[0], same[1], same[2], ends[:-1], ends[1:])
        bias[row] = tried[np.argmin(critical_values(tried**2, *same[1:]) / (same[0] + tried))]

    bias = np.where((kappa == 1) & (ndtr(-signal) >= alpha), np.inf, bias)
    bias = np.where(snr == np.inf, 0 * (alpha + 1 / kappa), bias)
    w = 1 / (1 + bias / signal)
    half_length = np.where(bias == np.inf, signal, w * critical_values(bias**2, kappa, alpha))
    return np.array([w, 1 / (1 + signal / bias), half_length])


def one_optimal_shrinkage(snr: float, kappa: float, alpha: float) -> tuple[float, float]:
    w, _, half_length = optimal_weights(*np.array([[snr], [kappa], [alpha]], float))[:, 0].tolist()
    return w, half_length
