"""What a family provides. Results, lists, figures, the command line and Dask see nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from ebci._base.passes import Source, score_in_blocks
from ebci._base.rules import Rule
from ebci._base.summary import Fact
from ebci._inputs import Layout
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.types import Column, Counts, Floats


class Moments(NamedTuple):
    """What the model says of each row, in the units of the results. NaN where it is not shrunk."""

    baseline: Floats
    """What the row is shrunk toward."""
    error: Floats
    """The standard deviation of its raw value around its effect."""
    spread: Floats
    """The root mean square of its effect around the baseline."""
    df: Any = np.inf
    """The degrees of freedom of its error, after moderation."""
    overlap: Any = 0.0
    """The sum of the squared correlations of its error with other rows'."""


class Posterior(Protocol):
    """The fitted distribution of each row's effect. The members are those of `Result`."""

    @property
    def sd(self) -> Floats: ...
    @property
    def lfsr(self) -> Floats: ...
    @property
    def expected_rank(self) -> Floats: ...
    def prob_above(self, threshold: Floats) -> Floats: ...
    def prob_top(self, share: float) -> Floats: ...


class Listed(NamedTuple):
    """Rows beyond a threshold: their positions, their intervals, and the level of each."""

    positions: Counts
    scores: Scores
    levels: Floats


class NoOptions(NamedTuple):
    """The options of a fit that has none."""


class NoPriorError(AttributeError, ValueError):
    def __str__(self) -> str:
        return (
            f"The {self.args[0]} family fits no distribution of the effects, so it has no prior, "
            "posterior probabilities or ranks. Use ebci.adaptive.intervals for those."
        )


class Contract(ABC):
    """A family sets the constants and writes the abstract methods, in a subclass of `BaseModel`."""

    family: ClassVar[str]
    """Its name in the registry, in saved files and on the command line."""
    methods: ClassVar[tuple[str, ...]] = ("robust", "unshrunk")
    """The values that `method=` takes."""
    _roles: ClassVar[tuple[str, ...]] = ("y", "se")
    """The fields of `Values` that it reads: the response, then what sets its precision."""
    _rules: ClassVar[tuple[Rule, ...]] = ()
    _options_type: ClassVar[Any] = NoOptions
    """A named tuple of the fit's options, with their defaults."""
    _selection_method: ClassVar[str] = "robust"
    _ratio: ClassVar[str | None] = None
    """For counts, the word for the first role over the second, such as "Rate"."""
    _ceiling: ClassVar[float] = np.inf
    """For counts, the greatest value that an effect can have."""
    _title: ClassVar[str] = ""
    """Follows "95% robust intervals" in titles."""
    _posterior_columns: ClassVar[tuple[str, ...]] = ()
    """For a family with a prior, the members of `Posterior` that tables of results also hold."""

    _layout: Layout

    @classmethod
    @abstractmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Any, flag: bool) -> Self:
        """Fit by passes over `source`. With `flag`, leave invalid rows out instead of raising."""

    @abstractmethod
    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        """Fill every entry of `scores`, giving invalid rows NaN. Runs on several threads."""

    @abstractmethod
    def _moments(self, rows: Rows) -> Moments:
        """Each row's baseline, error and spread."""

    @abstractmethod
    def _parameters(self) -> dict[str, Column]:
        """The numbers that users read, `n` first, with one entry per group."""

    @abstractmethod
    def _facts(self) -> list[Fact]:
        """The summary's last lines, on what was fitted."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """The saved file's parameters: text, numbers, None, arrays, and dictionaries of those."""

    @classmethod
    @abstractmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        """The inverse of `_state`."""

    @classmethod
    def _from_format_1(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        """The model whose parameters were saved in format 1."""
        return cls._from_state(layout, state)

    def _cautions(self) -> list[str]:
        """What a reader of the results should be careful of, in plain sentences."""
        return []

    def _given_kappa(self) -> float | None:
        """The effects' kurtosis, if the user fixed it."""
        return None

    def _coefficients(self) -> Counts:
        """How many coefficients were fitted for each group's baseline."""
        layout = self._layout
        return np.full(layout.group_count, len(layout.covariate_names) + layout.intercept)

    def _raw(self, rows: Rows) -> Floats:
        """Each row's own estimate, in a new array."""
        raw: Floats = getattr(rows.values, self._roles[0]).astype(np.float64)
        size = getattr(rows.values, self._roles[1])
        if self._ratio and size is not None:
            with np.errstate(all="ignore"):
                raw /= size
        return raw

    def _score_selected(
        self, rows: Rows, alpha: float, levels: Floats, scores: Scores, sums: Any = None
    ) -> Tally:
        """Score rows that were picked for their values, so that a share alpha of them miss.

        Giving each row its entry of `levels` does that. If these are only a part of the selected
        rows, `sums` is the total of `_sum_selected` over all the parts.
        """
        if not levels.size:
            return Tally()
        if levels.min() == levels.max():
            settings = Settings(float(levels[0]), self._selection_method, rows.size)
            return score_in_blocks(self._score_chunk, rows, settings, scores, rows.chunk_length)
        tally, order = Tally(), np.argsort(levels, kind="stable")
        for same in np.split(order, np.flatnonzero(np.diff(levels[order])) + 1):
            part = Scores.empty(same.size)
            tally += Contract._score_selected(self, rows.take(same), alpha, levels[same], part)
            scores.put(same, part)
        return tally

    def _sum_selected(self, rows: Rows) -> Any:
        """Any sums over all the selected rows that scoring them needs. They add up, and pickle."""
        return 0

    def _list(
        self, rows: Rows, side: str, thresholds: Floats, alpha: float, within_groups: bool
    ) -> Listed | None:
        """For a family with a prior: the rows "above", "below" or "apart from" the thresholds.

        None asks for the general search.
        """
        return None

    def _parametric_noncoverage(self, rows: Rows, alpha: float) -> Floats:
        """How often each row's parametric interval can miss; NaN where that is not known."""
        return np.full(rows.size, np.nan)

    def _posterior(self, rows: Rows) -> Posterior:
        raise NoPriorError(self.family)

    @property
    def prior(self) -> Any:
        """The fitted distribution of the effects. Only `ebci.adaptive` has one."""
        raise NoPriorError(self.family)
