"""Shrinkage by a fitted distribution of the effects, with calibrated intervals and lists."""

from typing import Any

from ebci._base.model import Inputs
from ebci._base.result import Result
from ebci._base.scoring import Scoring
from ebci._utils.options import check_choice
from ebci._utils.rows import Values
from ebci.adaptive._model import AdaptiveBinomialModel, AdaptiveModel, AdaptivePoissonModel
from ebci.adaptive._posterior import Prior

__all__ = ["AdaptiveModel", "Prior", "fit", "intervals"]

_MODELS: dict[str, type[AdaptiveModel]] = {
    "normal": AdaptiveModel,
    "poisson": AdaptivePoissonModel,
    "binomial": AdaptiveBinomialModel,
}


def _columns(
    family: str, y: Any, se: Any, df: Any, dispersion: Any
) -> tuple[type[AdaptiveModel], Values]:
    model = _MODELS[check_choice("family", family, tuple(_MODELS))]
    name, extra = ("dispersion", dispersion) if family == "normal" else ("df", df)
    if extra is not None:
        raise ValueError(f"{name} does not apply to family={family!r}; leave it out")
    columns = y, se, df if family == "normal" else dispersion
    return model, Values(**dict(zip(model._roles, columns, strict=True)))


def fit(
    y: Any,
    se: Any = None,
    X: Any = None,
    *,
    family: str = "normal",
    data: Any = None,
    intercept: bool = True,
    df: Any = None,
    dispersion: Any = None,
    by: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> AdaptiveModel:
    """Fit the distribution of the effects, whatever its shape.

    Parameters
    ----------
    y, se : array_like or str
        Estimates and their standard errors, as in `ebci.fit`. For the other families, counts and
        their exposures (1 if left out), or successes and their trials.
    family : {"normal", "poisson", "binomial"}
        The law of `y` given the effect.
    X, data, intercept, df, by, on_invalid, workers
        As in `ebci.fit`. Only the normal family has `df`.
    dispersion : array_like, float or str, optional
        For counts, as in `ebci.poisson.fit`.

    Examples
    --------
    >>> import ebci, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> effects = rng.normal(0, 4, 5000) * (rng.random(5000) < 0.05)
    >>> model = ebci.adaptive.fit(rng.normal(effects), 1.0)
    >>> model.intervals([1.0, 6.0], 1.0).estimate.round()
    array([0., 6.])
    """
    model, values = _columns(family, y, se, df, dispersion)
    return model._fit_inputs(Inputs(values, X, data, by, intercept), None, on_invalid, workers)[0]


def intervals(
    y: Any,
    se: Any = None,
    X: Any = None,
    *,
    family: str = "normal",
    data: Any = None,
    intercept: bool = True,
    df: Any = None,
    dispersion: Any = None,
    by: Any = None,
    alpha: float = 0.05,
    method: str = "robust",
    selected: Any = None,
    within_groups: bool = False,
    on_invalid: str = "raise",
    out: Result | None = None,
    workers: int = 1,
) -> Result:
    """Shrink small effects much and large ones little, with intervals that cover on average.

    The estimates are posterior means under a fitted prior. The intervals are widened until they
    cover under every prior that the data cannot rule out; simulation sets how far that goes. Where
    the intervals of `ebci.intervals` are shorter on average, the answer is that function's.

    Parameters
    ----------
    y, se, X, family, data, intercept, df, dispersion, by, workers
        As in `ebci.adaptive.fit`.
    method : {"robust", "unshrunk"}
        "unshrunk" is the ordinary interval, or for counts the exact one.
    selected : array_like of bool or str, optional
        Rows that were picked for their estimates and errors, such as the top ten. Their intervals
        are calibrated over those rows alone.
    alpha, within_groups, on_invalid, out
        As in `ebci.intervals`.

    Returns
    -------
    Result
        It also has `sd`, `lfsr`, `prob_above`, `expected_rank` and `prob_top`, which take the
        fitted prior as true. Its lists (`above`, `below`, `apart_from`) are calibrated.

    Examples
    --------
    >>> import ebci, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> effects = rng.normal(0, 4, 5000) * (rng.random(5000) < 0.05)
    >>> result = ebci.adaptive.intervals(rng.normal(effects), 1.0)
    >>> bool(np.mean((result.lower <= effects) & (effects <= result.upper)) > 0.95)
    True
    >>> bool(np.mean(effects[result.above(0).rows] > 0) > 0.9)
    True
    """
    model, values = _columns(family, y, se, df, dispersion)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    return model._fit_and_score(Inputs(values, X, data, by, intercept), None, scoring)
