"""The figure of `--plot`. Unlike the rest of the command, it holds every row in memory."""

from argparse import Namespace
from collections.abc import Iterable, Iterator

import pyarrow as pa

from ebci import plot
from ebci._base.model import BaseModel
from ebci._base.result import result_of
from ebci._base.scoring import Scoring
from ebci._cli.chunks import joined
from ebci._cli.files.header import find_column
from ebci._cli.ranking import Selection, mask_of
from ebci._cli.reading import Input
from ebci._inputs import Origin
from ebci._utils.options import check_choice
from ebci._utils.rows import Rows


class Figure:
    def __init__(self, options: Namespace, source: Input) -> None:
        self._options = options
        self._kind = options.plot_kind or "ranked"
        plot.check(options.plot, check_choice("--plot-kind", self._kind, plot.KINDS))
        names = source.file.names
        self._label: int | None = None
        if options.label is not None:
            self._label = list(names).index(find_column(options.label, names, source.file.name))
        elif names[0] not in source.columns.headings.values():
            self._label = 0
        self._labels: list[pa.Array] = []
        self._rows: list[Rows] = []

    def noting(self, batches: Iterable[tuple[pa.Table, Rows]]) -> Iterator[tuple[pa.Table, Rows]]:
        """Pass the batches on, and keep what the figure needs of them."""
        for table, rows in batches:
            self._rows.append(rows)
            if self._label is not None:
                self._labels += table.column(self._label).chunks
            yield table, rows

    def save(self, model: BaseModel, selection: Selection | None) -> None:
        options = self._options
        rows, self._rows = joined(self._rows), []
        selected = None if selection is None else mask_of(selection.positions, rows)
        scoring = Scoring(options.alpha, options.method, selected, on_invalid=options.on_invalid)
        result = result_of(model, rows, Origin(rows.size), scoring)
        labels = pa.chunked_array(self._labels) if self._labels else None
        plot.save(result, options.plot, kind=self._kind, labels=labels)
