"""Tables, groups and saved models, through the public calls."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ebci
from ebci import Status
from tests.inputs.common import columns, each_library

ESTIMATORS = [
    {},
    {"df": "k"},
    {"mu2": 0.5, "kappa": np.inf},
    {"correction": "pmt", "weights": "pop"},
    {"correction": "pmt", "tstat": True},
    {"correction": "fplib"},
    {"correction": "none"},
]


def stacked(result):
    fields = ("estimate", "lower", "upper", "half_length", "shrinkage", "status")
    return np.array([getattr(result, name) for name in fields])


@each_library
def test_a_formula_agrees_with_arrays(table):
    data = columns()
    data["x"][5], data["b"][9] = np.nan, None
    result = ebci.intervals("y ~ x * b + log(pop)", "se", data=table(data))
    v = np.array([{"u": 0, "v": 1, None: np.nan}[label] for label in data["b"]])
    X = np.c_[data["x"], v, np.log(data["pop"]), data["x"] * v]
    assert_allclose(stacked(result), stacked(ebci.intervals(data["y"], data["se"], X)), 1e-10)
    assert np.flatnonzero(result.status).tolist() == [5, 9]
    assert type(result.to_frame()) is type(table(data))


def test_an_offset_is_a_known_part_of_the_baseline():
    data = columns()
    result = ebci.intervals("y ~ offset(x)", "se", data=data)
    plain = ebci.intervals(data["y"] - data["x"], data["se"])
    assert_allclose(result.lower, plain.lower + data["x"], 1e-10)


@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_groups_agree_with_a_fit_for_each(correction):
    frame = pd.DataFrame(columns(150))
    result = ebci.intervals("y ~ x", "se", data=frame, by=["a", "b"], correction=correction)
    parameters = result.model.to_frame().set_index(["a", "b"])
    for key, part in frame.groupby(["a", "b"]):
        alone = ebci.intervals("y ~ x", "se", data=part, correction=correction)
        assert_allclose(stacked(result)[:, part.index], stacked(alone), 1e-10)
        assert parameters.loc[key, "mu2"] == pytest.approx(alone.model.mu2, rel=1e-10)


def test_small_and_unseen_groups_and_levels_are_unshrunk():
    data = columns()
    data["a"][:2] = ["tiny", "tiny"]
    model = ebci.fit("y ~ b", "se", data=data, by="a")
    labels = {"a": ["tiny", "new", "west", "west", None], "b": ["u", "u", "new", "u", "new"]}
    new = {"y": 3.0, "se": 2.0, **labels}
    result = model.intervals(data=new)
    assert result.status.tolist() == [*[Status.UNSHRUNK] * 3, Status.OK, Status.MISSING]
    unshrunk = model.intervals(data=new, method="unshrunk")
    assert_array_equal(stacked(result)[:5, :3], stacked(unshrunk)[:5, :3])


@pytest.mark.parametrize(("formula", "by"), [("y ~ b", "a"), ("y ~ a * b", None)])
def test_a_combination_that_the_fit_never_saw_is_unshrunk(formula, by):
    frame = pd.DataFrame(columns(120))
    absent = (frame["a"] == "west") & (frame["b"] == "v")
    model = ebci.fit(formula, "se", data=frame[~absent], by=by)
    assert_array_equal(model.intervals(data=frame).status, absent * Status.UNSHRUNK)


@pytest.mark.parametrize("by", [None, "b"])
@pytest.mark.parametrize("options", ESTIMATORS, ids=str)
def test_copies_of_a_model_score_the_same_bits(tmp_path, options, by):
    model = ebci.fit("y ~ a + log(pop)", "se", data=columns(), by=by, **options)
    model.save(tmp_path / "model.json")
    new = columns(12, seed=1)
    expected = model.intervals(data=new)
    for copy in (ebci.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(stacked(copy.intervals(data=new)), stacked(expected))
        assert copy.summary() == model.summary()
        copy.save(tmp_path / "again.json")
        assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


def test_a_model_that_cannot_be_saved_harms_no_file(tmp_path):
    (tmp_path / "model.json").write_text("old")
    with pytest.raises(ValueError, match=r"poly\(x, 2\)"):
        ebci.fit("y ~ poly(x, 2)", "se", data=columns()).save(tmp_path / "model.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.compiled
def test_scoring_a_loaded_model_imports_no_other_library(tmp_path):
    model = ebci.fit("y ~ a * log(pop)", "se", data=columns(), by="b")
    model.save(tmp_path / "model.json")
    row = {"y": 9.0, "se": 1.0, "a": "west", "b": "u", "pop": 50}
    code = (
        f"import sys, ebci; print(ebci.load(sys.argv[1]).intervals(data={row}).lower[0]);"
        "assert not {'formulaic', 'pandas'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.json"])
    assert float(output) == model.intervals(data=row).lower[0]


@pytest.mark.compiled
def test_threads_share_a_model():
    def fresh():
        return ebci.fit("y ~ a", "se", data=columns(), by="b")

    new, model = columns(20_000, seed=1), fresh()
    levels = [0.05, 0.1] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda alpha: model.intervals(data=new, alpha=alpha), levels))
    expected = {alpha: stacked(fresh().intervals(data=new, alpha=alpha)) for alpha in set(levels)}
    for alpha, result in zip(levels, results, strict=True):
        assert_array_equal(stacked(result), expected[alpha])


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_model_works_after_fork():
    model = ebci.fit("y ~ x", "se", data=columns(), by="k")
    new = columns(140_000, seed=1)
    expected = model.intervals(data=new, workers=2).lower
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(model.intervals(data=new, workers=2).lower, expected),
        daemon=True,
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


OWN = {"y": [1.0, 4, 2, 8, 5, 7, 3], "se": [1.0] * 7, "x": [3.0, 1, 4, 1, 5, 9, 2]}


@pytest.mark.parametrize(
    ("y", "X"),
    [
        ("y ~ y", None),
        ("log(y) ~ x + I(y > 2)", None),
        ("y", ["x", "y"]),
        ("y", OWN),
    ],
)
def test_the_estimates_cannot_be_a_covariate(y, X):
    with pytest.raises(ValueError, match="holds the estimates"):
        ebci.fit(y, "se", X, data=OWN)


def test_a_covariate_may_share_a_name_or_a_column_with_the_estimates():
    assert ebci.fit("I(y / x) ~ x", "se", data=OWN).n == 7
    assert ebci.fit("y", "se", {"y": OWN["x"]}, data=OWN).n == 7


def test_slips_that_would_pass_for_another_model():
    table = {"y": [1, 0, 3, 2, 6, 4], "se": [1] * 6, "state": list("aaabbb")}
    with pytest.raises(ValueError, match="'state' is a column name or a formula, which needs"):
        ebci.intervals(table["y"], table["se"], by="state")
    with pytest.raises(ValueError, match="alpha= and df= go by name"):
        ebci.intervals(table["y"], table["se"], 0.1)
    with pytest.raises(ValueError, match="has a random effect"):
        ebci.intervals("y ~ (1 | state)", "se", data=table)
