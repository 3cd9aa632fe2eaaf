"""Numbers as people type them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebci._cli.files.cells import as_mask, marks_in, matches
from ebci._utils.types import Floats

Refusal = Callable[[int, str], ValueError]
"""Makes an error from a cell's position, and the rest of a sentence about that cell."""
NOT_AVAILABLE = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "none", r"\n", ".")
"""What stands for a missing number, in lower case."""

_SPACES = "[ '’\u00a0\u2009\u202f]"
_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_EITHER_WAY = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}\pZ?%?$"
_FRACTION = r"^[-+−]?\d*\{}\d+([eE][-+]?\d+)?\pZ?%?$"
_AMOUNT = r"^[-+−(<>]?\p{Sc}? ?[-−]?[.,]?\pN([\pN.,]|%s)*([eE][-+]?\d+)?(%%|\p{Sc}|\)|\*+)?$"
NUMBER_LIKE = _AMOUNT % _SPACES
"""Cells that were meant as numbers, whether or not they can be read as such."""


class NumberReader:
    """Reads the number columns of one file, which share a decimal mark.

    Unless the user names the mark, the first cells that have one settle it, and no thousands
    separator is accepted: 1,234 is then never read as a thousand times what was meant.
    """

    def __init__(self, decimal: str | None, separator: str, missing: Sequence[str]) -> None:
        self.mark, self._declared = decimal, decimal is not None
        # Semicolons are used where the comma is the decimal mark, so there 1.234 proves nothing.
        self._usual = None if separator == ";" else "."
        self.likely_mark = "."
        spellings = ["", *NOT_AVAILABLE, *(each.strip().lower() for each in missing)]
        spellings += [f".{letter}" for letter in ascii_lowercase + "_"]  # as in Stata and SAS
        self._missing = pa.array(spellings, pa.string())
        self.codes = [float(each) for each in missing if re.match(_PLAIN, each)]
        self._not_plain: set[str] = set()
        self.in_percent: dict[str, bool] = {}

    def present(self, cells: pa.Array) -> pa.Array:
        """The cells without their spaces, and null where they say that a value is missing."""
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(pc.ascii_lower(cells), self._missing), None, cells)

    def look_at(self, columns: list[pa.Array]) -> None:
        """A decimal comma in any column of the file also casts doubt on 1.234."""
        for cells in (self.present(each[:1000]).drop_null() for each in columns):
            commas = matches(cells, _FRACTION.format(",")) & ~matches(cells, _EITHER_WAY)
            if 2 * commas.sum() > len(cells):
                self._usual, self.likely_mark = None, ","

    def settle_mark(self, columns: list[pa.Array]) -> None:
        marked = [self.present(cells).drop_null() for cells in columns if marks_in(cells, ".,")]
        if marked and (marks := marks_in(cells := pa.concat_arrays(marked), ".,")):
            points = commas = 0
            if "," in marks or not self._usual:
                cells = cells.filter(~matches(cells, _EITHER_WAY))
                points, commas = (matches(cells, _FRACTION.format(mark)).sum() for mark in ".,")
            self.mark = "," if commas > points else "." if points else self._usual

    def read(self, cells: pa.Array, name: str, refusal: Refusal) -> Floats:
        """A column of text, with NaN where a value is missing."""
        if self.mark == "." and name not in self._not_plain:
            with suppress(pa.ArrowInvalid):
                return self._in_one_unit(self.floats(cells), cells, name, refusal)
            self._not_plain.add(name)  # a cast that fails is slow, so do not try it on every batch
        typed = cells = self.present(cells)
        if marks_in(cells, "%"):
            cells = pc.replace_substring_regex(cells, r"\pZ?%$", "")
        if marks_in(cells, "\xe2"):  # the first byte of a typeset minus sign
            cells = pc.replace_substring(cells, "−", "-")
        if self._declared:
            thousands = rf"\{',' if self.mark == '.' else '.'}|{_SPACES}"
            grouped = rf"^[-+]?[1-9]\d{{0,2}}(({thousands})\d{{3}})+(\{self.mark}\d*)?$"
            bare = pc.replace_substring_regex(cells, thousands, "")
            cells = pc.if_else(matches(cells, grouped), bare, cells)
        if self.mark != "." and marks_in(cells, "."):
            cells = pc.replace_substring(cells, ".", "?")
        cells = pc.replace_substring(cells, ",", ".") if self.mark == "," else cells
        with suppress(pa.ArrowInvalid):
            return self._in_one_unit(self.floats(cells), typed, name, refusal)
        truths = pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true", "no", "yes"]))
        if truths.null_count == cells.null_count:
            return np.asarray(pc.bit_wise_and(truths, 1).cast("float64"))
        row = int(np.argmax(~matches(cells.fill_null("0"), _PLAIN)))
        raise refusal(row, self._remedy(typed[row].as_py()))

    def floats(self, cells: pa.Array) -> Floats:
        """A plain cast, with NaN for numbers such as -999 that the user says are missing."""
        values = np.asarray(cells.cast("float64", safe=False))
        codes = np.array(self.codes, np.float32 if cells.type == pa.float32() else np.float64)
        return np.where(np.isin(values, codes), np.nan, values) if self.codes else values

    def _in_one_unit(self, values: Floats, cells: pa.Array, name: str, refusal: Refusal) -> Floats:
        """Beside 12.5%, a plain 0.1 might mean 0.1% or 10%."""
        if self.in_percent.get(name, True) or marks_in(cells, "%"):
            rows = np.flatnonzero(np.isfinite(values) & (values != 0))
            signs = as_mask(pc.ends_with(cells, "%"))[rows]
            if len(rows) and (odd := signs != self.in_percent.setdefault(name, signs[0])).any():
                remedy = "but only some of its numbers have a percent sign. Write them all one way."
                raise refusal(rows[odd][0], remedy)
        return values

    def _remedy(self, cell: str) -> str:
        if not re.fullmatch(rf"[-+−]?(\d|[.,]|{_SPACES})*\d\s?%?", cell):
            return "which is not a number. Correct it, or pass it to --missing if it is no value."
        if self._declared or (self.mark and re.fullmatch(r"\D?\d*[.,](\d{1,2}|\d{4,})\s?%?", cell)):
            return f"but the decimal mark of this file is {self.mark!r}. Write all numbers one way."
        return (
            "which countries read differently. Pass --decimal point if the file writes numbers "
            "like 1,234.5, or --decimal comma if like 1.234,5."
        )
