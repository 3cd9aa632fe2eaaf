"""Supplies the search for b and gamma with its sums, in as few passes as memory allows."""

from functools import partial

import numpy as np

from ebci._backend import spread, sums, terms
from ebci._linear import bands
from ebci._linear.parameters import Parameters
from ebci._passes import Source
from ebci._rows import Rows
from ebci._types import Codes, Floats, Mask

Points = tuple[Floats, Floats, Floats, Codes]

KEPT_POINTS = 1 << 18


def fit_spread(
    source: Source,
    pilot: Parameters,
    count: Floats,
    mean_log_variance: Floats,
    variance_range: tuple[Floats, Floats],
    size: int,
) -> tuple[Floats, Floats, Floats]:
    """b, gamma and their information, for each group."""
    kept = bands.points(source, pilot, variance_range, size, size > KEPT_POINTS)

    def evaluate(guesses: Floats, active: Mask) -> Floats:
        nonlocal kept
        if kept is None:
            prepared = terms.Terms(pilot._replace(fitted=active), size)
            if count[active].sum() > KEPT_POINTS:
                return source.total(partial(_objective, prepared, guesses))
            parts = source.total(partial(_points, prepared))
            kept = parts[0] if len(parts) == 1 else _joined(parts)
        return spread.objective(guesses, kept)

    return spread.minimise(evaluate, mean_log_variance, pilot.fitted)


def _objective(prepared: terms.Terms, guesses: Floats, rows: Rows) -> Floats:
    return spread.objective(guesses, sums.pilot_points(prepared, rows))


def _points(prepared: terms.Terms, rows: Rows) -> list[Points]:
    points = sums.pilot_points(prepared, rows)
    return [points if len(points[0]) == rows.size else _joined([points])]


def _joined(parts: list[Points]) -> Points:
    v, a, squared, group = map(np.concatenate, zip(*parts, strict=True))
    return v, a, squared, group
