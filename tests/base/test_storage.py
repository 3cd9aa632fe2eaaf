import json
import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

import ebci
from ebci._base import storage
from ebci._inputs import bind_for_fit, schema

LAYOUT = bind_for_fit({"y": [1, 2]}, [3, 4], by=["é\n", '"'])[0]
VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.sampled_from(["inf", "finite", "μ"]),
    arrays.arrays(
        st.sampled_from([np.float64, np.int64, bool]), arrays.array_shapes(min_dims=0, min_side=0)
    ),
)


@pytest.fixture
def path(tmp_path):
    storage.write(tmp_path / "model.json", "normal", LAYOUT, {"mu2": np.array([0.25, np.inf])})
    return tmp_path / "model.json"


def spelt(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, repr(value.tolist())
    return repr(value)


@given(value=VALUES)
def test_values_come_back_exactly_from_strict_json(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "exact.json"
    storage.write(path, "normal", LAYOUT, {"value": value})
    json.loads(path.read_text(), parse_constant=pytest.fail)
    family, layout, state, _ = storage.read(path)
    assert (family, schema.write(layout)) == ("normal", schema.write(LAYOUT))
    assert spelt(state["value"]) == spelt(value)


def test_reformatting_does_no_harm(path):
    text = json.dumps(json.loads(path.read_text()), indent=3, sort_keys=True, ensure_ascii=False)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert storage.read(path)[2]["mu2"].tolist() == [0.25, np.inf]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(b"0.25", b"0.26"), "damaged.*checksum"),
        (lambda text: text[:200], "damaged.*not valid JSON"),
        (lambda text: b"", "damaged.*empty"),
        (lambda text: text.replace(b'"sha256"', b'"x"'), "damaged.*lacks 'sha256'"),
        (lambda text: text.replace(b'"format": 2', b'"format": "2"'), "damaged.*no format"),
        (lambda text: text.replace(b'"format": 2', b'"format": 3'), "format 3.*Upgrade"),
        (lambda text: b'{"format": 1}', "not an ebci model"),
        (lambda text: b"[" + text + b"]", "not an ebci model"),
        (lambda text: b"y,se\n1,2\n", "not an ebci model"),
        (lambda text: pickle.dumps({"{": 1}), "not an ebci model"),
    ],
)
def test_unusable_files_say_why(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        storage.read(path)


def test_a_file_can_name_only_known_functions(path):
    document = json.loads(path.read_text())
    document["columns"]["covariates"]["factors"][0]["expression"] = ["load", "X0"]
    content = {key: document[key] for key in ("family", "columns", "parameters")}
    path.write_text(json.dumps({**document, "sha256": storage._checksum(content)}))
    with pytest.raises(ValueError, match="no function 'load'"):
        storage.read(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c["roles"].pop("se"),
        # The kernel checks the arrays' shapes, since it reads them without bounds.
        pytest.param(lambda c: c.update(intercept=False), marks=pytest.mark.compiled),
    ],
)
def test_columns_that_do_not_suit_the_parameters_are_refused(path, change):
    ebci.fit([1, 2, 5, 9], 1.0).save(path)
    document = json.loads(path.read_text())
    change(document["columns"])
    content = {key: document[key] for key in ("family", "columns", "parameters")}
    path.write_text(json.dumps({**document, "sha256": storage._checksum(content)}))
    with pytest.raises(ValueError, match="damaged"):
        ebci.load(path)
