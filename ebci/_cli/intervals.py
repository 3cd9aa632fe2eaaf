"""`ebci intervals`: scores the rows a batch at a time, and writes them with their results."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import pyarrow as pa

from ebci._base.decisions.scales import carry_back, inverse
from ebci._base.decisions.scored import Scored
from ebci._base.findings import result_summary
from ebci._base.heterogeneity import gather, in_summary, solve
from ebci._base.passes import MemorySource, map_in_order
from ebci._base.result import ADDED
from ebci._base.scoring import Outcome, Scoring, score_rows
from ebci._base.summary import Summary
from ebci._cli import ranking
from ebci._cli.binding import NewFit, SavedModel
from ebci._cli.files.writers import Writer
from ebci._cli.in_memory import InMemory, scale_of
from ebci._cli.reading import Input
from ebci._inputs import Origin
from ebci._utils.options import check_alpha, check_choice
from ebci._utils.progress import progress_bar
from ebci._utils.rows import Rows
from ebci._utils.scores import Settings, Tally
from ebci._utils.status import Status

LONG_INPUT = 10**6
"""The length assumed of an input of several batches that is read only once."""
_STATUS_NAMES = pa.array([status.name for status in Status])


def write_intervals(options: Namespace, source: Input, writer: Writer) -> Summary:
    """Whatever can be refused is refused before the file is read."""
    family = cast(NewFit | SavedModel, source.binding).family
    within_groups = bool(options.within_groups)
    method = check_choice("--method", options.method or family.methods[0], family.methods)
    scoring = Scoring(check_alpha(options.alpha), method, None, within_groups, options.on_invalid)
    selects, lists = bool(options.top or options.bottom), bool(options.above or options.below)
    added = (*ADDED, *family._posterior_columns, *["selected"] * selects, *["listed"] * lists)
    names = [options.prefix + name for name in added]
    _refuse_clash(names, source.file.names, source.file.name)
    in_memory = InMemory(options, source) if lists or options.plot or options.report else None

    model = source.model()
    scored, marked, counts, total, spread = None, None, None, Tally(), None
    findings: list[str] = []
    if selects:
        ranked = scoring._replace(method="unshrunk") if options.rank_by == "estimate" else scoring
        kept, most = source.rows(model._layout), (options.top or 0, options.bottom or 0)
        marked, counts = ranking.select(model, kept, *most, ranked, source.threads)
    if in_memory is not None:
        scored, marked, findings = in_memory.compute(model, scoring, marked)
        total = scored.tally
    batches, groups = source.last_reading(model._layout), model._layout.group_count
    first = list(islice(batches, 2))
    length = source.size or (LONG_INPUT if first[1:] else first[0][1].size)
    omits_spread = options.quiet or not in_summary(model, length)

    def score(batch: tuple[pa.Table, Rows]) -> tuple[Any, Tally, Any, int]:
        table, rows = batch
        mask = None if marked is None else ranking.mask_of(marked, rows)
        if scored is None:
            size = source.size or rows.start + rows.size
            outcome = score_rows(model, rows, scoring._replace(selected=mask), None, size, counts)
        else:
            outcome = Outcome(scored.scores.part(rows.start, rows.size), Tally(), scored.settings)
        columns = _columns(Scored(model, rows, Origin(rows.size), outcome), options)
        for name, column in zip(names, [*columns, mask], strict=False):
            table = table.append_column(name, pa.array(column) if column is mask else column)
        decimal = source.columns.numbers.mark if options.like_input else None
        bins = None if omits_spread else MemorySource(rows, groups).total(gather(model, length))
        return writer.prepare(table, decimal or "."), outcome.tally, bins, rows.size

    with progress_bar(source.size, "scoring", show=source.progress) as step:
        for lines, tally, bins, size in map_in_order(score, chain(first, batches), source.threads):
            writer.write(lines)
            total, spread = total + tally, bins if spread is None else spread + bins
            step(size)

    per = 1 if options.scale else options.per or 1
    if spread is not None and total.statuses[Status.OK]:
        findings.insert(0, solve(model, spread).summary(per))
    if options.scale:
        source.facts["scale"] = f"the output is carried back from {options.scale}; the above is not"
    return result_summary(model, total, Settings(scoring.alpha, method, 0), findings, per)


def _columns(scored: Scored, options: Namespace) -> list[pa.Array]:
    model, scores = scored.model, scored.scores
    ends = carry_back(inverse(scale_of(options), scored), *scores.floats()[:3])
    status = pa.DictionaryArray.from_arrays(scores.status.view(np.int8), _STATUS_NAMES, safe=False)
    with_nulls = partial(pa.array, from_pandas=True)
    columns = [*map(with_nulls, (*ends, scores.shrinkage)), status]
    posterior = model._posterior(scored.rows) if model._posterior_columns else None
    for name in model._posterior_columns:
        factor = options.per if name == "sd" and not options.scale else None
        columns.append(with_nulls(getattr(posterior, name) * (factor or 1)))
    return columns


def _refuse_clash(new: Sequence[str], present: Sequence[str], file: str) -> None:
    # Spreadsheets and databases do not tell names apart by their letter case.
    taken = [name for name in present if name.casefold() in map(str.casefold, new)]
    if taken:
        raise ValueError(
            f"{file} already has a column {taken[0]!r}, which the output adds. Rename the new "
            f"columns with --prefix, as in --prefix {'new_' if taken[0][:3] == 'eb_' else 'eb_'}"
        )
