"""Nearest sites, from SciPy's tree."""

import numpy as np
from scipy.spatial import KDTree

from ebci._utils.types import Codes, Counts, Floats


def nearest(sites: Floats, starts: Counts, points: Floats, group: Codes) -> Counts:
    # An extra axis sets the groups far apart.
    own = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    tree = KDTree(np.c_[sites.T[: len(own)], 1e12 * own])
    return np.asarray(tree.query(np.c_[points, 1e12 * group])[1], np.int64)
