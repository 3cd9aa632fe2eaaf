"""Time per row and memory beyond the inputs and outputs, from 1 to 100 million rows."""

import subprocess
import sys

import pytest

# A process of its own, so that its peak memory belongs to this job alone. Linux only.
JOB = """
import sys, time
import numpy as np
import ebci

def megabytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024e-6

n, correction = int(sys.argv[1]), sys.argv[2]
rng = np.random.default_rng(0)
se, y = rng.lognormal(0, 0.5, n), rng.standard_normal(n)
y *= 1.5
y *= se
before, best = megabytes("VmRSS"), np.inf
for _ in range(3):
    start = time.perf_counter()
    ebci.intervals(y, se, correction=correction)
    best = min(best, time.perf_counter() - start)
print(best / n * 1e9, megabytes("VmHWM") - before - 32e-6 * n)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("millions", [1, 10, 100])
@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_growth(record, correction, millions):
    command = [sys.executable, "-c", JOB, str(millions * 10**6), correction]
    nanoseconds, extra = map(float, subprocess.check_output(command).split())
    record(
        f"fit and score of {millions} million rows, {correction}",
        f"{nanoseconds:.1f} ns a row, {extra:.0f} MB extra",
        "under 32 MB",
    )
