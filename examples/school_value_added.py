"""School value-added: shrink toward schools of like poverty, and list those that differ from 0."""

from pathlib import Path

import pandas as pd

import ebci

schools = pd.read_csv(Path(__file__).with_name("schools.csv"), index_col="school")

# A small school's standard error comes from a few pupils, and df says how few.
result = ebci.intervals("estimate ~ poverty", "se", df="df", data=schools)
print(result.summary(), end="\n\n")

report = schools.rename(columns={"estimate": "raw"}).join(result.to_frame())
shown = ["district", "raw", "estimate", "lower", "upper", "shrinkage"]
print("The highest raw estimates. The noisier ones move furthest.")
print(report.nlargest(5, "raw")[shown].round(2), end="\n\n")

# Reading the list off the intervals above would favour schools with lucky noise.
print(result.apart_from(0).summary(), end="\n\n")

report.to_csv("school_value_added.csv")
ebci.plot.save(result, "school_value_added.png", kind="covariate", x="poverty")
print("Wrote school_value_added.csv and school_value_added.png")
