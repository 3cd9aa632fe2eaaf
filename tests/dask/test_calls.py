import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import ebci
import ebci.dask
from tests.inputs.common import columns
from tests.tables import TESTS

SIZE = 120


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def frame():
    frame = pd.DataFrame(columns(SIZE), index=np.arange(SIZE) * 2)
    frame.loc[[4, 100], "y"] = np.nan
    frame.loc[:40, "a"] = None
    frame.loc[220:, "a"] = "east"
    return frame.assign(top=frame["y"] > 10)


def spread(frame, partitions=4):
    return dd.from_pandas(frame, npartitions=partitions, sort=False)


def assert_agree(lazy, result):
    assert isinstance(lazy, dd.DataFrame)
    computed = lazy.compute()
    assert_frame_equal(computed, result.to_frame(), rtol=1e-10, atol=1e-10)
    assert computed.dtypes.equals(lazy.dtypes)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        ("y", {}),
        ("y", {"X": ["x", "a"], "df": 12, "alpha": 0.1}),
        ("y ~ a * x + offset(log(pop))", {"correction": "pmt", "weights": "pop"}),
        ("y ~ . - top - pop - k", {"by": "b", "correction": "fplib", "method": "parametric"}),
        ("y", {"by": ["b", "k"], "mu2": 1.0, "kappa": 3.0, "intercept": False}),
        ("y", {"by": "b", "selected": "top", "correction": "pmt"}),
    ],
)
@pytest.mark.compiled
def test_frames_agree_with_memory(frame, y, options):
    lazy = ebci.dask.intervals(y, "se", data=spread(frame, 4 if options else 9), **options)
    assert_agree(lazy, ebci.intervals(y, "se", data=frame, **options))


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("family", "columns"),
    [
        ("soft_threshold", {"y": "y ~ x", "se": "se", "by": "b"}),
        ("local", {"y": "y ~ x", "se": "se"}),
        ("poisson", {"counts": "events"}),
        ("poisson", {"counts": "events", "exposure": "k", "by": "b"}),
        ("binomial", {"successes": "events", "trials": 40, "selected": "top"}),
    ],
)
def test_other_families_agree_with_memory(frame, family, columns):
    frame["events"] = np.floor(frame["y"])
    lazy = ebci.dask.intervals(data=spread(frame), family=family, **columns)
    assert_agree(lazy, getattr(ebci, family).intervals(data=frame, **columns))


def test_arrays_in_any_chunks_agree_with_memory(frame):
    y, se, X, by = (frame[name].to_numpy() for name in ("y", "se", ["x", "pop"], "k"))
    lazy = ebci.dask.intervals(
        da.from_array(y, 50), se, da.from_array(X, (35, 1)), by=da.from_array(by, SIZE)
    )
    assert_agree(lazy, ebci.intervals(y, se, X, by=by))
    assert lazy.known_divisions


@pytest.mark.compiled
def test_series_and_arrays_go_with_a_frame(frame):
    lazy = dd.from_pandas(frame, npartitions=3)
    se = dd.from_pandas(frame["se"], npartitions=5)
    expected = ebci.intervals(frame["y"], frame["se"], frame[["x"]], by=[frame["b"], frame["k"]])
    for X in (lazy[["x"]], lazy["x"].values, frame["x"].to_numpy()):
        assert_agree(ebci.dask.intervals(lazy["y"], se, X, by=[lazy["b"], lazy["k"]]), expected)


@pytest.mark.compiled
def test_labels_in_memory_or_in_the_index(frame):
    y, se = da.from_array(frame["y"].to_numpy(), 50), frame["se"].tolist()
    for by in (frame["b"].tolist(), [frame["b"].to_numpy(), frame["k"].to_numpy()]):
        assert_agree(ebci.dask.intervals(y, se, by=by), ebci.intervals(y.compute(), se, by=by))
    lazy = spread(frame.set_index("b"))
    expected = ebci.intervals("y", "se", data=frame.set_index("b"), by="b")
    for by in ("b", lazy.index):
        assert_allclose(ebci.dask.fit("y", "se", data=lazy, by=by).mu2, expected.model.mu2, 1e-10)


