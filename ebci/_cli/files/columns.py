"""Turns the cells that a model reads into numbers and labels."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebci._cli.files.cells import as_mask, as_text, is_text, matches
from ebci._cli.files.numbers import NOT_AVAILABLE, NUMBER_LIKE, NumberReader
from ebci._cli.files.table import Batch, TableFile
from ebci._inputs import Reads
from ebci._utils.numeric import reads_as_number

LABELS_KEPT = 1 << 17
_CELL_ERROR = r"^\s*(#(?:[A-Z_]{3,}|DIV/0)[!?]|Err:5\d\d|#{5,})\s*$"


def _trimmed(label: str) -> str:
    """What tells labels apart: not the spaces around them, nor how their accents are stored."""
    return unicodedata.normalize("NFC", label.replace("\u00a0", " ").strip())


def _appearance(label: str) -> str:
    """The same for labels that a reader would take for one, such as North and NORTH, 7 and 07.0."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().strip(". \0").split())
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", plain)


class ColumnReader:
    """`known` has the labels of a saved model, by column, to which the file's are matched."""

    def __init__(self, file: TableFile, reads: Reads, known: Mapping[str, list[str]]) -> None:
        self._file, self._covariates, options = file, reads.either, file.options
        self.headings = {name: file.heading(name) for name in reads.columns}
        self.numbers = NumberReader(options.decimal, file.separator, options.missing)
        self._missing = {"", *map(_trimmed, options.missing)}
        self._holds_numbers = {name: name in reads.numbers for name in reads.numbers + reads.labels}
        self._numbered: dict[str, bool] = {}  # whether a column's labels all look like numbers
        self._levels: dict[str, pa.Array] = {}
        self._known = {
            name: {_trimmed(each): each for each in labels} | {each: each for each in labels}
            for name, labels in known.items()
        }
        self._seen = {(name, _appearance(each)): each for name in known for each in known[name]}
        self._label = lru_cache(LABELS_KEPT)(self._read_label)
        self.warnings: dict[tuple[str, str], str] = {}
        """For each column and kind of warning, the first label that may not mean what it says."""

    @property
    def decided(self) -> bool:
        """False while some covariate has had no value to show whether it is a category."""
        return len(self._holds_numbers) == len(self.headings)

    def read(self, batch: Batch) -> dict[str, Any]:
        """NumPy arrays of numbers and Arrow arrays of labels, under the names that were asked."""
        cells = {name: batch.table[heading] for name, heading in self.headings.items()}
        numeric = [name for name in cells if self._is_numeric(name, cells[name])]
        texts = {name: as_text(cells[name]) for name in numeric if is_text(cells[name].type)}
        if self.numbers.mark is None:
            if self._file.separator != ",":
                self.numbers.look_at([each for each in batch.table.columns if is_text(each.type)])
            self.numbers.settle_mark(list(texts.values()))
        for name, column in cells.items():
            if name in texts:
                refusal = partial(self._refusal, name, batch)
                cells[name] = self.numbers.read(texts[name], name, refusal)
            elif name not in numeric:
                cells[name] = self._labels(name, column, batch)
            else:
                try:
                    cells[name] = self.numbers.floats(column)
                except pa.ArrowException:
                    holder = f"The column {name} of {self._file.name}"
                    raise ValueError(f"{holder} holds {column.type}, not numbers.") from None
        return cells

    def _is_numeric(self, name: str, column: pa.Array) -> bool:
        if name in self._holds_numbers:
            return self._holds_numbers[name]
        if self._file.typed or not is_text(column.type):
            is_numeric = not (is_text(column.type) or pa.types.is_dictionary(column.type))
            if not (is_numeric or pa.types.is_dictionary(column.type)) and self._mostly_numbers(
                name, as_text(column.unique())
            ):
                self.warnings[name, "text"] = (
                    f"{name} is stored as text, so it is a category. For a slope, write "
                    f"I(1 * {name}) in a --formula."
                )
        elif len(present := self.numbers.present(column).drop_null()):
            # Numbers with a few words among them are numbers with a fault, not a category.
            # So are many numbers with one word for "missing", however often that comes.
            is_numeric = self._mostly_numbers(name, present.unique())
            is_numeric |= bool(matches(present, NUMBER_LIKE).mean() >= 0.5)
        else:
            return True  # until a value shows more
        return self._holds_numbers.setdefault(name, is_numeric)

    def _mostly_numbers(self, name: str, labels: pa.Array) -> bool:
        """Whether most of a covariate's distinct values so far look like numbers."""
        labels = self.numbers.present(labels).drop_null()
        levels = pa.concat_arrays([self._levels.get(name, labels), labels]).unique()
        self._levels[name] = levels
        return bool(2 * matches(levels, NUMBER_LIKE).sum() > len(levels))

    def _labels(self, name: str, column: pa.Array, batch: Batch) -> pa.Array:
        column = as_text(column) if column.type == pa.string_view() else column
        if self._file.typed or not is_text(column.type):
            for label in as_text(column.unique()).to_pylist() if is_text(column.type) else ():
                self._label(name, label)  # only for its warnings
            if len(self._missing) == 1:
                return column
            texts = as_text(column)
            marks = [each for each in texts.unique().to_pylist() if self._is_named_missing(each)]
            absent = as_mask(pc.is_in(texts, pa.array(marks, pa.string())))
            return column.take(pa.array(np.arange(len(column)), mask=absent))
        coded = column.dictionary_encode()
        if name not in self._numbered and len(present := self.numbers.present(column).drop_null()):
            self._numbered[name] = bool(matches(present.unique(), NUMBER_LIKE).all())
        if name in self._covariates and self._mostly_numbers(name, coded.dictionary):
            raise ValueError(
                f"{name} starts with text such as {self._levels[name][0].as_py()!r:.60}, but goes "
                f"on with numbers. Name that text with --missing, or pass --categories {name}."
            )
        typed = coded.dictionary.to_pylist()
        labels = [self._label(name, label) for label in typed]
        for at in np.flatnonzero(matches(coded.dictionary, _CELL_ERROR)):
            if labels[at] is not None:
                raise self._refusal(name, batch, column.index(typed[at]).as_py(), "")
        return column if labels == typed else pa.array(labels, pa.string()).take(coded.indices)

    def _refusal(self, name: str, batch: Batch, row: int, remedy: str) -> ValueError:
        cell = batch.table[self.headings[name]][row].as_py()
        if cell == "#UNCALCULATED!":
            remedy = "a formula with no stored value. Open the file in a spreadsheet, and save it."
        elif re.match(_CELL_ERROR, cell):
            remedy = "which is a spreadsheet's error. Correct it, or name it with --missing."
        elif name in self._covariates:
            remedy += f" For a category, pass --categories {name}."
        where = self._file.where(batch.places[row], self.headings[name])
        return ValueError(f"{name} is {cell!r:.60} on {where}, {remedy}")

    def _is_named_missing(self, label: Any) -> bool:
        is_code = self.numbers.codes and reads_as_number(label)
        return label in self._missing or bool(is_code and float(label) in self.numbers.codes)

    def _read_label(self, name: str, typed: str | None) -> str | None:
        label = typed if self._file.typed else typed and _trimmed(typed)
        if label is None or self._is_named_missing(label):
            return None
        known = self._known.get(name)
        if known is not None and (match := known.get(typed or "") or known.get(label)):
            return match
        if label.lower() in NOT_AVAILABLE:
            # NA is also North America and Namibia, but not among numbers or where a model says so.
            is_word = label.isalpha() and label not in ("NaN", "nan", "NULL")
            if known is not None or self._numbered.get(name) or not is_word:
                return None
            advice = f"In {name}, {label!r} is a label; pass --missing {label} if it means none."
            self.warnings.setdefault((name, "missing"), advice)
        remember = self._seen.setdefault if len(self._seen) < LABELS_KEPT else self._seen.get
        if (twin := remember((name, _appearance(label)), label)) != label:
            advice = f"In {name}, {twin!r} and {label!r} are two labels. Did you mean one?"
            self.warnings.setdefault((name, "twin"), advice)
        return label
