"""What a result keeps so that it can notice a changed input."""

import numpy as np

from ebci._utils.rows import Rows
from ebci._utils.scores import Settings
from ebci._utils.types import Column, Counts, Mask

COVARIATE_VALUES_KEPT = 8192


class Evidence(Settings):
    """Settings, with what else it takes to tell later whether the caller has changed the input.

    Scoring the rows again tells, given the `selected` ones. But unshrunk scores say nothing of the
    covariates, so for those `factors` copies every `step`-th row.
    """

    selected: Counts
    factors: list[Column]
    step: int

    @classmethod
    def of(cls, settings: Settings, rows: Rows, selected: Mask | None) -> Settings:
        factors = rows.factors if settings.method == "unshrunk" else ()
        if selected is None and not factors:
            return settings
        kept = cls(*settings)
        kept.selected = np.flatnonzero(False if selected is None else selected)
        kept.step = 1 + rows.size * len(factors) // COVARIATE_VALUES_KEPT
        kept.factors = [factor[:: kept.step].copy() for factor in factors]
        return kept
