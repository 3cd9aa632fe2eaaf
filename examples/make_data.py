"""Writes schools.csv: simulated value-added estimates for 120 schools in six districts."""

import csv
from pathlib import Path

import numpy as np

DISTRICTS = ("Central", "East", "Harbour", "North", "South", "West")
SCHOOLS = 120
PUPIL_SPREAD = 0.9


def schools(seed=2):
    """Each estimate is the mean of a school's pupils, with its standard error from them alone."""
    rng = np.random.default_rng(seed)
    for number in range(SCHOOLS):
        poverty = round(rng.beta(2, 4), 2)
        effect = 0.2 - 0.6 * poverty + rng.normal(0, 0.18)
        pupils = rng.normal(effect, PUPIL_SPREAD, 6 + int(rng.lognormal(3, 0.8)))
        yield {
            "school": f"S{number + 1:03}",
            "district": DISTRICTS[number * len(DISTRICTS) // SCHOOLS],
            "estimate": f"{pupils.mean():.4f}",
            "se": f"{pupils.std(ddof=1) / len(pupils) ** 0.5:.4f}",
            "df": len(pupils) - 1,
            "poverty": f"{poverty:.2f}",
        }


def write(name, rows):
    rows = list(rows)
    with Path(__file__).with_name(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    write("schools.csv", schools())
