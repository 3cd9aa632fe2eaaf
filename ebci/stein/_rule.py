"""What a spherical rule must say about itself."""

from abc import ABC, abstractmethod

import numpy as np

from ebci._utils.types import Floats
from ebci.stein._checks import Numbers


class Rule(ABC):
    """An estimator x - B(t) (x - target), where t = |x - target|² / sigma², in p dimensions.

    Pass one as `rule=` to the estimators for other error laws, or to `exact_risk`.
    """

    _takes_floats = False  # whether `evaluate` also takes one t that is not in an array

    @property
    @abstractmethod
    def name(self) -> str:
        """What results and errors call the rule."""

    @abstractmethod
    def constants(self, p: float) -> dict[str, float]:
        """The constants with their defaults filled in. Raises if they define no rule."""

    @abstractmethod
    def evaluate(self, t: Floats, p: float) -> tuple[Floats, Floats | None]:
        """New arrays of B and of the unbiased risk estimate over sigma², for t from 0 to inf."""

    @abstractmethod
    def require_minimax(self, t: Floats, p: float) -> None:
        """Raise unless the rule is known to be minimax for normal errors of known variance."""

    def require_monotone(self, p: float) -> None:  # noqa: B027
        """Raise unless t B(t) is nondecreasing, which every other setting needs as well."""

    def pole(self, p: float) -> float | None:
        """The limit of t B(t) at 0 for a rule that can overshoot the target, else None."""
        return None

    def kinks(self, p: float) -> list[float]:
        """Values of t where B is known not to be smooth."""
        return []

    def _apply(
        self, t: Numbers, p: float, known: bool, checked: bool = True
    ) -> tuple[Numbers, Numbers]:
        """Check the guarantee and evaluate. `known`: the variance is known and equal."""
        points = t if self._takes_floats else np.ravel(t)
        if checked:
            if not known:
                self.require_monotone(p)
            self.require_minimax(points, p)
        factor, sure = self.evaluate(points, p)
        if self._takes_floats:
            return factor, sure
        factor = np.asarray(factor, float).reshape(t.shape)[()]
        return factor, None if sure is None else sure.reshape(t.shape)[()]


def where(condition: Numbers, chosen: Numbers, other: Numbers) -> Numbers:
    """np.where, which leaves floats unwrapped."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, other)
    return chosen if condition else other


def clip_at_target(t: Numbers, p: float, factor: Numbers, sure: Numbers) -> tuple[Numbers, Numbers]:
    """The positive part of a rule."""
    clipped = factor > 1
    if not isinstance(factor, np.ndarray):
        return (1.0, t - p) if clipped else (factor, sure)
    return np.where(clipped, 1.0, factor), None if sure is None else np.where(clipped, t - p, sure)


def as_rule(rule: object) -> Rule:
    if not isinstance(rule, Rule):
        raise TypeError(
            "rule must be a rule object such as JamesStein() or Strawderman(a=0.5), or "
            f"Baranchik(r) for a function r of your own, not {rule!r}."
        )
    return rule


def bound(p: float) -> str:
    """Baranchik's bound for messages. It shows p, which a subspace or a loss can change."""
    return f"2 (p - 2) = 2 ({p:.10g} - 2)"
