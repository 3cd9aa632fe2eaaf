"""Draws the figures of a result, for the simulated schools, hospitals and A/B tests.

Usage: python result_figures.py [FOLDER]
"""

import sys
from pathlib import Path

import pandas as pd

import ebci


def main(folder):
    schools = pd.read_csv(Path(__file__).with_name("schools.csv"), index_col="school")
    hospitals = pd.read_csv(Path(__file__).with_name("hospitals.csv"), index_col="hospital")
    tests = pd.read_csv(Path(__file__).with_name("ab_tests.csv"), index_col="test")
    rates = ebci.binomial.intervals("deaths", "operations", data=hospitals)
    overall = ebci.intervals("estimate", "se", df="df", data=schools)
    adjusted = ebci.intervals("estimate", "se", "poverty", df="df", data=schools)
    north = schools["district"] == "North"
    figures = {
        "ranked": (overall, north),
        "covariate": (adjusted, north),
        "shrinkage": (overall, None),
        "spread": (adjusted, None),
        "funnel": (rates.above(40, scale=1000), None),
        "prior": (ebci.adaptive.intervals("lift", "se", data=tests), None),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for kind, (result, rows) in figures.items():
        path = folder / f"{kind}.png"
        ebci.plot.save(result, path, kind=kind, rows=rows, dpi=110)
        print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
