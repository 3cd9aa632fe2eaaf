"""A user's family and moments, checked and put in standard units."""

from collections.abc import Callable, Mapping, Sequence
from math import comb
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ebci._solver.certify import Moments, certify
from ebci._utils.options import number
from ebci._utils.types import Floats
from ebci.general._simulated import Noncoverage, Simulated

CellBound = Callable[[Floats, Floats, float], Any]

HIGHEST_POWER = 8
LEAST_TOLERANCE = 1e-15
GRID_STEP = 0.05  # in the inverse hyperbolic sine of the standardised effect


class WorstCase(NamedTuple):
    """The law of the effects, among those with the moments, that is missed most often."""

    noncoverage: float
    """How often the law with this `support` and `probability` is missed."""
    bound: float
    """No law exceeds this, if `certified`. Otherwise it is a close estimate of that limit."""
    certified: bool
    """Whether `bound` is proved between the grid points too, by your `cell_bound`."""
    support: Floats
    probability: Floats


class Problem:
    def __init__(
        self,
        noncoverage: Noncoverage,
        moments: Mapping[int, float] | Sequence[float],
        support: tuple[float, float],
        cell_bound: CellBound | None,
        grid: Any,
        tolerance: float,
    ) -> None:
        if not callable(noncoverage):
            raise TypeError(f"noncoverage must be a function of theta and chi, not {noncoverage!r}")
        self._noncoverage, self._cell_bound = noncoverage, cell_bound
        self._tolerance = number("tolerance", tolerance)
        if not LEAST_TOLERANCE <= self._tolerance < 1:
            raise ValueError(
                f"tolerance must be from {LEAST_TOLERANCE} to below 1, not {tolerance:g}. Give a "
                "larger tolerance or alpha."
            )
        self._support = low, high = check_range("support", support)
        self._centre, self._scale, self._moments = _standardise(_read(moments), low, high)

        extra = np.ravel(np.asarray([] if grid is None else grid, float))
        if not np.isfinite(extra).all():
            raise ValueError("grid must hold finite numbers only")

        # So little mass can lie beyond `reach` that counting all of it as missed costs nothing.
        powers, values, _ = self._moments
        reach = (4 * max(values[-1], 1) / self._tolerance) ** (1 / powers[-1])
        first, last, *given = (np.append([low, high], extra) - self._centre) / self._scale
        ends = [end for end in (first, last) if np.isfinite(end)]
        reach = np.arcsinh(max([reach, *(2 * abs(end) for end in ends)]))
        side = np.sinh(np.append(np.arange(0, reach, GRID_STEP), reach))
        within = np.linspace(first, last, 101) if len(ends) == 2 else ends
        self._nodes = np.unique(np.r_[-side, side, -1, 1, within, given].clip(first, last))

    def _effects(self, z: Floats) -> Floats:
        return np.clip(self._centre + self._scale * z, *self._support)

    def worst_case(self, chi: float, target: float | None = None) -> WorstCase:
        """With a `target`, the bound is only tight enough to compare with that."""

        def risk(z: Floats) -> Floats:
            theta = self._effects(z)
            return _chances("noncoverage", self._noncoverage(theta, chi), theta, chi)

        def cell_bound(left: Floats, right: Floats) -> Floats:
            if self._cell_bound is None:
                return np.zeros_like(left)
            start, stop = self._effects(left), self._effects(right)
            bounds = np.minimum(np.asarray(self._cell_bound(start, stop, chi), float), 1)
            bounds = _chances("cell_bound", bounds, start, chi)
            inside = risk((left + right) / 2)
            if (wrong := bounds < inside * (1 - 1e-9) - 1e-15).any():
                at = wrong.argmax()
                raise ValueError(
                    f"cell_bound is no upper bound: at chi = {chi:g} it gives {bounds[at]:.9g} "
                    f"from {start[at]:.9g} to {stop[at]:.9g}, but the non-coverage halfway is "
                    f"{inside[at]:.9g}"
                )
            return bounds

        below, above = (None if np.isfinite(end) else 1.0 for end in self._support)
        value, bound, support, probability = certify(
            risk, cell_bound, self._nodes, self._moments, self._tolerance, below, above, target
        )
        certified = self._cell_bound is not None and not isinstance(self._noncoverage, Simulated)
        return WorstCase(min(value, bound), bound, certified, self._effects(support), probability)


