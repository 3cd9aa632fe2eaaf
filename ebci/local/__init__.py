"""Intervals whose moments come from each row's nearest neighbours."""

from ebci.local._api import fit, intervals
from ebci.local._model import LocalModel

__all__ = ["LocalModel", "fit", "intervals"]
