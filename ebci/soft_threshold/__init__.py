"""Soft thresholding, with intervals that keep their average coverage whatever the effects' law."""

from ebci._solver.certify import WorstCase
from ebci.soft_threshold._api import fit, intervals
from ebci.soft_threshold._model import SoftThresholdModel
from ebci.soft_threshold._sets import (
    CredibleSet,
    credible_set,
    critical_value,
    noncoverage,
    worst_case,
)

__all__ = [
    "CredibleSet",
    "SoftThresholdModel",
    "WorstCase",
    "credible_set",
    "critical_value",
    "fit",
    "intervals",
    "noncoverage",
    "worst_case",
]
