"""What the summaries of models and results say."""

from ebci._base.contract import Contract
from ebci._base.summary import Summary, interval_title, promise, tally_facts
from ebci._utils.scores import Settings, Tally


def model_summary(model: Contract) -> Summary:
    note = " ".join([*model._cautions(), promise(None, None)])
    return Summary("Empirical Bayes model", model._facts(), note)


def result_summary(model: Contract, tally: Tally, settings: Settings) -> Summary:
    alpha, method, _ = settings
    note = " ".join([*model._cautions(), promise(method, alpha)])
    return Summary(interval_title(alpha, method), [*model._facts(), *tally_facts(tally)], note)
