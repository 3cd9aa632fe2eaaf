"""A total without a label is known by its value, and honest rows are never taken for one."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ebci._cli.files.table import Batch
from ebci._cli.files.totals import SumFinder

COUNTS = "--counts hits --exposure trials"


def with_total(frame, label, at):
    total = pd.DataFrame(
        {"id": [label], **{name: [frame[name].sum()] for name in frame.iloc[:, 1:]}}
    )
    return pd.concat([frame[:at], total, frame[at:]])


@pytest.mark.parametrize(("label", "at"), [("", 60), ("England", 60), ("England", 0), ("", 30)])
@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
@pytest.mark.parametrize("flags", [COUNTS, "--estimate x --se df"])
def test_the_sum_of_the_other_rows_is_a_total(frame, run, refused, label, at, name, flags):
    frame = frame[["id", "hits", "trials", "x", "df"]].round(3)
    command = f"intervals {name} {flags} --method unshrunk"
    write = pd.DataFrame.to_csv if name == "in.csv" else pd.DataFrame.to_parquet
    write(frame, name, index=False)
    expected = run(command).text
    write(with_total(frame, label, at), name, index=False)
    place = f"line {at + 2}" if name == "in.csv" else f"row {at + 1}"
    assert f"on {place} of {name} is the sum of the other rows" in refused(command)
    assert len(run(f"{command} --total-row keep").table) == 61
    if name == "in.csv" or at == 60:
        done = run(f"{command} --total-row skip")
        assert (done.text, "1 of totals" in done.summary) == (expected, True)
    else:  # the batch that held it has gone by
        assert "--total-label" in refused(f"{command} --total-row skip")


def test_a_control_as_large_as_all_the_variants_is_a_unit(frame, run):
    rows = "".join(f"{hits},1000\n" for hits in (21, 19, 23, 17, 21))
    Path("in.csv").write_text(f"hits,trials\n101,5000\n{rows}")
    assert len(run(f"intervals in.csv {COUNTS}").table) == 6


@pytest.mark.parametrize("spread", [0.5, 1, 2, 3])
def test_no_false_alarms_on_skewed_counts(spread):
    rng = np.random.default_rng(0)
    file = SimpleNamespace(options=SimpleNamespace(total_row=None))
    for size in rng.integers(3, 40, 1500):
        exposure = np.ceil(rng.lognormal(rng.uniform(0, 6), spread, size))
        columns = {"counts": rng.poisson(exposure / 5) * 1.0, "exposure": exposure}
        batch = Batch(None, np.arange(size))
        assert SumFinder(file, list(columns)).without(batch, columns) is batch


@pytest.mark.parametrize("twice", [7.12345, 1.2345e15])
@pytest.mark.parametrize("option", ["", "--total-row skip"])
def test_two_equal_rows_among_centred_ones_are_units(frame, run, twice, option):
    y = [*(frame.x - frame.x.mean()), twice, twice]
    pd.DataFrame({"y": y, "se": 1}).to_csv("in.csv", index=False)
    assert len(run(f"intervals in.csv --estimate y --se se {option}").table) == 62
