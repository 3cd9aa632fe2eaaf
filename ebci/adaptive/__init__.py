"""Shrinkage by a fitted distribution of the effects, with calibrated intervals and lists."""

from ebci.adaptive._api import fit, intervals
from ebci.adaptive._model import (
    AdaptiveBinomialModel as AdaptiveBinomialModel,
    AdaptiveModel,
    AdaptivePoissonModel as AdaptivePoissonModel,
)
from ebci.adaptive._posterior import Prior

__all__ = ["AdaptiveModel", "Prior", "fit", "intervals"]
