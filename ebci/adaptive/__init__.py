"""Shrinkage by a fitted distribution of the effects, with calibrated intervals and lists."""

from ebci.adaptive._api import fit, intervals
from ebci.adaptive._model import AdaptiveBinomialModel, AdaptiveModel, AdaptivePoissonModel
from ebci.adaptive._posterior import Prior

__all__ = [
    "AdaptiveBinomialModel",
    "AdaptiveModel",
    "AdaptivePoissonModel",
    "Prior",
    "fit",
    "intervals",
]
