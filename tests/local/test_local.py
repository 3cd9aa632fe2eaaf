import pickle
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest

import ebci
from bench.board import Design, judge
from ebci import Status, local
from ebci._backend import nearest
from ebci._inputs import bind_for_fit
from ebci.local import _neighbours
from ebci.local._model import LocalOptions
from tests.results import covered, ends


def sample(n=150, seed=0, discrete=False):
    rng = np.random.default_rng(seed)
    X, se = rng.random((n, 2)), rng.uniform(0.8, 1.2, n)
    if discrete:
        X, se = np.floor(6 * X), np.ones(n)
    theta = X[:, 1] + rng.normal(0, 0.2 + 4 * (X[:, 0] > X[:, 0].mean()))
    return theta + se * rng.normal(size=n), se, X


def by_definition(y, se, X, weights, size):
    """Each row's mu2 and kappa from the published formulas, and the leave-one-out error."""
    design = np.column_stack([np.ones(len(y)), X])
    root = np.sqrt(weights)
    baseline = design @ np.linalg.lstsq(design * root[:, None], y * root, rcond=None)[0]
    r, v = y - baseline, se**2
    points = np.column_stack([X, np.log(se)])
    points = points[:, np.ptp(points, 0) > 0]
    distance = np.linalg.norm((points[:, None] - points) / points.std(0), axis=2)
    o = weights * (distance <= np.sort(distance)[:, [size]] * (1 + 1e-9))
    total, w2 = o.sum(1), r**2 - v
    mu2 = np.maximum(o @ w2 / total, 2 * o**2 @ v**2 / (total * (o @ v)))
    fourth = o @ (r**4 - 6 * v * r**2 + 3 * v**2) / total
    kappa = np.maximum(fourth, mu2**2 + 32 * o**2 @ v**4 / (total * (o @ v**2))) / mu2**2
    error = weights @ (w2 - (o @ w2 - weights * w2) / (total - weights)) ** 2
    return baseline, mu2, kappa, error


@pytest.mark.parametrize("discrete", [False, True])
def test_the_published_estimator_matches_its_definition(discrete):
    y, se, X = sample(discrete=discrete)
    weights = np.ones(150) if discrete else np.random.default_rng(1).uniform(0.5, 2, 150)
    sizes = np.geomspace(30, 149, 20).round().astype(int)
    errors = [by_definition(y, se, X, weights, size)[3] for size in sizes]
    baseline, mu2, kappa, _ = by_definition(y, se, X, weights, sizes[np.argmin(errors)])
    result = local.intervals(y, se, X, correction="pmt", weights=weights * 1e200)
    w = mu2 / (mu2 + se**2)
    assert result.model.neighbours < 149
    np.testing.assert_allclose(result.estimate, baseline + w * (y - baseline), atol=1e-9)
    half_length = w * se * ebci.critical_value(se**2 / mu2, kappa)
    np.testing.assert_allclose(result.half_length, half_length, rtol=1e-9)


def test_parametric_noncoverage_uses_the_local_moments():
    y, se, X = sample()
    _, mu2, kappa, _ = by_definition(y, se, X, np.ones(150), 40)
    found = local.fit(y, se, X, correction="pmt", neighbours=40).parametric_noncoverage(y, se, X)
    m2 = se**2 / mu2
    np.testing.assert_allclose(
        found, ebci.max_noncoverage(m2, 1.959964 * np.sqrt(1 + m2), kappa), 1e-6
    )


def test_the_tree_and_the_sort_find_the_same_neighbours(monkeypatch):
    y, se, X = sample(300)
    by_sort = local.fit(y, se, X, neighbours=30)._state()
    monkeypatch.setattr(_neighbours, "MOST_NEARBY_SITES", 32)
    by_tree = local.fit(y, se, X, neighbours=30)._state()
    np.testing.assert_allclose(
        by_tree["sites"]["mu2_ratio"], by_sort["sites"]["mu2_ratio"], rtol=1e-12
    )


def test_all_neighbours_give_the_linear_model():
    y, se, X = sample()
    for rows, options in ((slice(None), {"neighbours": 1000}), (slice(25), {})):
        result = local.intervals(y[rows], se[rows], X[rows], **options)
        assert (ends(result) == ends(ebci.intervals(y[rows], se[rows], X[rows]))).all()
        assert "gives the linear model" in result.summary()
    assert local.fit(y, 1.0).neighbours == 149


