"""Nearest sites, from SciPy's tree."""

import numpy as np
from scipy.spatial import KDTree

from ebci._utils.types import Codes, Counts, Floats


class Trees:
    def __init__(self, sites: Floats, starts: Counts) -> None:
        # An extra axis sets the groups far apart.
        group = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        self.tree = KDTree(np.column_stack([sites, 1e12 * group]))

    def nearest(self, points: Floats, group: Codes) -> Counts:
        return np.asarray(self.tree.query(np.column_stack([points, 1e12 * group]))[1], np.int64)
