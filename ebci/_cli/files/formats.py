"""Opens a file with the reader for its format."""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ebci._cli.files.base import ReadOptions, TableFile

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(path: str, wanted: Sequence[str], options: ReadOptions) -> Iterator[TableFile]:
    """`wanted` are names that the header should have, by which it is told from a title."""
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        source = sys.stdin.fileno() if path == "-" else os.path.expanduser(path)
        stream: Any = stack.enter_context(open(source, "rb", closefd=path != "-"))
        start = stream.peek(8)
        is_workbook = start.startswith(_WORKBOOKS)
        is_parquet = start.startswith(_PARQUET) or path.lower().endswith(PARQUET_SUFFIXES)
        if options.sheet is not None and not is_workbook:
            raise ValueError(f"{name} is not a workbook, so it has no sheets. Leave out --sheet.")
        if (is_workbook or is_parquet) and not stream.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            stream = copy
        if is_workbook:
            from ebci._cli.files.workbook import Workbook

            yield Workbook(stream, name, wanted, options)
        elif is_parquet:
            from ebci._cli.files.parquet import ParquetFile

            yield ParquetFile(stream, name)
        else:
            from ebci._cli.files.text import TextFile

            if start.startswith(_GZIP):
                stream = stack.enter_context(gzip.open(stream))
            yield TextFile(stream, name, wanted, options)
