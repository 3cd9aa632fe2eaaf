"""Runs a command, after making sure that it overwrites nothing that it reads."""

import os
import stat
import sys
from argparse import Namespace
from contextlib import ExitStack, suppress

import pyarrow as pa

from ebci._base.summary import Summary
from ebci._cli.arguments import flag
from ebci._cli.binding import NewFit
from ebci._cli.files.writers import Output
from ebci._cli.intervals import write_intervals
from ebci._cli.reading import Input
from ebci._inputs import Origin
from ebci._units.estimates import estimate_units
from ebci._units.table import Units


def run(options: Namespace) -> str:
    """Do the work, and return what to tell the user."""
    _check_files(options)
    with ExitStack() as stack:
        source = Input(options, stack)
        if options.command == "fit":
            (model := source.model()).save(options.output or "/dev/stdout")
            summary, guarded = model._outline(), 0
        else:
            output = Output(options.output, source.threads, stack)
            write = _write_units if options.command == "units" else write_intervals
            summary, guarded = write(options, source, output), output.guarded
    warnings = [*source.columns.warnings.values()]
    warnings += [f"No row has the --total-label {x!r}." for x in sorted(source.file.unmet_labels)]
    if options.quiet:  # these may have changed the result
        return "\n".join(f"ebci: warning: {text}" for text in warnings)
    facts = [*summary.facts, *_facts(options, source, guarded)]
    return summary._replace(facts=facts, cautions=[*warnings, *summary.cautions]).text()


def _facts(options: Namespace, source: Input, guarded: int) -> list[tuple[str, str]]:
    """Lines for the summary on how the file was read and written."""
    skipped, signs = source.file.skipped.items(), source.columns.numbers.in_percent
    assumed = source.binding.assumed.items() if isinstance(source.binding, NewFit) else ()
    scale = f"the output is carried back from {options.scale}; the above is not"
    guard = f"{guarded:,} got a leading apostrophe, so that a spreadsheet will not run them"
    facts = {
        "table of units": " ".join(f"{flag(role)} {name}" for role, name in assumed),
        f"{source.file.unit}s skipped": ", ".join(f"{n:,} {kind}" for kind, n in skipped if n),
        "first column": "row names, as the header is a cell short" * source.file.has_row_names,
        "read in percent": ", ".join(name for name in signs if signs[name]),
        "scale": options.scale and scale,
        "text cells": guard if guarded else "",
    }
    return [(label, text) for label, text in facts.items() if text]


def _write_units(options: Namespace, source: Input, output: Output) -> Summary:
    clustered, flags = options.cluster is not None, options.on_invalid == "flag"
    found = estimate_units(source, source.learn_layout(), options.family, clustered, flags)
    columns = found.labels | found.columns
    arrays = [pa.array(each, from_pandas=True) for each in columns.values()]
    output.write(iter([pa.record_batch(arrays, list(columns))]))
    return Units(found, Origin())._outline()


def _check_files(options: Namespace) -> None:
    """Results never take the place of what they were made from, nor of each other."""
    if options.file == "-" and sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file in place of -.")
    if options.output is None and sys.stdout is None:
        raise ValueError("Standard output is closed. Name a file with -o.")
    files = {"the input": 0 if options.file == "-" else options.file, "--model": options.model}
    files |= {"the output": options.output or 1, "--plot": options.plot, "--report": options.report}
    uses: dict[object, str] = {}
    for second, file in files.items():
        identity = None if file is None else _identity(file)
        if identity and (first := uses.setdefault(identity, second)) != second:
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
