"""A nightly job: one step fits and saves a model, and another scores each new batch with it.

The steps share only the model's file, so they can run in different processes or on different
machines. Scoring needs no pandas.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import ebci

MODEL = "nightly_model.json"
SCORES = "nightly_scores.parquet"
MOST_UNSHRUNK = 0.1


def refit(history):
    model = ebci.fit("lift", "se", data=history, by="team")
    model.save(MODEL)  # a scorer that is running sees the old file or the new one, never a part
    print(model.summary(), end="\n\n")


def score(batch):
    # One bad row should not stop the night's run: it gets a status, and no numbers.
    result = ebci.load(MODEL).intervals(data=batch, on_invalid="flag")
    scored = result.attach()
    pyarrow.parquet.write_table(scored, SCORES)

    for row in scored.to_pylist():
        interval = "" if row["lower"] is None else f"{row['lower']:.2f} to {row['upper']:.2f}"
        print(f"{row['test']}  {row['team']:<9} {row['status']:<9} {interval}")
    if (result.status == ebci.Status.UNSHRUNK).mean() > MOST_UNSHRUNK:
        print("Many rows belong to teams that the model has no fit for: time to refit.")


refit(pyarrow.csv.read_csv(Path(__file__).with_name("ab_tests.csv")))
tonight = [
    {"test": "T401", "team": "ads", "lift": 2.4, "se": 1.5},
    {"test": "T402", "team": "search", "lift": 2.4, "se": 0.4},
    {"test": "T403", "team": "mobile", "lift": 0.8, "se": 0.9},  # a new team
    {"test": "T404", "team": "checkout", "lift": None, "se": None},  # still running
    {"test": "T405", "team": "ads", "lift": 0.3, "se": -1.0},  # an impossible error
]
score(pa.Table.from_pylist(tonight))
print(f"\nWrote {MODEL} and {SCORES}")
