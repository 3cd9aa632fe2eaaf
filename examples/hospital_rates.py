"""Hospital death rates: small counts, where an estimate and a standard error would mislead."""

from pathlib import Path

import pandas as pd

import ebci

hospitals = pd.read_csv(Path(__file__).with_name("hospitals.csv"), index_col="hospital")

# Deaths out of operations, with no allowance for how ill the patients were.
crude = ebci.binomial.intervals("deaths", "operations", data=hospitals)
per_cent = 100 * crude.attach().nsmallest(5, "deaths")[["shrunk", "lower", "upper"]]
print("Death rates in per cent, where deaths were fewest")
print(per_cent.round(1), end="\n\n")

# With expected deaths as the exposure, the rate is the standardised mortality ratio.
ratios = ebci.poisson.intervals("deaths", "expected", data=hospitals)
print(ratios.summary(), ratios.compare(), sep="\n\n", end="\n\n")

# Naming a hospital is a choice made on its own count, which these intervals allow for.
print(ratios.apart_from(1).summary(), end="\n\n")

truth = hospitals["true_ratio"]
covered = truth.between(ratios.lower, ratios.upper)
print(f"{covered.sum()} of {len(truth)} intervals hold the ratio that the simulation used.")

ebci.plot.save(ratios, "hospital_rates.png")
print("Wrote hospital_rates.png")
