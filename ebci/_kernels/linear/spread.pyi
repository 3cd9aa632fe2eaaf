from collections.abc import Callable
from typing import Any, TypeVar

from ebci._utils.types import Floats, Mask

Points = TypeVar("Points")

def mean_sums(law: Floats, points: Any) -> Floats:
    """The sums of u and of u r."""

def centred(law: Floats, points: Points) -> Points:
    """The points less a fitted mean. The law's lines go on with that mean and its variance."""

def objective(law: Floats, points: Any) -> Floats:
    """What `minimise` needs to know of sum a [log(t + v) + r^2/(t + v)]."""

def minimise(
    evaluate: Callable[[Floats, Mask], Floats], mean_log_variance: Floats, fitted: Mask
) -> tuple[Floats, Floats]:
    """The law that minimises the objective - b + 2 (gamma - 1/2)^2, with 0 <= gamma <= 1.

    Then three lines of information: the sums of a w^2 times 1, l and l^2. `evaluate` adds up
    `objective`, at least for the groups that are marked.
    """

def moment_sums(law: Floats, points: Any) -> Floats:
    """The sums for `moments`."""

def moments(totals: Floats, fit_scale: bool) -> Floats:
    """The lines of `Scale`."""

def audit_sums(law: Floats, points: Any) -> Floats:
    """The sums for `judge`. The law's lines go on with the middle knot's l, and the step."""

def judge(totals: Floats, equal: Floats, kappa: Floats, trust_kappa: bool) -> tuple[Floats, Floats]:
    """By knot: seen, margin, missing and error. By group: the kurtosis to allow, and heavy."""

def positive_mean(estimate: float, deviation: float) -> float:
    """The mean of a normal law cut off below 0."""
