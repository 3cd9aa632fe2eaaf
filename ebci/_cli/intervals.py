"""`ebci intervals`: scores the rows a batch at a time, and writes them with their results."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import pyarrow as pa

from ebci._base.decisions.scales import outputs
from ebci._base.heterogeneity import gather, in_summary, solve
from ebci._base.model import BaseModel
from ebci._base.passes import MemorySource, map_in_order
from ebci._base.result import result_summary
from ebci._base.scoring import Scoring, count_selection, score_rows
from ebci._base.summary import Summary
from ebci._cli.binding import NewFit, SavedModel
from ebci._cli.files.writers import Output
from ebci._cli.in_memory import InMemory
from ebci._cli.reading import Input
from ebci._utils.options import check_alpha, check_choice
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Status, Tally
from ebci._utils.types import Counts, Floats, Mask

LONG_INPUT = 10**6
"""The length assumed of an input of several batches that is read only once."""
_STATUS_NAMES = pa.array([status.name for status in Status])


def write_intervals(options: Namespace, source: Input, output: Output) -> Summary:
    """Score and write the rows. The options are checked first, since reading may take long."""
    family = cast(NewFit | SavedModel, source.binding).family
    method = check_choice("--method", options.method or family.methods[0], family.methods)
    scoring = Scoring(check_alpha(options.alpha), method, on_invalid=options.on_invalid)
    scoring = scoring._replace(within_groups=bool(options.within_groups))
    scale: Any = (options.scale, options.per) if options.per else options.scale
    selects, lists = bool(options.top or options.bottom), bool(options.above or options.below)
    added = [*family._posterior_columns, *["selected"] * selects, *["listed"] * lists]
    names = _new_names(["shrunk", *Scores._fields[1:], *added], options.prefix, source)
    in_memory = InMemory(options, source) if lists or options.plot or options.report else None

    model = source.model()
    marked: Any = _extreme_rows(options, model, source, scoring) if selects else None
    held, counts, total, spread, findings = None, None, Tally(), None, []
    if in_memory is not None:
        selected = _mask_of(marked, slice(0, source.size)) if selects else None
        whole, listed = in_memory.compute(model, scoring._replace(selected=selected), scale)
        held, total = outputs(whole, scale), whole.tally
        if listed is not None:
            marked, findings = listed.rows, ["{0.title}. {0.note}".format(listed._outline())]
    elif selects:
        counts = source.total(lambda r: count_selection(model, r, _mask_of(marked, r.span)))
    batches, groups = source.last_reading(), source.layout.group_count
    first = list(islice(batches, 2))
    length = source.size or (LONG_INPUT if first[1:] else first[0][1].size)
    omits_spread = options.quiet or not in_summary(model, length)

    def score(batch: tuple[pa.RecordBatch, Rows]) -> tuple[pa.RecordBatch, Tally, Any]:
        (table, rows), tally = batch, Tally()
        mask = None if marked is None else _mask_of(marked, rows.span)
        if held is None:
            size = source.size or rows.span.stop
            scored = score_rows(model, rows, scoring._replace(selected=mask), None, size, counts)
            columns, tally = list(outputs(scored, scale).values()), scored.tally
        else:
            columns = [column[rows.span] for column in held.values()]
        for name, column in zip(names, [*columns, mask], strict=False):
            table = table.append_column(name, _as_arrow(column))
        bins = None if omits_spread else MemorySource(rows, groups).total(gather(model, length))
        return table, tally, bins

    def tables() -> Iterator[pa.RecordBatch]:
        nonlocal total, spread
        for table, tally, bins in map_in_order(score, chain(first, batches), source.threads):
            total, spread = total + tally, bins if spread is None else spread + bins
            yield table
            step(len(table))

    numbers = source.columns.numbers
    marks = source.file.separator, numbers.mark or numbers.likely_mark
    with source.progress(source.size, "scoring") as step:
        output.write(tables(), *marks if options.like_input else ())
    per = 1 if options.scale else options.per or 1
    if spread is not None and total.statuses[Status.OK]:
        findings.insert(0, solve(model, spread).summary(per))
    return result_summary(model, total, Settings(scoring.alpha, method, 0), findings, per)


def _new_names(names: list[str], prefix: str, source: Input) -> list[str]:
    """Spreadsheets and databases do not tell names apart by their letter case."""
    names = [prefix + name for name in names]
    if taken := [name for name in source.file.names if name.casefold() in map(str.casefold, names)]:
        raise ValueError(
            f"{source.file.name} already has a column {taken[0]!r}, which the output adds. Rename "
            f"the new columns with --prefix, as in --prefix {'new_' if prefix == 'eb_' else 'eb_'}"
        )
    return names


def _as_arrow(column: Any) -> pa.Array:
    """Statuses become their names, and NaN null."""
    if column.dtype == np.uint8:
        return pa.DictionaryArray.from_arrays(column.view(np.int8), _STATUS_NAMES, safe=False)
    # Looking for NaN takes Arrow several times as long as NumPy.
    return pa.array(column, from_pandas=bool(np.isnan(column).any()))


def _extreme_rows(options: Namespace, model: BaseModel, source: Input, scoring: Scoring) -> Counts:
    """The positions of the highest and lowest rows, in order. Only those are held in memory."""
    scoring = scoring._replace(method="unshrunk") if options.rank_by == "estimate" else scoring

    def score(rows: Rows) -> tuple[Floats, Counts]:
        scores = score_rows(model, rows, scoring, size=source.size).scores
        ranked = (scores.status != Status.NO_INFORMATION.value) & ~np.isnan(scores.estimate)
        return scores.estimate[ranked], rows.start + np.flatnonzero(ranked)

    highest = lowest = np.empty(0), np.empty(0, np.int64)
    for estimates, positions in map_in_order(score, source.rows(), source.threads):
        highest = _lowest(options.top or 0, highest, (-estimates, positions))
        lowest = _lowest(options.bottom or 0, lowest, (estimates, positions))
    return np.union1d(highest[1], lowest[1])


def _lowest(count: int, *parts: tuple[Floats, Counts]) -> tuple[Floats, Counts]:
    """The lowest values and their positions. Of equal values, the earliest rows win."""
    values, positions = map(np.concatenate, zip(*parts, strict=True))
    limit = np.partition(values, count)[count] if len(values) > count else np.inf
    near = np.flatnonzero(values <= limit)
    kept = near[np.argsort(values[near], kind="stable")[:count]]
    return values[kept], positions[kept]


def _mask_of(positions: Counts, span: slice) -> Mask:
    first, last = np.searchsorted(positions, [span.start, span.stop])
    return np.bincount(positions[first:last] - span.start, minlength=span.stop - span.start) > 0
