import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import ebci
from tests.base.decisions.cases import known_model

FORWARD = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "logit": logit,
    "arcsine": lambda p: np.arcsin(np.sqrt(p)),
    "sqrt": np.sqrt,
    "fisher": np.arctanh,
}


@pytest.mark.parametrize("scale", FORWARD)
def test_the_scale_is_undone(scale):
    y = pd.Series(FORWARD[scale](np.array([0.2, np.nan, 0.7])), index=list("abc"))
    result = known_model().intervals(y, 0.05)
    back = result.back_transform(scale)
    for name in ("estimate", "lower", "upper"):
        assert_allclose(FORWARD[scale](getattr(back, name)), getattr(result, name))
    assert_array_equal(back.status, result.status)
    assert list(back.to_frame().index) == list("abc")


def test_ends_past_the_range_stop_at_it():
    result = known_model().intervals([0.02, 1.56, 0.5], [0.1, 0.1, np.inf], method="unshrunk")
    back = result.back_transform("arcsine")
    assert (back.lower[0], back.upper[1], back.lower[2], back.upper[2]) == (0, 1, 0, 1)
    huge = known_model().intervals([-2000, 2000], 1.0)
    assert_array_equal(huge.back_transform("logit").upper, [0, 1])
    assert_array_equal(huge.back_transform("log").lower, [0, np.inf])


def test_a_falling_function_swaps_the_ends():
    result = known_model().intervals([8, 9], 0.5)
    assert_allclose(result.back_transform(lambda x: 1 / x).lower, 1 / result.upper)


def test_it_outlives_an_overwritten_result():
    model = known_model()
    result = model.intervals([2.0], 1.0)
    back = result.back_transform(lambda x: x)
    model.intervals([8.0], 1.0, out=result)
    assert_allclose(back.estimate, 1)


@pytest.mark.parametrize(
    ("y", "scale", "message"),
    [
        (0.1, "ln", "one of 'log'"),
        (0.1, np.square, "only rises or only falls"),
        (0.1, lambda x: 1 / x, "only rises or only falls"),
        (20.0, "arcsine", "wholly outside"),
    ],
)
def test_scales_that_do_not_suit(y, scale, message):
    with pytest.raises(ValueError, match=message):
        known_model().intervals(y, 1.0).back_transform(scale)


def test_counts_are_on_their_own_scale():
    result = ebci.poisson.intervals([1, 5, 3, 9], method="unshrunk")
    with pytest.raises(ValueError, match="original scale already"):
        result.back_transform("log")
    assert_allclose(result.back_transform(lambda rate: 1000 * rate).upper, 1000 * result.upper)
