"""Shrinkage toward several targets at once."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import SMALLEST, finite_array
from ebci.stein._james_stein import POSITIVE_PART
from ebci.stein._result import MultipleEstimate
from ebci.stein._spherical import distances, lengths, move, standard_errors
from ebci.stein._targets import Target, locate

NAME = "Multiple shrinkage"


def george(
    x: ArrayLike,
    targets: Iterable[Target],
    sigma: ArrayLike = 1.0,
    *,
    weights: ArrayLike | None = None,
    n: ArrayLike | None = None,
    axis: int = -1,
) -> MultipleEstimate:
    """Shrink normal means toward whichever of several targets fit best (George, 1986).

    The estimate averages the positive-part estimates for the targets, with weights that the data
    update. It dominates `x`.

    Parameters
    ----------
    targets : sequence
        Each is a point or a `Subspace`, like the `target` of `james_stein`.
    weights : array_like, optional
        A positive prior weight for each target. They are equal by default.

    The other parameters are those of `james_stein`.

    Returns
    -------
    MultipleEstimate
        Its `shrinkage` is the weighted average over the targets.

    Examples
    --------
    >>> from ebci import stein
    >>> result = stein.george([9, 11, 12, 8, 10, 10], [0, 10])
    >>> result.estimate.round(2), result.weights.round(3)
    (array([ 9.4, 10.6, 11.2,  8.8, 10. , 10. ]), array([0., 1.]))
    """
    batch = Batch(x, axis)
    scale = standard_errors(batch, sigma, n)
    if hasattr(targets, "__array__"):  # iterating over a data frame would give its labels
        targets = np.atleast_1d(np.asarray(targets))
    targets = list(targets) if isinstance(targets, Iterable) else []
    if not targets:
        raise ValueError("targets must be a list of at least one point or Subspace.")
    prior = np.ones(len(targets))
    if weights is not None:
        prior = finite_array(weights, "weights", least=SMALLEST)
    if prior.shape != (len(targets),):
        raise ValueError(f"weights must have one value for each of the {len(targets)} targets.")

    with np.errstate(all="ignore"):
        centres = []
        factors, risks, posterior = np.empty((3, len(targets), len(batch.rows)))
        for j, target in enumerate(targets):
            centre, rank = locate(target, batch, NAME, f"targets[{j}]")
            centres.append(centre)
            factors[j], risks[j], posterior[j] = _component(batch, centre, scale, rank)
        posterior += np.log(prior)[:, None]
        posterior = np.exp(posterior - posterior.max(axis=0))
        posterior /= posterior.sum(axis=0)

        # The average of the moves is one move toward an average of the centres.
        pulls = posterior * factors
        factor = np.minimum(pulls.sum(axis=0), 1)
        centre = _blend(centres, np.where(factor > 0, pulls / factor, posterior), batch.size)
        step = np.where(factor > 0, factor * distances(batch, centre, scale) * factor, 0)
        sure = ((posterior * risks).sum(axis=0) - step) * scale * scale
    return MultipleEstimate(
        batch.like_x(move(batch, centre, factor)),
        batch.like_problems(1 - factor),
        batch.like_problems(sure),
        NAME,
        {},
        posterior.T.reshape(*batch.shape, len(targets)),
    )


def _component(batch: Batch, centre: Floats, scale: Floats, rank: int) -> tuple[Floats, ...]:
    """One target's factor, risk estimate plus squared move, and log pseudo-marginal."""
    q = batch.size - rank - 2
    t = distances(batch, centre, scale)
    factor, sure = POSITIVE_PART.evaluate(t, q + 2)
    assert sure is not None
    log_t = np.log(np.maximum(t, q))
    if np.isinf(log_t).any():
        length = lengths((batch.rows - centre) / batch.size)
        from_length = 2 * (np.log(length) + np.log(batch.size) - np.log(scale))
        log_t = np.where(np.isinf(t), from_length, log_t)
    r = np.minimum(t, q)
    return factor, sure + rank + r * factor, -(r + q * (log_t - np.log(q))) / 2


def _blend(centres: list[Floats], shares: Floats, size: int) -> Floats:
    shared = [j for j, centre in enumerate(centres) if len(centre) == 1]
    points = np.array([np.broadcast_to(centres[j][0], size) for j in shared]).reshape(-1, size)
    blend: Floats = shares[shared].T @ points
    for centre, share in zip(centres, shares, strict=True):
        if len(centre) != 1:
            blend += share[:, None] * centre
    return blend
