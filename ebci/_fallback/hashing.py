"""Numbers the distinct values of a column with a dict."""

from itertools import pairwise
from typing import Any

import numpy as np

from ebci._utils.types import Codes, Column, Counts


def number_records(records: Column, codes: Codes) -> bytearray:
    return _first_rows([record.tobytes() for record in records], codes)


def number_texts(data: Column, offsets: Counts, codes: Codes) -> bytearray:
    return _first_rows([data[start:end].tobytes() for start, end in pairwise(offsets)], codes)


def _first_rows(cells: list[bytes], codes: Codes) -> bytearray:
    number_objects(cells, codes)
    return bytearray(np.unique(codes, return_index=True)[1].astype(np.int64).tobytes())


def number_integers(values: Column, low: int, first: Counts, codes: Codes) -> None:
    distinct, rows, codes[:] = np.unique(values, return_index=True, return_inverse=True)
    first[distinct.astype(np.int64) - low] = rows


def number_objects(cells: list[Any], codes: Codes) -> list[Any]:
    seen: dict[Any, int] = {}
    codes[:] = [seen.setdefault(cell, len(seen)) for cell in cells]
    return list(seen)


def look_up(table: Codes, codes: Codes, out: Codes) -> None:
    out[:] = table[codes]
