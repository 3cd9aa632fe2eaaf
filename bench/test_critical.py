"""The cost of exact critical values, with no tables."""

import numpy as np
import pytest

import ebci

N = 100_000
rng = np.random.default_rng(0)
NARROW, WIDE = 10 ** rng.uniform(-2, 2, N), 10 ** rng.uniform(-6, 6, N)
KAPPA = rng.uniform(1, 50, N)
CASES = {
    "1e-2 to 1e2, κ 1 to 50": (NARROW, KAPPA, 0.05),
    "1e-2 to 1e2, κ 1 to 50, α 0.01": (NARROW, KAPPA, 0.01),
    "1e-2 to 1e2, κ 3, α 0.1": (NARROW, 3.0, 0.1),
    "1e-6 to 1e6, κ 1 to 50": (WIDE, KAPPA, 0.05),
    "1e-6 to 1e6, κ ∞": (WIDE, np.inf, 0.05),
    "1e-6 to 1e6, κ 1 to 50, α 1e-8 to 0.5": (WIDE, KAPPA, 10 ** rng.uniform(-8, -0.3, N)),
}


@pytest.mark.parametrize("case", CASES)
def test_critical_value(in_ndtr, case):
    label = f"a critical value, m2 {case}"
    in_ndtr(label, lambda: ebci.critical_value(*CASES[case]), per=N, at_most=8)


@pytest.mark.parametrize("case", CASES)
def test_optimal_shrinkage(in_ndtr, case):
    label = f"an optimal shrinkage, snr {case}"
    in_ndtr(label, lambda: ebci.optimal_shrinkage(*CASES[case]), per=N, at_most=100)


def test_max_noncoverage(in_ndtr):
    chi = 1.96 * np.sqrt(1 + NARROW)
    in_ndtr("a worst non-coverage", lambda: ebci.max_noncoverage(NARROW, chi, KAPPA), per=N)


@pytest.mark.parametrize("function", [ebci.critical_value, ebci.optimal_shrinkage])
def test_scalar_calls(in_ndtr, function):
    rows = list(zip(NARROW[:1000].tolist(), KAPPA[:1000].tolist(), strict=True))
    label = f"a call of `{function.__name__}` with scalars"
    in_ndtr(label, lambda: [function(*row) for row in rows], per=len(rows))
