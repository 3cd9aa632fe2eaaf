"""Helpers for Arrow columns of text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebci._utils.types import Mask


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def whole(column: Any) -> pa.Array:
    """A column of a table as one array."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def characters(cells: pa.Array) -> pa.Buffer:
    """The cells of a `string` array end to end, without a copy."""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return data[ends[0] : ends[-1]] if data else pa.py_buffer(b"")


def marks_in(cells: pa.Array, marks: str) -> set[str]:
    """Which of some ASCII marks occur at all: far quicker than any test of each cell."""
    text = characters(cells).to_pybytes()
    return {mark for mark in marks if ord(mark) in text}


def as_mask(truths: Any) -> Mask:
    """False for null."""
    mask: Mask = np.asarray(truths.fill_null(False))
    return mask


def matches(cells: Any, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(cells, pattern))
