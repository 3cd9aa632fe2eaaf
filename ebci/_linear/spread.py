"""Supplies the search for b and gamma with its sums, in as few passes as memory allows."""

from functools import cache, partial

import numpy as np

from ebci._backend import spread, sums, terms
from ebci._linear.parameters import Parameters
from ebci._passes import Source
from ebci._rows import Rows
from ebci._types import Codes, Counts, Floats, Mask

Points = tuple[Floats, Floats, Floats, Codes]

KEPT_POINTS = 1 << 18
MOST_BANDS = 1 << 15
ROWS_PER_BAND = 32
# A band is a sixteenth of an octave of v, named by the float's leading bits. Eight moments in
# each give sums of smooth functions of v to about 1e-13.
BAND_SHIFT = 48
POWERS = 8


def fit_spread(
    source: Source,
    pilot: Parameters,
    count: Floats,
    mean_log_variance: Floats,
    variance_range: tuple[Floats, Floats],
    size: int,
) -> tuple[Floats, Floats, Floats]:
    """b, gamma and their information, for each group."""
    kept = _band_points(source, pilot, *variance_range, size) if size > 4096 else None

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


def _band_moments(prepared: terms.Terms, origins: Counts, bands: int, rows: Rows) -> Floats:
    return spread.band_moments(origins, bands, sums.pilot_points(prepared, rows))


def _band_points(
    source: Source, pilot: Parameters, low: Floats, high: Floats, size: int
) -> Points | None:
    """A few weighted points that stand for all the rows, if that saves work."""
    first = (np.ascontiguousarray(low).view(np.int64) >> BAND_SHIFT) - 1
    lengths = (np.ascontiguousarray(high).view(np.int64) >> BAND_SHIFT) + 2 - first
    bands = int(lengths.sum())
    if bands > MOST_BANDS or (bands * ROWS_PER_BAND > size and size <= KEPT_POINTS):
        return None
    origins = first - (np.cumsum(lengths) - lengths)
    moments = source.total(partial(_band_moments, terms.Terms(pilot, size), origins, bands))
    used = np.flatnonzero(moments.any(axis=(1, 2)))
    group = np.repeat(np.arange(len(first), dtype=np.int32), lengths)[used]
    start, end = (((used + origins[group] + step) << BAND_SHIFT).view(float) for step in (0, 1))
    nodes, to_weights = _quadrature()
    v = start[:, None] + (end - start)[:, None] * (nodes + 1) / 2
    a, squared = np.einsum("bkm,nm->kbn", moments[used], to_weights)
    return v.ravel(), a.ravel(), squared.ravel(), np.repeat(group, POWERS)


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """Chebyshev nodes, and the map from a band's moments to node weights that reproduce them."""
    nodes = np.cos(np.pi * (np.arange(POWERS) + 0.5) / POWERS)
    return nodes, np.linalg.inv(np.vander(nodes, increasing=True).T).astype(float)
