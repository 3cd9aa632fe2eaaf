import tracemalloc

import numpy as np
import pytest

from ebci import local


def job(n, covariates):
    rng = np.random.default_rng(0)
    X, se = rng.random((n, covariates)), np.exp(0.3 * rng.standard_normal(n))
    y = rng.normal(0, 0.2 + 1.5 * X[:, 0]) + se * rng.standard_normal(n)
    return lambda: local.intervals(y, se, X, progress=False)


@pytest.mark.parametrize(("n", "covariates"), [(1000, 1), (100_000, 1), (100_000, 10), (10**6, 1)])
def test_fit_and_score(in_ndtr, record, n, covariates):
    work, label = job(n, covariates), f"local moments, {n:,} rows, {covariates} covariates"
    in_ndtr(label, work, per=n, rounds=1)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    record(f"{label}, peak memory", f"{peak / 1e6:.0f} MB", "under 1,000 MB" * (n == 100_000))
