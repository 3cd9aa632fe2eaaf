"""Arithmetic on columns in place of a column's name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ebci
from ebci._inputs import Request, bind, bind_for_fit, parse_role
from tests.inputs.common import columns, each_library, matrix, reloaded


def study(seed=0):
    data = columns(seed=seed)
    y, se = data["y"], data.pop("se")
    return data | {"vi": se**2, "t": -y / se, "hi": y + 1.96 * se, "low end": y - 1.96 * se}, se


@each_library
@pytest.mark.parametrize("se", ["sqrt(vi)", " vi^0.5", "abs(y / t)", "(hi - `low end`) / 3.92"])
def test_a_model_remembers_the_arithmetic(table, se, tmp_path):
    (data, errors), (new, new_errors) = study(), study(1)
    model = ebci.fit("y", se, data=table(data))
    model.save(tmp_path / "model.json")
    expected = ebci.fit(data["y"], errors).intervals(new["y"], new_errors).lower
    assert_allclose(ebci.load(tmp_path / "model.json").intervals(data=table(new)).lower, expected)
    assert_allclose(model.intervals(se=se, data=table(new)).lower, expected)


def test_every_role_in_parts():
    data, errors = study()
    request = Request({"y": "y - x", "se": "sqrt(vi)", "df": "pop - 1"}, columns=list(data))
    assert set(request.reads.numbers) == {"y", "x", "vi", "pop"}
    layout = reloaded(request.layout_of(data))
    values = request.bind(layout, data).values
    assert_allclose(values[:3], [data["y"] - data["x"], errors, data["pop"] - 1])
    assert_allclose(bind(layout, {"se": "2 * vi"}, data=data)[0].values.se, 2 * data["vi"])
    assert_allclose(bind(layout, {"se": "vi"}, data=data)[0].values.se, data["vi"])


def test_a_column_of_that_name_comes_first():
    data = {"y": [1.0], "a": [5.0], "b": [2.0], "a-b": [7.0]}
    assert bind_for_fit({"y": "y", "se": "a-b"}, data=data)[1].values.se == 7
    assert bind_for_fit({"y": "y", "se": "a - b"}, data=data)[1].values.se == 3


def test_the_dot_leaves_out_the_columns_of_the_arithmetic():
    data = {name: study()[0][name] for name in ("y", "t", "x")}
    assert bind_for_fit({"y": "y ~ .", "se": "abs(y / t)"}, data=data)[0].covariate_names == ("x",)


def test_undefined_and_missing_errors():
    data = study()[0]
    data["vi"][:2] = -1, np.nan
    with pytest.raises(ValueError, match=r"sqrt\(vi\) is -inf in row 0"):
        ebci.intervals("y", "sqrt(vi)", data=data)
    status = ebci.intervals("y", "sqrt(vi)", data=data, on_invalid="flag").status
    assert status[:3].tolist() == [ebci.Status.INVALID, ebci.Status.MISSING, ebci.Status.OK]


@pytest.mark.parametrize(
    ("se", "message"),
    [
        ("sqrt(vj)", "no column 'vj'"),
        ("low-end", "Did you mean 'low end'"),
        ("root(vi)", "Arithmetic on columns is written like"),
        ("sqrt(a)", "a must be numeric"),
        ("0.5", "no column '0.5'"),
        ("vi" + " + vi" * 5000, "no column"),
        ("1" * 400 + " * vi", "no column"),
        ("vi\0 + 1", "no column"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_bad_arithmetic(se, message):
    with pytest.raises(ValueError, match=message):
        ebci.fit("y", se, data=study()[0])


def test_arithmetic_runs_no_code(tmp_path):
    text = f"vi + open({(tmp_path / 'marker').as_posix()!r}, 'w')"
    assert parse_role(text, ["vi"]).columns == (text,)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("formula", ["y ~ se", "y ~ log(se)", "y ~ offset(se)"])
def test_a_column_with_two_uses_cannot_change_for_one_alone(formula):
    frame = pd.DataFrame(columns()).assign(other=1.0)
    model = ebci.fit(formula, "se", data=frame)
    for se in ("other", "2 * se", 1.0, frame["other"]):
        with pytest.raises(ValueError, match="both for se and in the baseline"):
            model.intervals(se=se, data=frame)
    expected = model.intervals(data=frame).lower
    assert_array_equal(model.intervals(se=frame["se"], data=frame).lower, expected)


def test_naming_the_covariates_settles_it():
    frame = pd.DataFrame(columns()).assign(other=1.0)
    layout = bind_for_fit({"y": "y ~ log(se)", "se": "se"}, data=frame)[0]
    for name in ("se", "other"):
        rows = bind(layout, {"se": "other"}, name, data=frame)[0]
        assert_allclose(matrix(rows)[:, 0], np.log(frame[name]))


def test_another_name_for_a_transformed_response_is_ambiguous():
    data = columns()
    layout = bind_for_fit({"y": "log(y) ~ x"}, data=data)[0]
    with pytest.raises(ValueError, match=r"fitted on log\(y\)"):
        bind(layout, {"y": "pop"}, data=data)
    assert_allclose(bind(layout, {"y": "log(pop)"}, data=data)[0].values.y, np.log(data["pop"]))
    assert_allclose(bind(layout, {"y": "I(pop)"}, data=data)[0].values.y, data["pop"])
