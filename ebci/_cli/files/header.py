"""Finds the header of a table, and the columns that the user named in it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ebci._inputs.tables import describe_unknown

HEADER_SEARCH = 200
"""The header is looked for among this many rows, not counting comments."""


class Header(NamedTuple):
    found: int  # how many of the wanted names it has
    above_numbers: bool
    row: int


def fold(name: str) -> str:
    """The same for every spelling that finds a column."""
    return re.sub(r"^\s*#+|[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def find_header(rows: Iterable[Sequence[str]], wanted: Sequence[str]) -> Header:
    """The row with most of the wanted names, or the first full row if none has any.

    Titles and comments may list the names too, so of equal rows the last above the numbers wins.
    """
    names, best, fullest = set(map(fold, wanted)), Header(0, False, 0), 0
    columns: list[int] = []
    for row, cells in enumerate(rows):
        folded, is_comment = list(map(fold, cells)), "".join(cells[:1]).startswith("#")
        found, filled = len(names.intersection(folded)), min(sum(map(bool, folded)), 3)
        # Row names push the numbers one cell to the right.
        has_digits = any(re.search(r"\d", "".join(cells[at : at + 2])) for at in columns)
        if has_digits and not is_comment and found < len(names):
            best = best._replace(above_numbers=True)
            if best.found == len(names):
                break
        as_good = not best.above_numbers if found else filled > fullest and not is_comment
        if found > best.found or (found == best.found and as_good):
            best, fullest = Header(found, False, row), filled
            columns = [at for at, name in enumerate(folded) if name in names]
    return best


def find_column(name: str, names: Sequence[str], file: str) -> str:
    """The file's name for a column. Letter case and spaces count only to tell two apart."""
    found = [at for at, each in enumerate(names) if each == name]
    found = found or [at for at, each in enumerate(names) if fold(each) == fold(name)]
    if not found:
        advice = ""
        if len(names) == 1:
            advice = " If the header should have more cells, pass --separator."
        elif "," in name and set(map(fold, name.split(","))) <= set(map(fold, names)):
            advice = " Put spaces, not commas, between several names."
        raise ValueError(describe_unknown(name, list(names), file) + advice)
    if len(found) > 1:
        raise ValueError(
            f"{file} has {len(found)} columns named {name!r} (columns {found[0] + 1} and "
            f"{found[1] + 1}). Rename one of them."
        )
    return names[found[0]]
