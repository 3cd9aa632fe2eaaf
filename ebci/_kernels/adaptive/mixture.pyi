from collections.abc import Mapping
from typing import Any

from ebci._utils.scores import Scores
from ebci._utils.types import Floats

def components(mixture: Any, cells: Any) -> Floats:
    """By cell and component: the density, and the effect's conditional mean and variance."""

def posterior(mixture: Any, cells: Any) -> Floats:
    """The estimate and the posterior standard deviation in each cell, in standard errors."""

def outside(mean: Floats, sd: Floats, lower: Floats, upper: Floats) -> Floats:
    """The chance that each normal law falls strictly outside the limits of its line."""

def tails(mixture: Any, cells: Any, lower: Floats, upper: Floats) -> Floats:
    """Two lines: each cell's posterior chance strictly below `lower`, and above `upper`."""

class Scorer:
    def __init__(self, priors: Mapping[int, tuple[Any, float]], count: int, normal: float) -> None:
        """`priors` has a mixture and a margin for some of the `count` groups."""

    def score(self, sample: Any, scores: Scores) -> list[float]:
        """The total shrinkage, half-length and error. A row that is left unscored gets status 1."""
