"""Monte Carlo checks of coverage.

`coverage` runs a study on your own standard errors and covariates. `designs` gives the published
laws of the effects, and `estimates` adds noise to effects.
"""

from ebci.simulate._draws import Design, Estimates, designs, estimates
from ebci.simulate._study import CoverageStudy, coverage

__all__ = ["CoverageStudy", "Design", "Estimates", "coverage", "designs", "estimates"]
