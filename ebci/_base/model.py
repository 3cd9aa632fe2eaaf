"""What the models of every family share: binding, chunked scoring, selection and saving."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import reduce
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np

from ebci._base import selection as _selection
from ebci._base.evidence import Evidence
from ebci._base.passes import MemorySource, Source, chunk_length, map_in_order, thread_count
from ebci._base.result import Result
from ebci._base.rules import Rule, refuse_invalid
from ebci._base.summary import Fact, Summary, interval_title, model_repr, promise, tally_facts
from ebci._inputs import Layout, Origin, bind_for_fit
from ebci._utils.arrays import read_only
from ebci._utils.options import check_alpha, check_choice, flags_invalid
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Counts, Mask


class BaseModel(ABC):
    """An immutable fitted model.

    A family supplies the class constants and the abstract methods. Its public `fit` and
    `intervals` go through `fit_inputs` and `result`; the command line and Dask go through
    `fit_source`, `score_rows`, `count_selection` and `report`.
    """

    family: ClassVar[str]
    roles: ClassVar[tuple[str, ...]]
    """The columns that the family reads, the response first."""
    rules: ClassVar[tuple[Rule, ...]]
    methods: ClassVar[tuple[str, ...]]
    """Always holds "robust", the default, and "unshrunk"."""
    selection_method: ClassVar[str] = "robust"
    symmetric: ClassVar[bool] = False
    """Whether `score_chunk` fills `half_length` when it is there, and asks for it when needed."""

    layout: Layout
    _origin: Origin | None = None

    def __init__(self, layout: Layout, **attributes: object) -> None:
        self.__dict__.update(attributes, layout=layout)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a fitted model cannot be changed; fit again to get another {name}")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.layout, self.state())

    @classmethod
    @abstractmethod
    def fit_source(cls, source: Source, layout: Layout, **options: Any) -> Self:
        """Fit by passes over `source`. The options always include `on_invalid`."""

    @classmethod
    @abstractmethod
    def from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that is needed to rebuild the model, as scalars and arrays."""

    @abstractmethod
    def parameters(self) -> dict[str, np.ndarray[Any, Any]]:
        """The figures that users read, one entry per group."""

    @abstractmethod
    def facts(self) -> list[Fact]:
        """The summary's lines on what was fitted."""

    @abstractmethod
    def score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        """Fill every entry of `scores`, giving invalid rows NaN. Runs on several threads."""

    @classmethod
    def fit_options(cls) -> list[str]:
        """What `fit_source` accepts, counting what it passes on to the family that it builds on."""
        from inspect import signature

        fits = [each.fit_source for each in cls.__mro__ if issubclass(each, BaseModel)]
        parameters = [each for fit in fits for each in signature(fit).parameters.values()]
        return [*dict.fromkeys(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)]

    @classmethod
    def fit_inputs(
        cls,
        values: dict[str, object],
        X: object = None,
        *,
        data: object = None,
        by: object = None,
        intercept: bool = True,
        workers: int = 1,
        **options: Any,
    ) -> tuple[Self, Rows, Origin]:
        """Fit on what a user passed. The rows and their origin can go on to `result`."""
        layout, rows, origin = bind_for_fit(values, X, data=data, by=by, intercept=intercept)
        source = MemorySource(rows, len(layout.covariate_names), layout.group_count, workers)
        model = cls.fit_source(source, layout, **options)
        model.__dict__["_origin"] = origin.unindexed()
        return model, rows, origin

    def result(
        self,
        rows: Rows,
        origin: Origin,
        *,
        alpha: float = 0.05,
        method: str = "robust",
        selected: object = None,
        on_invalid: str = "raise",
        out: Result | None = None,
        workers: int = 1,
    ) -> Result:
        """Score rows that are already bound."""
        settings = self.settings(alpha, method, rows.size)
        mask = None if selected is None else origin.mask(selected, "selected")
        flag, threads = flags_invalid(on_invalid), thread_count(workers)
        if out is None:
            scores = Scores.empty(rows.size)
            tally = self._score(rows, settings, scores, flag, threads, mask)
            return Result(self, scores, tally, Evidence.of(settings, rows, mask), rows, origin)
        if not isinstance(out, Result):
            raise TypeError(f"out must be an earlier result, not {type(out).__name__}")
        with out.overwriting(rows) as (rows, scores):
            tally = self._score(rows, settings, scores, flag, threads, mask)
        return out.rebind(self, tally, Evidence.of(settings, rows, mask), rows, origin)

    def settings(self, alpha: float, method: str, size: int) -> Settings:
        return Settings(check_alpha(alpha), check_choice("method", method, self.methods), size)

    def score_rows(
        self,
        rows: Rows,
        *,
        alpha: float = 0.05,
        method: str = "robust",
        selected: Mask | None = None,
        selection: Counts | None = None,
        on_invalid: str = "raise",
        workers: int = 1,
        size: int = 0,
    ) -> tuple[Scores, Tally]:
        """Score one part of an input of at least `size` rows.

        `selection` is the total of `count_selection` over all the parts.
        """
        scores = Scores.empty(rows.size)
        settings = self.settings(alpha, method, max(size, rows.size))
        flag, threads = flags_invalid(on_invalid), thread_count(workers)
        return scores, self._score(rows, settings, scores, flag, threads, selected, selection)

    def count_selection(self, rows: Rows, selected: Mask) -> Counts:
        """The selected and the usable rows of each group, which add up across parts."""
        scores, _ = self.score_rows(rows, on_invalid="flag")
        return _selection.count(rows, selected, scores.status, self.layout.group_count)

    def _score(
        self,
        rows: Rows,
        settings: Settings,
        scores: Scores,
        flag: bool,
        threads: int,
        selected: Mask | None = None,
        selection: Counts | None = None,
    ) -> Tally:
        tally = self._fill(rows, settings, scores, flag, threads)
        if selected is None or not selected.any():
            return tally
        if selection is None:
            selection = _selection.count(rows, selected, scores.status, self.layout.group_count)
        scored = (scores.status != Status.MISSING.value) & (scores.status != Status.INVALID.value)
        positions = np.flatnonzero(selected & scored)
        picked = rows.take(positions)
        tally -= self._fill(picked, settings, Scores.empty(picked.size), True, threads)
        levels = _selection.levels(picked, selection, settings.alpha)
        order = np.argsort(levels, kind="stable")
        for same in np.split(order, np.flatnonzero(np.diff(levels[order])) + 1):
            if same.size:
                adjusted = Settings(float(levels[same[0]]), self.selection_method, same.size)
                part = Scores.empty(same.size)
                tally += self._fill(picked.take(same), adjusted, part, True, threads)
                scores.put(positions[same], part)
        return tally._replace(selected=picked.size)

    def _fill(
        self, rows: Rows, settings: Settings, scores: Scores, flag: bool, threads: int
    ) -> Tally:
        def score(chunk: Rows) -> Tally:
            part = scores.part(chunk.start - rows.start, chunk.size)
            tally = self.score_chunk(chunk, settings, part)
            if not flag and tally.statuses[Status.INVALID]:
                refuse_invalid(chunk, self.rules, self.layout)
            return tally

        # Twice a pass's length fills a huge page of each output, so threads never share one.
        length = 2 * chunk_length(len(self.layout.covariate_names) if rows.expand else 0)
        if rows.size <= length:
            # An extra array costs a short result nothing; a long one gets it only when it must.
            if self.symmetric:
                scores.store_half_lengths()
            return score(rows)
        tallies = []
        for tally in map_in_order(score, rows.chunks(length), threads):
            if tally.needs_half_lengths and scores.half_length is None:
                break
            tallies.append(tally)
        else:
            return reduce(operator.add, tallies)
        scores.store_half_lengths()
        return self._fill(rows, settings, scores, flag, threads)

    def _by_group(self, values: np.ndarray[Any, Any]) -> Any:
        """A parameter as users read it: one number, unless the fit had groups."""
        return read_only(values) if self.layout.grouped else values.item()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as versioned JSON, for `ebci.load`. A failure leaves `path` as it was."""
        from ebci._base import storage

        storage.write(path, self.family, self.layout, self.state())

    def to_frame(self) -> Any:
        """A table of the fitted parameters, with one row per group."""
        labels = self.layout.group_columns() if self.layout.grouped else {}
        parameters = {
            f"{name}_fitted" if name in labels else name: values.copy()
            for name, values in self.parameters().items()
        }
        return (self._origin or Origin()).frame({**labels, **parameters})

    def summary(self) -> str:
        """What was fitted, in a few lines of text."""
        return self.outline().text()

    def __repr__(self) -> str:
        return model_repr(type(self).__name__, self.parameters(), self.layout.grouped)

    def _repr_html_(self) -> str:
        return self.outline().html()

    def outline(self) -> Summary:
        return Summary("Empirical Bayes model", self.facts(), promise(None, None))

    def report(self, tally: Tally, alpha: float, method: str) -> Summary:
        """The summary of a scoring run."""
        title = interval_title(alpha, method)
        return Summary(title, [*self.facts(), *tally_facts(tally)], promise(method, alpha))