@pytest.mark.parametrize("max_sites", [2048, 20])
@pytest.mark.parametrize("discrete", [False, True])
def test_order_units_and_missing_rows_do_not_matter(discrete, max_sites):
    y, se, X = sample(discrete=discrete)
    expected = ends(local.intervals(y, se, X, max_sites=max_sites))
    order = np.argsort(np.abs(y))
    padded = np.append(y[order], np.nan), np.append(se[order], 9), np.vstack([X[order], [50, 50]])
    found = ends(local.intervals(*padded, max_sites=max_sites))
    np.testing.assert_allclose(found[:, :-1], expected[:, order], atol=1e-8)
    found = ends(
        local.intervals(y * 1e100, se * 1e100, X * [1e-50, 0.3] + [0, 7], max_sites=max_sites)
    )
    np.testing.assert_allclose(found / 1e100, expected, atol=1e-8)


def test_collinear_covariates_and_offsets_do_not_matter():
    y, se, X = sample()
    found = local.intervals(y + 1e9, se, np.column_stack([X + 1e9, 2 * (X[:, 0] + 1e9)]))
    np.testing.assert_allclose(ends(found) - 1e9, ends(local.intervals(y, se, X)), atol=1e-5)


def test_pure_noise_does_not_lengthen_the_intervals():
    _, se, X = sample(400)
    y = 0.5 * se * np.cos(np.arange(400))
    np.testing.assert_allclose(ends(local.intervals(y, se, X)), ends(ebci.intervals(y, se, X)))


class Parts:
    """A source that sends its work through pickle, as to another process."""

    def __init__(self, rows):
        self.rows = rows

    def total(self, summarise):
        return reduce(add, map(pickle.loads(pickle.dumps(summarise)), self.rows.chunks(37)))


@pytest.mark.parametrize("discrete", [False, True])
def test_chunking_does_not_matter(discrete):
    y, se, X = sample(discrete=discrete)
    y[:40] = np.nan
    layout, rows, _ = bind_for_fit({"y": y, "se": se}, X, data=None, by=None, intercept=True)
    model = local.LocalModel._fit_source(Parts(rows), layout, LocalOptions(None, 25, True), False)
    expected = ends(local.intervals(y, se, X, max_sites=25))
    np.testing.assert_allclose(ends(model.intervals(y, se, X)), expected, atol=1e-10)


def test_groups_are_fitted_apart_and_models_are_saved(tmp_path):
    parts = [sample(100, 1), sample(2, 2), sample(20, 3), sample(90, 4)]
    y, se, X = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    group = np.repeat(list("abcd"), [100, 2, 20, 90])
    frame = pd.DataFrame({"y": y, "se": se, "u": X[:, 0], "v": X[:, 1], "g": group})
    result = local.intervals("y ~ u + v", "se", by="g", data=frame)
    for label, part in zip("acd", [parts[0], *parts[2:]], strict=True):
        np.testing.assert_allclose(ends(result)[:, group == label], ends(local.intervals(*part)))
    assert (result.status[group == "b"] == Status.UNSHRUNK).all()
    result.model.save(tmp_path / "model.json")
    for model in (ebci.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result.model))):
        pd.testing.assert_frame_equal(model.intervals(data=frame).to_frame(), result.to_frame())
    new = result.model.intervals(data=frame.iloc[:3].assign(g=["a", "z", None]))
    assert new.status.tolist() == [Status.OK, Status.UNSHRUNK, Status.MISSING]
    assert new.upper[0] == pytest.approx(result.upper[0], rel=1e-12)


def test_new_rows_odd_rows_and_methods():
    model = local.fit(*sample(), kappa=np.inf)
    y, se = [1, 1, 1, 1, np.nan, 1], [1, 1, np.inf, 0, 1, -1]
    X = [[-0.2, 0.5], [1.2, 0.5]] + [[0.5, 0.5]] * 4
    robust, optimal, unshrunk = (
        model.intervals(y, se, X, on_invalid="flag", method=method)
        for method in ("robust", "optimal", "unshrunk")
    )
    names = ["OK", "OK", "NO_INFORMATION", "EXACT", "MISSING", "INVALID"]
    assert [Status(code).name for code in robust.status] == names
    assert robust.shrinkage[0] < ebci.intervals(*sample()).shrinkage.mean() < robust.shrinkage[1]
    assert (optimal.half_length[:3] <= robust.half_length[:3]).all()
    assert np.isfinite(robust.half_length[2])
    assert unshrunk.half_length[0] == pytest.approx(1.959964)
    with pytest.raises(ValueError, match=r"se is -1\.0 in row 5"):
        model.intervals(y, se, X)


