import numpy as np
import pytest

import ebci
from ebci import conditional
from tests.tables import reference


def test_reference_table():
    table = reference("conditional")
    points = conditional.break_even(table.w, table.kappa, table.alpha)
    np.testing.assert_allclose(points.coverage, table.u_coverage, rtol=1e-6)
    np.testing.assert_allclose(points.mean_squared_error, table.u_mse, rtol=1e-6)
    covered = conditional.coverage(table.u_mse, table.w, table.kappa, table.alpha)
    np.testing.assert_allclose(covered, table.coverage_at_u_mse, rtol=0, atol=1e-5)


def test_curves_match_simulation():
    w, u = 0.3, 2.2
    theta = u * np.sqrt(w / (1 - w))
    error = w * (theta + np.random.default_rng(0).standard_normal(400_000)) - theta
    half_length = w * ebci.critical_value((1 - w) / w, 3)
    assert np.mean(abs(error) < half_length) == pytest.approx(conditional.coverage(u, w, 3), 3e-3)
    assert np.mean(error**2) == pytest.approx(conditional.mean_squared_error(u, w), 3e-3)


@pytest.mark.parametrize("alpha", [1e-8, 0.05, 0.95])
def test_curves_cross_at_the_break_even_points(alpha):
    w, kappa = np.array([[1e-6], [0.2], [0.999]]), np.array([1, 3, np.inf])
    points = conditional.break_even(w, kappa, alpha)
    assert points.coverage.shape == points.mean_squared_error.shape == (3, 3)
    missed = 1 - conditional.coverage(-points.coverage, w, kappa, alpha)
    np.testing.assert_allclose(missed, alpha, rtol=1e-6)
    np.testing.assert_allclose(conditional.mean_squared_error(points.mean_squared_error, w), 1)


def test_limits():
    assert conditional.break_even(0.0) == (pytest.approx(np.sqrt(20)), np.inf)
    assert conditional.break_even(1.0) == pytest.approx((1.03, np.sqrt(2)), abs=5e-3)
    assert conditional.break_even(1.0, 3).coverage == pytest.approx(1, abs=1e-5)
    assert conditional.coverage(50, 1.0) == pytest.approx(0.95)
    assert conditional.coverage([4.4, 4.5], 0.0).tolist() == [1, 0]


def test_scalars_give_floats_and_nan_gives_nan():
    assert type(conditional.coverage(1, 0.5)) is float
    assert np.isnan(conditional.break_even([np.nan])).all()
    assert np.isnan(conditional.coverage([np.nan, 1], [0.5, np.nan])).all()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"shrinkage\[1\] is 1.5"):
        conditional.coverage(1, [0.5, 1.5])
    with pytest.raises(ValueError, match=r"u \(2,\), shrinkage \(3,\)"):
        conditional.mean_squared_error([1, 2], [0.1, 0.2, 0.3])
