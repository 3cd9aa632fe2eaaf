import operator
import pickle
from functools import reduce

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ebci._inputs import Request, bind, bind_for_fit, schema
from tests.inputs.common import columns, each_library, fit, matrix, reloaded

AS_DATA = [
    "x + log(pop)",
    "a",
    "0 + a + b",
    "a * b * x",
    "a:b",
    "a:b - 1",
    "x:a",
    "a / x",
    "a + a:b:C(k)",
    "(x + a + b)**2",
    "C(k, Treatment(10)) + C(a, contr.treatment(base='west'))",
    "C(a, levels=['west', 'north', 'south'])",
    "I(x**2) + {x / (1 + pop)} + np.sqrt(pop) + exp(-x) + np.abs(x)",
    "I((x > 0) & (pop < 5000)) + np.where(x > 0, x, 0) + np.clip(x, -1, 1)",
    "center(x) + scale(log(pop)) + standardize(pop)",
    "Q('a') + C(pop // 4000)",
    "I(pop & 6) + I(pop | k) + I((pop & k) > 0) + C(data=k)",
]
AS_CODE = ["poly(x, 3)", "bs(pop, df=4, extrapolation='extend'):b", "I(a == 'west')", "C(a, Sum)"]


def expected(right, fitted, new):
    specification = formulaic.model_matrix(right, fitted).model_spec
    return specification.get_model_matrix(new).drop(columns="Intercept", errors="ignore")


def cube(values):
    return values**3


@pytest.mark.parametrize("right", AS_DATA + AS_CODE)
def test_covariates_are_those_of_formulaic(right):
    old, new = pd.DataFrame(columns()), pd.DataFrame(columns(seed=1))
    layout, rows, _ = fit(f"y ~ {right}", old)
    assert_allclose(matrix(rows), expected(right, old, old).astype(float), atol=1e-12)
    assert len(layout.covariate_names) == matrix(rows).shape[1]
    copy = reloaded(layout) if right in AS_DATA else pickle.loads(pickle.dumps(layout))
    assert copy.covariate_names == layout.covariate_names
    scored = matrix(bind(copy, {}, data=new)[0])
    assert_allclose(scored, expected(right, old, new).astype(float), atol=1e-12)
    assert_array_equal(scored, matrix(bind(layout, {}, data=new)[0]))


def test_names_are_those_of_formulaic():
    frame = pd.DataFrame(columns())
    right = "a * C(k) + log(pop):b"
    assert fit(f"y ~ {right}", frame)[0].covariate_names == tuple(expected(right, frame, frame))


@pytest.mark.parametrize("right", [*AS_CODE, "cube(x)", "C(cube(k))"])
def test_code_is_refused_by_name_when_saving_or_streaming(right):
    layout, _, _ = bind_for_fit({"y": f"y ~ {right}"}, data=columns())
    with pytest.raises(ValueError, match="cannot be saved") as refusal:
        schema.write(layout)
    assert right.partition(":")[0] in str(refusal.value)
    with pytest.raises(ValueError, match="only on a table in memory"):
        Request({"y": f"y ~ {right}"})


@pytest.mark.parametrize("form", ["y ~ {}", "{} ~ x", "y ~ offset({})", "y ~ C(a, levels={})"])
def test_a_request_runs_no_code(form, tmp_path):
    marker = tmp_path / "marker"
    with pytest.raises(ValueError, match="only on a table in memory"):
        Request({"y": form.format(f"open({marker.as_posix()!r}, 'w')")})
    assert not marker.exists()


@each_library
def test_the_callers_functions_and_constants(table):
    data, shift = columns(), 2.5

    def log(values):
        return values + shift

    layout, rows, _ = bind_for_fit({"y": "cube(y) ~ log(x) + I(x - shift)"}, data=table(data))
    assert_allclose(rows.values.y, data["y"] ** 3)
    assert_allclose(matrix(rows), np.c_[data["x"] + 2.5, data["x"] - 2.5])
    assert_array_equal(matrix(bind(layout, {}, data=table(data))[0]), matrix(rows))


def test_a_caret_is_a_power_and_keeps_its_parentheses():
    data, BIT = columns(), 4
    formula = "y ~ I((x-5)^2) + I(-x^2) + I(2^(x+1)) + I(pop & BIT) + I(µ / 2)"
    rows = bind_for_fit({"y": formula}, data=data | {"µ": data["x"]})[1]
    x = data["x"]
    assert_allclose(matrix(rows).T, [(x - 5) ** 2, -(x**2), 2 ** (x + 1), data["pop"] & BIT, x / 2])


