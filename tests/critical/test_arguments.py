import sys
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ebci import critical_value, least_favorable, max_noncoverage, noncoverage, optimal_shrinkage


def half_length(*arguments):
    return optimal_shrinkage(*arguments).half_length


def highest_point(*arguments):
    return least_favorable(*arguments).support[..., -1][()]


CALLS = [
    (noncoverage, (1.0, 2.0)),
    (max_noncoverage, (1.0, 3.0, 3.0)),
    (highest_point, (1.0, 3.0, 3.0)),
    (critical_value, (1.0, 3.0, 0.05)),
    (half_length, (10.0, 3.0, 0.1)),
]


@pytest.mark.parametrize(("function", "arguments"), CALLS)
def test_broadcasting_and_missing_values(function, arguments):
    value = function(*arguments)
    assert isinstance(value, float)
    assert function(*map(np.array, arguments)) == value
    columns = [np.reshape([x, np.nan], [2] + [1] * k) for k, x in enumerate(arguments)]
    expected = np.full([2] * len(arguments), np.nan)
    expected.flat[0] = value
    assert_allclose(function(*columns), expected, rtol=1e-9)
    assert np.isnan(function(np.nan, *arguments[1:]))
    assert function(np.empty((0, 3)), *arguments[1:]).shape == (0, 3)


def test_any_kind_of_array():
    m2 = np.arange(4.0)
    expected = critical_value(m2, 3)
    unaligned = np.frombuffer(b" " + m2.tobytes(), offset=1)
    strided, backward = np.repeat(m2, 2)[::2], m2[::-1].copy()[::-1]
    for same in (range(4), m2.astype("f4"), m2.astype(">f8"), unaligned, strided, backward):
        assert_array_equal(critical_value(same, 3), expected)
    holed = np.where(m2 == 1, np.nan, expected)
    nullable = pd.Series([0, None, 2, 3], dtype="Float64")
    for same in ([0, None, 2, 3], np.ma.masked_less([0, -1, 2, 3], 0), nullable):
        assert_array_equal(critical_value(same, 3), holed)
    assert type(critical_value(np.float32(1), np.int64(3))) is float


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: critical_value(-1.0), r"m2 is -1\.0.*at least 0"),
        (lambda: critical_value([[1, 2], [-3, -4]]), r"m2\[1, 0\] is -3\.0"),
        (lambda: critical_value(1.0, 0.5), r"kappa is 0\.5.*not the excess"),
        (lambda: critical_value(1.0, alpha=0.0), r"alpha is 0\.0.*between 0 and 1"),
        (lambda: critical_value(1.0, alpha=95), r"alpha is 95\.0.*0\.05 for 95%"),
        (lambda: critical_value(1.0, alpha=1e-60), r"alpha is 1e-60.*from 1e-50"),
        (lambda: optimal_shrinkage(-1.0), r"snr is -1\.0"),
        (lambda: optimal_shrinkage(1.0, alpha=1.0), r"alpha is 1\.0"),
        (lambda: noncoverage(1, -2), r"chi is -2\.0"),
        (lambda: max_noncoverage(1, 2, 0), r"kappa is 0\.0"),
        (lambda: least_favorable(-np.inf, 2), r"m2 is -inf"),
        (lambda: critical_value([1, 2, 3], [2, 3]), r"m2 \(3,\), kappa \(2,\)"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("value", ["1", ["a"], 1j, [[1], [1, 2]], {}])
def test_what_is_not_a_number_is_refused(value):
    with pytest.raises(TypeError, match="m2 must be a real number"):
        critical_value(value)


@pytest.mark.compiled
@pytest.mark.parametrize(
    "name", ["noncoverage", "max_noncoverage", "least_favorable", "critical_values"]
)
def test_other_threads_run_during_a_call(name):
    """With the interpreter's own switching off, only the kernel can let the main thread go on."""
    from ebci import _core

    columns = [np.full(50_000, x) for x in (1.0, 3.0, 0.5 if name == "critical_values" else 3.0)]
    arguments = columns[:2] if name == "noncoverage" else columns
    interrupted = threading.Event()
    seen = []

    def work():
        for _ in range(200):
            getattr(_core, name)(*arguments)
            if interrupted.is_set():
                seen.append(True)
                return

    worker, interval = threading.Thread(target=work), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        interrupted.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen
