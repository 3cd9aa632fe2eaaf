"""Finds the header of a table, and the columns that the user named in it."""

import re
import unicodedata
from collections.abc import Sequence

from ebci._inputs.tables import describe_unknown

HEADER_SEARCH = 200
"""The header is looked for among this many lines."""


def fold(name: str) -> str:
    """The same for every spelling that finds a column."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def holds_all(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    return set(map(fold, cells)).issuperset(map(fold, wanted))


def find_header(candidates: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The first row with most of the wanted names, or the first full row if none has any."""
    names = set(map(fold, wanted))
    found = [len(names.intersection(map(fold, cells))) for cells in candidates]
    most = max(found)
    best = [at for at, count in enumerate(found) if count == most]
    filled = {at: sum(bool(cell.strip()) for cell in candidates[at]) for at in best}
    # Titles and notes fill one cell or two, and may be nothing but the name of a column.
    enough = min(max(filled.values()), 3)
    return next(at for at in best if filled[at] >= enough)


def find_column(name: str, names: Sequence[str], file: str) -> str:
    """The file's name for a column. Letter case and spaces count only to tell two apart."""
    found = [at for at, each in enumerate(names) if each == name]
    found = found or [at for at, each in enumerate(names) if fold(each) == fold(name)]
    if not found:
        advice = ""
        if len(names) == 1:
            advice = " If the header should have more cells, pass --separator, such as space."
        elif "," in name and holds_all(names, name.split(",")):
            advice = " Put spaces, not commas, between several names."
        raise ValueError(describe_unknown(name, list(names), file) + advice)
    if len(found) > 1:
        raise ValueError(
            f"{file} has {len(found)} columns named {name!r} (columns {found[0] + 1} and "
            f"{found[1] + 1}). Rename one of them."
        )
    return names[found[0]]
