"""Opens a file with the reader for its format, which its first bytes tell."""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import zlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from pyarrow import ArrowInvalid

from ebci._cli.files.table import TableFile
from ebci._inputs import Reads

_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_READERS = {
    rb"PAR1\x15": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"<stata_dta>|[f-s][\x00-\x02]\x01": "stata",
}
_HAVEN = "In R, convert it with write.csv(haven::read_{}(FILE), 'out.csv')"
_NOT_READ = {
    rb"[XAB]\n\0\0\0|A\n[23]\n": "an R object (.rds). In R: write.csv(readRDS(FILE), 'out.csv')",
    rb"RD[XA][23]\n": "an R workspace (.RData). In R, load() it and write.csv() the table",
    rb"\$FL[23]": f"an SPSS file (.sav). {_HAVEN.format('sav')}",
    rb"\0{12}\xc2\xea\x81\x60": f"a SAS file (.sas7bdat). {_HAVEN.format('sas')}",
    rb"HEADER RECORD\*{7}": f"a SAS transport file (.xpt). {_HAVEN.format('xpt')}",
    rb"##fileformat=VCF|BCF\x02": "a VCF file. Write its fields as a table with bcftools query -H",
    rb"ARROW1|FEA1": "an Arrow (Feather) file. Convert it to Parquet, as with pandas.read_feather",
    rb"\x28\xb5\x2f\xfd": "compressed by zstd. Pass - as FILE, after zstd -dc FILE |",
    rb"\x89HDF|MATLAB |SQLite f": "an HDF5, Matlab or SQLite file. Export the table as CSV",
    rb'\s*(\[\s*)?\{\s*"': "JSON. Convert it to CSV, as with pandas.read_json",
    rb"(?i)\s*<(\?xml|!doctype|html|table)|%PDF": "HTML, XML or PDF. Save the table as CSV",
}


@contextmanager
def open_table(options: Namespace, wanted: Reads) -> Iterator[TableFile]:
    """`wanted` has the columns that the header should have, by which it is told from a title."""
    name, path = ("standard input", 0) if options.file == "-" else (options.file, options.file)
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(open(path, "rb", closefd=path != 0))
            if unpack := _recognise(stream, _COMPRESSED):
                stream = stack.enter_context(unpack(stream))
            if advice := _recognise(stream, _NOT_READ):
                raise ValueError(f"Cannot read {name}, which is {advice}.")
            reader = _recognise(stream, _READERS) or "text"
            if options.sheet is not None and reader != "workbook":
                raise ValueError(f"{name} is not a workbook, so leave out --sheet.")
            if reader != "text" and (unpack or not stream.seekable()):
                packed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(packed, stream)
                stream.seek(0)
            file = import_module(f"{__package__}.{reader}").Reader(name, wanted, options)
            file.open(stream)
            yield file
    except UnicodeDecodeError as error:
        raise ValueError(
            f"The text of {name} is not {options.encoding}, at "
            f"{error.object[max(error.start - 20, 0) : error.end + 10]!r}. Name its encoding with "
            "--encoding, such as cp1252 (Excel on Windows) or utf-16 (Excel's Unicode text). If it "
            "is not text at all, save it as CSV, Parquet or xlsx."
        ) from None
    except (EOFError, OSError, ArrowInvalid, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):  # the system's fault, not the file's
            raise
        raise ValueError(f"{name} is damaged or incomplete ({error}). Copy it again.") from error


def _recognise(stream: Any, signatures: dict[bytes, Any]) -> Any:
    start = stream.peek(32)
    return next((found for pattern, found in signatures.items() if re.match(pattern, start)), None)
