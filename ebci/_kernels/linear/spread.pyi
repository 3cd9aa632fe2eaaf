from collections.abc import Callable
from typing import TypeAlias

from ebci._utils.types import Codes, Floats, Mask

_Points: TypeAlias = tuple[Floats, Floats, Floats, Codes]

def objective(guesses: Floats, points: _Points) -> Floats:
    """What `minimise` needs at each group's (b, gamma, L). It adds up across points."""

def minimise(
    evaluate: Callable[[Floats, Mask], Floats], mean_log_variance: Floats, fitted: Mask
) -> tuple[Floats, Floats, Floats]:
    """b, gamma, and the sums of a o^2 (1, l, l^2) there.

    `evaluate(guesses, active)` gives `objective`, at least for the active groups.
    """
