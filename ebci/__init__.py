"""Robust empirical Bayes confidence intervals."""

from ebci._status import Status
from ebci._version import __version__

__all__ = ["Status", "__version__"]
