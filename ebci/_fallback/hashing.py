"""Numbers the distinct values of a column by sorting them."""

import numpy as np

from ebci._utils.types import Codes, Column, Counts


def number_records(records: Column, codes: Codes) -> int:
    distinct, numbers = np.unique(records, return_inverse=True, axis=0)
    codes[:] = numbers.ravel()
    return len(distinct)


def find_first_rows(codes: Codes, first: Counts) -> None:
    distinct, rows = np.unique(codes, return_index=True)
    first[distinct] = rows


def renumber(codes: Codes, table: Codes) -> None:
    codes[:] = np.append(table, -1)[codes]
