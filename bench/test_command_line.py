"""The command on large files, against pyarrow reading each and writing one with the same columns.

Both run as processes of their own, start-up included. EBCI_BENCH_ROWS sets the number of rows;
the default needs about 2 GB of disk.
"""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

ROWS = int(os.environ.get("EBCI_BENCH_ROWS", 5_000_000))
COLUMNS = ["--estimate", "estimate", "--se", "se"]
WRITERS = {"parquet": pyarrow.parquet.ParquetWriter, "csv": pyarrow.csv.CSVWriter}

# The new columns are the estimates shifted, so that they take as many digits as real ones.
COPY = """
import sys, pyarrow as pa, pyarrow.compute as pc, pyarrow.csv as csv, pyarrow.parquet as pq
source, target = sys.argv[1:]
is_csv, writer = source.endswith("csv"), None
for batch in csv.open_csv(source) if is_csv else pq.ParquetFile(source).iter_batches(1 << 17):
    for shift, name in enumerate(["shrunk", "lower", "upper", "shrinkage"], 1):
        batch = batch.append_column(name, pc.add(batch["estimate"], shift / 7))
    batch = batch.append_column("status", pa.repeat("OK", len(batch)))
    writer = writer or (csv.CSVWriter if is_csv else pq.ParquetWriter)(target, batch.schema)
    writer.write_batch(batch)
writer.close()
"""
# A child's peak counts the memory of its parent at the fork, so a small parent measures it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else 1024 * peak)
"""


def write_rows(path, size):
    rng = np.random.default_rng(0)
    schema = pa.schema({"id": pa.int64(), "estimate": pa.float64(), "se": pa.float64()})
    with WRITERS[path.suffix[1:]](path, schema) as writer:
        for first in range(0, size, 1_000_000):
            ids = np.arange(first, min(first + 1_000_000, size))
            se = rng.lognormal(0, 0.5, len(ids))
            estimate = rng.standard_t(8, len(ids)) + se * rng.standard_normal(len(ids))
            writer.write_table(pa.table([ids, estimate, se], schema=schema))


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module", params=list(WRITERS))
def large(request, tmp_path_factory):
    """The large file. Beside it are one with a tenth of the rows, and a model."""
    folder = tmp_path_factory.mktemp("command_line")
    path = folder / f"large.{request.param}"
    write_rows(path, ROWS)
    write_rows(path.with_stem("small"), ROWS // 10)
    python("-m", "ebci", "fit", path.with_stem("small"), *COLUMNS, "-qo", folder / "model.json")
    yield path
    shutil.rmtree(folder)


@pytest.mark.parametrize(("work", "at_most"), [("--model", 1.3), ("the fit", 1.8)])
def test_time_and_memory(large, work, at_most, slowdown, record):
    options = ["--model", large.with_name("model.json")] if work == "--model" else COLUMNS
    output = large.with_stem("output")
    peaks = {}

    def command(path=large):
        output.unlink(missing_ok=True)
        line = [sys.executable, "-m", "ebci", "intervals", path, *options, "-qo", output]
        peaks[path.stem] = int(python("-c", PEAK, *line)) / 1e6

    def copy():
        output.unlink(missing_ok=True)
        python("-c", COPY, large, output)

    label = f"command line, {ROWS:,} rows of {large.suffix[1:]}, with {work}"
    slowdown(label, command, copy, "pyarrow's read and write", at_most=at_most, rounds=2)
    command(large.with_stem("small"))
    measured = f"{peaks['large']:.0f} MB ({peaks['small']:.0f} MB for a tenth of the rows)"
    record(f"{label}: peak memory", measured, "under 500 MB, no growth")


def test_two_workers(large, speedup):
    def command(workers):
        output = ["-qo", large.with_stem("output"), "--workers", workers]
        return lambda: python("-m", "ebci", "intervals", large, *COLUMNS, *output)

    label = f"command line, {ROWS:,} rows of {large.suffix[1:]}, two workers"
    speedup(label, command("2"), command("1"), "one", at_least=1.7, rounds=2)


@pytest.mark.parametrize("size", [600, 100_000])
@pytest.mark.parametrize(
    ("suffix", "kind"),
    [("csv", "csv"), ("parquet", "parquet"), ("dta", "stata"), ("xlsx", "excel")],
)
def test_formats(tmp_path, slowdown, suffix, kind, size):
    write_rows(tmp_path / "rows.csv", size)
    path, output = tmp_path / f"in.{suffix}", tmp_path / "out.csv"
    getattr(pd.read_csv(tmp_path / "rows.csv").set_index("id"), f"to_{kind}")(path)
    copy = f"import sys, pandas; pandas.read_{kind}(sys.argv[1]).to_csv(sys.argv[2])"
    slowdown(
        f"command line, {size:,} rows of {suffix}, with the fit",
        lambda: python("-m", "ebci", "intervals", path, *COLUMNS, "-qo", output),
        lambda: python("-c", copy, path, output),
        "pandas' read and write",
        rounds=2,
    )
