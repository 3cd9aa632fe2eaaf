"""Stand-ins for many rows, from one pass that gathers moments in narrow bands of v.

A band is a sixteenth of an octave. Eight weighted nodes that match its first eight moments give
the sum of any smooth function of v to about 1e-13.
"""

from functools import cache, partial

import numpy as np

from ebci._backend import sums, terms
from ebci._base.passes import Source
from ebci._linear.parameters import Parameters
from ebci._utils.rows import Rows, Values
from ebci._utils.types import Codes, Floats

BAND_SHIFT, NODES = 48, 8  # as in bands.pxd
FEWEST, MOST_BANDS = 128, 1 << 14
# The rows that a band must have, on average, to repay its points or its rows.
ROWS_FOR_POINTS, ROWS_FOR_ROWS = 32, 500


def points(
    source: Source, pilot: Parameters, ends: tuple[Floats, Floats], size: int, needed: bool
) -> tuple[Floats, Floats, Floats, Codes] | None:
    """(v, a, r^2, group) for the search for b and gamma, if `needed` or if that saves work."""
    found = _nodes(source, pilot, ends, size, 1 if needed else ROWS_FOR_POINTS, False)
    if found is None:
        return None
    v, weights, group = found
    a, squared = np.ascontiguousarray(weights.transpose(2, 0, 1))
    return v.ravel(), a.ravel(), squared.ravel(), np.repeat(group, NODES)


def condensed(
    source: Source, pilot: Parameters, ends: tuple[Floats, Floats], size: int
) -> Rows | None:
    """Rows on which every later pass gives the same sums, with y less its centre.

    Without covariates or df, those sums are of quartics in y, which five values of y can match.
    """
    if pilot.covariates or pilot.prior_df is not None or pilot.transform is None:
        return None
    found = _nodes(source, pilot, ends, size, ROWS_FOR_ROWS, True)
    if found is None:
        return None
    v, moments, group = found
    count, _, squares = moments.sum(axis=1).T[:3]
    scale = np.sqrt(np.where(squares > 1e-100 * count, squares / count, 1))[:, None, None]
    steps = np.arange(-2.0, 3.0)
    frequency = moments / scale ** np.arange(5) @ np.linalg.inv(np.vander(steps, increasing=True))
    baseline = -pilot.transform[group, -1, :-1].sum(axis=1)[:, None, None]
    unit = pilot.unit[group, None, None]
    columns = np.broadcast_arrays(
        (baseline + scale * steps) / unit, np.sqrt(v)[..., None] / unit, frequency
    )
    values = dict(zip(("y", "se", "frequency"), map(np.ravel, columns), strict=True))
    return Rows(frequency.size, Values(**values), group=np.repeat(group, frequency[0].size))


def _nodes(
    source: Source,
    pilot: Parameters,
    ends: tuple[Floats, Floats],
    size: int,
    rows_per_band: int,
    residual_powers: bool,
) -> tuple[Floats, Floats, Codes] | None:
    """v by band and node, the weights by band, node and quantity, and each band's group."""
    if size < FEWEST * rows_per_band:
        return None
    first, last = np.array(ends).view(np.int64) >> BAND_SHIFT
    first, lengths = first - 1, last - first + 3
    count = int(lengths.sum())
    if count > min(MOST_BANDS, size // rows_per_band):
        return None
    origins = first - (np.cumsum(lengths) - lengths)
    prepared = terms.Terms(pilot, size)
    moments = source.total(partial(sums.band_sums, prepared, origins, count, residual_powers))
    used = np.flatnonzero(moments.any(axis=(1, 2)))
    if not used.size:
        return None
    group = np.repeat(np.arange(len(first), dtype=np.int32), lengths)[used]
    start, end = (((used + origins[group] + step) << BAND_SHIFT).view(float) for step in (0, 1))
    nodes, to_weights = _quadrature()
    v = start[:, None] + (end - start)[:, None] * (nodes + 1) / 2
    return v, np.einsum("bkm,nm->bnk", moments[used], to_weights), group


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """Chebyshev nodes, and the map from a band's moments to node weights that reproduce them."""
    nodes = np.cos(np.pi * (np.arange(NODES) + 0.5) / NODES)
    return nodes, np.linalg.inv(np.vander(nodes, increasing=True).T).astype(float)
