"""Levels for rows that were picked for their values (Benjamini and Yekutieli, 2005).

Giving each of k rows out of n the level alpha * k / n keeps the expected share of misses among
them at alpha, whatever the rule that picked them.
"""

import numpy as np

from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask, Statuses


def _pools(rows: Rows, groups: int) -> Counts:
    """Each row's group; rows of groups that the model never saw make one more."""
    pools = rows.group_codes().astype(np.int64)
    if rows.group is not None and rows.unseen is not None:
        pools[rows.unseen] = groups
    return pools


def count(rows: Rows, selected: Mask, status: Statuses, groups: int) -> Counts:
    """k and n for each pool, as two rows. They add up across chunks."""
    usable = (status == Status.OK.value) | (status == Status.UNSHRUNK.value)
    pools = _pools(rows, groups)
    picked = np.bincount(pools[usable & selected], minlength=groups + 1)
    return np.stack([picked, np.bincount(pools[usable], minlength=groups + 1)])


def levels(rows: Rows, counts: Counts, alpha: float) -> Floats:
    """The level of each of these selected rows."""
    picked, usable = np.maximum(counts, 1)
    by_pool: Floats = alpha * (picked / usable)
    return by_pool[_pools(rows, len(by_pool) - 1)]