@pytest.mark.parametrize("seed", range(25))
def test_random_formulas_give_the_design_of_formulaic(seed):
    random = np.random.default_rng(seed)

    def arithmetic(depth):
        if not depth:
            return random.choice(["x", "k", "se", "(pop % 7)"])
        forms = ["({} + {})", "({} - 2) * {}", "{} / (1 + ({})**2)", "-{} * ({} > 1)", "np.abs({})"]
        return random.choice(forms).format(arithmetic(depth - 1), arithmetic(depth - 1))

    factors = ["a", "b", "C(k)", "x", "poly(se, 2)", "C(pop % 3, Sum)", f"I({arithmetic(2)})"]
    terms = [
        random.choice([":", " * ", " / "]).join(
            random.permutation(factors)[: random.integers(1, 4)]
        )
        for _ in range(random.integers(1, 4))
    ]
    right = " + ".join([random.choice(["0", "1"]), *terms])
    old, new = pd.DataFrame(columns()), pd.DataFrame(columns(20, seed=1))
    scored = matrix(bind(fit(f"y ~ {right}", old)[0], {}, data=new)[0])
    assert_allclose(scored, expected(right, old, new).astype(float), atol=1e-12, err_msg=right)


@pytest.mark.parametrize("right", ["x + b + C(k, Treatment(10)) + b:x", "0 + a + log(pop)"])
def test_a_category_as_codes(right):
    data = columns()
    data["a"][0], data["k"] = None, np.r_[np.nan, data["k"][1:]]
    layout, rows, _ = fit(f"y ~ {right}", data)
    category, whole = layout.design.absorbable, matrix(rows)
    codes = category.codes(rows.factors)
    assert (codes[0], category.levels) == (-1, 3)
    assert_array_equal(np.eye(3)[codes[1:], int(category.has_base) :], whole[1:, category.span])
    assert_array_equal(category.rest.expand(rows.factors), np.delete(whole, category.span, 1).T)
    assert fit("y ~ x + x:a + C(b, Sum)", data)[0].design.absorbable is None


def test_response_offsets_and_odd_names():
    data = columns()
    data |= {"size (m²)": data["pop"], "class": data["a"], "a.b": data["x"]}
    formula = "log(y) ~ C(class) + I(a.b^2 + 1) + offset(log(`size (m²)`)) + offset(x) - 1"
    layout, rows, _ = fit(formula, data)
    assert (layout.roles, layout.intercept) == (("y", "se", "offset"), False)
    assert layout.label("y") == "log(y)"
    assert_allclose(matrix(rows)[:, 3], data["x"] ** 2 + 1)
    for y in (None, "y", formula):
        again = bind(reloaded(layout), {"y": y}, data=data)[0]
        assert_allclose(again.values.y, np.log(data["y"]))
        assert_allclose(again.values.offset, np.log(data["pop"]) + data["x"])


def test_attributes_of_a_column_and_other_bases():
    frame = pd.DataFrame(columns() | {"day": pd.date_range("2020-01-01", periods=60)})
    rows = fit("y ~ C(day.dt.month) + log(pop, 10)", frame)[1]
    assert_allclose(matrix(rows), np.c_[np.arange(60) > 30, np.log10(frame["pop"])])


def test_the_dot_leaves_out_columns_with_another_use():
    layout, _, _ = fit("log(y) ~ . - pop", columns() | {"two words": np.arange(60)}, by="a")
    assert layout.covariate_names == ("x", "b[T.v]", "k", "two words")


@pytest.mark.parametrize("right", ["a:x", "I(x > 0) + a", "center(x) + a", "poly(x, 2) + a"])
@each_library
def test_missing_rows_stay_in_place(table, right):
    data = columns()
    data["x"][3], data["a"][7] = np.nan, None
    rows = fit(f"y ~ {right}", table(data))[1]
    assert np.flatnonzero(np.isnan(matrix(rows)).any(axis=1)).tolist() == [3, 7]


@pytest.mark.parametrize(("right", "value"), [("log(x)", -1), ("x:a", np.inf)])
def test_undefined_arithmetic_does_not_pass_for_missing(right, value):
    data = columns()
    data["x"][0] = value
    assert np.isinf(matrix(fit(f"y ~ {right}", data)[1])[0]).all()


def test_new_levels_and_those_of_incomplete_rows_are_unseen():
    data = columns()
    data["a"][0], data["y"][0] = "east", np.nan
    layout, _, _ = fit("y ~ a", data)
    assert layout.covariate_names == ("a[T.south]", "a[T.west]")
    rows, _ = bind(layout, {}, data={"y": 1, "se": 1, "a": ["east", "west", None, "up"]})
    assert rows.unseen.tolist() == [True, False, False, True]
    assert np.isnan(matrix(rows)).any(axis=1).tolist() == [False, False, True, False]


