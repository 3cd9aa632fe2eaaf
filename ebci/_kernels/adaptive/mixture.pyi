from collections.abc import Sequence

from ebci._utils.scores import Scores
from ebci._utils.types import Codes, Counts, Floats

def components(likelihood: int, points: Floats, mixture: Floats) -> Floats:
    """By point and component: the density, and the effect's conditional mean and variance."""

def posterior(likelihood: int, points: Floats, mixture: Floats) -> Floats:
    """The estimate and the posterior standard deviation at each point."""

def outside(mean: Floats, sd: Floats, lower: Floats, upper: Floats) -> Floats:
    """The chance that each normal law falls strictly outside the limits of its line."""

def score(
    likelihood: int,
    groups: Floats,
    starts: Counts,
    mixtures: Floats,
    table: Floats,
    columns: Sequence[Floats],
    group: Codes,
    scores: Scores,
) -> tuple[float, float, float]:
    """The total shrinkage, half-length and error. A row that is left unscored gets status 1."""
