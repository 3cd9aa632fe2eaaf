"""Compares the adaptive family with R's ashr, for time, coverage and squared error.

    python -m bench.ashr [RSCRIPT]

RSCRIPT is the `Rscript` of an R that has ashr, such as conda-forge's `r-ashr`. Both programs get
the same rows: nine effects in ten are 0, and the others N(0, 9). ashr uses normal components, its
faster kind. Its intervals are slow, so they are computed for the first 1,000 rows only.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import process_time
from timeit import repeat

import numpy as np

from bench.studies import covered, table
from bench.study_adaptive import draw, sparse
from ebci import adaptive

SIZES = 1000, 10_000, 100_000, 1_000_000
RIVAL = """
args <- commandArgs(TRUE); n <- as.integer(args[2])
rows <- matrix(readBin(args[1], "double", 2 * n), n)
cpu <- function(work) sum(system.time(work)[1:2])
invisible(ashr::ash(rows[1:100, 1], rows[1:100, 2]))
fit <- cpu(a <- ashr::ash(rows[, 1], rows[, 2], mixcompdist = "normal"))
each <- cpu(ends <- ashr::ashci(a, betaindex = 1:1000)) / 1000
writeBin(c(fit, each, ends[1:1000, 1], ends[1:1000, 2], ashr::get_pm(a)), args[1])
"""


def compare(rscript, n):
    y, se, theta, _ = draw(sparse(0.1, 3), n, 1)
    with tempfile.TemporaryDirectory() as folder:
        script, path = Path(folder, "rival.R"), Path(folder, "rows")
        script.write_text(RIVAL)
        np.concatenate([y, se]).tofile(path)
        subprocess.run([rscript, script, path, str(n)], check=True, stdout=subprocess.DEVNULL)
        (fit, each), lower, upper, mean = np.split(np.fromfile(path), [2, 1002, 2002])
    ours = min(repeat(lambda: adaptive.intervals(y, se), timer=process_time, number=1, repeat=5))
    result, first = adaptive.intervals(y, se), theta[:1000]
    error = np.mean((result.estimate - theta) ** 2) / np.mean((mean - theta) ** 2)
    coverage = covered(result, theta).mean(), np.mean((lower <= first) & (first <= upper))
    times = f"{ours * 1e3:.0f} ms", f"{fit:.2f} s", f"{each * 1e3:.1f} ms"
    ratios = (f"{seconds / ours:,.0f}" for seconds in (fit, fit + each * n))
    return f"{n:,}", *times, *ratios, *(f"{each:.1%}" for each in coverage), f"{error:.2f}"


if __name__ == "__main__":
    header = ["Rows", "ebci, with intervals", "ashr's fit", "ashr, an interval"]
    header += ["Ratio to its fit", "With its intervals", "Our coverage", "Its coverage"]
    program = sys.argv[1] if len(sys.argv) > 1 else "Rscript"
    table([*header, "Squared error over its"], (compare(program, n) for n in SIZES))
