"""`ebci intervals`: scores the rows a batch at a time, and writes them with their results."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ebci._base.decisions.scales import carry_back, inverse
from ebci._base.decisions.scored import Scored
from ebci._base.findings import result_summary
from ebci._base.heterogeneity import spread_sentences
from ebci._base.passes import map_in_order
from ebci._base.result import ADDED
from ebci._base.scoring import Outcome, Scoring, score_rows
from ebci._base.summary import Summary
from ebci._cli import ranking
from ebci._cli.binding import NewFit, SavedModel
from ebci._cli.files.writers import open_writer
from ebci._cli.reading import Input
from ebci._cli.whole import Whole, scale_of
from ebci._inputs import Origin
from ebci._utils.options import check_alpha, check_choice
from ebci._utils.progress import progress_bar
from ebci._utils.rows import Rows
from ebci._utils.scores import Settings, Tally
from ebci._utils.status import Status

_STATUS_NAMES = pa.array([status.name for status in Status])


def write_intervals(options: Namespace, source: Input, plan: NewFit | SavedModel) -> Summary:
    """Whatever can be refused is refused before the file is read."""
    methods, within_groups = plan.family.methods, bool(options.within_groups)
    method = check_choice("--method", options.method or methods[0], methods)
    scoring = Scoring(check_alpha(options.alpha), method, None, within_groups, options.on_invalid)
    selects, lists = bool(options.top or options.bottom), bool(options.above or options.below)
    added = (*ADDED, *plan.family._posterior_columns, *["selected"] * selects, *["listed"] * lists)
    names = [options.prefix + name for name in added]
    _refuse_clash(names, source.file.names, source.file.name)
    whole = Whole(options, source) if lists or options.plot or options.report else None
    known, positions, counts, total = None, None, None, Tally()
    findings: list[str] = []

    def score(batch: tuple[pa.Table, Rows]) -> tuple[Any, Tally, int]:
        table, rows = batch
        marked = None if positions is None else ranking.mask_of(positions, rows)
        if known is None:
            size = source.size or rows.start + rows.size
            outcome = score_rows(model, rows, scoring._replace(selected=marked), None, size, counts)
        else:
            scores = known.scores.part(rows.start, rows.size)
            outcome = Outcome(scores, Tally(), known.settings)
        columns = _columns(Scored(model, rows, Origin(rows.size), outcome), options)
        for name, column in zip(names, [*columns, marked], strict=False):
            table = table.append_column(name, pa.array(column) if column is marked else column)
        decimal = source.columns.numbers.mark if options.like_input else None
        return writer.prepare(table, decimal or "."), outcome.tally, rows.size

    separator = source.file.separator if options.like_input else ","
    with open_writer(options.output, separator) as writer:
        model = plan.model(source.learn)
        if selects:
            ranked = scoring._replace(method={"estimate": "unshrunk"}.get(options.rank_by, method))
            kept, most = source.rows(model._layout), (options.top or 0, options.bottom or 0)
            positions, counts = ranking.select(model, kept, *most, ranked, source.threads)
        if whole is not None:
            known, positions, findings = whole.compute(model, scoring, positions)
            total = known.tally
        with progress_bar(source.size, "scoring", show=source.progress) as step:
            batches = source.last_reading(model._layout)
            for prepared, tally, size in map_in_order(score, batches, source.threads):
                writer.write(prepared)
                total += tally
                step(size)

    per = 1 if options.scale else options.per or 1
    if source.kept is not None and total.statuses[Status.OK] and not options.quiet:
        findings = spread_sentences(model, source.kept, source.kept.size, per) + findings
    summary = result_summary(model, total, Settings(scoring.alpha, method, 0), findings, per)
    facts = [*summary.facts]
    if options.scale:
        facts.append(("scale", f"the output is carried back from {options.scale}, but not this"))
    if writer.guarded:
        why = "so that a spreadsheet will not run them"
        facts.append(("text cells", f"{writer.guarded:,} got a leading apostrophe, {why}"))
    return summary._replace(facts=facts)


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
