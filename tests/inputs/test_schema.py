"""The columns' part of a model file. format1/ holds files and scores that ebci 0.1.0 wrote."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebci
from ebci._inputs import schema
from tests.inputs.common import columns, fit

FORMAT_1 = Path(__file__).parent / "format1"


@pytest.mark.parametrize("name", ["arithmetic", "categories", "groups", "unnamed"])
def test_every_kind_of_term_in_format_1_scores_as_it_did(name, tmp_path):
    new = pd.read_csv(FORMAT_1 / "rows.csv", parse_dates=["day"]).head(12)
    new.loc[1, "a"], new.loc[2, "x"] = "east", np.nan
    by_position = {"y": new["y"], "se": new["se"], "X": new["a"], "by": new["dose"]}
    expected = pd.read_csv(FORMAT_1 / "scores.csv")[[f"{name} lower", f"{name} upper"]]
    model = ebci.load(FORMAT_1 / f"{name}.json")
    model.save(tmp_path / "again.json")
    for each in (model, ebci.load(tmp_path / "again.json")):
        result = each.intervals(**(by_position if name == "unnamed" else {"data": new}))
        assert_allclose(np.c_[result.lower, result.upper], expected, 1e-9)


def stored():
    layout = fit("y ~ log(pop) + C(b, Treatment('v'))", columns(), by="k")[0]
    return json.loads(json.dumps(schema.write(layout)))


def test_the_fields_of_format_2():
    assert stored() == {
        "formula": "y ~ log(pop) + C(b, Treatment('v'))",
        "roles": {"y": {"name": "y", "expression": "y"}, "se": {"name": "se", "expression": "se"}},
        "intercept": True,
        "covariates": {
            "found_by_name": True,
            "factors": [
                {"name": "log(pop)", "expression": ["log", "pop"]},
                {
                    "name": "C(b, Treatment('v'))",
                    "expression": "b",
                    "levels": {"type": "text", "labels": ["u", "v"]},
                    "level_order": [1, 0],
                },
            ],
            "terms": [
                [{"factor": 0, "drops_base_level": False}],
                [{"factor": 1, "drops_base_level": True}],
            ],
        },
        "groups": {
            "found_by_name": True,
            "columns": [{"name": "k", "type": "integer", "labels": [1, 2, 10]}],
        },
    }


def nested(depth):
    return ["abs", nested(depth - 1)] if depth else "x"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("covariates", "factors", 0, "expression"), nested(300), "at most 200 deep"),
        (("covariates", "factors", 0, "expression"), 1.5, "uses no column"),
        (("covariates", "factors", 1, "levels", "labels"), ["u", 7], "other labels"),
        (("roles", "flag"), None, "no role 'flag'"),
        (("covariates", "terms", 0), [], "no factor"),
        (("covariates", "terms", 0, 0, "factor"), -1, "not in range"),
        (("groups", "columns", 0, "labels"), [[1, 2]], "differ in length"),
    ],
)
def test_a_damaged_layout_is_refused_on_loading(path, value, message):
    place = document = stored()
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    with pytest.raises(ValueError, match=message):
        schema.read(document)