def check_range(name: str, ends: tuple[float, float]) -> tuple[float, float]:
    if np.shape(ends) != (2,) or not number(name, ends[0]) < number(name, ends[1]):
        raise ValueError(f"{name} must be a pair of numbers, the lower first, not {ends!r}")
    return float(ends[0]), float(ends[1])


def _chances(name: str, returned: Any, theta: Floats, chi: float) -> Floats:
    values = np.asarray(returned, float)
    if values.shape != theta.shape:
        raise ValueError(
            f"{name} must return one value for each effect, but gave shape {values.shape} for "
            f"{theta.shape}. Wrap a function of one effect in numpy.vectorize."
        )
    if not (sound := (values >= -1e-9) & (values <= 1 + 1e-9)).all():
        at = sound.argmin()
        raise ValueError(
            f"{name} must return probabilities, but gave {values[at]} at theta = {theta[at]:g} and "
            f"chi = {chi:g}. If that is out of its range, narrow support= or bracket=."
        )
    return np.asarray(np.clip(values, 0, 1))


def _read(moments: Mapping[int, float] | Sequence[float]) -> dict[int, float]:
    if not isinstance(moments, Mapping) and np.ndim(moments) != 1:
        raise TypeError(f"moments must be a list, or map powers to moments, not {moments!r}")
    pairs = list(moments.items() if isinstance(moments, Mapping) else enumerate(moments, 1))
    if not (pairs and all(isinstance(p, Integral) and 0 < p <= HIGHEST_POWER for p, _ in pairs)):
        raise ValueError(f"moments needs one or more powers, each from 1 to {HIGHEST_POWER}")
    read = {int(power): number("a moment", value) for power, value in sorted(pairs)}
    for power, value in read.items():
        if not np.isfinite(value) or (power % 2 == 0 and value <= 0):
            rule = "finite" if power % 2 else "finite and above 0"
            raise ValueError(f"the moment of power {power} must be {rule}, not {value}")
    return read


def _standardise(raw: dict[int, float], low: float, high: float) -> tuple[float, float, Moments]:
    """A centre and a scale, and the moments of (theta - centre) / scale."""
    top = max(raw)
    if top % 2 and low == -np.inf:
        raise ValueError(
            "on a support with no lower end the highest power must be even, or the moments do not "
            "limit the tails. Add the next moment, or give support=."
        )
    if 1 in raw and not low < raw[1] < high:
        raise ValueError(f"the mean {raw[1]:g} must lie strictly inside the support {low, high}")
    centre, unbounded = 0.0, not np.isfinite(high - low)
    if top >= 2 and len(raw) == top:
        centre, m = raw[1], {0: 1.0, **raw}
        raw = {k: sum(comb(k, j) * m[j] * (-centre) ** (k - j) for j in range(k + 1)) for k in raw}
        if not raw[2] > 0:
            raise ValueError(
                f"these moments give the variance {raw[2]:g}. They are moments about zero, so the "
                "second is the variance plus the squared mean."
            )
    elif top == 1:
        centre, raw = low, {1: raw[1] - low}
    unit = min((power for power in raw if power % 2 == 0), default=top)
    scale = abs(raw[unit]) ** (1 / unit) or 1.0
    values = {power: value / scale**power for power, value in raw.items()}
    values[unit] = float(np.sign(values[unit]))
    nearest = np.clip(0, (low - centre) / scale, (high - centre) / scale)
    if nearest**unit > values[unit]:
        raise ValueError(f"no law on the support {low, high} has so small a moment of power {unit}")
    # On an unbounded support, vanishing mass far out makes up any shortfall in the top moment.
    return centre, scale, Moments(tuple(values), tuple(values.values()), unbounded)
