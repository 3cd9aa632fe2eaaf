"""Figures of a result, for every family. They need Matplotlib: pip install 'ebci[plot]'.

Each takes `ax=` and returns the Matplotlib axes. `save` writes one to a file without a display.
"""

from ebci.plot._covariate import covariate
from ebci.plot._files import KINDS, check, save
from ebci.plot._funnel import funnel
from ebci.plot._prior import prior
from ebci.plot._ranked import ranked
from ebci.plot._report import report
from ebci.plot._shrinkage import shrinkage
from ebci.plot._spread import spread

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
