"""Hands rows and fitted priors to the kernel, whose tables it keeps from call to call."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ebci._backend import core, mixture as kernel
from ebci._utils.scores import Scores, Tally
from ebci._utils.types import Floats, Mask
from ebci.adaptive._cells import Sample
from ebci.adaptive._mixture import Mixture

REACH = 4
"""A row whose error is this many times the largest in the fit gets the linear answer."""


@np.errstate(all="ignore")
def scorable(sample: Sample, shift: Any, largest_error: Any) -> Mask:
    """The rows to which a prior applies, given the largest error in its fit."""
    z = (sample.y - sample.baseline - shift) / sample.error
    return np.asarray(
        (abs(z) < 1e99) & (sample.error > 0) & (sample.error <= REACH * largest_error)
    )


class Scorer:
    """Scores by the `mixtures` of some of the `count` groups, each with its margin."""

    def __init__(self, mixtures: Mapping[int, tuple[Mixture, float]], count: int, alpha: float):
        # Line 0 is for rows without a group.
        self._groups, sizes = np.zeros((count + 1, 8)), np.zeros(count + 2, np.int64)
        self._normal, self._likelihood, lines = core.z_value(alpha), 0, [np.zeros((3, 0))]
        for code, (m, margin) in sorted(mixtures.items()):
            self._groups[code + 1] = *m[1:6], REACH * m.high / m.low, margin, self._normal
            self._likelihood, sizes[code + 2] = m.likelihood, m.lines.shape[1]
            lines.append(m.lines)
        self._priors, self._used = (self._groups, sizes.cumsum(), np.hstack(lines)), len(mixtures)
        self._tables: list[Floats] = []

    def score(self, sample: Sample, scores: Scores) -> Tally:
        """Rows to which no prior applies get a status other than OK, and are not tallied."""
        shape = sample.inverse_df
        if self._likelihood:
            shape = sample.baseline + self._groups[sample.group + 1, 0]
            if np.ndim(sample.baseline):  # rounded to 1% of its distance from the nearer bound
                bound = np.where((self._likelihood == 2) & (shape > np.pi / 4), np.pi / 2, 0)
                fraction, exponent = np.frexp(shape - bound)
                shape = bound + np.ldexp(np.rint(64 * fraction) / 64, exponent)
        given = sample.y, sample.error, sample.baseline, shape
        columns = [np.broadcast_to(column, sample.y.shape) for column in given]
        try:  # each thread needs a table of its own
            table = self._tables.pop()
        except IndexError:
            table = np.zeros((1 << min(16 + self._used.bit_length(), 19), 10))
        sums = kernel.score(self._likelihood, *self._priors, table, columns, sample.group, scores)
        self._tables.append(table)
        statuses = len(sample.y) - int(np.count_nonzero(scores.status)), *Tally().statuses[1:]
        return Tally(statuses, sums[0], sums[1], self._normal * sums[2])
