import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ebci._cli import main


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """Sixty rows, a few of them odd, as in.csv in the working folder, read in several batches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ebci._cli.files.text.BLOCK", 3000)
    monkeypatch.setattr("ebci._cli.files.text.HEADER_SEARCH", 5)
    monkeypatch.setattr("ebci._cli.files.parquet.CHUNK_ROWS", 35)
    monkeypatch.setattr("ebci._cli.reading.IN_MEMORY", 1000)
    rng = np.random.default_rng(1)
    size = 60
    se, x, trials = rng.uniform(0.3, 1, size), rng.uniform(1, 2, size), rng.integers(8, 11, size)
    table = pd.DataFrame(
        {
            "id": [f"{row:03}" for row in range(size)],
            "y": x + rng.standard_t(5, size) + se * rng.standard_normal(size),
            "se": se,
            "df": rng.integers(4, 6, size),
            "x": x,
            "kind": ["b", "c"] * 24 + ["a"] * 12,
            "site": ["west"] * 37 + ["east"] * 22 + ["alone"],
            "hits": rng.binomial(trials, rng.beta(3, 3, size)),
            "trials": trials,
        }
    )
    table.loc[3, "y"], table.loc[5, "se"], table.loc[7, "site"] = np.nan, np.inf, None
    table.to_csv("in.csv", index=False)
    return table


@pytest.fixture
def run(capfd):
    """Run a command in this process, and check that it succeeds."""

    def command(line, *more):
        status = main([*line.split(), *more])
        out, err = capfd.readouterr()
        assert status == 0, err
        table = pd.read_csv(io.StringIO(out), dtype={"id": str}) if out else None
        return SimpleNamespace(text=out, table=table, summary=err)

    return command


@pytest.fixture
def refused(capfd):
    """Run a command that must fail cleanly, and return its message."""

    def command(line, *more):
        status = main([*line.split(), *more])
        out, err = capfd.readouterr()
        assert (status, out, err.count("\n")) == (2, "", 1), err
        assert err.startswith("ebci: error: ")
        assert "EBCI_TRACEBACK" not in err
        return err

    return command
