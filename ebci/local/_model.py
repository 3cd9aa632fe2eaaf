"""The fitted model with local moments."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ebci._base.passes import Source
from ebci._base.summary import Fact, figure
from ebci._inputs import Layout
from ebci._inputs.coding import number_rows
from ebci._inputs.design import check_covariates
from ebci._linear.model import Model, RowMoments
from ebci._linear.options import Options
from ebci._utils.options import check_choice, whole_number
from ebci._utils.rows import CHUNK_VALUES, MISSING_GROUP, Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.types import Floats
from ebci.local._fit import LocalFit, features, fit_local
from ebci.local._sites import Axes, Sites

DEFAULT_SITES = 2048
# A saved file's names for the arrays of `LocalFit` that have an entry for each site.
SITE_FIELDS = ("position", "group", "mu2_ratio", "kappa", "optimal_kappa_margin")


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

    _linear: Model
    _local: LocalFit

    def __init__(self, linear: Model, local: LocalFit) -> None:
        super().__init__(linear._layout, linear._options, linear._fit)
        self.__dict__.update(_linear=linear, _local=local)

    @classmethod
    def _fit_source(  # type: ignore[override]
        cls, source: Source, layout: Layout, options: LocalOptions, flag: bool
    ) -> Self:
        neighbours, max_sites, progress, correction, kappa = options
        check_choice("correction", correction, ("finite", "pmt"))
        size = None if neighbours is None else whole_number("neighbours", neighbours, 3)
        most_sites = whole_number("max_sites", max_sites, 2)
        check_covariates(len(layout.covariate_names))
        linear = Model._fit_source(source, layout, Options(correction, kappa=kappa), flag)
        return cls(linear, fit_local(source, linear, size, most_sites, progress))

    @property
    def neighbours(self) -> Any:
        """How many other rows a neighbourhood was to hold; all of them gives the linear model."""
        return self._by_group(self._local.neighbours)

    @cached_property
    def _sites(self) -> Sites:
        return Sites(self._local.axes, self._local.points, self._local.group)

    @cached_property
    def _places(self) -> list[Any]:
        """The arguments of `_regrouped`, by place: each site, then each group that has none."""
        local = self._local
        sites: Any = local.group, local.ratio, local.kappa, local.kappa_margin
        plain = np.broadcast_arrays(np.arange(self._layout.group_count), 1.0, np.nan, np.nan)
        return [np.append(*pair) for pair in zip(sites, plain, strict=True)]

    def _localised(self, rows: Rows) -> Iterator[tuple[Model, Rows]]:
        """Blocks of rows, each with a linear model that has a group for each of their places."""
        sites = self._sites
        if not (sites.count and rows.size):
            yield self._linear, rows
            return
        # Each site needs its own copy of the baseline's matrix.
        most_sites = max(1, CHUNK_VALUES // (len(self._layout.covariate_names) + 6) ** 2)
        for block in rows.chunks(rows.size if sites.count <= most_sites else most_sites):
            error, group = self._linear._row_moments(block, False).error, block.group_codes()
            used = np.flatnonzero(~np.isnan(error) & (np.diff(sites.starts) > 0)[group])
            place = sites.count + np.maximum(group, 0)
            place[used] = sites.nearest(features(block, error)[used], group[used])
            codes, first = number_rows(place)
            codes[group == MISSING_GROUP] = MISSING_GROUP
            model = self._linear._regrouped(*(each[place[first]] for each in self._places))
            yield model, block.replace(group=codes)

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        if settings.method == "unshrunk" or not self._local.group.size:
            return self._linear._score_chunk(rows, settings, scores)
        tally, without_tables = Tally(), settings._replace(size=0)
        for model, block in self._localised(rows):
            part = scores.part(block.start - rows.start, block.size)
            tally += model._score_chunk(block, without_tables, part)
        return tally

    def _row_moments(self, rows: Rows, spreads: bool = True, size: int = 0) -> RowMoments:
        parts = (model._row_moments(block) for model, block in self._localised(rows))
        return RowMoments._make(map(np.concatenate, zip(*parts, strict=True)))

    def _parametric_noncoverage(self, rows: Rows, alpha: float) -> Floats:
        parts = self._localised(rows)
        return np.concatenate([m._parametric_noncoverage(block, alpha) for m, block in parts])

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
        neighbours, axes, *sites = self._local
        return super()._state() | {
            "neighbours": neighbours,
            "features": axes._asdict(),
            "sites": dict(zip(SITE_FIELDS, sites, strict=True)),
        }

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        axes = Axes(**state["features"])
        points, group, *moments = (state["sites"][name] for name in SITE_FIELDS)
        groups, sites, width = layout.group_count, len(group), len(layout.covariate_names) + 1
        shapes = [part.shape for part in (*axes, points, *moments)]
        if shapes != [(groups, width)] * 3 + [(sites, width)] + [(sites,)] * 3:
            raise ValueError("the sites do not match the columns")
        local = LocalFit(state["neighbours"], axes, points, group.astype(np.int32), *moments)
        return cls(Model._from_state(layout, state), local)

    @classmethod
    def _from_format_1(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        old = ("points", "group", "ratio", "kappa", "kappa_caution")
        local = {
            "neighbours": state["local_neighbours"],
            "features": {name: state[f"local_{name}"] for name in Axes._fields},
            "sites": {
                new: state[f"local_{name}"] for new, name in zip(SITE_FIELDS, old, strict=True)
            },
        }
        return cls._from_state(layout, Model._from_format_1(layout, state)._state() | local)
