"""Shrinkage toward several targets at once."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci.stein._arguments import LARGEST, SMALLEST, Batch, Numbers, finite_array, where
from ebci.stein._result import MultipleEstimate
from ebci.stein._rules import POSITIVE_PART
from ebci.stein._shrink import distances, lengths, standard_errors
from ebci.stein._targets import Target, locate

NAME = "Multiple shrinkage"


@np.errstate(all="ignore")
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

    The other parameters are those of `james_stein`. The result's `shrinkage` is the weighted
    average over the targets.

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
    prior = np.ones(len(targets)) if weights is None else finite_array(weights, "weights", SMALLEST)
    if prior.shape != (len(targets),):
        raise ValueError(f"weights must have one value for each of the {len(targets)} targets.")

    located = [locate(target, batch, NAME, f"targets[{j}]") for j, target in enumerate(targets)]
    parts = [_component(batch, centre, scale, rank) for centre, rank in located]
    factors, risks, log_marginals = np.array(parts).swapaxes(0, 1)
    log_marginals += batch.column(np.log(prior))
    posterior = np.exp(log_marginals - log_marginals.max(axis=0))
    posterior /= posterior.sum(axis=0)

    # The average of the moves is one move toward an average of the centres.
    pulls = posterior * factors
    factor = np.minimum(pulls.sum(axis=0), 1)
    shares = where(factor > 0, pulls / factor, posterior)
    centre = sum(share * centre for share, (centre, _) in zip(shares, located, strict=True))
    step = where(factor > 0, factor * distances(batch, centre, scale) * factor, 0)
    sure = ((posterior * risks).sum(axis=0) - step) * scale * scale
    estimate, shrinkage, sure = map(
        batch.restore, [spherical.move(batch.x, centre, factor), 1 - factor, sure]
    )
    weights = posterior.T.reshape(*batch.shape, len(targets))
    return MultipleEstimate(estimate, shrinkage, sure, NAME, {}, weights)


def _component(batch: Batch, centre: Numbers, scale: Numbers, rank: int) -> tuple[Numbers, ...]:
    """One target's factor, risk estimate plus squared move, and log pseudo-marginal."""
    q = batch.size - rank - 2
    t = distances(batch, centre, scale)
    factor, sure = POSITIVE_PART.evaluate(t, q + 2)
    log_ratio = np.log(where(t > q, t / q, 1.0))
    if not spherical.within(t, 0, LARGEST):
        length = lengths(batch.minus(centre) / batch.size)
        log_t = 2 * (np.log(length) + np.log(batch.size) - np.log(scale))
        log_ratio = where(t > LARGEST, log_t - np.log(q), log_ratio)
    r = where(t > q, q, t)
    return factor, sure + rank + r * factor, -(r + q * log_ratio) / 2
