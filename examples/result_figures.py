"""Draws the four figures of a result, for the simulated schools in schools.csv.

Usage: python result_figures.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import ebci


def main(folder):
    path = Path(__file__).with_name("schools.csv")
    schools = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    overall = ebci.intervals("estimate", "se", df="df", data=schools)
    adjusted = ebci.intervals("estimate", "se", "poverty", df="df", data=schools)
    north = schools["district"] == "North"
    figures = {
        "ranked": (overall, north),
        "covariate": (adjusted, north),
        "shrinkage": (overall, None),
        "spread": (adjusted, None),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for kind, (result, rows) in figures.items():
        path = folder / f"{kind}.png"
        ebci.plot.save(result, path, kind=kind, labels="school", rows=rows, dpi=110)
        print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
