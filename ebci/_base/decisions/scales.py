"""Estimates and intervals carried back from the scale on which they were shrunk."""

from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ebci._base.decisions import columns
from ebci._base.decisions.scored import Scored
from ebci._base.summary import Summarised, Summary, interval_title, promise, rows_table
from ebci._utils.arrays import read_only
from ebci._utils.options import check_choice, number
from ebci._utils.scores import Scores
from ebci._utils.types import Floats, Statuses

Inverse: TypeAlias = Callable[[Floats], Floats]
Scale: TypeAlias = str | Inverse | float | tuple[str | Inverse, float]

# Clipping# Clipping keeps each inverse monotone where an interval runs past the end of its scale.
INVERSES: dict[str, Inverse] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "logit": lambda values: 1 / (1 + np.exp(-values)),
    "arcsine": lambda values: np.sin(np.clip(values, 0, np.pi / 2)) ** 2,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
    "fisher": np.tanh,
}
RANGES = {
    "arcsine": (np.pi / 2, "arcsin(sqrt(p)), from 0 to pi/2"),
    "sqrt": (np.inf, "a square root, at least 0"),
}
MOST_OUTSIDE = 0.05


def split(scale: Scale | None) -> tuple[str | Inverse | None, float | None]:
    """What to undo, and what then to multiply by."""
    if scale is None or isinstance(scale, str) or callable(scale):
        return scale, None
    transform, per = scale if isinstance(scale, tuple) and len(scale) == 2 else (None, scale)
    if not isinstance(per, Real) or not (callable(transform) or isinstance(transform, str | None)):
        raise TypeError(
            f"scale must be a name such as 'log', a function, a number, or a pair such as "
            f"('logit', 100), not {scale!r}"
        )
    if not 0 < number("scale", per) < np.inf:
        raise ValueError("a number as scale must be positive, as 1000 is for rates per 1,000")
    return transform, float(per)


def inverse(scale: Scale | None, scored: Scored) -> Inverse:
    """The function that undoes `scale`, once it is known to suit these rows."""
    if scale is None:
        return np.asarray
    scale, per = split(scale)
    named = INVERSES[check_choice("scale", scale, [*INVERSES])] if isinstance(scale, str) else None
    function: Any = named or scale or np.asarray
    if isinstance(scale, str) and scored.model._ratio:
        raise ValueError(
            f"The {scored.model.family} family's results are on the original scale already, so "
            f"there is no {scale} to undo."
        )
    if isinstance(scale, str) and scale in RANGES:
        (top, meaning), scores = RANGES[scale], scored.scores
        outside = np.count_nonzero((scores.upper < 0) | (scores.lower > top))
        if outside > MOST_OUTSIDE * np.count_nonzero(scored.present):
            raise ValueError(
                f"scale={scale!r} means {meaning}, but {outside:,} intervals lie wholly outside "
                "that range. For another scale, pass the function that undoes it."
            )

    def undo(values: Floats) -> Floats:
        with np.errstate(all="ignore"), suppress(TypeError):
            if (found := np.asarray(function(read_only(values)), np.float64)).shape == values.shape:
                return found * (per or 1)
        raise ValueError("scale must be a function that maps an array to one of the same shape")

    return undo


def carry_back(
    undo: Inverse, estimate: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats, Floats]:
    """The three on the original scale. A falling function swaps the ends."""
    if undo is np.asarray:
        return estimate, lower, upper
    middle, first, second = map(undo, (estimate, lower, upper))
    low, high = np.minimum(first, second), np.maximum(first, second)
    odd = np.flatnonzero(~((low <= middle) & (middle <= high)))
    rounding = 4 * np.spacing(np.abs(np.nan_to_num(middle[odd], posinf=0, neginf=0)))
    inside = (low[odd] - rounding <= middle[odd]) & (middle[odd] <= high[odd] + rounding)
    for row in odd[~inside & np.isfinite(lower[odd]) & np.isfinite(upper[odd])]:
        raise ValueError(
            "scale must be a function that only rises or only falls, but it is undefined or turns "
            f"between {lower[row]:.4g} and {upper[row]:.4g}. Clip its argument to where it is so."
        )
    return middle, low, high


def carry_forward(undo: Inverse, values: Floats, scores: Scores) -> tuple[Floats, bool]:
    """Values on the scale of the scores, held within their ends, and whether `undo` rises."""
    least = scores.lower.min(where=np.isfinite(scores.lower), initial=np.inf)
    greatest = scores.upper.max(where=np.isfinite(scores.upper), initial=-np.inf)
    low, high = np.full(values.shape, least), np.full(values.shape, greatest)
    rises = bool(np.all(undo(low) <= undo(high)))
    for _ in range(64):
        middle = np.asarray((low + high) / 2)
        under = (undo(middle) < values) == rises
        low, high = np.where(under, middle, low), np.where(under, high, middle)
    return np.asarray(high + 0 * values), rises


class Transformed(Summarised):
    """A result on the original scale, with one entry per input row.

    Attributes
    ----------
    estimate, lower, upper, status : ndarray
        As in the result that they came from. The intervals are no longer symmetric.
    """

    def __init__(self, scored: Scored, scale: Scale) -> None:
        if scale is None:
            names = ", ".join(map(repr, INVERSES))
            raise TypeError(f"scale must be a function, a number or one of {names}")
        found = carry_back(inverse(scale, scored), *scored.scores[:3])
        self.estimate, self.lower, self.upper = map(read_only, found)
        self.status: Statuses = read_only(scored.scores.status.copy())
        self._scored = scored
        self._scale = f"the {scale}" if isinstance(scale, str) else "a transformed"

    def __len__(self) -> int:
        return len(self.status)

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("estimate", "lower", "upper", "status")}

    def to_frame(self) -> Any:
        """A copy as the kind of table that came in, with its index."""
        return columns.frame(self._scored, self._columns())

    def _outline(self) -> Summary:
        alpha, method, _ = self._scored.settings
        title = f"{interval_title(alpha, method)}, carried back from {self._scale} scale"
        table = rows_table(self._columns(), columns.row_names(self._scored))
        return Summary(title, note=promise(method, alpha), table=table)

    def __repr__(self) -> str:
        return f"<Transformed: {self._outline().title}, {len(self):,} rows>"