def test_a_categorical_type_chooses_the_base_level():
    frame = pd.DataFrame(columns())
    frame["a"] = pd.Categorical(frame["a"], ["unused", "west", "south", "north"])
    assert reloaded(fit("y ~ a", frame)[0]).covariate_names == ("a[T.south]", "a[T.north]")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x +", "cannot be read"),
        ("y ~ log(x", "cannot be read"),
        ("~ x", "left of the ~"),
        ("y ~ x | a", "cannot be read"),
        ("y / pop ~ x", "one column left"),
        ("C(y) ~ x", "one column of numbers"),
        ("y ~ log(popp)", "Did you mean 'pop'"),
        ("y ~ poly(popp, 2)", "Did you mean 'pop'"),
        ("y ~ lgo(pop)", "lgo"),
        ("y ~ log(a)", "a must be numeric"),
        ("y ~ offset(x):a", "offset inside an interaction"),
        ("y ~ C(*b)", "C takes a column"),
        ("y ~ C(b, levels=2)", "not a list"),
        ("y ~ C(a, [1, 2])", "contrasts of C"),
        ("y ~ offset(x, 99)", "one value for each row"),
        ("y ~ C([x]**k)", "must be numeric"),
        ("y ~ (x + k + pop)**(+99)", "over 20,000 products"),
        ("y ~ " + "/".join(f"x{at}" for at in range(20)), "over 20,000 products"),
        ("y ~ " + ":".join(f"C(k + {at})" for at in range(9)), "at most 8 categories"),
        pytest.param("y ~ I(x" + " + x" * 250 + ")", "nested", id="deep"),
        ("y ~ offset(data=x)", "cannot be read"),
        ("y ~ I(2)", "uses no column"),
        ("y ~ 2:x", r"I\(2 \* x\)"),
        ("y ~ C(a, Treatment('east'))", "'north', 'south', 'west'"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, columns())


def test_a_formula_needs_data_and_no_other_covariates():
    with pytest.raises(ValueError, match="data="):
        fit("y ~ x", None)
    with pytest.raises(ValueError, match="not both"):
        fit("y ~ x", columns(), "pop")
    with pytest.raises(ValueError, match="keeps its own formula"):
        bind(fit("y ~ x", columns())[0], {"y": "y ~ pop"}, data=columns())


def test_measurements_with_a_stray_word_are_no_category():
    data = columns()
    data["x"] = ["n/a", *map(str, data["x"][1:])]
    with pytest.raises(ValueError, match=r"'n/a'.*C\(x\)"):
        fit("y ~ x", data)
    assert len(fit("y ~ C(x)", data)[0].covariate_names) == 59


def test_limits():
    size = 5000
    data = columns(size) | {"id": [f"unit {i}" for i in range(size)]}
    data |= {"c": np.arange(size) % 100, "d": np.arange(size) // 50}
    with pytest.raises(ValueError, match=r"id\) has at least 12,000 levels.*identifier"):
        fit("y ~ C(id)", {"y": 0.0, "se": 1.0, "id": np.arange(12_000)})
    assert len(fit("y ~ id", data)[0].covariate_names) == 4999
    with pytest.raises(ValueError, match="4,999 covariates"):
        bind_for_fit({"counts": "k ~ id"}, data=data)
    with pytest.raises(ValueError, match="9,900 covariates"):
        fit("y ~ C(c) * C(d)", data)
    with pytest.raises(ValueError, match="5,000 groups with 199 coefficients"):
        fit("y ~ C(c) + C(d)", data, by="id")


@pytest.mark.parametrize("length", [1, 7, 60])
def test_layouts_of_parts_add_up_to_the_whole(length):
    frame = pd.DataFrame(columns())
    frame.loc[:8, "a"] = None
    formula = "y ~ a * x + C(k, Treatment(2)) + log(pop)"
    whole, rows, _ = fit(formula, frame, by=["b", "k"])
    request = Request({"y": formula, "se": "se"}, by=["b", "k"])
    assert list(map(set, request.reads)) == [{"y", "se", "pop"}, {"b", "k"}, {"a", "x"}]
    parts = [frame[at : at + length] for at in range(0, 61, length)]
    layout = reduce(operator.add, map(request.layout_of, parts))
    assert schema.write(layout) == schema.write(whole)
    assert list(map(set, layout.reads)) == [{"y", "se", "pop", "x"}, {"a", "b", "k"}, set()]
    bound = [request.bind(layout, part) for part in parts if len(part)]
    assert_array_equal(np.concatenate([matrix(each) for each in bound]), matrix(rows))
    assert_array_equal(np.concatenate([each.group for each in bound]), rows.group)
