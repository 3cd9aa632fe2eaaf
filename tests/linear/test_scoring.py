"""Tables against the solver, `out=`, selection, and what a result holds."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

import ebci
from ebci._utils.scores import HUGE_PAGE
from tests.linear.samples import FLOATS, METHODS, assert_same, degrees, sample


def in_short_calls(model, rows, **options):
    """Calls this short use the solver for every row."""
    parts = [
        model.intervals(**{k: v[first : first + 3000] for k, v in rows.items()}, **options)
        for first in range(0, len(rows["y"]), 3000)
    ]
    fields = (*FLOATS, "status")
    return {name: np.concatenate([getattr(part, name) for part in parts]) for name in fields}


@pytest.mark.compiled
@pytest.mark.parametrize("kappa", [1, 1.0000001, 1.5, 3, 40, np.inf])
@pytest.mark.parametrize("alpha", [1e-8, 0.05, 0.3])
def test_tables_agree_with_the_solver_in_every_cell(kappa, alpha):
    # Some fifty values fall in each cell, so the cells with a kink are among them.
    se = np.geomspace(0.02, 2000, 30_000)
    model = ebci.fit([], [], intercept=False, mu2=1, kappa=kappa)
    result = model.intervals(np.ones(len(se)), se, alpha=alpha)
    exact = se / (1 + se**2) * ebci.critical_value(se**2, kappa, alpha)
    assert_allclose(result.half_length, exact, rtol=2e-12)
    assert_allclose(result.shrinkage, 1 / (1 + se**2), rtol=2e-12)


@pytest.mark.compiled
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("extras", ["", "X", "df", "by", "X df by"])
def test_long_calls_agree_with_short_ones(method, extras):
    y, se, X = sample(60_000, 2, spread=1.5)
    optional = {"X": X, "df": degrees(len(y)) + (y > 0) * se, "by": np.arange(len(y)) % 3}
    rows = {"y": y, "se": se} | {name: optional[name] for name in extras.split()}
    model = ebci.fit(**{name: values[:300] for name, values in rows.items()})
    se[::1000], se[1::1000], y[2::1000] = np.inf, 0, np.nan
    result = model.intervals(**rows, method=method)
    for name, expected in in_short_calls(model, rows, method=method).items():
        absolute = 1e-11 * (name in FLOATS[:3])
        assert_allclose(getattr(result, name), expected, rtol=1e-11, atol=absolute, err_msg=name)


@pytest.mark.compiled
@pytest.mark.parametrize(("kappa", "alpha"), [(1, 0.05), (3, 0.05), (1e4, 0.005), (np.inf, 0.1)])
def test_optimal_tables_keep_kinks_and_jumps(kappa, alpha):
    # At kappa = 1e4 the shrinkage jumps near snr = 119.4, and at kappa = 1 it falls to zero.
    se = np.concatenate([np.geomspace(0.02, 50, 30_000), np.linspace(119, 120, 3000) ** -0.5])
    model = ebci.fit([], [], intercept=False, mu2=1, kappa=kappa)
    result = model.intervals(np.ones(len(se)), se, alpha=alpha, method="optimal")
    exact = ebci.optimal_shrinkage(1 / se**2, kappa, alpha)
    assert_allclose(result.half_length, se * exact.half_length, rtol=2e-12)
    assert_allclose(result.shrinkage, exact.shrinkage, rtol=1e-10, atol=1e-12)


@pytest.mark.compiled
@pytest.mark.parametrize("covariates", [0, 1, 3, 7, 40])
@pytest.mark.parametrize(
    "options",
    [{}, {"intercept": False}, {"mu2": 2.0}, {"df": 6}, {"correction": "pmt"}],
    ids=lambda options: str(list(options)),
)
def test_every_kind_of_odd_row_in_a_long_call(options, covariates):
    y, se, X = sample(51_001, covariates, spread=1)
    rows = {"y": y, "se": se} | ({"X": X} if covariates else {})
    model = ebci.fit(**{name: values[:400] for name, values in rows.items()}, **options)
    if "df" in options:
        rows["df"] = degrees(len(y))
    rng = np.random.default_rng(1)
    for values in rows.values():
        for odd in (np.nan, np.inf, -np.inf, 0, -1, 1e-30, 1e30):
            values.flat[rng.integers(0, values.size, 20)] = odd
    if covariates % 2:
        rows = {name: values.astype(np.float32) for name, values in rows.items()}
    result = model.intervals(**rows, on_invalid="flag")
    expected = in_short_calls(model, rows, on_invalid="flag")
    assert_array_equal(result.status, expected.pop("status"))
    del expected["half_length"]  # it follows from the ends
    for name, values in expected.items():
        absolute = 1e-11 * (name in FLOATS[:3])
        assert_allclose(getattr(result, name), values, rtol=1e-10, atol=absolute, err_msg=name)
    assert f"{np.sum(result.status == ebci.Status.OK):,}" in result.summary()


@pytest.mark.compiled
def test_weights_decide_the_status_in_a_long_call():
    y, se, _ = sample(5000)
    weights = np.ones(5000)
    weights[[7, 300, 301, 900]] = np.nan, -1, np.inf, 0
    result = ebci.intervals(y, se, weights=weights, correction="pmt", on_invalid="flag")
    assert np.flatnonzero(result.status).tolist() == [7, 300, 301]
    assert np.isnan(result.lower).sum() == 3


def rows_with(extras, n, covariates=2, spread=1.5):
    y, se, X = sample(n, covariates, spread)
    optional = {"X": X, "df": degrees(n), "by": np.arange(n) % 3}
    return {"y": y, "se": se} | {name: optional[name] for name in extras.split()}


@pytest.mark.compiled
@pytest.mark.parametrize("method", ["robust", "optimal"])
@pytest.mark.parametrize("extras", ["", "X df by"])
def test_threads_can_fill_one_models_tables_together(extras, method):
    rows = rows_with(extras, 30_000, spread=3)
    rows["se"][::100] = np.inf
    expected = ebci.intervals(**rows, method=method)
    model, barrier = ebci.fit(**rows), Barrier(4)

    def score(_):
        barrier.wait()
        return model.intervals(**rows, method=method)

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(score, range(4)):
            assert_same(result, expected, tolerance=0)


@pytest.mark.compiled
@pytest.mark.parametrize("n", [1001, 13_001, 170_001], ids=["solver", "tables", "streamed"])
@pytest.mark.parametrize("covariates", [1, 4, 7])
def test_a_rows_bits_do_not_depend_on_its_neighbours(n, covariates, monkeypatch):
    rows = rows_with("X df by", n, covariates)
    rows["y"][::17] = np.nan
    model = ebci.fit(**{name: values[:900] for name, values in rows.items()})
    expected = model.intervals(**rows)
    # Sorted, whole tiles have one group, and go through the vector loops instead of row by row.
    order = np.argsort(rows["by"], kind="stable")
    monkeypatch.setattr("ebci._utils.rows.CHUNK_ROWS", n // 11)
    result = model.intervals(**{name: values[order] for name, values in rows.items()}, workers=2)
    assert_same(result, expected, expected_rows=order, tolerance=0)


def misaligned(table):
    copy = np.empty(table.nbytes + 1, np.uint8)[1:].view(table.dtype).reshape(table.shape)
    copy[:] = table
    return copy


@pytest.mark.compiled
@pytest.mark.parametrize("covariates", [1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8"])
def test_any_layout_in_memory_gives_the_same_bits(dtype, covariates):
    table = np.column_stack(sample(400, covariates)).astype("f4").astype(dtype)

    def split(table):
        return table[:, 0], table[:, 1], table[:, 2:]

    plain = split(np.asfortranarray(table, float))
    model = ebci.fit(*plain)
    for layout in (
        table,
        misaligned(table),
        table[::-1].copy()[::-1],
        np.repeat(table, 2, axis=0)[::2],
        np.repeat(table, 2, axis=1)[:, ::2],
    ):
        assert_same(model.intervals(*split(layout)), model.intervals(*plain), tolerance=0)


@pytest.mark.compiled
@pytest.mark.parametrize("method", ["robust", "optimal"])
def test_few_distinct_errors_on_kinks_and_beyond_the_tables(method):
    # The spread is clamped at the least and the greatest error of the fit, so both are kinks.
    rng = np.random.default_rng(0)
    se = rng.choice([0.3, 1, 1.7], 6000)
    y = rng.standard_normal(6000) * se * 2
    model = ebci.fit(y, se)
    se[::3] = rng.choice([1e-90, 1e-40, 1e-30, 0.3 + 1e-12, 1e30, 1e40, np.inf], 2000)
    rows = {"y": 0 * y, "se": se}
    result, expected = (
        model.intervals(**rows, method=method),
        in_short_calls(model, rows, method=method),
    )
    for name in ("lower", "upper", "shrinkage"):
        assert_allclose(getattr(result, name), expected[name], rtol=1e-11, err_msg=name)
    precise = se < 1e-20
    assert_allclose(result.upper[precise], ndtri(0.975) * se[precise], rtol=1e-12)


@pytest.mark.compiled
def test_the_levels_of_an_absorbed_category_share_tables():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(rows_with("df by", 15_000))
    table["level"] = (np.arange(len(table)) ** 2 % 41).astype(str)
    model = ebci.fit("y ~ level", "se", data=table, df="df", by="by")
    whole = model.intervals(data=table)
    assert_same(whole, model.intervals(data=table[:3000]), slice(3000), tolerance=1e-11)


@pytest.mark.compiled
@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_memory_beyond_four_arrays_stays_small(correction):
    y, se, X = (part.astype(np.float32) for part in sample(2_000_000, 2))
    tracemalloc.start()
    ebci.intervals(y, se, X, correction=correction)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    padding = 4 * 2 * 8 * HUGE_PAGE  # which lets each array start on a huge page
    assert peak - 33 * len(y) - padding < 8e6


@pytest.fixture(params=[1 << 17, 16], ids=["one chunk", "chunks"])
def chunks(request, monkeypatch):
    monkeypatch.setattr("ebci._utils.rows.CHUNK_ROWS", request.param)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("offset", [0, 1e9])
def test_half_lengths_do_not_follow_the_inputs(offset):
    y, se, _ = sample(50)
    model = ebci.fit(y, se)
    expected = model.intervals(y[:15], se[:15]).half_length
    y[10:] += offset
    result = model.intervals(y, se)
    averages = [line for line in result.summary().splitlines() if "On average" in line]
    y[:] = se[:] = 7
    assert_allclose(result.half_length[:15], expected, rtol=1e-12, atol=np.spacing(offset))
    assert len(averages) == 2
    assert all(line in result.summary() for line in averages)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("read_first", [False, True])
def test_out_is_overwritten(read_first):
    y, se, _ = sample(50)
    model = ebci.fit(y, se)
    out = model.intervals(np.full(50, np.nan), se)
    held = {name: getattr(out, name) for name in FLOATS if read_first or name != "half_length"}
    for offset in (0, 1e9, 0):
        assert model.intervals(y + offset, se, alpha=0.2, out=out) is out
        fresh = model.intervals(y + offset, se, alpha=0.2)
        assert_same(out, fresh, tolerance=0)
        assert out.summary() == fresh.summary()
        for name, array in held.items():
            assert_array_equal(array, getattr(fresh, name))


@pytest.mark.usefixtures("chunks")
def test_out_may_hold_the_input():
    y, se, _ = sample(50)
    model = ebci.fit(y, se)
    out = model.intervals(y, se)
    expected = model.intervals(out.estimate[::-1], out.half_length)
    assert_same(model.intervals(out.estimate[::-1], out.half_length, out=out), expected)


def test_out_of_another_length_is_refused():
    out = ebci.intervals(*sample(9))
    with pytest.raises(ValueError, match="out has 9 rows but the input has 8"):
        ebci.intervals(*sample(8), out=out)


@pytest.mark.usefixtures("chunks")
def test_a_failed_call_leaves_no_mixture_in_out():
    y, se, _ = sample(50)
    out = ebci.intervals(y, se)
    se[40] = -1
    with pytest.raises(ValueError, match="row 40"):
        out.model.intervals(y, se, out=out)
    assert np.isnan([getattr(out, name) for name in FLOATS]).all()


@pytest.mark.usefixtures("chunks")
def test_selected_rows_get_the_optimal_interval_at_their_groups_level():
    y, se, _ = sample(60)
    by = np.arange(60) % 2
    y[[10, 12]] = np.nan
    selected = np.isin(np.arange(60), [0, 2, 10, 33])
    result = ebci.intervals(
        y, se, by=by, selected=selected, within_groups=True, method="parametric"
    )
    score = result.model.intervals
    assert_same(result, score(y, se, by=by, method="parametric"), ~selected, ~selected)
    for rows, share in [([0, 2, 10], 2 / 28), ([33], 1 / 30)]:
        assert_same(result, score(y, se, by=by, method="optimal", alpha=0.05 * share), rows, rows)
    assert f"{np.nanmean(result.half_length):.4g}" in result.summary()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("extras", ["", "X", "df", "by", "X df by"])
def test_scalars_score_one_row(method, extras):
    y, se, X = sample(20, 2)
    optional = {"X": X, "df": degrees(20), "by": np.array(["a", "b"] * 10)}
    rows = {"y": y, "se": se} | {name: optional[name] for name in extras.split()}
    whole = ebci.intervals(**rows, method=method)
    one = whole.model.intervals(**{k: v[3].tolist() for k, v in rows.items()}, method=method)
    assert_same(one, whole, expected_rows=[3], tolerance=1e-13)
    assert not one.estimate.flags.writeable
    assert_same(pickle.loads(pickle.dumps(one)), one, tolerance=0)
    whole.model.intervals(**{k: v[4].tolist() for k, v in rows.items()}, method=method, out=one)
    assert_same(one, whole, expected_rows=[4], tolerance=1e-13)
    assert len(one) == len(one.to_frame()) == 1
    assert "1 (1 OK)" in one.summary()


def test_odd_scalars_get_their_status():
    y, se, _ = sample(20)
    model = ebci.intervals(y, se, by=[1, 2] * 10).model
    rows = [(1.0, 0, 1), (np.nan, 1, 1), (1, np.inf, 2), (1.0, 1.0, 3)]
    statuses = [ebci.Status(model.intervals(y, se, by=by).status[0]).name for y, se, by in rows]
    assert statuses == ["EXACT", "MISSING", "NO_INFORMATION", "UNSHRUNK"]


def test_no_rows():
    result = ebci.fit(*sample(9)).intervals([], [])
    assert result.estimate.shape == result.half_length.shape == (0,)
    assert "robust" in result.summary()


def test_results_and_models_are_read_only():
    result = ebci.intervals(*sample(20, 1))
    for array in [*(getattr(result, name) for name in (*FLOATS, "status")), result.model.delta]:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(AttributeError, match="cannot be changed"):
        result.model.mu2 = 2


def test_results_pickle():
    result = ebci.intervals(*sample(20, 1))
    assert_same(pickle.loads(pickle.dumps(result)), result, tolerance=0)


def test_the_method_may_be_any_kind_of_text():
    y, se = [-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 1]
    result = ebci.intervals(y, se, method=np.str_("optimal"))
    assert (result.upper == ebci.intervals(y, se, method="optimal").upper).all()
