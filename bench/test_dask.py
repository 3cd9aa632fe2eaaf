"""What Dask's graphs add to the same work in memory, on one thread."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ebci
import ebci.dask

ROWS = 10_000_000
PARTITIONS = 10


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    se = random.lognormal(0, 0.5, ROWS)
    with dask.config.set(scheduler="synchronous"):
        yield pd.DataFrame({"y": random.normal(size=ROWS) * np.hypot(0.7, se), "se": se})


def test_fit_a_frame(slowdown, frame):
    lazy = dd.from_pandas(frame, npartitions=PARTITIONS).persist()
    slowdown(
        "fit 10 million rows of a Dask frame",
        lambda: ebci.dask.fit("y", "se", data=lazy),
        lambda: ebci.fit("y", "se", data=frame),
        "one frame in memory",
        rounds=3,
    )


def test_fit_arrays(slowdown, frame):
    arrays = [frame[name].to_numpy() for name in ("y", "se")]
    lazy = dask.persist(*(da.from_array(array, ROWS // PARTITIONS) for array in arrays))
    slowdown(
        "fit 10 million rows of Dask arrays",
        lambda: ebci.dask.fit(*lazy),
        lambda: ebci.fit(*arrays),
        "arrays in memory",
        rounds=3,
    )


def test_score_a_frame(slowdown, frame):
    lazy = dd.from_pandas(frame, npartitions=PARTITIONS).persist()
    model = ebci.fit("y", "se", data=frame)
    slowdown(
        "score 10 million rows of a Dask frame",
        lambda: ebci.dask.intervals(model=model, data=lazy).persist(),
        lambda: model.intervals(data=frame).to_frame(),
        "one frame in memory",
        rounds=3,
    )
