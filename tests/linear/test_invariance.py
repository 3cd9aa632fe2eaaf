"""Changes of the input that may change the results only as arithmetic says."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ebci
from ebci._base import passes
from tests.linear.samples import CORRECTIONS, FLOATS, assert_same, degrees, sample

ESTIMATORS = [{"correction": name} for name in CORRECTIONS] + [{"df": 7}]
each_estimator = pytest.mark.parametrize("options", ESTIMATORS, ids=str)
few = settings(max_examples=3)
seeds = st.integers(0, 1000)


@each_estimator
@pytest.mark.parametrize("unit", [1e-100, 0.37, 1e100])
def test_units(options, unit):
    y, se, X = sample(40, 2)
    plain = ebci.intervals(y, se, X, **options)
    scaled = ebci.intervals(y * unit, se * unit, X * [unit, 1 / unit], **options)
    assert_allclose(scaled.estimate / unit, plain.estimate, rtol=1e-11)
    assert_allclose(scaled.half_length / unit, plain.half_length, rtol=1e-11)
    assert_allclose(scaled.model.mu2 / unit / unit, plain.model.mu2, rtol=1e-11)
    assert_allclose(scaled.model.delta / [unit, 1, unit * unit], plain.model.delta, rtol=1e-11)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("correction", ["pmt", "fplib"])
def test_units_of_the_weights(unit, correction):
    y, se, X = sample(40, 1)
    one, other = (
        ebci.intervals(y, se, X, weights=scale / se**2, correction=correction)
        for scale in (1, unit)
    )
    assert_same(one, other)


@each_estimator
def test_large_offsets(options):
    y, se, X = sample(40, 2)
    y, X = (y + 1e9) - 1e9, (X + 1e9) - 1e9
    plain = ebci.intervals(y, se, X, **options)
    moved = ebci.intervals(y + 1e9, se, X + np.array([1e9, -1e9]), **options)
    assert_allclose(moved.estimate - 1e9, plain.estimate, atol=5e-7)
    assert_allclose(moved.half_length, plain.half_length, rtol=0, atol=np.spacing(1e9))
    assert_allclose(moved.shrinkage, plain.shrinkage, rtol=1e-11)


@each_estimator
@few
@given(seed=seeds)
def test_adding_a_linear_function_of_the_covariates(options, seed):
    y, se, X = sample(50, 3, seed=seed)
    shift = 5 + X @ [100, -3, 0.1]
    plain, moved = ebci.intervals(y, se, X, **options), ebci.intervals(y + shift, se, X, **options)
    assert_allclose(moved.estimate - shift, plain.estimate, atol=1e-10)
    assert_allclose(moved.half_length, plain.half_length, rtol=1e-10)


@each_estimator
@few
@given(seed=seeds)
def test_reordering_and_adding_missing_rows(options, seed):
    table = np.column_stack(sample(60, 1, seed=seed))
    rng = np.random.default_rng(seed)
    places = rng.permutation(700)[:60]
    padded = rng.random((700, 3))
    padded[np.arange(700), rng.integers(0, 3, 700)] = np.nan
    padded[places] = table
    result = ebci.intervals(*padded.T, **options)
    assert_same(result, ebci.intervals(*table.T, **options), places)
    assert np.count_nonzero(result.status == ebci.Status.MISSING) == 640


@each_estimator
@pytest.mark.parametrize("shuffled", [False, True])
def test_groups_are_separate_fits(options, shuffled):
    y, se, X = sample(90, 2)
    by = np.arange(90) % 3 if shuffled else np.arange(90) // 30
    y, se = y * 1000.0**by, se * 1000.0**by
    result = ebci.intervals(y, se, X, by=by, **options)
    for group in range(3):
        rows = by == group
        alone = ebci.intervals(y[rows], se[rows], X[rows], **options)
        assert_same(result, alone, rows)
        assert_allclose(result.model.delta[group], alone.model.delta, rtol=1e-10)


@each_estimator
def test_chunks_and_threads(monkeypatch, options):
    y, se, X = sample(150, 1)
    y[::17] = np.nan
    whole = ebci.intervals(y, se, X, **options)
    monkeypatch.setattr("ebci._utils.rows.CHUNK_ROWS", 64)
    chunked = ebci.intervals(y, se, X, **options)
    assert_same(chunked, whole)
    threaded = ebci.intervals(y, se, X, workers=3, **options)
    for name in FLOATS:
        assert_array_equal(getattr(threaded, name), getattr(chunked, name))


@pytest.mark.compiled
@pytest.mark.parametrize("groups", [1, 3, 500])
@pytest.mark.parametrize("covariates", [0, 2])
def test_threads_give_the_same_bits_on_long_input(groups, covariates):
    y, se, X = sample(300_000, covariates)
    options = {"by": np.arange(len(y)) % groups, "df": degrees(len(y)) if covariates else None}
    one, many = (ebci.intervals(y, se, X, workers=n, **options) for n in (1, -1))
    for name in FLOATS:
        assert_array_equal(getattr(one, name), getattr(many, name))


@each_estimator
def test_collinear_columns_give_the_fit_of_their_span(options):
    y, se, X = sample(40, 2)
    wide = np.column_stack([X[:, 0], np.full(40, 7.0), X[:, 1], X @ [0.3, 2] + 1, np.zeros(40)])
    result = ebci.intervals(y, se, wide, **options)
    assert_same(result, ebci.intervals(y, se, X, **options))
    names = result.model.coefficient_names
    assert f"{names[2]}, {names[4]}, {names[5]} (collinear)" in result.summary()
    assert_array_equal(result.model.delta[[2, 4, 5]], 0)


def test_a_new_row_outside_the_span_is_left_unshrunk():
    y, se, X = sample(40, 1)
    model = ebci.fit(y, se, np.column_stack([X, 2 * X]))
    status = model.intervals([1, 1], [1, 1], [[3, 6], [3, 0]]).status
    assert status.tolist() == [ebci.Status.OK, ebci.Status.UNSHRUNK]


@each_estimator
def test_nearly_collinear_columns_keep_their_accuracy(options):
    y, se, _ = sample(63)
    t = np.arange(63) % 21 - 10.0
    powers = np.arange(1, 4)
    years, centred = (t[:, None] + 2010) ** powers, t[:, None] ** powers
    assert_same(
        ebci.intervals(y, se, years, **options),
        ebci.intervals(y, se, centred, **options),
        tolerance=1e-8,
    )


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int16),
        lambda a: a.astype(">f8"),
        lambda a: np.repeat(a, 3, axis=0)[::3],
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.asfortranarray(a.reshape(len(a), -1)),
        lambda a: np.frombuffer(b"x" + a.tobytes(), offset=1).reshape(a.shape),
    ],
)
def test_any_kind_of_array(convert):
    rows = [np.ceil(8 * part) for part in sample(300, 2)]
    copies = [part.copy() for part in rows]
    result = ebci.intervals(*map(convert, rows), method="parametric")
    assert_same(result, ebci.intervals(*rows, method="parametric"), tolerance=1e-14)
    for part, copy in zip(rows, copies, strict=True):
        assert_array_equal(part, copy)


def over_the_wire(value):
    """A copy whose arrays are read-only and misaligned, as Dask's can be."""
    buffers = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(pickled, buffers=[memoryview(b"x" + bytes(b.raw()))[1:] for b in buffers])


@each_estimator
@pytest.mark.parametrize("groups", [1, 3])
def test_passes_and_models_survive_a_network(monkeypatch, options, groups):
    y, se, X = sample(90, 2)
    options = options | {"by": np.arange(90) % groups}
    expected = ebci.intervals(y, se, X, **options)

    def total(source, summarise):
        return over_the_wire(over_the_wire(summarise)(over_the_wire(source._rows)))

    monkeypatch.setattr(passes.MemorySource, "total", total)
    model = over_the_wire(ebci.fit(y, se, X, **options))
    result = model.intervals(y, se, X, by=options["by"], df=options.get("df"))
    assert_same(result, expected, tolerance=0)
