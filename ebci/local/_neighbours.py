"""Neighbourhoods of one group's sites, and the choice of their size by cross-validation."""

from collections.abc import Callable, Iterator

import numpy as np

from ebci._utils.types import Counts, Floats
from ebci.local._moments import Sums, prediction_error

FEWEST_NEIGHBOURS = 30
CANDIDATES = 20
LEAST_GAIN = 2
"""By default, a gain over using all the rows of less than this many rows' error counts as luck."""
MOST_NEARBY_SITES = 512
BLOCK_PAIRS = 1 << 15

Advance = Callable[[int], object]


def pool(
    points: Floats, own: Sums, size: int | None, padded: bool, advance: Advance
) -> tuple[int, Sums] | None:
    """The number of neighbours, and each site's sums over its rows and that many others.

    It is `size`, or else the number that predicts best. None if it is all the rows.
    """
    others, reach = int(own.rows.sum()) - 1, min(len(points), MOST_NEARBY_SITES)
    if size is not None:
        if size >= others:
            return None
        # However the rows are spread, this many of the emptiest sites hold enough of them.
        reach = max(reach, int(np.searchsorted(np.sort(own.rows).cumsum(), size + 1)) + 1)
        return size, Sums(*_add_up(points, own, np.array([size]), reach, advance)[:, 0])
    if (largest := others * reach // len(points)) <= FEWEST_NEIGHBOURS:
        return None
    sizes = np.unique(np.geomspace(FEWEST_NEIGHBOURS, largest, CANDIDATES).round().astype(np.int64))
    pooled = _add_up(points, own, sizes[sizes < others], reach, advance)
    errors = prediction_error(own, Sums(*pooled), padded).sum(1)
    # Sizes that tie, as with a discrete covariate, must not be told apart by rounding.
    least = errors.min() * (1 + 1e-9)
    whole = prediction_error(own, Sums(*np.sum(own, 1)), padded).sum()
    if whole * (1 - padded * LEAST_GAIN / others) <= least:
        return None
    best = np.flatnonzero(errors <= least)[-1]
    return int(sizes[best]), Sums(*pooled[:, best])


def _add_up(points: Floats, own: Sums, sizes: Counts, reach: int, advance: Advance) -> Floats:
    """Each sum over the neighbourhood of each size around each site, within `reach` sites."""
    from scipy.sparse import csr_array

    by_site, parts = np.column_stack(own), []
    for distance, nearby in _nearest_sites(points, reach):
        # Positions count through the whole block, one site's line of neighbours after another.
        starts = reach * np.arange(len(nearby))[:, None]
        held = np.append(0, own.rows[nearby].cumsum())
        ends = np.minimum(np.searchsorted(held, held[starts] + sizes + 1), starts + reach)
        # Sites as near as the last one needed are all taken, so that no tie has to be broken.
        stops = np.ones(nearby.shape, bool)
        stops[:, :-1] = distance[:, 1:] > distance[:, :-1] * (1 + 1e-9)
        allowed = np.flatnonzero(stops) + 1
        edges = np.append(np.hstack([starts, allowed[np.searchsorted(allowed, ends)]]), nearby.size)
        rings = csr_array(
            (np.ones(nearby.size), nearby.ravel(), edges), (edges.size - 1, len(points))
        )
        parts.append((rings @ by_site).reshape(len(nearby), sizes.size + 1, -1)[:, :-1].cumsum(1))
        advance(len(nearby))
    return np.concatenate(parts).T.copy()


def _nearest_sites(points: Floats, reach: int) -> Iterator[tuple[Floats, Counts]]:
    """For blocks of sites, the distances and positions of their nearest sites, in order."""
    from scipy.spatial import KDTree, distance

    # A tree repays its cost only when it can pass over most of the sites.
    tree = KDTree(points) if len(points) > 8 * reach else None
    step = max(1, BLOCK_PAIRS // reach)
    for first in range(0, len(points), step):
        if tree is None:
            distances = distance.cdist(points[first : first + step], points)
            nearby = distances.argsort(1)[:, :reach]
            yield np.take_along_axis(distances, nearby, 1), nearby
        else:
            found = tree.query(points[first : first + step], reach)
            yield np.asarray(found[0]), np.asarray(found[1])
