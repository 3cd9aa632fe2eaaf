"""`ebci fit` and `ebci intervals`."""

import errno
import os
import stat
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from ebci._base.findings import model_summary, result_summary
from ebci._base.model import BaseModel
from ebci._base.passes import map_in_order
from ebci._base.scoring import Scoring, score_rows
from ebci._base.summary import Summary
from ebci._cli import ranking
from ebci._cli.figure import Figure
from ebci._cli.files.writers import Writer, open_writer
from ebci._cli.reading import Input
from ebci._families import load
from ebci._utils.progress import progress_bar
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Floats

NEW_COLUMNS = ("shrunk", "lower", "upper", "shrinkage", "status")
_STATUS_NAMES = pa.array([status.name for status in Status])


def run(options: Namespace) -> str:
    """Do the work, and return its summary."""
    _refuse_overwriting(options)
    model = None if options.model is None else load(options.model)
    with ExitStack() as stack:
        source = Input(options, model, stack)
        with source.naming_lines(), _naming_output(options.output):
            if options.command == "fit":
                summary = _fit(options, source)
            else:
                summary = _intervals(options, source, model)
        return summary._replace(facts=[*summary.facts, *source.facts()]).text()


@contextmanager
def _naming_output(path: str | None) -> Iterator[None]:
    """A failed write does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
            error.filename = path or "standard output"
        raise


def _fit(options: Namespace, source: Input) -> Summary:
    model = source.fit()
    model.save("/dev/stdout" if options.output == "-" else options.output)
    return model_summary(model)


def _intervals(options: Namespace, source: Input, model: BaseModel | None) -> Summary:
    selects = bool(options.top or options.bottom)
    names = [options.prefix + name for name in NEW_COLUMNS + ("selected",) * selects]
    _refuse_clash(names, source.file.names, source.file.name)
    separator = source.file.separator if options.like_input else ","
    figure = None if options.plot is None else Figure(options, source)
    with open_writer(options.output, separator) as writer:
        model = model or source.fit()
        selection = None
        if selects:
            selection = ranking.select(
                model,
                source.rows(model._layout),
                options.top or 0,
                options.bottom or 0,
                options.method if options.rank_by == "shrunk" else "unshrunk",
                options.alpha,
            )
        batches = source.last_reading(model._layout)
        batches = batches if figure is None else figure.noting(batches)
        tally = _score(options, source, model, selection, names, batches, writer)
        if figure is not None:
            figure.save(model, selection)
    summary = result_summary(model, tally, Settings(options.alpha, options.method, 0))
    if not writer.guarded:
        return summary
    note = f"{writer.guarded:,} got a leading apostrophe, so that a spreadsheet will not run them"
    return summary._replace(facts=[*summary.facts, ("text cells", note)])


def _score(
    options: Namespace,
    source: Input,
    model: BaseModel,
    selection: ranking.Selection | None,
    names: Sequence[str],
    batches: Iterable[tuple[pa.Table, Rows]],
    writer: Writer,
) -> Tally:
    def score(batch: tuple[pa.Table, Rows]) -> tuple[Any, Tally]:
        table, rows = batch
        selected = None if selection is None else ranking.mask_of(selection.positions, rows)
        scoring = Scoring(options.alpha, options.method, selected, on_invalid=options.on_invalid)
        counts = None if selection is None else selection.counts
        size = source.size or rows.start + rows.size
        scores, tally, *_ = score_rows(model, rows, scoring, size=size, counts=counts)
        columns = _columns(scores) + ([] if selected is None else [pa.array(selected)])
        for name, column in zip(names, columns, strict=True):
            table = table.append_column(name, column)
        decimal = source.columns.numbers.mark if options.like_input else None
        return writer.prepare(table, decimal or "."), tally

    total = Tally()
    with progress_bar(source.size, "scoring", show=source.progress) as step:
        for prepared, tally in map_in_order(score, batches, source.threads):
            writer.write(prepared)
            total += tally
            step(sum(tally.statuses))
    return total


def _columns(scores: Scores) -> list[pa.Array]:
    floats = (scores.estimate, scores.lower, scores.upper, scores.shrinkage)
    status = pa.DictionaryArray.from_arrays(scores.status.view(np.int8), _STATUS_NAMES, safe=False)
    return [*map(_with_nulls, floats), status]


def _with_nulls(values: Floats) -> pa.Array:
    missing = np.isnan(values)
    return pa.array(values, mask=missing if missing.any() else None)


def _refuse_clash(new: Sequence[str], present: Sequence[str], file: str) -> None:
    # Spreadsheets and databases do not tell names apart by their letter case.
    taken = [name for name in present if name.casefold() in map(str.casefold, new)]
    if taken:
        raise ValueError(
            f"{file} already has a column {taken[0]!r}, which the output adds. Rename the new "
            f"columns with --prefix, as in --prefix {'new_' if taken[0][:3] == 'eb_' else 'eb_'}"
        )


def _refuse_overwriting(options: Namespace) -> None:
    """Results never take the place of what they were made from, nor of each other."""
    files: dict[str, str | int | None] = {
        "the input": 0 if options.file == "-" else options.file,
        "--model": options.model,
        "the output": 1 if options.output in (None, "-") else options.output,
        "--plot": options.plot,
    }
    identities = {what: _identity(file) for what, file in files.items() if file is not None}
    for (first, ours), (second, theirs) in combinations(identities.items(), 2):
        if ours is not None and ours == theirs:
            raise ValueError(
                f"{first.capitalize()} and {second} are the same file, and one would overwrite "
                "the other. Choose another name."
            )


def _identity(file: str | int) -> object:
    """The same for every name of a file. None for pipes and terminals, which can be shared."""
    file = os.path.expanduser(file) if isinstance(file, str) else file
    with suppress(OSError):
        facts = os.stat(file)
        return (facts.st_dev, facts.st_ino) if stat.S_ISREG(facts.st_mode) else None
    return os.path.realpath(file) if isinstance(file, str) else None
