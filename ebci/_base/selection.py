"""Levels for rows that were picked for their values (Benjamini and Yekutieli, 2005).

Giving each of k rows out of n the level alpha * k / n keeps the expected share of misses among
them at alpha, whatever the rule that picked them.
"""

import numpy as np

from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Counts, Floats, Mask, Statuses


def pools(rows: Rows, groups: int) -> Counts:
    """Each row's pool: its group, or one more pool for the groups that the model never saw."""
    codes = rows.group_codes().astype(np.int64)
    if rows.group is not None and rows.unseen is not None:
        codes[rows.unseen] = groups
    return codes


def usable(status: Statuses) -> Mask:
    """The rows that count in k and n."""
    counted = (status == Status.OK.value) | (status == Status.UNSHRUNK.value)
    return np.asarray(counted | (status == Status.EMPTY.value))


def count(rows: Rows, selected: Mask, status: Statuses, groups: int) -> Counts:
    """Two rows, with each pool's k (its selected rows) and n (all its usable rows)."""
    counted, pool = usable(status), pools(rows, groups)
    picked = np.bincount(pool[counted & selected], minlength=groups + 1)
    return np.stack([picked, np.bincount(pool[counted], minlength=groups + 1)])


def levels(counts: Counts, alpha: float, within_groups: bool) -> Floats:
    """The level of each pool's selected rows."""
    picked, total = np.maximum(counts if within_groups else counts.sum(1, keepdims=True), 1)
    return np.broadcast_to(alpha * (picked / total), counts.shape[1])
