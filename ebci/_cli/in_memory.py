"""Lists, figures and reports. Unlike the rest of the command, they hold every row in memory."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ebci import plot
from ebci._base.decisions.scored import Scored
from ebci._base.model import BaseModel
from ebci._base.result import result_of
from ebci._base.scoring import Scoring
from ebci._cli.files.columns import ColumnReader
from ebci._cli.files.header import find_column
from ebci._cli.ranking import mask_of
from ebci._cli.reading import Input
from ebci._cli.spool import joined
from ebci._inputs import Origin, Reads
from ebci._utils.options import check_choice
from ebci._utils.types import Counts


def scale_of(options: Namespace) -> Any:
    return (options.scale, options.per) if options.per else options.scale


class InMemory:
    """The result for all the rows of the input."""

    def __init__(self, options: Namespace, source: Input) -> None:
        self._options, self._source, file = options, source, source.file
        self._kind = options.plot_kind or "ranked"
        if options.plot is not None:
            check_choice("--plot-kind", self._kind, [*plot.KINDS, "prior"])
            plot.check(options.plot, self._kind)
        self._label = options.label and find_column(options.label, file.names, file.name)
        if self._label is None and file.names[0] not in source.columns.headings.values():
            self._label = file.names[0]
        self._threshold: Any = options.above or options.below
        with suppress(ValueError, TypeError):
            self._threshold = float(self._threshold)
        if isinstance(name := self._threshold, str) and name != "baseline":
            self._threshold = ColumnReader(file, Reads((name,), ()), {})

    def compute(
        self, model: BaseModel, scoring: Scoring, marked: Counts | None
    ) -> tuple[Scored, Counts | None, list[str]]:
        """Draw what was asked for. Returns the scores, the marked rows and any finding."""
        options, source, threshold = self._options, self._source, self._threshold
        rows, scale, listed = joined(list(source.rows(model._layout))), scale_of(options), None
        mask = None if marked is None else mask_of(marked, rows)
        scoring = scoring._replace(selected=mask, workers=source.threads)
        result = result_of(model, rows, Origin(rows.size), scoring)
        if isinstance(threshold, ColumnReader):
            [(name, heading)] = threshold.headings.items()
            threshold = np.concatenate([threshold.read(b)[name] for b in source.again(heading)])
        if threshold is not None:
            find = result.above if options.below is None else result.below
            find = result.apart_from if options.above and options.below else find
            listed = find(threshold, scale=scale, within_groups=scoring.within_groups)
        if self._label is not None and (options.plot or options.report):
            tables = (batch.table for batch in source.again(self._label))
            labels = pa.concat_tables(t.select([t.column_names.index(self._label)]) for t in tables)
            result._scored.labels = self._label, labels.column(0)
        if options.report is not None:
            result.report(options.report, listed=listed, scale=scale)
        if options.plot is not None:
            plot.save(result, options.plot, kind=self._kind, listed=listed, scale=scale)
        if listed is None:
            return result._scored, marked, []
        result._scored.scores.put(listed.rows, listed._listing.scored.scores)
        claim = listed._outline()
        return result._scored, listed.rows, [f"{claim.title}. {claim.note}"]
