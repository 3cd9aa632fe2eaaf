"""What the summaries of models and results say, in the order that a reader wants it."""

from collections.abc import Sequence

from ebci._base.contract import Contract
from ebci._base.summary import Summary, interval_title, promise, status_counts
from ebci._utils.scores import Settings, Tally
from ebci._utils.status import Status

_ODD_ROWS = {
    Status.MISSING: "a missing value, and so no result",
    Status.INVALID: "an impossible value, and so no result",
    Status.EXACT: "a standard error of 0, and so an interval of no length",
    Status.NO_INFORMATION: "no information, and so only the baseline",
    Status.UNSHRUNK: "no fit that applies (a small or new group or category), and so no shrinkage",
    Status.EMPTY: "an empty set, and so an interval of no length",
}


def model_summary(model: Contract) -> Summary:
    cautions = [*model._cautions(), promise(None, None)]
    return Summary("Empirical Bayes model", model._facts(), cautions=cautions)


def result_summary(
    model: Contract, tally: Tally, settings: Settings, spread: Sequence[str] = (), per: float = 1
) -> Summary:
    """`spread` holds any sentences on how much the effects differ; `per` multiplies lengths."""
    alpha, method, _ = settings
    statuses = tally.statuses
    findings = [f"Rows: {status_counts(statuses)}.", *spread]
    if ordinary := statuses[Status.OK]:
        moved = max(1 - tally.shrinkage / ordinary, 0)
        findings.append(f"On average the estimates moved {moved:.0%} of the way to the baseline.")
        length = (
            f"On average the intervals reach {per * tally.half_length / ordinary:.4g} either way"
        )
        if 0 < tally.unshrunk_half_length < float("inf") and method != "unshrunk":
            saved = 1 - tally.half_length / tally.unshrunk_half_length
            length += f", {abs(saved):.0%} {'less' if saved >= 0 else 'more'} than unshrunk ones"
        findings.append(f"{length}.")
    if tally.selected:
        findings.append(f"{_rows_have(tally.selected)} been selected; the intervals allow for it.")
    odd = [f"{_rows_have(statuses[s])} {words}." for s, words in _ODD_ROWS.items() if statuses[s]]
    cautions = [*model._cautions(), *odd, promise(method, alpha)]
    title = interval_title(alpha, method) + model._title
    return Summary(title, model._facts(), findings=findings, cautions=cautions)


def _rows_have(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"
