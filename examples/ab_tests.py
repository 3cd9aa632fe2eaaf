"""A portfolio of A/B tests: the winner's curse, and which tests to ship.

The file has each test's true lift, which no fit sees, so the answers can be checked.
"""

from pathlib import Path

import pandas as pd

import ebci

tests = pd.read_csv(Path(__file__).with_name("ab_tests.csv"), index_col="test")
truth = tests["true_lift"].to_numpy()

# Most lifts are tiny and a few are large, which suits a fitted distribution.
result = ebci.adaptive.intervals("lift", "se", data=tests)
print(result.summary(), end="\n\n")

# The twenty best-looking tests owe part of their place to noise.
top = (tests["lift"].rank(ascending=False, method="first") <= 20).to_numpy()
print("Mean lift of the top 20, in per cent")
print(f"  measured  {tests['lift'][top].mean():.2f}")
print(f"  shrunk    {result.estimate[top].mean():.2f}")
print(f"  true      {truth[top].mean():.2f}", end="\n\n")

print("Intervals that hold the true lift")
for name, scored, rows in [
    ("all tests", result, slice(None)),
    ("the top 20", result, top),
    ("the top 20, with selected=", result.model.intervals(data=tests, selected=top), top),
]:
    covered = ((scored.lower <= truth) & (truth <= scored.upper))[rows]
    print(f"  {name:<28}{covered.sum()} of {covered.size}")

ship = result.above(0)
significant = (tests["lift"] > 1.96 * tests["se"]).to_numpy()
print("\nTests to ship")
for name, rows in [("lift over 1.96 se", significant), ("result.above(0)", ship.mask)]:
    print(f"  {name:<20}{rows.sum()}, of which {(truth[rows] <= 0).sum()} do harm")

ebci.plot.save(ship, "ab_tests.png")
print("\nWrote ab_tests.png")
