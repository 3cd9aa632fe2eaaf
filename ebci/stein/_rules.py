"""The spherical rules: how far each moves at a given distance from the target."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from ebci._backend import spherical
from ebci.stein._arguments import EPSILON, Numbers, bounded, clamp, number, where
from ebci.stein._curves import LOG_GRID, Curve, TestedCurve, cached_test, require_rising, values_at

UNDERFLOW = 1e-280  # Below this, t has lost digits or a rule's c / t may overflow.
FARTHEST = 1e100  # A user's function need not cope with t past this, where its square overflows.
BLOCK_VALUES = 1 << 14


class Rule(ABC):
    """An estimator x - B(t) (x - target), where t = |x - target|² / sigma², in p dimensions.

    Pass one as `rule=` to the estimators for other error laws, or to `exact_risk`. The methods of a
    subclass get a vector of t. The rules here also take one NumPy float, which is quicker.
    """

    _needs_vectors: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        cls._needs_vectors = not cls.__module__.startswith("ebci.stein")

    @property
    @abstractmethod
    def name(self) -> str:
        """What results and errors call the rule."""

    def constants(self, p: float) -> dict[str, float]:
        """The constants with their defaults filled in. Raises if they define no rule."""
        return {}

    @abstractmethod
    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        """B, and the unbiased risk estimate over sigma² or None, for t from 0 to inf."""

    @abstractmethod
    def require_minimax(self, t: Numbers, p: float) -> None:
        """Raise unless the rule is known to be minimax for normal errors of known variance."""

    def require_monotone(self, p: float) -> None:  # noqa: B027
        """Raise unless t B(t) is nondecreasing, which every other setting needs as well."""

    def kinks(self, p: float) -> list[float]:
        """Values of t where B is known not to be smooth."""
        return []

    def _apply(self, t: Numbers, p: float, checked: bool) -> tuple[Numbers, Numbers]:
        if self._needs_vectors and np.ndim(t) == 0:
            factor, sure = self._apply(np.array([t]), p, checked)
            return factor[0], None if sure is None else sure[0]
        if checked:
            self.require_minimax(t, p)
        return self.evaluate(t, p)


def as_rule(rule: object) -> Rule:
    if not isinstance(rule, Rule):
        raise TypeError(
            "rule must be a rule object such as JamesStein() or Strawderman(a=0.5), or "
            f"Baranchik(r) for a function r of your own, not {rule!r}."
        )
    return rule


def _clipped(t: Numbers, p: float, factor: Numbers, sure: Numbers) -> tuple[Numbers, Numbers]:
    """The positive part of a rule, which stops at the target."""
    beyond = factor > 1
    if not isinstance(beyond, np.ndarray):
        return (1.0, sure if sure is None else t - p) if beyond else (factor, sure)
    return np.minimum(factor, 1), sure if sure is None else np.where(beyond, t - p, sure)


def _bound(p: float) -> str:
    """Baranchik's bound for messages. It shows p, which a subspace or a loss can change."""
    return f"2 (p - 2) = 2 ({p:.10g} - 2)"


@dataclass(frozen=True, kw_only=True)
class JamesStein(Rule):
    """B = c / t, as a rule object. See `james_stein`."""

    c: float | None = None
    positive_part: bool = True

    @property
    def name(self) -> str:
        return "James-Stein" if self.positive_part else "Unclipped James-Stein"

    def constants(self, p: float) -> dict[str, float]:
        return {"c": p - 2.0 if self.c is None else number(self.c, "c")}

    def require_minimax(self, t: Numbers, p: float) -> None:
        if self.c is not None:
            bounded(self.c, "c", 2 * (p - 2), _bound(p), closed=self.positive_part)

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        c = p - 2.0 if self.c is None else number(self.c, "c", least=0)
        factor = c / t if c else np.zeros_like(t)[()]
        gain = 2 * (p - 2) - c
        sure = p - gain * factor if gain else np.full_like(t, p)[()]
        return _clipped(t, p, factor, sure) if self.positive_part else (factor, sure)

    def kinks(self, p: float) -> list[float]:
        return [self.constants(p)["c"]]


POSITIVE_PART = JamesStein()


