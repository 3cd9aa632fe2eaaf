"""Hands rows and fitted priors to the kernel, whose tables it keeps from call to call."""

from collections.abc import Mapping

import numpy as np

from ebci._backend import core, mixture as kernel
from ebci._utils.scores import Scores
from ebci._utils.types import Counts, Floats
from ebci.adaptive._cells import Sample
from ebci.adaptive._mixture import Mixture

REACH = 4
"""A row whose error is this many times the largest in the fit gets the linear answer."""


class Scorer:
    def __init__(self, likelihood: int, mixtures: Mapping[int, Mixture], count: int) -> None:
        self._likelihood, self._groups = likelihood, np.ones((count, 6))
        sizes = np.zeros(count + 1, np.int64)
        for code, m in mixtures.items():
            self._groups[code] = m.shift, m.power, m.low, m.high, m.cap, REACH * m.high / m.low
            sizes[code + 1] = m.lines.shape[1]
        self._starts = sizes.cumsum()
        self._lines = np.hstack([mixtures[code].lines for code in sorted(mixtures)])
        self._patches = 1 << min(17 + (len(mixtures) - 1).bit_length(), 19)
        self._tables: list[Floats] = []

    def score(
        self, sample: Sample, margin: Floats, alpha: float, scores: Scores
    ) -> tuple[Counts, float, float, float]:
        shape = sample.inverse_df
        if self._likelihood:
            shape = sample.baseline + self._groups[sample.group, 0]
            if np.ndim(sample.baseline):
                shape = self._rounded(shape)
        given = sample.y, sample.error, sample.baseline, shape, sample.baseline_error
        columns = [np.broadcast_to(column, sample.y.shape) for column in given]
        try:  # each thread needs a table of its own
            table = self._tables.pop()
        except IndexError:
            table = np.zeros((self._patches, 12))
        groups = np.column_stack([self._groups, margin, 0 * margin + core.z_value(alpha)])
        found = kernel.score(self._likelihood, groups, self._starts, self._lines, table, columns, sample.group, scores)
        self._tables.append(table)
        return np.flatnonzero(scores.status), *found

    def _rounded(self, baseline: Floats) -> Floats:
        """To 1% of the distance from the nearer bound, so that rows share the table's patches."""
        bound = np.where((self._likelihood == 2) & (baseline > np.pi / 4), np.pi / 2, 0)
        fraction, exponent = np.frexp(baseline - bound)
        return np.asarray(bound + np.ldexp(np.rint(64 * fraction) / 64, exponent))
