"""Supplies the search for b and gamma with its sums, in as few passes as memory allows."""

from functools import partial

from ebci._backend import spread, sums, terms
from ebci._base.passes import Source
from ebci._linear import bands
from ebci._linear.parameters import Parameters
from ebci._utils.rows import Rows
from ebci._utils.types import Codes, Counts, Floats, Mask

Points = tuple[Floats, Floats, Floats, Codes]

KEPT_POINTS = 1_000_000  # 28 MB


def fit_spread(
    source: Source,
    pilot: Parameters,
    count: Floats,
    mean_log_variance: Floats,
    variance_range: tuple[Floats, Floats],
    size: int,
) -> tuple[Floats, Floats, Floats]:
    """b, gamma and their information, for each group."""
    banded = bands.points(source, pilot, variance_range, size, size > KEPT_POINTS)
    kept = [] if banded is None else [banded]
    kept_rows = 0.0

    def evaluate(guesses: Floats, active: Mask) -> Floats:
        nonlocal kept_rows
        if not kept:
            prepared = terms.Terms(pilot._replace(fitted=active), size)
            kept_rows = count[active].sum()
            if kept_rows > KEPT_POINTS:
                return source.total(partial(_objective, prepared, guesses))
            kept.extend(source.total(partial(_points, prepared)))
        elif kept_rows > 10_000 and (rows := count[active].sum()) < kept_rows / 2:
            # Most groups settle in a few steps; the others need not carry their points along.
            kept_rows = rows
            for part, points in enumerate(kept):
                kept[part] = _take(points, active[points[3]].nonzero()[0])
        total = spread.objective(guesses, kept[0])
        for points in kept[1:]:
            total += spread.objective(guesses, points)
        return total

    return spread.minimise(evaluate, mean_log_variance, pilot.fitted)


def _objective(prepared: terms.Terms, guesses: Floats, rows: Rows) -> Floats:
    return spread.objective(guesses, sums.pilot_points(prepared, rows))


def _points(prepared: terms.Terms, rows: Rows) -> list[Points]:
    v, a, squared, group = points = sums.pilot_points(prepared, rows)
    # Views would keep the room for the rows that were left out.
    return [points if len(v) == rows.size else (v.copy(), a.copy(), squared.copy(), group.copy())]


def _take(points: Points, positions: Counts) -> Points:
    v, a, squared, group = points
    return v[positions], a[positions], squared[positions], group[positions]