@dataclass(frozen=True, kw_only=True)
class Stein1956(Rule):
    """B = b / (a + t), as a rule object. See `stein1956`."""

    a: float | None = None
    b: float | None = None
    positive_part: bool = True
    name = "Stein 1956"

    def constants(self, p: float) -> dict[str, float]:
        b = p - 2.0 if self.b is None else number(self.b, "b")
        a = b if self.a is None else number(self.a, "a")
        if not (a > 0 and b > 0):
            raise ValueError(
                f"Stein's rule needs a > 0 and b > 0, but a is {a:g} and b is {b:g}. For a = 0, "
                "use james_stein."
            )
        return {"a": a, "b": b}

    def require_minimax(self, t: Numbers, p: float) -> None:
        if self.b is not None:
            bounded(self.b, "b", 2 * (p - 2), _bound(p), closed=True)

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        a, b = self.constants(p).values()
        factor = b / (a + t)
        sure = p - factor * (2 * (p - 2) - b + (4 + b) * (a / b) * factor)
        return _clipped(t, p, factor, sure) if self.positive_part else (factor, sure)

    def kinks(self, p: float) -> list[float]:
        a, b = self.constants(p).values()
        return [b - a]


@dataclass(frozen=True)
class Baranchik(Rule):
    """B = r(t) / t, as a rule object. See `baranchik`."""

    r: Curve
    _: KW_ONLY
    derivative: Curve | None = None
    positive_part: bool = True
    name = "Baranchik"

    def require_minimax(self, t: Numbers, p: float) -> None:
        _test_r(self.r, p, clamp(t, UNDERFLOW, FARTHEST))

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        return self._apply(t, p, checked=False)

    def _apply(self, t: Numbers, p: float, checked: bool) -> tuple[Numbers, Numbers]:
        inside = clamp(t, UNDERFLOW, FARTHEST)
        r = values_at(self.r, inside, "r")
        jumps = cached_test(_test_r, self.r, p, inside, r).jumps if checked else _jumps(self.r, p)
        factor = r / clamp(t, UNDERFLOW, math.inf)
        sure = None if jumps else p + factor * (r - 2 * (p - 2)) - 4 * self._slope(inside, p)
        return _clipped(t, p, factor, sure) if self.positive_part else (factor, sure)

    def _slope(self, t: Numbers, p: float) -> Numbers:
        if self.derivative is not None:
            return values_at(self.derivative, t, "derivative")
        # Five-point differences, with a step far below the spread of t.
        r, t = self.r, clamp(t, 1e-6, FARTHEST)
        h = t * (1e-3 / math.sqrt(p))
        near = values_at(r, t + h, "r") - values_at(r, t - h, "r")
        far = values_at(r, t + 2 * h, "r") - values_at(r, t - 2 * h, "r")
        return (8 * near - far) / (12 * h)


def _test_r(r: Curve, p: float, t: Numbers) -> TestedCurve:
    passed = require_rising(r, "r", p * LOG_GRID, t, 2 * (p - 2), f"{_bound(p)} = {2 * (p - 2):g}")
    return passed._replace(jumps=_jumps(r, p))


def _jumps(r: Curve, p: float) -> bool:
    """Whether r has a step, which would bias the risk estimate. A step survives zooming in."""
    start, width = p * LOG_GRID[:-1], p * np.diff(LOG_GRID)
    for _ in range(12):
        width = width / 4
        points = start + width * np.arange(5)[:, None]
        rises = np.abs(np.diff(values_at(r, points.ravel(), "r").reshape(5, -1), axis=0))
        steep = rises.max(axis=0) > 1e-6 * p
        if not steep.any():
            return False
        start, width = (start + width * rises.argmax(axis=0))[steep], width[steep]
    return True


@dataclass(frozen=True, kw_only=True)
class Strawderman(Rule):
    """Strawderman's posterior mean, as a rule object. See `strawderman`."""

    a: float | None = None
    name = "Strawderman"

    def constants(self, p: float) -> dict[str, float]:
        a = (0.5 if p >= 5 else 2.0) if self.a is None else number(self.a, "a", least=-1e9)
        if a >= p / 2 + 1:
            raise ValueError(f"The posterior needs a < p/2 + 1 = {p / 2 + 1:g}, but a is {a:g}.")
        return {"a": a}

    def require_minimax(self, t: Numbers, p: float) -> None:
        a = self.constants(p)["a"]
        if a < 3 - p / 2:
            raise ValueError(
                f"The rule is minimax only for a >= 3 - p/2 = {3 - p / 2:g}, but a is {a:g}."
            )

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        a = self.constants(p)["a"]
        s = p / 2 - a + 1
        factor = spherical.strawderman_factors(t, s)
        r = where(t < math.inf, t * factor, 2 * s)
        return factor, (4 * a - 4 - p) + (8 - 4 * a) * factor + r * (2 - factor)


