"""Lists, figures and reports. Unlike the rest of the command, they hold every row in memory."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ebci import plot
from ebci._base.model import BaseModel
from ebci._base.result import result_of
from ebci._base.scoring import Outcome, Scoring
from ebci._cli.chunks import joined
from ebci._cli.files.columns import ColumnReader
from ebci._cli.files.header import find_column
from ebci._cli.ranking import mask_of
from ebci._cli.reading import Input
from ebci._inputs import Origin, Reads
from ebci._utils.options import check_choice
from ebci._utils.rows import Rows
from ebci._utils.scores import Tally
from ebci._utils.types import Counts
from ebci.plot._report import MOST_ROWS


def scale_of(options: Namespace) -> Any:
    return (options.scale, options.per) if options.per else options.scale


class Whole:
    """The result for all the rows of the input."""

    def __init__(self, options: Namespace, source: Input) -> None:
        self._options, self._source, file = options, source, source.file
        self._kind = options.plot_kind or "ranked"
        if options.plot is not None:
            plot.check(
                options.plot, check_choice("--plot-kind", self._kind, [*plot.KINDS, "prior"])
            )
        self._label = options.label and find_column(options.label, file.names, file.name)
        if self._label is None and file.names[0] not in source.columns.headings.values():
            self._label = file.names[0]
        self._threshold: Any = options.above or options.below
        with suppress(ValueError, TypeError):
            self._threshold = float(self._threshold)
        if isinstance(name := self._threshold, str) and name != "baseline":
            self._threshold = ColumnReader(file, Reads((name,), ()), source.reading, {})
        self._listed: Any = None
        self.findings: list[str] = []

    def compute(self, model: BaseModel, scoring: Scoring, selected: Counts | None) -> Counts | None:
        """Returns the positions of the selected or listed rows."""
        options, source, threshold = self._options, self._source, self._threshold
        rows = joined(list(source.rows(model._layout)))
        if options.report is not None and rows.size > MOST_ROWS:
            raise ValueError(f"--report holds at most {MOST_ROWS:,} rows. Use --plot, or fewer.")
        mask = None if selected is None else mask_of(selected, rows)
        scoring = scoring._replace(selected=mask, workers=source.threads)
        self.result = result = result_of(model, rows, Origin(rows.size), scoring)
        if threshold is None:
            return selected
        if isinstance(threshold, ColumnReader):
            [(name, heading)] = threshold.headings.items()
            threshold = np.concatenate([threshold.read(b)[name] for b in source.column(heading)])
        find = result.above if options.below is None else result.below
        find = result.apart_from if options.above and options.below else find
        self._listed = find(threshold, scale=scale_of(options), within_groups=scoring.within_groups)
        claim = self._listed._outline()
        self.findings.append(f"{claim.title}. {claim.note}")
        return np.asarray(self._listed.rows)

    def part(self, rows: Rows) -> Outcome:
        """The scores of a batch. Listed rows have the intervals that allow for the list."""
        scored = self.result._scored
        scores = scored.scores.part(rows.start, rows.size)
        if self._listed is not None:
            here = slice(*np.searchsorted(self._listed.rows, [rows.start, rows.start + rows.size]))
            scores = scores.take(np.arange(rows.size))
            listed = self._listed._listing.scored.scores.take(here)
            scores.put(self._listed.rows[here] - rows.start, listed)
        return Outcome(scores, Tally.of(scores), scored.settings)

    def draw(self) -> None:
        options = self._options
        shown = {"listed": self._listed, "scale": scale_of(options)}
        if self._label is not None and (options.plot or options.report):
            batches = self._source.column(self._label)
            labels = pa.concat_tables(batch.table for batch in batches).column(0)
            self.result._scored.labels = self._label, labels
        if options.plot is not None:
            plot.save(self.result, options.plot, kind=self._kind, **shown)
        if options.report is not None:
            self.result.report(options.report, **shown)
