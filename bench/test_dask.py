"""A local cluster of two workers, against two threads in memory."""

from itertools import count

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait

import ebci
import ebci.dask

LOOPBACK = "127.0.0.1"
PARTITIONS = 10


def partition(number, rows):
    random = np.random.default_rng(number)
    se = random.lognormal(0, 0.5, rows)
    columns = {"y": random.normal(size=rows) * np.hypot(0.7, se), "se": se}
    return pd.DataFrame(columns, pd.RangeIndex(number * rows, (number + 1) * rows))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path_factory.mktemp("workers"),
        memory_limit=None,
    )
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module", params=[10, 100], ids="{}-million".format)
def frames(request, client):
    """The same rows in memory and on the workers. A hundred million need about 10 GB in all."""
    rows = request.param * 1_000_000 // PARTITIONS
    lazy = dd.from_map(partition, range(PARTITIONS), rows=rows, meta=partition(0, 0)).persist()
    wait(lazy)
    return pd.concat(partition(number, rows) for number in range(PARTITIONS)), lazy


def test_fit(slowdown, frames):
    frame, lazy = frames
    slowdown(
        f"fit {len(frame):,} rows on two Dask workers",
        lambda: ebci.dask.fit("y", "se", data=lazy),
        lambda: ebci.fit("y", "se", data=frame, workers=2),
        "two threads in memory",
        at_most=1.5,
        rounds=3,
    )


def test_score(slowdown, frames):
    frame, lazy = frames
    model = ebci.fit("y", "se", data=frame)
    alphas = count(0.05, 1e-6)  # the cluster would reuse the results of an equal call
    slowdown(
        f"score {len(frame):,} rows on two Dask workers",
        lambda: wait(ebci.dask.intervals(model=model, data=lazy, alpha=next(alphas)).persist()),
        lambda: model.intervals(data=frame, alpha=next(alphas), workers=2).half_length,
        "two threads in memory",
        at_most=1.5,
        rounds=3,
    )