@dataclass(frozen=True)
class ShaoStrawderman(Rule):
    """The positive part with a ripple, as a rule object. See `shao_strawderman`."""

    name = "Shao-Strawderman type"

    def constants(self, p: float) -> dict[str, float]:
        return {"a": 1 / (2 * p), "u": math.sqrt(1 / 2 - 1 / (20 * p))}

    def require_minimax(self, t: Numbers, p: float) -> None:
        """There are no constants to choose."""

    def require_monotone(self, p: float) -> None:
        raise ValueError("The Shao-Strawderman type needs a known, equal variance.")

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        a, u = self.constants(p).values()
        factor, sure = POSITIVE_PART.evaluate(t, p)
        inside = (t >= p - 2) & (t < p)
        t = where(inside, t, p)
        offset = t - (p - 1)
        fold = abs(offset) - u
        ripple = inside * a * (abs(fold) - (1 - u))
        slope = inside * a * np.sign(fold * offset)
        return factor + ripple / t, sure + (ripple**2 / t - 4 * slope)

    def kinks(self, p: float) -> list[float]:
        u = self.constants(p)["u"]
        return [p - 1 + offset for offset in (-1, -u, 0, u, 1)]


@dataclass(frozen=True, kw_only=True)
class Student(Rule):
    """The posterior mean under a multivariate t prior, as a rule object. See `student`."""

    nu: float = 1.0
    kappa: float | None = None

    @property
    def name(self) -> str:
        return "Cauchy prior" if self.nu == 1 else "Student prior"

    def constants(self, p: float) -> dict[str, float]:
        nu = number(self.nu, "nu", 1e-8, 1e8)
        kappa = math.sqrt(1 + 2 / nu) if self.kappa is None else self.kappa
        return {"nu": nu, "kappa": number(kappa, "kappa", 1e-50, 1e50)}

    def require_minimax(self, t: Numbers, p: float) -> None:
        nu, kappa = self.constants(p).values()
        least = nu + 4 + max(0, nu + 2 - nu * kappa**2) ** 2 / (2 * nu * kappa**2)
        if p < least * (1 - 4 * EPSILON):
            raise ValueError(
                "The rule's guarantee needs p >= nu + 4 + max(0, nu + 2 - nu kappa²)² / "
                f"(2 nu kappa²) = {least:g}, but p is {p:g}. Lower nu, raise kappa, or use "
                "strawderman."
            )

    def require_monotone(self, p: float) -> None:
        nu, kappa = self.constants(p).values()
        if nu * kappa**2 < (nu + 2) * (1 - 8 * EPSILON):
            raise ValueError(
                "Unless the variance is known and equal, the rule's guarantee needs "
                f"nu kappa² >= nu + 2 = {nu + 2:g}, but it is {nu * kappa**2:g}."
            )

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        nu, kappa = self.constants(p).values()
        beta = nu * kappa**2
        far = t > 1e30 * (1 + beta)
        near = np.ravel(where(far, 0.0, t))
        # The posterior of u = log(prior variance) can have two modes, so the grid is uniform.
        step = min(0.1, 0.5 / math.sqrt(p + nu))
        start = math.log(beta / (p + nu)) - 5
        end = math.log1p(near.max(initial=0) + beta) + 3 + 100 / (p + nu)
        u = np.arange(start, end + step, step)
        variance = np.exp(u)
        level = 1 / (1 + variance)
        log_prior = -p / 2 * np.log1p(variance) - nu / 2 * u - beta / 2 / variance
        powers, sums = np.array([level**0, level, level**2]).T, np.empty((near.size, 3))
        length = 1 + BLOCK_VALUES // u.size
        for first in range(0, near.size, length):
            log_weight = log_prior - near[first : first + length, None] * (level / 2)
            log_weight -= log_weight.max(axis=1, keepdims=True)
            # The floor keeps the weights out of the slow subnormal range.
            sums[first : first + length] = np.exp(np.maximum(log_weight, -400)) @ powers
        factor, mean_square = (sums.T[1:] / sums[:, 0]).reshape(2, *t.shape)
        sure = p - 2 * p * factor + where(far, 0, t) * (2 * mean_square - factor**2)
        return where(far, (p + nu) / clamp(t, 1, math.inf), factor), where(far, float(p), sure)
