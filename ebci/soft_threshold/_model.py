"""The fitted soft-threshold model."""

import math
from typing import Any, Self

import numpy as np

from ebci._backend import core, threshold as kernel
from ebci._base.passes import Source, score_in_blocks
from ebci._base.summary import Fact
from ebci._inputs import Layout
from ebci._linear.model import Model, RowMoments
from ebci._linear.options import Options
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Status, Tally
from ebci.soft_threshold._sets import LEAST_ALPHA

BLOCK_ROWS = 1 << 14  # short enough to stay in the processor's cache


class SoftThresholdModel(Model):
    """The linear model's baseline and second moment, scored by soft thresholding.

    It has the attributes of `ebci.Model`, and saves, loads and scores like it. Its methods are
    "robust" and "unshrunk", and its `kappa` is infinite: no bound on the kurtosis is used.
    """

    family = "soft_threshold"
    methods = ("robust", "unshrunk")  # type: ignore[assignment]
    _title = ", by soft thresholding"
    _selection_method = "robust"

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Options, flag: bool) -> Self:
        if options.kappa not in (None, math.inf):
            raise ValueError("soft thresholding uses the second moment alone; leave kappa out")
        return super()._fit_source(source, layout, options._replace(kappa=math.inf), flag)

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        if settings.method == "unshrunk":
            return super()._score_chunk(rows, settings, scores)
        if settings.alpha < LEAST_ALPHA:
            raise ValueError(
                f"soft thresholding is calibrated for alpha down to {LEAST_ALPHA:g}, not "
                f"{settings.alpha:g}; use a larger alpha"
            )
        return score_in_blocks(self._score_block, rows, settings, scores, BLOCK_ROWS)

    def _score_block(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        moments = self._row_moments(rows, size=settings.size)
        _threshold_rows(rows, moments, settings.alpha, scores)
        if (odd := np.flatnonzero(moments.status)).size:
            linear = Scores.empty(odd.size)
            super()._score_chunk(rows.take(odd), settings._replace(size=0), linear)
            scores.put(odd, linear)
        usual = core.z_value(settings.alpha) * moments.error if rows.values.df is None else None
        return Tally.of(scores, usual)

    def _parameters(self) -> dict[str, np.ndarray[Any, Any]]:
        return {name: values for name, values in super()._parameters().items() if name != "kappa"}

    def _facts(self) -> list[Fact]:
        facts = [fact for fact in super()._facts() if fact[0] != "kappa"]
        return [("family", "soft thresholding"), *facts]


@np.errstate(all="ignore")
def _threshold_rows(rows: Rows, moments: RowMoments, alpha: float, scores: Scores) -> None:
    """Score the ordinary rows, and leave anything in the others."""
    y, usual = rows.values.y, core.z_value(alpha)
    # Long before this cap, the interval has reached that of a row with no information.
    error = np.minimum(moments.error, 1e100 * moments.bound)
    # The baseline's own variance adds to the second moment. Both are in units of the bound.
    baseline_variance, noise = (moments.baseline_error / moments.bound) ** 2, error / moments.bound
    threshold = noise * np.sqrt(2 / (1 + baseline_variance))
    z = (y - moments.baseline) / moments.error
    below, above = ends = kernel.sets(z, threshold, kernel.depths(threshold, alpha))
    empty = np.isnan(below)
    ends[:, empty], scores.status[:] = 0, empty * np.uint8(Status.EMPTY)
    np.fmax(1 - threshold / np.abs(z), 0, out=scores.shrinkage)
    pull = np.minimum(np.maximum(z, -threshold), threshold)
    scores.estimate[:] = np.where(pull == z, moments.baseline, y - error * pull)

    # A row draws the fitted baseline toward its own noise, which the calibration knows nothing
    # of. Each end moves out toward the unshrunk one by the row's leverage: all the way if the
    # baseline is the row itself.
    leverage = np.minimum(baseline_variance / (1 + noise * noise), 1)
    below += leverage * np.maximum(usual - pull - below, 0)
    above += leverage * np.maximum(usual + pull - above, 0)
    if rows.values.df is not None:
        error *= kernel.student_factors(moments.interval_df, alpha)
    np.subtract(scores.estimate, below * error, out=scores.lower)
    np.add(scores.estimate, above * error, out=scores.upper)
