"""`ebci units` gives the table of `ebci.units`, and pipes into `ebci intervals`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ebci

pytestmark = pytest.mark.compiled


@pytest.mark.parametrize(
    ("flags", "formula", "options"),
    [
        ("", "y", {}),
        ("--weights trials --cluster df", "y~x+site", {"weights": "trials", "cluster": "df"}),
        (
            "--family poisson --exposure trials",
            "hits~x",
            {"family": "poisson", "exposure": "trials"},
        ),
        ("--family binomial", "high~x", {"family": "binomial"}),
    ],
)
def test_the_table_of_units(frame, run, flags, formula, options):
    frame["unit"], frame["high"] = np.arange(60) % 6, frame["hits"] > 4
    frame.to_csv("in.csv", index=False)
    expected = ebci.units(formula, "unit", data=frame, **options)
    done = run(f"units in.csv --formula {formula} --unit unit {flags}")
    pd.testing.assert_frame_equal(done.table, expected.to_frame(), check_dtype=False)
    assert done.summary.strip() == expected.summary()
    Path("units.csv").write_text(done.text)
    result, names = expected.intervals(), expected.to_frame().columns
    named = "--estimate estimate --se se" if "se" in names else "--counts observed"
    for flags in ("", named):
        np.testing.assert_allclose(run(f"intervals units.csv {flags}").table["upper"], result.upper)


def test_guarded_labels_are_counted(frame, run):
    frame.assign(kind="=" + frame["kind"]).to_csv("in.csv", index=False)
    assert "3 got a leading apostrophe" in run("units in.csv --formula y --unit kind").summary


def test_an_impossible_outcome_names_its_line(frame, refused):
    assert "on line 2 of" in refused("units in.csv --formula trials --unit kind --family binomial")
