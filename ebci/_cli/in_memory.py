"""Lists, figures and reports. Unlike the rest of the command, they hold every row in memory."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ebci import plot
from ebci._base.model import BaseModel
from ebci._base.result import Result
from ebci._base.scoring import Scored, Scoring, score_rows
from ebci._cli.files.columns import ColumnReader
from ebci._cli.reading import Input, joined
from ebci._inputs import Origin, Reads
from ebci._utils.numeric import reads_as_number
from ebci._utils.options import check_choice


class InMemory:
    """The result for all the rows of the input. Its options are checked before those are read."""

    def __init__(self, options: Namespace, source: Input) -> None:
        self._options, self._source, file = options, source, source.file
        self._kind = options.plot_kind or "ranked"
        if options.plot is not None:
            check_choice("--plot-kind", self._kind, [*plot.KINDS, "prior"])
            plot.check(options.plot, self._kind)
        unused = None if file.names[0] in source.columns.headings.values() else file.names[0]
        self._label = file.heading(options.label) if options.label else unused
        self._threshold: Any = options.above or options.below
        if self._threshold in file.names and reads_as_number(self._threshold):
            raise ValueError(
                f"The threshold {self._threshold} is also the name of a column. Rename the column, "
                f"or write the number another way, such as {float(self._threshold):e}."
            )
        with suppress(ValueError, TypeError):
            self._threshold = float(self._threshold)
        if isinstance(name := self._threshold, str) and name != "baseline":
            self._threshold = ColumnReader(file, Reads((name,), ()), {})

    def compute(self, model: BaseModel, scoring: Scoring, scale: Any) -> tuple[Scored, Any]:
        """Draw what was asked for. Returns the scores, with those of any list, and the list."""
        options, source, threshold, listed = self._options, self._source, self._threshold, None
        scoring = scoring._replace(workers=source.threads)
        result = Result(scored := score_rows(model, joined(list(source.rows())), scoring))
        scored.origin = Origin(len(result))
        if isinstance(threshold, ColumnReader):
            [(name, heading)] = threshold.headings.items()
            threshold = np.concatenate(
                [threshold.read(b)[name] for b in source.batches_with(heading)]
            )
        if threshold is not None:
            find = result.above if options.below is None else result.below
            find = result.apart_from if options.above and options.below else find
            listed = find(threshold, scale=scale, within_groups=scoring.within_groups)
        if self._label is not None and (options.plot or options.report):
            tables = (batch.table for batch in source.batches_with(self._label))
            labels = [table[table.column_names.index(self._label)] for table in tables]
            scored.labels = self._label, pa.chunked_array(labels)
        if options.report is not None:
            result.report(options.report, listed=listed, scale=scale)
        if options.plot is not None:
            plot.save(result, options.plot, kind=self._kind, listed=listed, scale=scale)
        if listed is not None:
            scored.scores.put(listed.rows, listed._scored.scores)
        return scored, listed
