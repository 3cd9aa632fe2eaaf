"""Estimates and intervals carried back from the scale on which they were shrunk."""

from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ebci._base.decisions.columns import first_rows, frame
from ebci._base.scoring import Scored
from ebci._base.summary import Summarised, Summary, interval_title, promise
from ebci._utils.numeric import read_only
from ebci._utils.options import check_choice, number
from ebci._utils.scores import Scores
from ebci._utils.types import Column, Floats, Statuses

Inverse: TypeAlias = Callable[[Floats], Floats]
Scale: TypeAlias = str | Inverse | float | tuple[str | Inverse, float]

# Clipping keeps each inverse monotone where an interval runs past the end of its scale.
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


def split(scale: Scale | None) -> tuple[Any, float | None]:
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


class BackTransform:
    """The function that undoes a `scale`. It refuses one that does not suit the scored rows."""

    def __init__(self, scale: Scale | None, scored: Scored) -> None:
        self.scale = scale
        self.transform, self.per = name, _ = split(scale)
        self.logarithmic = name in ("log", "log2", "log10")
        self.stretch = 1 if name else self.per or 1
        """What multiplies a length. After a transformation, lengths stay on the input's scale."""
        self._function = name or np.asarray
        if not isinstance(name, str):
            return
        self._function = INVERSES[check_choice("scale", name, [*INVERSES])]
        if scored.model._ratio:
            raise ValueError(
                f"The {scored.model.family} family's results are on the original scale already, so "
                f"there is no {name} to undo."
            )
        if name in RANGES:
            top, meaning = RANGES[name]
            outside = np.count_nonzero((scored.scores.upper < 0) | (scored.scores.lower > top))
            if outside > MOST_OUTSIDE * np.count_nonzero(scored.present):
                raise ValueError(
                    f"scale={name!r} means {meaning}, but {outside:,} intervals lie wholly outside "
                    "that range. For another scale, pass the function that undoes it."
                )

    def __call__(self, values: Floats) -> Floats:
        if self.scale is None:
            return values
        with np.errstate(all="ignore"), suppress(TypeError):
            found = np.asarray(self._function(read_only(values)), np.float64)
            if found.shape == values.shape:
                return found * (self.per or 1)
        raise ValueError("scale must be a function that maps an array to one of the same shape")

    def intervals(self, scores: Scores) -> tuple[Floats, ...]:
        """The estimates and both ends on the original scale. A falling function swaps the ends."""
        if self.scale is None:
            return scores[:3]
        (middle, first, second), lower, upper = map(self, scores[:3]), scores.lower, scores.upper
        low, high = np.minimum(first, second), np.maximum(first, second)
        odd = np.flatnonzero(~((low <= middle) & (middle <= high)))
        inside = np.isclose(middle[odd], middle[odd].clip(low[odd], high[odd]), 1e-15, 0)
        for row in odd[~inside & np.isfinite(lower[odd]) & np.isfinite(upper[odd])]:
            raise ValueError(
                "scale must be a function that only rises or only falls, but it is undefined or "
                f"turns between {lower[row]:.4g} and {upper[row]:.4g}. Clip its argument to where "
                "it is so."
            )
        return middle, low, high

    def invert(self, values: Floats, scores: Scores) -> tuple[Floats, bool]:
        """Carry values to the scores' scale, within their range; and say if the function rises."""
        if self.scale is None:
            return values, True
        least = scores.lower.min(where=np.isfinite(scores.lower), initial=np.inf)
        greatest = scores.upper.max(where=np.isfinite(scores.upper), initial=-np.inf)
        low, high = np.full(values.shape, least), np.full(values.shape, greatest)
        rises = bool(np.all(self(low) <= self(high)))
        for _ in range(64):
            middle = np.asarray((low + high) / 2)
            under = (self(middle) < values) == rises
            low, high = np.where(under, middle, low), np.where(under, high, middle)
        return np.asarray(high + 0 * values), rises


def outputs(scored: Scored, scale: Scale | None = None) -> dict[str, Column]:
    """The fields of `Scores` and then any posterior columns, for a table on the original scale."""
    undo, scores = BackTransform(scale, scored), scored.scores
    columns = scores._asdict() | dict(zip(scores._fields, undo.intervals(scores), strict=False))
    for name in scored.model._posterior_columns:
        columns[name] = getattr(scored.posterior, name) * (undo.stretch if name == "sd" else 1)
    return columns


class Intervals(Summarised):
    """Read-only estimates, intervals and statuses on the original scale."""

    _fields: tuple[str, ...] = ("estimate", "lower", "upper", "status")

    def __init__(self, scored: Scored, scale: Scale | None) -> None:
        self._scored, self._scale = scored, scale
        found = BackTransform(scale, scored).intervals(scored.scores)
        self.estimate, self.lower, self.upper = map(read_only, found)
        self.status: Statuses = read_only(scored.scores.status.copy())

    def __len__(self) -> int:
        return len(self.status)

    def _columns(self) -> dict[str, Column]:
        return {name: getattr(self, name) for name in self._fields}


class Transformed(Intervals):
    """A result on the original scale, with one entry per input row.

    Attributes
    ----------
    estimate, lower, upper, status : ndarray
        As in the result that they came from. The intervals are no longer symmetric.
    """

    def to_frame(self) -> Any:
        """A copy as the kind of table that came in, with its index."""
        return frame(self._scored, self._columns())

    def _outline(self) -> Summary:
        alpha, method, _ = self._scored.settings
        scale = f"the {self._scale}" if isinstance(self._scale, str) else "a transformed"
        title = f"{interval_title(alpha, method)}, carried back from {scale} scale"
        table = first_rows(self._scored, self._columns())
        return Summary(title, note=promise(method, alpha), table=table)

    def __repr__(self) -> str:
        return f"<Transformed: {self._outline().title}, {len(self):,} rows>"
