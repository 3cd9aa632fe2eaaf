"""Helpers for Arrow columns of text."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebci._utils.types import Mask


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def characters(cells: pa.Array) -> pa.Buffer:
    """The cells of a `string` array end to end, without a copy."""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return data[ends[0] : ends[-1]] if data else pa.py_buffer(b"")


def marks_in(cells: pa.Array, marks: str) -> set[str]:
    """Which of some ASCII marks occur at all: far quicker than any test of each cell."""
    text = characters(cells).to_pybytes()
    return {mark for mark in marks if ord(mark) in text}


def line_count(cells: Iterable[str]) -> int:
    """How many lines a row takes in a file of text."""
    return len(re.split("\r\n?|\n", "|".join(cells)))


def as_mask(truths: Any) -> Mask:
    """False for null."""
    return np.array(truths.fill_null(False), bool)


def matches(cells: Any, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(cells, pattern))


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_duration(column.type):  # a cast would drop the unit
        return pc.binary_join_element_wise(column.cast(pa.string()), column.type.unit, " ")
    if pa.types.is_floating(column.type):  # a long identifier must not get an exponent
        with suppress(pa.ArrowInvalid):
            column = column.cast("int64")
    if not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string())
    return pa.array([_describe(cell) for cell in column.to_pylist()], pa.string())


def _describe(cell: object) -> str | None:
    """Lists and records as JSON, and bytes that are not text in hexadecimal."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=_describe)
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)
