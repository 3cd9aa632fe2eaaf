"""Neighbourhoods of one group's sites, and the choice of their size by cross-validation."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ebci._utils.types import Counts, Floats
from ebci.local._moments import SECOND_MOMENT_TERMS, Sums, prediction_error

FEWEST_NEIGHBOURS = 30
CANDIDATES = 20
LEAST_GAIN = 2
"""By default, a gain over using all the rows of less than this many rows' error counts as luck."""
MOST_NEARBY_SITES = 512
BLOCK_PAIRS = 1 << 16


def pool_best(
    points: Floats, sums: Floats, padded: bool, advance: Callable[[int], object]
) -> tuple[int, Sums] | None:
    """The number of neighbours that predicts best, and `pool` for it. None if all the rows do."""
    own = Sums(*sums)
    others = int(own.rows.sum()) - 1
    reach = min(len(points), MOST_NEARBY_SITES)
    largest = others * reach // len(points)
    if largest <= FEWEST_NEIGHBOURS:
        advance(len(points))
        return None
    sizes = np.unique(np.geomspace(FEWEST_NEIGHBOURS, largest, CANDIDATES).round().astype(np.int64))
    sizes = sizes[sizes < others]
    errors, kept = np.zeros(sizes.size), []
    for block, nearby, ends in _neighbourhoods(points, own.rows, sizes, reach, advance):
        pooled = [
            np.take_along_axis(column[nearby].cumsum(1), ends, 1)
            for column in sums[:SECOND_MOMENT_TERMS]
        ]
        errors += prediction_error(Sums(*sums[:, block, None]), pooled, padded).sum(0)
        kept.append((block, nearby.astype(np.int32), ends))
    # Sizes that tie, as with a discrete covariate, must not be told apart by rounding.
    least = errors.min() * (1 + 1e-9)
    whole = prediction_error(own, list(sums.sum(1, keepdims=True)), padded).sum()
    if whole * (1 - padded * LEAST_GAIN / others) <= least:
        return None
    best = np.flatnonzero(errors <= least)[-1]
    return int(sizes[best]), _add_up(sums, kept, best)


def pool(
    points: Floats, sums: Floats, size: int, advance: Callable[[int], object]
) -> tuple[int, Sums] | None:
    """`size`, and each site's sums over its rows and as many neighbours. None if that is all."""
    count = Sums(*sums).rows
    if size >= count.sum() - 1:
        advance(len(points))
        return None
    # However the rows are spread, this many of the emptiest sites hold enough of them.
    reach = int(np.searchsorted(np.sort(count).cumsum(), size + 1)) + 1
    reach = min(len(points), max(reach, MOST_NEARBY_SITES))
    return size, _add_up(sums, _neighbourhoods(points, count, np.array([size]), reach, advance), 0)


def _add_up(sums: Floats, blocks: Iterable[tuple[slice, Any, Counts]], which: int) -> Sums:
    from scipy.sparse import csr_array

    by_site = np.ascontiguousarray(sums.T)
    pooled = np.empty_like(by_site)
    for block, nearby, ends in blocks:
        inside = nearby[np.arange(nearby.shape[1]) <= ends[:, [which]]]
        starts = np.append(0, np.cumsum(ends[:, which] + 1))
        members = csr_array((np.ones(inside.size), inside, starts), (len(nearby), len(by_site)))
        pooled[block] = members @ by_site
    return Sums(*pooled.T)


def _nearest_sites(points: Floats, reach: int) -> Iterator[tuple[slice, Floats, Counts]]:
    """Blocks of sites, with the distances and positions of their nearest sites in order."""
    from scipy.spatial import KDTree, distance

    # A tree repays its cost only when it can pass over most of the sites.
    tree = KDTree(points) if len(points) > 8 * reach else None
    step = max(1, BLOCK_PAIRS // reach)
    for first in range(0, len(points), step):
        block = slice(first, first + step)
        if tree is None:
            distances = distance.cdist(points[block], points)
            nearby = distances.argsort(1)[:, :reach]
            yield block, np.take_along_axis(distances, nearby, 1), nearby
        else:
            found = tree.query(points[block], reach)
            yield block, np.asarray(found[0]), np.asarray(found[1])


def _neighbourhoods(
    points: Floats, count: Floats, sizes: Counts, reach: int, advance: Callable[[int], object]
) -> Iterator[tuple[slice, Counts, Counts]]:
    """Blocks of sites, their `reach` nearest sites in order, and the last of these for each size.

    Sites as near as the last one needed are all taken, so that no tie has to be broken.
    """
    for block, distance, nearby in _nearest_sites(points, reach):
        held = count[nearby].cumsum(1)
        line = np.arange(len(nearby))[:, None]
        shift = line * (held.max() + sizes.max() + 1)
        ends = np.searchsorted((held + shift).ravel(), sizes + 1 + shift) - line * reach
        last_tied = np.full(nearby.shape, reach - 1)
        farther = distance[:, 1:] > distance[:, :-1] * (1 + 1e-9)
        np.copyto(last_tied[:, :-1], np.arange(reach - 1), where=farther)
        last_tied = np.minimum.accumulate(last_tied[:, ::-1], 1)[:, ::-1]
        advance(len(nearby))
        yield block, nearby, np.take_along_axis(last_tied, np.minimum(ends, reach - 1), 1)
