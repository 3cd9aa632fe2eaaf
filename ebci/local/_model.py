"""The fitted model with local moments."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ebci._base.passes import Source
from ebci._base.summary import Fact, figure
from ebci._inputs import Layout
from ebci._linear.model import Model, RowMoments
from ebci._linear.options import Options
from ebci._utils.options import check_choice, whole_number
from ebci._utils.rows import CHUNK_VALUES, MISSING_GROUP, Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Floats
from ebci.local._fit import LocalFit, features, fit_local
from ebci.local._sites import Axes, Sites

DEFAULT_SITES = 2048


class LocalOptions(NamedTuple):
    neighbours: int | None = None
    max_sites: int = DEFAULT_SITES
    progress: bool | None = None
    correction: str = "finite"
    kappa: float | None = None


class LocalModel(Model):
    """The linear model, with each row's second moment and kurtosis taken from its neighbours.

    It saves, loads and scores like `ebci.Model`, whose attributes here describe all the rows.
    """

    family = "local"
    _title = ", with local moments"
    _options_type = LocalOptions

    _local: LocalFit

    def __init__(self, linear: Model, local: LocalFit) -> None:
        super().__init__(linear._layout, linear._options, linear._fit)
        self.__dict__["_local"] = local

    @classmethod
    def _fit_source(  # type: ignore[override]
        cls, source: Source, layout: Layout, options: LocalOptions, flag: bool
    ) -> Self:
        neighbours, max_sites, progress, correction, kappa = options
        check_choice("correction", correction, ("finite", "pmt"))
        size = None if neighbours is None else whole_number("neighbours", neighbours, 3)
        most_sites = whole_number("max_sites", max_sites, 2)
        linear = Model._fit_source(source, layout, Options(correction, kappa=kappa), flag)
        dropped = linear._dropped[:, int(layout.intercept) :]
        return cls(linear, fit_local(source, linear, dropped, size, most_sites, progress))

    @property
    def neighbours(self) -> Any:
        """How many other rows a neighbourhood was to hold; all of them gives the linear model."""
        return self._by_group(self._local.neighbours)

    @cached_property
    def _sites(self) -> Sites:
        return Sites(self._local.axes, self._local.points, self._local.group)

    def _localised(self, rows: Rows) -> Iterator[tuple[Model, Rows]]:
        """Blocks in which each row is its own group, with models that hold the sites' moments."""
        local = self._local
        has_sites = np.bincount(local.group, minlength=self._layout.group_count) > 0
        width = len(self._layout.covariate_names) + 6
        for block in rows.chunks(max(1, CHUNK_VALUES // width**2)):
            described, group = super()._row_moments(block), block.group_codes()
            shrunk = np.isin(described.status, [Status.OK.value, Status.NO_INFORMATION.value])
            used = np.flatnonzero(shrunk & has_sites[group])
            site = self._sites.nearest(features(block, described, used), group[used])
            fit = self._fit.regrouped(group)
            own: Any = fit.parameters
            own.spread.level[used] += np.log(local.ratio[site])
            own.kappa[used] = local.kappa[site]
            if own.optimal_margins is not None:
                own.optimal_margins.kappa[used] = local.kappa_caution[site]
            codes = np.arange(block.size, dtype=np.int32)
            codes[group == MISSING_GROUP] = MISSING_GROUP
            alone = block.replace(group=codes)
            yield Model(self._layout, self._options, fit), alone

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        if not (self._local.group.size and rows.size):
            return super()._score_chunk(rows, settings, scores)
        tally, without_tables = Tally(), settings._replace(size=0)
        for model, block in self._localised(rows):
            part = scores.part(block.start - rows.start, block.size)
            tally += model._score_chunk(block, without_tables, part)
        return tally

    def _row_moments(self, rows: Rows) -> RowMoments:
        if not (self._local.group.size and rows.size):
            return super()._row_moments(rows)
        parts = (model._row_moments(block) for model, block in self._localised(rows))
        return RowMoments._make(map(np.concatenate, zip(*parts, strict=True)))

    def _parametric_noncoverage(self, rows: Rows, alpha: float) -> Floats:
        if not (self._local.group.size and rows.size):
            return super()._parametric_noncoverage(rows, alpha)
        return np.concatenate(
            [m._parametric_noncoverage(block, alpha) for m, block in self._localised(rows)]
        )

    def _parameters(self) -> dict[str, np.ndarray[Any, Any]]:
        return super()._parameters() | {"neighbours": self._local.neighbours}

    def _facts(self) -> list[Fact]:
        local = self._local
        facts = [("family", "local moments"), *super()._facts()]
        if not local.group.size:
            return [*facts, ("neighbours", "all the other rows, which gives the linear model")]
        groups = np.unique(local.group)
        where = f" in {groups.size:,} of the groups; all rows in others" * self._layout.grouped
        return [
            *facts,
            ("neighbours", figure(local.neighbours[groups]) + where),
            ("local mu2 / mu2", figure(local.ratio)),
            ("local kappa", figure(local.kappa)),
        ]

    def _state(self) -> dict[str, Any]:
        local = self._local._asdict()
        local |= local.pop("axes")._asdict()
        return super()._state() | {f"local_{name}": values for name, values in local.items()}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        fields = {name: state[f"local_{name}"] for name in LocalFit._fields if name != "axes"}
        fields["group"] = fields["group"].astype(np.int32)
        local = LocalFit(axes=Axes(*(state[f"local_{name}"] for name in Axes._fields)), **fields)
        groups, sites, width = layout.group_count, len(local.group), len(layout.covariate_names) + 1
        shapes = [part.shape for part in (*local.axes, *local[2:])]
        if shapes != [(groups, width)] * 3 + [(sites, width)] + [(sites,)] * 4:
            raise ValueError("the sites do not match the columns")
        return cls(Model._from_state(layout, state), local)
