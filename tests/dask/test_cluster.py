import os

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import ebci
import ebci.dask
from tests.inputs.common import columns

LOOPBACK = "127.0.0.1"


@pytest.mark.compiled
def test_a_fit_survives_the_loss_of_a_worker(tmp_path):
    visits = tmp_path / "visits"

    def end_the_worker_in_the_third_pass(part):
        if part.index[0] == 300:
            with visits.open("a") as log:
                log.write(f"{os.getpid()}\n")
            if len(visits.read_text().split()) == 3:
                os._exit(1)
        return part

    frame = pd.DataFrame(columns(600))
    frame["top"] = frame["y"] > 11
    options = {"y": "y", "se": "se", "X": ["x", "a"], "by": "b", "selected": "top"}
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    )
    with cluster, Client(cluster):
        lazy = dd.from_pandas(frame, npartitions=6)
        lazy = lazy.map_partitions(end_the_worker_in_the_third_pass, meta=lazy._meta)
        scored = ebci.dask.intervals(data=lazy, **options).compute()
    processes = visits.read_text().split()
    assert processes[2] not in processes[3:]
    assert len(processes) > 4
    expected = ebci.intervals(data=frame, **options).to_frame()
    assert_frame_equal(scored, expected, rtol=1e-10, atol=1e-10)
