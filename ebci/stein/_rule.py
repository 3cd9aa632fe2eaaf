"""What a spherical rule must say about itself."""

from abc import ABC, abstractmethod

from ebci._utils.types import Floats


class Rule(ABC):
    """An estimator x - B(t) (x - target), where t = |x - target|² / sigma², in p dimensions.

    Pass one as `rule=` to the estimators for other error laws, or to `exact_risk`.
    """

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


def clip_at_target(
    t: Floats, p: float, factor: Floats, sure: Floats | None
) -> tuple[Floats, Floats | None]:
    """The positive part of a rule, in place."""
    clipped = (factor > 1).nonzero()[0]
    factor[clipped] = 1
    if sure is not None:
        sure[clipped] = t[clipped] - p
    return factor, sure


def as_rule(rule: object) -> Rule:
    if not isinstance(rule, Rule):
        raise TypeError(
            "rule must be a rule object such as JamesStein() or Strawderman(a=0.5), or "
            f"Baranchik(r) for a function r of your own, not {rule!r}."
        )
    return rule


def bound(p: float) -> str:
    """Baranchik's bound for messages. p is shown, as a subspace or a loss can change it."""
    return f"2 (p - 2) = 2 ({p:.10g} - 2)"
