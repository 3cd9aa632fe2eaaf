"""Figures of a result, for every family. They need Matplotlib: pip install 'ebci[plot]'.

Each takes `ax=` and returns the Matplotlib axes. `save` writes one to a file without a display.
"""

from ebci.plot._covariate import covariate
from ebci.plot._fit import prior, spread
from ebci.plot._ranked import ranked
from ebci.plot._report import report
from ebci.plot._save import KINDS, check, save
from ebci.plot._scatter import funnel, shrinkage

__all__ = [
    "KINDS",
    "check",
    "covariate",
    "funnel",
    "prior",
    "ranked",
    "report",
    "save",
    "shrinkage",
    "spread",
]
