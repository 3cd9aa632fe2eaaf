"""The options of a linear fit."""

import math
from typing import NamedTuple

from ebci._inputs import Layout
from ebci._utils.options import check_choice, check_switch, number

CORRECTIONS = ("finite", "pmt", "fplib", "none")


class Options(NamedTuple):
    correction: str = "finite"
    tstat: bool = False
    mu2: float | None = None
    kappa: float | None = None

    def checked(self, layout: Layout) -> "Options":
        correction, tstat, mu2, kappa = self
        default = check_choice("correction", correction, CORRECTIONS) == "finite"
        tstat = check_switch("tstat", tstat)
        if default and (tstat or "weights" in layout.roles):
            raise ValueError(
                f"{'tstat' if tstat else 'weights'} belongs to the published estimator; the "
                "default (correction='finite') chooses its own weights and scaling. Leave it out, "
                "or pass correction='pmt'."
            )
        if not default and "df" in layout.roles:
            raise ValueError(
                f"df belongs to the default estimator; the published one (correction="
                f"{correction!r}) takes the standard errors as exact. Leave it out, or pass "
                "correction='finite'."
            )
        if mu2 is not None and not 0 < (mu2 := number("mu2", mu2)) < math.inf:
            raise ValueError(f"mu2 must be positive and finite, not {mu2}; leave it out to fit it")
        if kappa is not None and not (kappa := number("kappa", kappa)) >= 1:
            raise ValueError(
                f"kappa must be at least 1 (3 for normal effects, inf for no bound), not {kappa}"
            )
        return Options(correction, tstat, mu2, kappa)

    @property
    def is_default(self) -> bool:
        return self.correction == "finite"

    @property
    def spare_rows(self) -> int:
        """How many more usable rows than coefficients a fit needs."""
        return 0 if self.mu2 is not None and self.kappa is not None else 3