@pytest.mark.compiled
def test_empty_partitions_and_repeated_index_values(frame):
    frame = frame.set_axis(np.arange(SIZE) % 7)
    frame["kept"] = (np.arange(SIZE) // 30) % 2 == 1
    lazy = spread(frame)
    assert_agree(
        ebci.dask.intervals("y ~ a", "se", data=lazy[lazy["kept"]], selected="top"),
        ebci.intervals("y ~ a", "se", data=frame[frame["kept"]], selected="top"),
    )
    with pytest.raises(ValueError, match="no rows"):
        ebci.dask.fit("y", "se", data=lazy[lazy["se"] < 0])


@pytest.mark.compiled
def test_parquet_files_score_back_into_their_frame(frame, tmp_path):
    frame = frame.reset_index(drop=True).assign(unused=np.pi * np.arange(SIZE))
    spread(frame, 6).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    scored = ebci.dask.intervals("y", lazy["se"] * 2, "x", data=lazy)
    expected = ebci.intervals("y", frame["se"] * 2, "x", data=frame)
    assert_allclose(lazy.assign(lower=scored["lower"]).compute()["lower"], expected.lower, 1e-10)


def test_a_model_scores_without_computing(frame, tmp_path):
    ebci.dask.fit("y ~ a", "se", data=spread(frame[:100]), by="b").save(tmp_path / "model.json")
    model, started = ebci.load(tmp_path / "model.json"), []
    with Callback(start=started.append):
        lazy = ebci.dask.intervals(model=model, data=spread(frame))
        with pytest.raises(ValueError, match="Did you mean 'se_'"):
            ebci.dask.intervals(model=model, data=spread(frame.rename(columns={"se": "se_"})))
    assert not started
    assert_agree(lazy, model.intervals(data=frame))
    assert_array_equal(lazy["status"].compute()[-10:], ebci.Status.UNSHRUNK)


@pytest.mark.compiled
def test_the_first_invalid_row_is_named(frame):
    model = ebci.fit("y", "se", data=frame)
    frame.loc[[140, 230], "se"] = -1.0
    with pytest.raises(ValueError, match=r"se is -1\.0 in row 70 "):
        ebci.dask.fit("y", "se", data=spread(frame))
    with pytest.raises(ValueError, match=r"se is -1\.0 in the row with index 140"):
        ebci.dask.intervals(model=model, data=spread(frame[:100])).compute()
    assert_agree(
        ebci.dask.intervals("y", "se", data=spread(frame), on_invalid="flag"),
        ebci.intervals("y", "se", data=frame, on_invalid="flag"),
    )


def test_mistakes_are_named(frame):
    lazy, model = spread(frame), ebci.fit("y", "se", data=frame)
    mistakes = {
        "Did you mean 'pop'": lambda: ebci.dask.fit("y", "se", "popp", data=lazy),
        "disagree": lambda: ebci.dask.fit(lazy["y"], spread(frame[::-1])["se"]),
        "2 partitions": lambda: ebci.dask.fit(lazy["y"], spread(frame, 2)["se"].clear_divisions()),
        "cannot be paired": lambda: ebci.dask.fit(lazy["y"][lazy["se"] < 0], lazy["se"]),
        "length 7": lambda: ebci.dask.fit(lazy["y"], da.ones(7)),
        "use ebci.fit": lambda: ebci.dask.fit("y", "se", data=frame),
        "from_pandas": lambda: ebci.dask.fit(lazy["y"], frame["se"]),
        "use ebci.dask": lambda: ebci.fit("y", "se", data=lazy),
        "is a Dask collection": lambda: ebci.fit(da.ones(7), 1),
        "option 'corection'.*correction": lambda: ebci.dask.fit(
            "y", "se", data=lazy, corection="pmt"
        ),
        "already fitted": lambda: ebci.dask.intervals(model=model, data=lazy, mu2=1),
        "se.* is required": lambda: ebci.dask.fit("y", data=lazy),
    }
    for message, call in mistakes.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize("family", ["normal", "soft_threshold", "local", "poisson"])
def test_a_misspelt_option_is_named_for_every_family(family, frame):
    with pytest.raises(TypeError, match=f"Unknown option 'corection'. The {family} family takes"):
        ebci.dask.fit("y", "se", data=spread(frame), family=family, corection="pmt")


@pytest.mark.parametrize("shared", [{}, {"shared_se": 0.1}])
def test_the_normal_family_lists_its_shared_error(frame, shared):
    with pytest.raises(TypeError, match=r"The normal family takes: .*shared_se"):
        ebci.dask.fit("y", "se", data=spread(frame), sharedse=0.1, **shared)


def test_units_and_a_shared_error_agree_with_memory():
    pupils = pd.read_csv(TESTS.parent / "examples" / "pupils.csv")
    call = "score ~ prior_score + girl", "school"
    found = ebci.dask.units(*call, data=spread(pupils), cluster="class").to_frame()
    assert_frame_equal(found, ebci.units(*call, data=pupils, cluster="class").to_frame(), rtol=1e-9)
    options = {"y": "estimate", "se": "se", "shared_se": "se / 2"}
    lazy = ebci.dask.intervals(data=spread(found), **options)
    assert_agree(lazy, ebci.intervals(data=found, **options))


@pytest.mark.compiled
def test_the_adaptive_family_adds_its_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(5 * (rng.random(2000) < 0.1)), "se": 1.0})
    found = ebci.dask.intervals("y", "se", data=spread(frame), family="adaptive").compute()
    result = ebci.adaptive.intervals("y", "se", data=frame)
    assert_allclose(
        found[["lower", "sd", "lfsr"]].T, [result.lower, result.sd, result.lfsr], atol=1e-6
    )


@pytest.mark.compiled
def test_arguments_mean_what_they_do_in_memory(frame):
    lazy, frame["events"] = spread(frame.assign(events=frame["k"])), frame["k"]
    found = ebci.dask.intervals("y", "se", data=lazy, by=["b", lazy["k"]], shared_se=None)
    assert_agree(found, ebci.intervals("y", "se", data=frame, by=["b", "k"]))
    model = ebci.poisson.fit("events", data=frame)
    found = ebci.dask.intervals(model=model, exposure="pop", data=lazy)
    assert_agree(found, model.intervals(exposure="pop", data=frame))


def test_a_pass_is_one_task_a_partition_and_only_labels_need_a_census(frame):
    lazy = spread(frame[["y", "se", "b"]]).persist()
    passes = {}
    for by in (None, "b"):
        graphs = []
        with Callback(start=graphs.append):
            ebci.dask.fit("y", "se", data=lazy, by=by, correction="pmt")
        passes[by] = len(graphs)
    assert passes["b"] == passes[None] + 1
    assert {len(graph) for graph in graphs} == {len(lazy.optimize().dask) + lazy.npartitions}
