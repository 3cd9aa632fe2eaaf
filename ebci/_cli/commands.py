"""Runs a command, after making sure that it overwrites nothing that it reads."""

import errno
import os
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations

from ebci._base.findings import model_summary
from ebci._base.summary import Summary
from ebci._cli.binding import NewFit, SavedModel
from ebci._cli.intervals import write_intervals
from ebci._cli.reading import Input
from ebci._utils.options import check_alpha, check_choice


def run(options: Namespace) -> str:
    """Do the work, and return what to tell the user."""
    _check_files(options)
    with ExitStack() as stack, _naming_output(options.output):
        if options.command == "units":
            from ebci._cli.units import write_units

            source, summary = write_units(options, stack)
        else:
            source, summary = _with_model(options, stack)
        if options.quiet:  # these may have changed the result
            return "\n".join(f"ebci: warning: {text}" for text in source.columns.warnings.values())
        return source.added_to(summary).text()


def _with_model(options: Namespace, stack: ExitStack) -> tuple[Input, Summary]:
    plan = NewFit(options) if options.model is None else SavedModel(options)
    if options.command == "fit":
        source = Input(options, plan.columns, stack)
        model = plan.model(source.learn)
        model.save("/dev/stdout" if options.output == "-" else options.output)
        return source, model_summary(model)
    check_alpha(options.alpha)  # before the wait for a long file
    options.method = options.method or plan.family.methods[0]
    check_choice("--method", options.method, plan.family.methods)
    source = Input(options, plan.columns, stack)
    return source, write_intervals(options, source, plan)


@contextmanager
def _naming_output(path: str | None) -> Iterator[None]:
    """A failed write does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
            error.filename = path or "standard output"
        raise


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
