"""School value-added: shrink toward schools of like poverty, and list those that differ from 0."""

from pathlib import Path

import pandas as pd

import ebci

schools = pd.read_csv(Path(__file__).with_name("schools.csv"), index_col="school")

# A small school's standard error comes from a few pupils, and df says how few.
result = ebci.intervals("estimate ~ poverty", "se", df="df", data=schools)
print(result.summary(), end="\n\n")

table = result.attach()
shown = ["district", "estimate", "shrunk", "lower", "upper", "shrinkage"]
print("The highest raw estimates. The noisier ones move furthest.")
print(table.nlargest(5, "estimate")[shown].round(2), end="\n\n")

# Reading the list off the intervals above would favour schools with lucky noise.
listed = result.apart_from(0)
print(listed.summary(), end="\n\n")

table.to_csv("school_value_added.csv")
ebci.plot.save(result, "school_value_added.png", kind="covariate", x="poverty")
result.report("school_value_added.html", listed=listed, title="Value added")
print("Wrote school_value_added.csv, .png and .html")
