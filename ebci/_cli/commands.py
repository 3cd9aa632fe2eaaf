"""Runs a command, after making sure that it overwrites nothing that it reads."""

import errno
import os
import stat
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import combinations
from typing import Any

import pyarrow as pa

from ebci._base.findings import model_summary
from ebci._base.summary import Summary
from ebci._cli.binding import NewColumns, NewFit, SavedModel
from ebci._cli.files.writers import open_writer
from ebci._cli.intervals import write_intervals
from ebci._cli.reading import Binding, Input
from ebci._families import load
from ebci._inputs import Origin
from ebci._units.estimates import estimate_units, label_columns
from ebci._units.table import Units


def run(options: Namespace) -> str:
    """Do the work, and return what to tell the user."""
    _check_files(options)
    with ExitStack() as stack:
        stack.push(partial(_name_output, options.output or "standard output"))
        source = Input(options, _binding(options), stack)
        plan: Any = source.binding
        if options.command == "intervals":
            summary = write_intervals(options, source, plan)
        elif options.command == "units":
            summary = _units(options, source)
        else:
            model = plan.model(source.learn)
            model.save("/dev/stdout" if options.output == "-" else options.output)
            summary = model_summary(model)
        if options.quiet:  # these may have changed the result
            return "\n".join(f"ebci: warning: {text}" for text in source.columns.warnings.values())
        return source.added_to(summary).text()


def _binding(options: Namespace) -> Callable[[Sequence[str]], Binding]:
    if options.command == "units":
        values = {"y": options.formula, "weights": options.weights, "exposure": options.exposure}
        return partial(NewColumns, options, values, label_columns(options.unit, options.cluster))
    if options.model is None:
        return partial(NewFit, options)
    return partial(SavedModel, options, load(options.model))


def _units(options: Namespace, source: Input) -> Summary:
    with open_writer(options.output) as writer:
        clustered, flag = options.cluster is not None, options.on_invalid == "flag"
        found = estimate_units(*source.learn(), options.family, clustered, flag)
        summary = Units(found, Origin())._outline()
        columns = found.labels | found.columns
        table = pa.table({name: pa.array(each, from_pandas=True) for name, each in columns.items()})
        writer.write(writer.prepare(table, "."))
    return summary


def _name_output(path: str, _: object, error: object, __: object) -> None:
    """A failed write does not say which file it was."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        error.filename = error.filename or path


def _check_files(options: Namespace) -> None:
    """Results never take the place of what they were made from, nor of each other."""
    if options.file == "-" and sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file in place of -.")
    if options.output in (None, "-") and sys.stdout is None:
        raise ValueError("Standard output is closed. Name a file with -o.")
    files: dict[str, str | int | None] = {
        "the input": 0 if options.file == "-" else options.file,
        "--model": options.model,
        "the output": 1 if options.output in (None, "-") else options.output,
        "--plot": options.plot,
        "--report": options.report,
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
