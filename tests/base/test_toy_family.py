"""A family that only fills in the contract gets every interface."""

from functools import partial
from statistics import NormalDist

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebci
from ebci import _cli, _families
from ebci._base.contract import Moments
from ebci._base.model import BaseModel
from ebci._base.rules import classify
from ebci._utils.rows import Rows
from ebci._utils.scores import Tally
from tests.base.decisions.cases import simulated


def sums(groups, rows):
    ok = classify(rows, ()) == 0
    return np.array([np.bincount(rows.group_codes(), x, groups) for x in (ok, ok * rows.values.y)])


class HalfwayModel(BaseModel):
    """Moves each estimate half way to the mean of its group."""

    family = "halfway"

    @classmethod
    def _fit_source(cls, source, layout, options, flag):
        n, total = source.total(partial(sums, layout.group_count))
        return cls(layout, n=n.astype(int), mean=total / n)

    def _score_chunk(self, rows, settings, scores):
        baseline, error, *_ = self._moments(rows)
        w = 1 if settings.method == "unshrunk" else 0.5
        half = NormalDist().inv_cdf(1 - settings.alpha / 2) * np.sqrt(w) * error
        scores.estimate[:] = baseline + w * (rows.values.y - baseline)
        scores.lower[:], scores.upper[:] = scores.estimate - half, scores.estimate + half
        scores.shrinkage[:], scores.status[:] = w, classify(rows, ())
        return Tally.of(scores)

    def _moments(self, rows):
        return Moments(self.mean[rows.group_codes()], rows.values.se, rows.values.se)

    def _parameters(self):
        return {"n": self.n, "mean": self.mean}

    def _facts(self):
        return [("family", "half way")]

    _state = _parameters

    @classmethod
    def _from_state(cls, layout, state):
        return cls(layout, **state)


@pytest.fixture
def table(monkeypatch, tmp_path):
    monkeypatch.setitem(_families.FAMILIES, "halfway", (__name__, "HalfwayModel"))
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(simulated())
    table.to_csv("in.csv", index=False)
    return table


def halfway(table):
    return (table["y"] + table.groupby("group")["y"].transform("mean")) / 2


def test_the_command_and_saving(table):
    columns = "in.csv --estimate y --se se --by group --family halfway"
    assert _cli.main(f"fit {columns} -o model.json".split()) == 0
    assert _cli.main(f"intervals {columns} --top 3 --plot f.png -o out.csv".split()) == 0
    assert_allclose(pd.read_csv("out.csv")["shrunk"], halfway(table))
    assert_allclose(ebci.load("model.json").intervals(data=table).estimate, halfway(table))


def test_dask_lists_figures_and_reports(table, tmp_path):
    parts = dd.from_pandas(table, npartitions=3)
    found = ebci.dask.intervals("y", "se", data=parts, by="group", family="halfway")
    assert_allclose(found.compute(scheduler="sync")["estimate"], halfway(table))
    result = ebci.dask.fit("y", "se", data=parts, by="group", family="halfway").intervals(
        data=table
    )
    listed = result.above(0)
    assert len(listed)
    assert np.all(listed.lower > 0)
    assert_allclose(result.compare().relative_length, [0.5**0.5, 1])
    assert_allclose(result.attach()["shrunk"], (table["y"] + result.baseline) / 2)
    assert "half way" in result.summary()
    for kind in ("covariate", "spread"):
        ebci.plot.save(result, "figure.png", kind=kind, dpi=30)
    result.report("report.html", labels="name", listed=listed)
    assert (tmp_path / "report.html").read_text().count("<img") == 3


@pytest.mark.parametrize("workers", [1, 3])
def test_an_error_on_any_thread_reaches_the_caller(table, monkeypatch, workers):
    model = ebci.dask.fit("y", "se", data=dd.from_pandas(table, npartitions=1), family="halfway")
    monkeypatch.setattr(Rows, "chunk_length", 2)
    expected = (table["y"] + table["y"].mean()) / 2
    assert_allclose(model.intervals(data=table, workers=workers).estimate, expected)
    score = HalfwayModel._score_chunk
    for start in range(0, len(table), 4):

        def failing(self, rows, *others, start=start):
            return 1 / 0 if rows.start == start else score(self, rows, *others)

        monkeypatch.setattr(HalfwayModel, "_score_chunk", failing)
        with pytest.raises(ZeroDivisionError):
            model.intervals(data=table, workers=workers)
