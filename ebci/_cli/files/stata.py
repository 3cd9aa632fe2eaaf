"""Reads Stata's .dta files. A value with a label is read as that label, as Stata exports it."""

import struct
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ebci._cli.files.table import TableFile, fold
from ebci._utils.extras import needs

with needs("cli", "Reading a Stata file"):
    import pandas as pd


class Reader(TableFile):
    def open(self, stream: IO[bytes]) -> None:
        try:
            with pd.read_stata(stream, convert_categoricals=False, iterator=True) as file:
                frame, labels = file.read(), file.value_labels()
        except (ValueError, struct.error, KeyError, OverflowError) as error:
            raise EOFError(error) from error
        self.names, numbers = list(frame.columns), set(map(fold, self.wanted.numbers))
        # pandas would apply the labels itself, but refuses a file in which two of them are alike.
        missing = dict.fromkeys(map(fold, self.wanted.columns), self.options.missing)
        columns = [
            _labelled(frame[name], labels.get(key), fold(name) in numbers, missing.get(fold(name)))
            for name, key in zip(self.names, file._lbllist, strict=True)
        ]
        self._table = pa.record_batch(columns, self.names)


def _labelled(
    column: Any, labels: dict[Any, str] | None, is_number: bool, missing: list[str] | None
) -> pa.Array:
    """A number column keeps its codes if all have labels, such as 0 for alive and 1 for dead."""
    named = set(missing or ())
    absent = [code for code, text in (labels or {}).items() if {str(code), text} & named]
    values = pa.array(column, mask=column.isin(absent).to_numpy() if absent else None)
    if not labels:
        return values.cast(pa.string()) if pa.types.is_large_string(values.type) else values
    found = pc.index_in(values.cast("float64"), pa.array(list(map(float, labels))))
    if found.null_count == len(values) or (is_number and found.null_count == values.null_count):
        return values
    return pc.coalesce(pa.array(list(labels.values())).take(found), values.cast(pa.string()))
