"""For the command line, until it has moved to `scoring.Scored`."""

from typing import Any

from ebci._base import scoring


def Scored(model: Any, rows: Any, origin: Any, outcome: Any) -> Any:
    return scoring.Scored(model, rows, outcome.scores, outcome.tally, outcome.settings)