@pytest.mark.compiled
@pytest.mark.parametrize(("n", "discrete"), [(200, False), (200, True), (12_000, False)])
def test_coverage_of_fitted_rows_new_rows_and_the_widest_effects(n, discrete):
    rng, size = np.random.default_rng(7), 12_000
    by = np.arange(size) // n

    def draw(share):
        X = np.floor(3 * rng.random((size, 2))) / 2 if discrete else rng.random((size, 2))
        spikes = rng.choice([-1, 1], size) * (rng.random(size) < share) / np.sqrt(share)
        theta = (0.2 + 1.5 * X[:, 0]) * spikes
        return theta, theta + rng.normal(size=size), X

    def hits(model, theta, y, X):
        return covered(model.intervals(y, 1, X, by=by), theta)

    for share in (0.1, 1):
        theta, y, X = draw(share)
        model = local.fit(y, 1, X, by=by)
        assert hits(model, theta, y, X).mean() > 0.945
        assert hits(model, *draw(share)).mean() > 0.945
    wide = X[:, 0] > 0.7
    assert hits(model, theta, y, X)[wide].mean() > 0.94
    assert hits(ebci.fit(y, 1, X, by=by), theta, y, X)[wide].mean() < 0.93


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("design", "length"),
    [
        (Design(150, 1, "se", "se"), 0.87),
        (Design(100, 1, "a step", covariates=2, twist="new rows"), 0.84),
        (Design(100, 0.7, "log se/2", "√se", df=10), 0.83),
    ],
    ids=str,
)
def test_coverage_where_effects_and_errors_are_related(design, length):
    line = judge(design, "local", 2000)
    assert line.coverage > 93.5
    assert min(line.noisiest, line.most_precise) > 90
    assert line.length < length


def test_what_the_audit_added_is_not_counted_again():
    rng = np.random.default_rng(0)
    se = np.exp(rng.normal(size=1500))
    y = se * (2 * (se > 2) + rng.normal(size=1500)) + rng.normal(0, 0.5, 1500)
    ours, linear = local.intervals(y, se, neighbours=200), ebci.intervals(y, se)
    ratio = np.mean((ours.half_length / linear.half_length)[se > 3])
    assert ratio == pytest.approx(1, abs=0.08)
    assert "widened" in ours.summary()


def test_residuals_that_lack_their_noise_keep_the_linear_shrinkage():
    y, se, _ = sample(300)
    y[:120], se[:120] = 0, 1000
    ours, linear = local.intervals(y, se, neighbours=40), ebci.intervals(y, se)
    np.testing.assert_allclose(ours.shrinkage[:120], linear.shrinkage[:120], rtol=1e-9)


@pytest.mark.parametrize("width", [1, 2, 7])
def test_each_point_finds_its_nearest_site(width):
    rng, starts = np.random.default_rng(width), np.array([0, 700, 700, 701, 790])
    sites, points = rng.normal(size=(790, width)).round(1), rng.normal(0, 2, (400, width))
    group = rng.choice([0, 2, 3], 400).astype(np.int32)
    sites = sites[np.lexsort((sites[:, 0], np.repeat(np.arange(4), np.diff(starts))))]
    found = nearest.nearest(np.pad(sites, [(0, 32), (0, 0)]).T.copy(), starts, points, group)
    distance = np.linalg.norm(points[:, None] - sites, axis=2)
    distance[np.repeat(np.arange(4), np.diff(starts)) != group[:, None]] = np.inf
    np.testing.assert_array_equal(distance[np.arange(400), found], distance.min(axis=1))


def test_the_model_keeps_no_more_than_its_sites():
    state = local.fit(*sample(5000), max_sites=64)._state()
    assert {len(values) for values in state["sites"].values()} == {64}
    assert len(pickle.dumps(state)) < 10_000


def test_progress_bar(capsys):
    local.fit(*sample(), progress=True)
    assert "Neighbours" in capsys.readouterr().err


def test_bad_options_are_named():
    y, se, X = sample()
    with pytest.raises(ValueError, match="neighbours must be at least"):
        local.fit(y, se, X, neighbours=0)
    with pytest.raises(TypeError, match="max_sites must be a whole number"):
        local.fit(y, se, X, max_sites=2.5)
    with pytest.raises(ValueError, match="'finite', 'pmt'"):
        local.fit(y, se, X, correction="none")
