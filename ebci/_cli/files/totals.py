"""Finds the rows that are totals or averages of others, by their label or by their value."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebci._cli.files.cells import as_mask, as_text, is_text, marks_in, matches
from ebci._cli.files.table import Batch, TableFile
from ebci._utils.numeric import reads_as_number
from ebci._utils.rows import CHUNK_ROWS
from ebci._utils.types import Mask

SAMPLED_ROWS = 4096
LEAST_ODDS = 1e5
"""The odds against a coincidence at which a row that is the sum of the others is a total."""
_TOTAL = r"\b((sub-?)?totals?|total[ei]|totaal|(ins)?gesamt(ergebnis)?|summe)\b"
_AVERAGE = r"\b(sum|average|mean)\b"
_SCOPE = r"(grand|overall|state|statewide|regional|national|us|uk|england|général|general)"
_UNITS = "areas|countries|counties|districts|hospitals|providers|regions|schools|sites|states|units"
_SUMMARY = rf"(?i)^\s*({_AVERAGE}|overall|(?-i:All)|all ({_UNITS}))\W*$"
_FOOTNOTE = r"(?i)\s*(\[.*\]|\((n ?=|note).*\)|\(\w\)|[*†¹²³]+)\s*$"


def without_named(batch: Batch, file: TableFile) -> Batch:
    """Take out the rows of --total-label. A number is a label only in the first column."""
    named, columns = np.zeros(len(batch.places), bool), batch.table.columns
    for at, cells in enumerate(columns):
        if at == 0 or is_text(cells.type):
            cells = pc.utf8_trim_whitespace(as_text(cells))
            labels = [x for x in file.options.total_label if at == 0 or not reads_as_number(x)]
            named |= (found := as_mask(pc.is_in(cells, pa.array(labels, pa.string()))))
            file.unmet_labels -= set(cells.filter(found).to_pylist())
    return file.skip(batch, named, "of totals")


def without_totals(batches: Iterable[Batch], file: TableFile) -> Iterator[Batch]:
    everywhere = None  # which columns say Total in every row, as of both sexes together
    finders: list[LabelFinder] = []
    for table, places in batches:
        texts = [as_text(cells) for cells in table.columns if is_text(cells.type)]
        finders = finders or [LabelFinder(file, cells) for cells in texts]
        known = [*texts, *(finder.repeated for finder in finders)]
        labelled = [each.totals(cells, known) for each, cells in zip(finders, texts, strict=True)]
        everywhere = everywhere or [found.any() and found.all() for found in labelled]
        totals = np.zeros(len(places), bool)
        for cells, found, is_uniform in zip(texts, labelled, everywhere, strict=True):
            if is_uniform and not found.all():
                raise ValueError(
                    f"{file.name} starts with too many totals to skip. Remove them, or pass "
                    "--total-row keep if they are rows like the others."
                )
            found &= ~totals & ~is_uniform
            if found.any() and file.options.total_row is None:
                at = int(found.argmax())
                raise ValueError(
                    f"The label on {file.where(places[at])} is {cells[at].as_py()!r}, and totals "
                    "would distort the fit. Pass --total-row skip, or --total-row keep if such "
                    "rows are like the others."
                )
            totals |= found
        yield file.skip(Batch(table, places), totals, "of totals")


class SumFinder:
    """Finds a total that has no label, or only a name: its value is the sum of all the others."""

    def __init__(self, file: TableFile, names: Sequence[str]) -> None:
        self._file, self._names = file, names[:2]  # a response, and perhaps its exposure or trials
        self._sums, self._largest, self._place = np.zeros(1), np.zeros(1), 0
        self._copies = 0  # of the largest value

    def without(self, batch: Batch, columns: dict[str, Any]) -> Batch:
        """The batch without a row that is the sum of all those so far."""
        if not self._names or (mode := self._file.options.total_row) == "keep":
            return batch
        values = [np.where(np.isfinite(columns[name]), columns[name], 0) for name in self._names]
        sizes = abs(values[0])
        self._sums = self._sums + list(map(np.sum, [*values, sizes, sizes > 0]))
        if sizes[at := sizes.argmax()] > abs(self._largest[0]):
            self._largest, self._place = np.array([each[at] for each in values]), batch.places[at]
            self._copies = 0
        # Of two equal rows, each is the sum of the others if the rest are centred, or far smaller.
        self._copies += int(np.count_nonzero(values[0] == self._largest[0]))
        (*sums, size, count), largest = self._sums, abs(self._largest)
        is_sum = np.isclose(2 * self._largest, sums, 1e-11, 0)
        if count <= 3 or self._copies > 1 or not is_sum[0]:
            return batch
        # A coincidence is the less likely, the more digits agree and the more the row stands out.
        digits = [max(1, int(re.sub(r"\.|0*e.*", "", f"{x:.10e}"))) for x in largest[is_sum]]
        if math.prod(digits) * (largest[0] * (count - 1) / (size - largest[0])) ** 2 < LEAST_ODDS:
            return batch
        if mode == "skip" and self._place in batch.places:
            return self._file.skip(batch, batch.places == self._place, "of totals")
        raise ValueError(
            f"{self._names[0]} on {self._file.where(self._place)} is the sum of the other rows, "
            "and totals would distort the fit. Remove it, or pass "
            f"{'--total-label with its name' if mode else '--total-row skip'}, or --total-row keep."
        )


class LabelFinder:
    """Finds the totals in one column: Total, Ohio Total and Total (Ohio), not Total Knee Clinic.

    What earlier batches held counts too, so that a long file is read as a short one is.
    """

    def __init__(self, file: TableFile, first: pa.Array) -> None:
        self._file, self._first = file, first
        self._counts: Counter[str] = Counter()
        self._verdicts: dict[str, bool] = {}
        self.repeated = first[:0]
        """The labels that many rows of the earlier batches shared."""

    @cached_property
    def _holds_categories(self) -> bool:
        return 2 * len(self._first.unique()) <= len(self._first)

    def totals(self, cells: pa.Array, known: list[pa.Array]) -> Mask:
        """`known` has the texts that a label may be the total of."""
        sample = cells.take(np.arange(0, len(cells), len(cells) // SAMPLED_ROWS + 1))
        if 2 * len(distinct := sample.unique()) <= len(sample):
            self.repeated = pa.concat_arrays([distinct, self.repeated]).unique()[:CHUNK_ROWS]
        if not marks_in(cells, "lLmMvV"):  # each of the words has one, and numbers have none
            return np.zeros(len(cells), bool)
        found = matches(cells, rf"(?i){_TOTAL}|{_AVERAGE}|^\s*(over)?all\b")
        if not found.any():
            return found
        typed, counts = cells.filter(found).value_counts().flatten()
        self._counts.update(dict(zip(labels := typed.to_pylist(), counts.to_pylist(), strict=True)))
        is_once = np.array([self._counts[label] == 1 for label in labels])
        is_total, is_summary = _read_labels(typed, is_once, known)
        # Average is also a grade: it counts only among the names of units, or alone at the end.
        if self._holds_categories:
            is_summary &= is_once & as_mask(pc.equal(typed, cells[-1])) & (is_summary.sum() == 1)
        for label, verdict in zip(labels, is_total | is_summary, strict=True):
            if self._verdicts.setdefault(label, verdict) != verdict:
                raise ValueError(
                    f"{label!r} looks like a total in only a part of {self._file.name}. Pass "
                    "--total-row keep, and name any totals with --total-label."
                )
        return as_mask(pc.is_in(cells, typed.filter(is_total | is_summary)))


def _read_labels(typed: pa.Array, is_once: Mask, known: list[pa.Array]) -> tuple[Mask, Mask]:
    """Which labels are those of totals, and which are a bare word such as All or Average."""
    labels = pc.replace_substring_regex(typed, _FOOTNOTE, "")
    around = rf"({_SCOPE}|for|of|all\b.*)"
    words = rf"(?i)[^\pL\pN]*(\b{around}\W+)?({_TOTAL}|{_AVERAGE})(\W+{around}\b)?[^\pL\pN]*|\)$"
    rest = pc.replace_substring_regex(labels, words, "")
    others = pa.concat_arrays([each.filter(pc.is_in(each, rest)) for each in known])
    says_no_more = as_mask(pc.is_in(rest, others)) | matches(rest, "^$")
    is_total = says_no_more & matches(labels, f"(?i){_TOTAL}")
    # SAT Total and Low Average are also levels of a category, but then they come many times.
    is_likely = matches(labels, rf"(?i)[^,\s]\s+{_TOTAL}\W*$")
    is_likely |= says_no_more & matches(labels, rf"(?i)\S\s+{_AVERAGE}\W*$")
    return is_total | (is_likely & is_once), matches(labels, _SUMMARY)
