"""Compares two estimators on the same simulated data."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Column, Floats
from ebci.stein._arguments import SMALLEST, finite_array, real_array
from ebci.stein._result import Estimate

Estimator = Callable[..., Estimate | ArrayLike]
CHUNK_VALUES = 2**17


@dataclass(frozen=True, slots=True, repr=False)
class RiskComparison:
    """Mean losses over `draws` shared draws. `standard_error` is that of `difference`."""

    risk: float
    baseline_risk: float
    standard_error: float
    draws: int

    @property
    def difference(self) -> float:
        """Negative where the estimator beats the baseline."""
        return self.risk - self.baseline_risk

    def __repr__(self) -> str:
        return (
            f"<risk {self.risk:.4g} against {self.baseline_risk:.4g}: difference "
            f"{self.difference:.4g} ± {self.standard_error:.2g} from {self.draws:,} draws>"
        )


def simulate_risk(
    estimator: Estimator,
    theta: ArrayLike,
    *,
    baseline: Estimator | None = None,
    sigma: ArrayLike | None = None,
    sample: Callable[[np.random.Generator, int], Any] | None = None,
    loss: ArrayLike | Callable[[Floats, Floats], ArrayLike] = 1.0,
    draws: int = 100_000,
    seed: int | np.random.Generator | None = 0,
    vectorized: bool = True,
) -> RiskComparison:
    """Estimate the risk of an estimator and of a baseline from the same draws.

    Parameters
    ----------
    estimator : callable
        Takes a batch of data, one draw a row, and returns an `Estimate` or an array.
    theta : array_like
        The true vector.
    baseline : callable, optional
        Another estimator. The default is the data itself.
    sigma : float or array_like, optional
        The standard deviation of the normal errors that are drawn; 1 by default. It is not passed
        to the estimators.
    sample : callable, optional
        For other data: `sample(rng, size)` returns `size` draws. A tuple of arrays becomes several
        arguments of the estimators.
    loss : array_like or callable
        Weights or a matrix for the squared errors, or `loss(estimates, theta)`, which returns one
        value for each row or for each entry.
    draws : int
    seed : int, Generator or None
    vectorized : bool
        False passes one draw at a time, for estimators that cannot take a batch.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.simulate_risk(stein.james_stein, [1.0] * 10)
    <risk 6.1... against 10.0...: difference -3.9... ± 0.0098 from 100,000 draws>
    """
    truth = finite_array(theta, "theta").copy()
    if truth.ndim != 1 or not truth.size:
        raise ValueError(f"theta must be a vector, but its shape is {truth.shape}.")
    truth.flags.writeable = False
    if index(draws) < 2:
        raise ValueError(f"draws must be at least 2, but it is {draws}.")
    if sample is not None and sigma is not None:
        raise ValueError("sigma describes the default normal draws. Leave it out with sample.")
    p, scale = truth.size, finite_array(1.0 if sigma is None else sigma, "sigma", SMALLEST)
    if scale.shape not in ((), (p,)):
        raise ValueError(f"sigma must be a number or a vector of {p} values.")
    weights = finite_array(1.0 if callable(loss) else loss, "loss")
    if weights.shape not in ((), (p,), (p, p)):
        raise ValueError(f"loss must be a function, a number, {p} weights or a {p} x {p} matrix.")

    def quadratic(estimates: Floats, truth: Floats) -> Any:
        errors = estimates - truth
        weighted = errors @ weights if weights.ndim == 2 else errors * weights
        return np.einsum("ij,ij->i", weighted, errors)

    measure = loss if callable(loss) else quadratic
    estimators = {"estimator": estimator, "baseline": baseline or (lambda x, *rest: x)}

    rng, chunk = np.random.default_rng(seed), max(2, CHUNK_VALUES // p)
    losses = np.empty((2, draws))
    for first in range(0, draws, chunk):
        size = min(chunk, draws - first)
        drawn = sample(rng, size) if sample else truth + scale * rng.standard_normal((size, p))
        data = [real_array(a, "A sample") for a in (drawn if type(drawn) is tuple else [drawn])]
        if any(part.shape[:1] != (size,) for part in data):
            raise ValueError("sample(rng, size) must return arrays with size rows.")
        for row, (name, rule) in zip(losses, estimators.items(), strict=True):
            estimates = _estimates(rule, name, data, p, vectorized)
            if vectorized and first == 0:
                _require_separate_rows(rule, name, data, estimates)
            values = finite_array(measure(estimates, truth), "The loss")
            if values.shape not in ((size,), estimates.shape):
                raise ValueError("loss must return one value for each row, or for each entry.")
            row[first : first + size] = values.reshape(size, -1).sum(axis=1)
    unit = float(np.abs(losses).max()) or 1.0  # squares of losses may be out of range
    losses /= unit
    error = np.std(losses[0] - losses[1], ddof=1) / np.sqrt(draws)
    risk, baseline_risk = (losses.mean(axis=1) * unit).tolist()
    return RiskComparison(risk, baseline_risk, float(error) * unit, draws)


def _estimates(rule: Estimator, name: str, data: list[Column], p: int, vectorized: bool) -> Floats:
    def apply(*arguments: Column) -> ArrayLike:
        result = rule(*(argument.copy() for argument in arguments))  # it may work in place
        return result.estimate if isinstance(result, Estimate) else result

    results = apply(*data) if vectorized else [apply(*draw) for draw in zip(*data, strict=True)]
    estimates = finite_array(results, f"The {name}'s result")
    if estimates.shape != (len(data[0]), p):
        raise ValueError(
            f"The {name} must return {p} values a draw, but {len(data[0])} draws gave the shape "
            f"{estimates.shape}."
        )
    return estimates


def _require_separate_rows(rule: Estimator, name: str, data: list[Column], whole: Floats) -> None:
    """A formula written for one vector would silently pool the whole batch."""
    count = min(len(whole) // 2, 20)
    some = _estimates(rule, name, [part[-count:] for part in data], whole.shape[1], True)
    spread = np.ptp(whole, axis=0).max()
    if not np.allclose(some, whole[-count:], rtol=1e-12, atol=1e-7 * spread):
        raise ValueError(
            f"The {name}'s result for a draw depends on the rest of the batch. Make it treat each "
            "row as one problem, or pass vectorized=False."
        )
