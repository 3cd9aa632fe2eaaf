"""Errors with a known spherically symmetric law."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Floats
from ebci.stein._baranchik import Baranchik
from ebci.stein._batch import Batch
from ebci.stein._checks import (
    LOG_GRID,
    SMALLEST,
    Curve,
    bounded,
    curve_values,
    number,
    require_rising,
)
from ebci.stein._james_stein import JamesStein
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule
from ebci.stein._spherical import distances, shrink
from ebci.stein._targets import fixed_point


def spherical_errors(
    x: ArrayLike,
    inverse_moment: float,
    *,
    normal_mixture: bool = False,
    c: float | None = None,
    f: Curve | None = None,
    target: ArrayLike = 0.0,
    positive_part: bool = True,
    axis: int = -1,
) -> Estimate:
    """Shrink means whose errors e have a known spherical law (Brandwein, 1979; Strawderman, 1974).

    The estimate is x - c f(T) z / T, where z = x - target and T = |z|². Independent errors are
    spherical only if they are normal.

    Parameters
    ----------
    inverse_moment : float
        J = E[1 / |e|²]. It is 1 / R² on a sphere of radius R, p / ((p - 2) R²) in a ball, and
        1 / ((p - 2) s²) for a multivariate t of scale s.
    normal_mixture : bool
        The law is a scale mixture of normals, such as the multivariate t. This lowers the least p
        from 4 to 3, and raises the bound on `c` from 2 (p - 2) / (p J) to 2 / J.
    c : float, optional
        The default is half the bound.
    f : callable, optional
        Nondecreasing from 0 to 1, with f(T) / T nonincreasing. The default is 1.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.spherical_errors([2, -1, 1, 3, 0], 1 / 5).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    batch = Batch(x, axis)
    name = "Mixture of normals" if normal_mixture else "Spherical errors"
    batch.require_size(3 if normal_mixture else 4, "The rule for this error law")
    centre, p = fixed_point(target, batch, name), batch.size
    moment = number(inverse_moment, "inverse_moment", least=SMALLEST)
    if normal_mixture:
        limit, formula = 2 / moment, "2 / J"
    else:
        limit, formula = 2 * (p - 2) / (p * moment), "2 (p - 2) / (p J)"
    constant = bounded(c, "c", limit, formula, closed=True)

    # In units where J = 1, the rule is a Baranchik rule with a bound of its own.
    scale = moment**-0.5
    rule: Rule = JamesStein(c=constant * moment, positive_part=positive_part)
    if f is not None:

        def fraction(t: Floats) -> Floats:
            return curve_values(f, np.clip(t / moment, SMALLEST, 1e305), "f")

        with np.errstate(all="ignore"):
            t = distances(batch, centre, scale)
            t = np.append(LOG_GRID, np.clip(t, 1e-8, 1e12))
            _require_shape(f, np.sort(t / moment).clip(SMALLEST, 1e305))
        rule = Baranchik(lambda t: constant * moment * fraction(t), positive_part=positive_part)
    result = shrink(rule, batch, scale, target, known=False, checked=False)
    result.rule, result.constants = name, {"c": constant}
    return result


def _require_shape(f: Curve, points: Floats) -> None:
    require_rising(f, points, "f", 1, "1")
    values = curve_values(f, points, "f")
    rises = values[1:] > values[:-1] * (points[1:] / points[:-1]) + 1e-12
    if rises.any():
        raise ValueError(
            "The rule's guarantee needs a nonincreasing f(T) / T, but it rises at "
            f"T = {points[np.argmax(rises)]:g}."
        )
