"""Reference tables and real data sets, as NumPy record arrays."""

from pathlib import Path

import pandas as pd
import pytest

TESTS = Path(__file__).resolve().parent
SHARED = TESTS.parent.parent / "shared"


def read(path):
    return pd.read_csv(path, engine="pyarrow").to_records(index=False)


def reference(name):
    """A table of right answers that ships with the tests."""
    return read(TESTS / "reference" / f"{name}.csv")


def shared_path(name):
    """A file that cannot be distributed, such as "data/cz.csv". Skips the test without it."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"{name} is not available")
    return path


def shared(name):
    return read(shared_path(name))
