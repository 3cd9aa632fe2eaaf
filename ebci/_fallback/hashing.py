"""Numbers the distinct values of a column by sorting them."""

import numpy as np

from ebci._utils.types import Codes, Column, Counts


def number_records(records: Column, codes: Codes) -> bytearray:
    _, first, numbers = np.unique(records, return_index=True, return_inverse=True, axis=0)
    codes[:] = numbers.ravel()
    return bytearray(first.astype(np.int64).tobytes())


def number_integers(values: Column, low: int, first: Counts, codes: Codes) -> None:
    distinct, rows, codes[:] = np.unique(values, return_index=True, return_inverse=True)
    first[distinct.astype(np.int64) - low] = rows
